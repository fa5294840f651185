"""PRR, Spearman's rho and ECE+ as the MADE paper defines them, and a PRR that row order cannot move."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from made_metric.accuracy import mean_or_none, report_jaccard
from made_metric.inputs import LabelSets, align

from .confidence import LabelValues, require_probabilities, resolve

# Two areas closer than this differ by rounding alone.
ROUNDING = 1e-12


def _ratio(model: float, oracle: float, random: float) -> float | None:
    return (model - random) / (oracle - random) if abs(oracle - random) > ROUNDING else None


def _running_mean(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values) / np.arange(1, len(values) + 1)


def prr(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """The paper's prediction rejection ratio, over the reports whose uncertainty is not NaN."""
    uncertainty, quality = np.asarray(uncertainty, dtype=float), np.asarray(quality, dtype=float)
    known = ~np.isnan(uncertainty)
    uncertainty, quality = uncertainty[known], quality[known]
    if len(quality) == 0:
        return None
    coverages = np.linspace(1, 0, 20)[:-1]
    kept = np.ceil(coverages * len(quality)).astype(int)

    def area(order_by: np.ndarray) -> float:
        curve = _running_mean(quality[np.argsort(order_by, kind="stable")])[kept - 1]
        return float(np.trapezoid(curve[::-1], coverages[::-1]))

    return _ratio(area(uncertainty), area(-quality), area(np.random.RandomState(42).permutation(uncertainty)))


def rejection_curve(uncertainty: np.ndarray, quality: np.ndarray) -> np.ndarray:
    """Mean quality of the 1, 2, ... n most certain reports, averaged over the orders of ties. NaN is least certain."""
    _, group, sizes = np.unique(uncertainty, return_inverse=True, return_counts=True)
    return _running_mean(np.repeat(np.bincount(group, quality) / sizes, sizes))


def prr_stable(uncertainty: np.ndarray, quality: np.ndarray) -> float | None:
    """PRR over every report and every coverage, against the exact expectation of a random order."""
    uncertainty, quality = np.asarray(uncertainty, dtype=float), np.asarray(quality, dtype=float)
    if np.isnan(uncertainty).all():
        return None
    model, oracle = (float(rejection_curve(order_by, quality).mean()) for order_by in (uncertainty, -quality))
    return _ratio(model, oracle, float(quality.mean()))


def _ranks(values: np.ndarray) -> np.ndarray:
    # scipy.stats has this too, but importing it takes longer than scoring a test set.
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def spearman(uncertainty: np.ndarray, correct: np.ndarray) -> float | None:
    """Rank correlation of label uncertainty with correctness. Negative is good; None where a side is constant."""
    ranks = [_ranks(np.asarray(side)) for side in (uncertainty, correct)]
    if len(ranks[0]) < 2 or any(np.ptp(side) == 0 for side in ranks):
        return None
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


def label_ece_plus(scores: LabelValues, gold: LabelSets) -> np.ndarray:
    """For each label, 1 - its mean score on its positives among the reports with scores; NaN without positives."""
    rows, columns = gold.within.nonzero()
    scored = scores.given[rows]
    rows, columns = rows[scored], columns[scored]
    totals = np.bincount(columns, np.nan_to_num(scores.matrix[rows, columns]), minlength=gold.n_labels)
    positives = np.bincount(columns, minlength=gold.n_labels)
    return np.where(positives > 0, 1 - totals / np.maximum(positives, 1), np.nan)


def ece_plus(scores: LabelValues, gold: LabelSets) -> float | None:
    """The paper's calibration error on positives: the mean of `label_ece_plus`."""
    errors = label_ece_plus(scores, gold)
    return mean_or_none(errors[~np.isnan(errors)])


def entry_is_correct(predicted: LabelSets, gold: LabelSets) -> np.ndarray:
    """Whether each predicted entry is a gold label. A code outside the vocabulary is wrong."""
    width = len(gold.codes)
    in_gold = np.isin(predicted.rows * width + predicted.columns, gold.rows * width + gold.columns)
    return in_gold & (predicted.columns < predicted.n_labels)


def uncertainty_scores(
    predictions: Any,
    references: Any,
    scores: Any = None,
    uncertainties: Any = None,
    uncertainty: Any = None,
    labels: Sequence[str] | None = None,
) -> dict[str, Any]:
    """`prr`, `prr_stable`, `spearman`, `ece_plus` and the counts behind them. What is undefined is None."""
    predicted, gold = align(predictions, references, labels)
    vocabulary, n_reports = gold.codes[: gold.n_labels], gold.n_reports
    scores = LabelValues.parse(scores, "scores", vocabulary, n_reports)
    require_probabilities(scores)
    of_entry, of_report = resolve(predicted, scores, uncertainties, uncertainty)
    quality = report_jaccard(predicted, gold, within=True, empty=1.0)
    paired = ~np.isnan(of_entry)
    return {
        "prr": prr(of_report, quality),
        "prr_stable": prr_stable(of_report, quality),
        "prr_n_samples": int((~np.isnan(of_report)).sum()),
        "spearman": spearman(of_entry[paired], entry_is_correct(predicted, gold)[paired]),
        "spearman_n_pairs": int(paired.sum()),
        "ece_plus": ece_plus(scores, gold),
        "ece_plus_n_labels": int((~np.isnan(label_ece_plus(scores, gold))).sum()),
        "ece_plus_n_samples": int(scores.given.sum()),
    }
