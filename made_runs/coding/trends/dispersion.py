"""How much more unevenly reports come than independent ones would, as they do where one event gives a batch of them.

A series' dispersion is the variance of its counts over that of independent reports, and so is 1 for those.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

_CLEAR = 0.01  # the p-value below which a baseline counts as more uneven than chance would make it
_CONFIDENCE = 0.9  # of the upper bound that stands for a dispersion, since too low a one raises false alarms
_FEWEST = 5  # reports in a baseline, from which it says something about the other series
_FULL_WEIGHT = 30  # reports in a baseline. A smaller one has mostly missed the large batches, and counts for less.
_ALIKE = 4  # about so many series share a report, and so do not count as evidence of their own
_OUTLYING = 0.95  # the quantile at which dispersions are cut, so that one earlier outbreak does not speak for all


def _if_clear(dispersion: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Returns an upper bound of each estimate that is clearly above 1, and otherwise 1."""
    statistic = dispersion * freedom
    return np.where(chdtrc(freedom, statistic) < _CLEAR, statistic / chdtri(freedom, _CONFIDENCE), 1.0)


def _pooled(dispersion: np.ndarray, freedom: np.ndarray, reports: np.ndarray) -> float:
    is_telling = reports >= _FEWEST
    if not is_telling.any():
        return 1.0
    weights = np.minimum(reports[is_telling] / _FULL_WEIGHT, 1)
    dispersion = dispersion[is_telling]
    usual = np.average(dispersion.clip(max=np.quantile(dispersion, _OUTLYING)), weights=weights)
    return float(_if_clear(usual, weights @ freedom[is_telling] / _ALIKE))


def dispersions(counts: np.ndarray, exposure: np.ndarray, products: np.ndarray) -> np.ndarray:
    """Returns each series' dispersion, from Pearson's statistic.

    A rare code has too few reports to show batches by itself. So a series gets at least what is usual in its product,
    and in all of them.

    Args:
        counts: Reports, by series and period.
        exposure: Days or units, likewise; 0 leaves a period out.
        products: A number for each series' product.
    """
    reports = counts.sum(axis=1)
    expected = exposure * (reports / np.maximum(exposure.sum(axis=1), 1e-300))[:, None]
    statistic = np.divide((counts - expected) ** 2, expected, np.zeros(counts.shape), where=expected > 0).sum(axis=1)
    periods = np.count_nonzero(exposure, axis=1)
    freedom = np.maximum(periods - 1, 1)
    own = statistic / freedom
    telling = np.where(periods > 2, reports, 0)

    found = np.maximum(_if_clear(own, freedom), _pooled(own, freedom, telling))
    order = np.argsort(products, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(products[order])) + 1):
        found[rows] = np.maximum(found[rows], _pooled(own[rows], freedom[rows], telling[rows]))
    return found
