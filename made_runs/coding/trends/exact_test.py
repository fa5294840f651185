"""Finds the series whose latest counts are too high for chance. Plain arithmetic, with no notion of codes.

If reports come independently and at a steady rate, then given their number in a recent window and in the baseline
before it, the number in the window is binomial, with the window's share of the exposure as its probability. That is
the exact test for two Poisson rates. Each series is tested in windows of several lengths, which share its error by
fixed weights.

False discoveries are controlled over all series by a step-down form of the Benjamini-Hochberg procedure. In place of
"tests times p", it adds up each test's true chance of a p-value so small. Most codes are too rare ever to give one, and
so cost the others no power. Where nothing has changed, the first step is a union bound, so that the chance of flagging
anything stays below `FALSE_DISCOVERY_RATE` although a code and its parents share reports.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, chdtrc

FALSE_DISCOVERY_RATE = 0.05
_LEVEL = 0.8 * FALSE_DISCOVERY_RATE  # the procedure spends nearly all that it is given, so this leaves a margin
BASELINE = 24  # periods, at most
# Each window's length in periods, and its weight. A rise that has lasted has more reports, and needs less weight.
WINDOWS = {"month": {1: 0.9, 3: 0.06, 6: 0.03, 12: 0.01}, "quarter": {1: 0.9, 2: 0.04, 3: 0.04, 4: 0.02}}
_UNEVEN = 0.01  # the p-value below which a baseline counts as more uneven than chance would make it
_TELLING = 10  # reports in a baseline, from which it says something about batches
_ALIKE = 4  # about so many series share a report, and so do not count as evidence of their own


@dataclass
class Window:
    """The test of every series in one window.

    Attributes:
        length: Its number of periods, which end with the last.
        weight: Its share of a series' error.
        recent: Each series' reports in it.
        earlier: Its reports in the baseline.
        share: The window's share of the exposure of the two.
        dispersion: How many times more uneven than chance the baseline was, where that is clear. Otherwise 1.
        p_value: The chance of so many recent reports or more.
    """

    length: int
    weight: float
    recent: np.ndarray
    earlier: np.ndarray
    share: np.ndarray
    dispersion: np.ndarray
    p_value: np.ndarray


def binomial_tail(recent: np.ndarray, earlier: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Returns the chance that `recent` or more of `recent + earlier` reports fall into this share of the exposure."""
    return np.where(recent > 0, betainc(np.where(recent > 0, recent, 1), earlier + 1, share), 1.0)


def _dispersion(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Pearson's statistic over its degrees of freedom, which is large where reports come in batches.

    A rare code has too few reports to show that by itself, so each series gets at least the median of all.
    """
    total = counts.sum(axis=1)
    expected = exposure * (total / np.maximum(exposure.sum(axis=1), 1e-300))[:, None]
    statistic = np.divide((counts - expected) ** 2, expected, np.zeros(counts.shape), where=expected > 0).sum(axis=1)
    periods = np.count_nonzero(exposure, axis=1)
    freedom = np.maximum(periods - 1, 1)
    own = np.where(chdtrc(freedom, statistic) < _UNEVEN, statistic / freedom, 1.0)
    is_telling = (total >= _TELLING) & (periods > 2)
    if not is_telling.any():
        return own
    by_chance = freedom * (1 - 2 / (9 * freedom)) ** 3  # the statistic's median
    usual = np.median((statistic / by_chance)[is_telling])
    evidence = freedom[is_telling].sum() / _ALIKE
    return np.maximum(own, usual) if chdtrc(evidence, usual * evidence) < _UNEVEN else own


def _share(exposure: np.ndarray, length: int) -> np.ndarray:
    """It is 1, which makes any count likely, where the window or the baseline has no exposure."""
    recent = exposure[:, -length:].sum(axis=1)
    whole = exposure.sum(axis=1)
    return np.divide(recent, whole, np.ones(len(whole)), where=recent > 0)


def _test_window(counts: np.ndarray, exposures: Sequence[np.ndarray], length: int, weight: float) -> Window:
    used = slice(-(length + BASELINE), None)
    exposure = exposures[0][:, used]
    counts = np.where(exposure > 0, counts[:, used], 0)
    recent = counts[:, -length:].sum(axis=1)
    earlier = counts[:, :-length].sum(axis=1)
    share = np.max([_share(own[:, used], length) for own in exposures], axis=0)
    dispersion = _dispersion(counts[:, :-length], exposure[:, :-length])
    # Reports that come in batches count for as many fewer. That only ever raises a p-value, so the test stays valid.
    batched = binomial_tail(recent / dispersion, earlier / dispersion, share)
    p_value = np.maximum(binomial_tail(recent, earlier, share), batched)
    return Window(length, weight, recent, earlier, share, dispersion, p_value)


def _attainable(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Returns each weighted p-value that a window's tests could give, and how many of them chance would give it."""
    pairs, tests = np.unique(np.stack([window.recent + window.earlier, window.share]), axis=1, return_counts=True)
    reports, share = pairs
    mean = reports * share
    lowest = np.floor(mean) + 1
    highest = np.minimum(reports, np.ceil(mean + 8 * np.sqrt(mean) + 16))  # beyond which chance gives nothing
    sizes = np.maximum(highest - lowest + 1, 0).astype(np.intp)
    pair = np.repeat(np.arange(len(sizes)), sizes)
    recent = lowest[pair] + np.arange(len(pair)) - np.repeat(sizes.cumsum() - sizes, sizes)
    tail = binomial_tail(recent, reports[pair] - recent, share[pair])
    beyond = np.where(recent < highest[pair], np.roll(tail, -1), 0)
    return tail / window.weight, (tail - beyond) * tests[pair]


def _discoveries(windows: Sequence[Window]) -> np.ndarray:
    weighted = np.min([window.p_value / window.weight for window in windows], axis=0)
    values, chances = (np.concatenate(parts) for parts in zip(*map(_attainable, windows), strict=True))
    order = np.argsort(values)
    by_chance = np.concatenate([[0], chances[order].cumsum()])
    candidates = np.flatnonzero(weighted <= _LEVEL)
    candidates = candidates[np.argsort(weighted[candidates], kind="stable")]
    smallest = weighted[candidates]
    expected = by_chance[np.searchsorted(values[order], smallest * (1 + 1e-9), "right")] / (1 - smallest)
    passes = expected <= _LEVEL * np.arange(1, len(candidates) + 1)
    return candidates[np.logical_and.accumulate(passes)]


def rising(counts: np.ndarray, exposures: Sequence[np.ndarray], lengths: Mapping[int, float]) -> dict[int, Window]:
    """Returns the series that rose, the surest first, each with the window that shows it best.

    Args:
        counts: Reports, by series and period.
        exposures: Days or units, by series and period; 0 leaves a period out. Where it is in doubt which of several
            is right, a rise must hold under all of them.
        lengths: A value of `WINDOWS`. A window is used only if the baseline can be as long.
    """
    usable = {length: weight for length, weight in lengths.items() if 2 * length <= counts.shape[1]}
    total = sum(usable.values())
    windows = [_test_window(counts, exposures, length, weight / total) for length, weight in usable.items()]
    if not windows:
        return {}
    found = _discoveries(windows).tolist()
    return {series: min(windows, key=lambda window: window.p_value[series]) for series in found}
