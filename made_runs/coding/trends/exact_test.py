"""Finds the series whose latest counts are too high for chance. Plain arithmetic, with no notion of codes.

If events come independently and at a steady rate, then given their number in a recent window and in the baseline
before it, the number in the window is binomial, with the window's share of the exposure as its probability. That is
the exact test for two Poisson rates. Where the baseline is more uneven than that, the counts are taken to be negative
binomial, and the number in the window is beta-binomial. Each series is tested in windows of several lengths, which
share its error by fixed weights.

False discoveries are controlled over all series by a step-down form of the Benjamini-Hochberg procedure. In place of
"tests times p", it adds up each test's true chance of a p-value so small. Most codes are too rare ever to give one, and
so cost the others no power. Where nothing has changed, the first step is a union bound, so that the chance of flagging
anything stays below `FALSE_DISCOVERY_RATE` although a code and its parents share reports.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, xlog1py, xlogy

from .dispersion import dispersions

FALSE_DISCOVERY_RATE = 0.05
_LEVEL = 0.8 * FALSE_DISCOVERY_RATE  # the procedure spends nearly all that it is given, so this leaves a margin
_ROUNDING = 1e-4  # two sums for the same p-value differ by less
BASELINE = 24  # periods, at most
# Each window's length in periods, and its weight. A rise that has lasted has more reports, and needs less weight.
WINDOWS = {"month": {1: 0.9, 3: 0.06, 6: 0.03, 12: 0.01}, "quarter": {1: 0.9, 2: 0.04, 3: 0.04, 4: 0.02}}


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


def _runs(lowest: np.ndarray, highest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns all whole numbers from each `lowest` to its `highest`, in one array, and the run that each is in."""
    sizes = np.maximum(highest - lowest + 1, 0).astype(np.intp)
    run = np.repeat(np.arange(len(sizes)), sizes)
    return lowest[run] + np.arange(len(run)) - (sizes.cumsum() - sizes)[run], run


def _highest(start: np.ndarray, reports: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Returns a count beyond which chance adds nothing to a tail that begins at `start`, or at the mean."""
    return np.minimum(reports, np.ceil(start + 8 * np.sqrt(start * dispersion) + 16 * dispersion))


def _chances(recent: np.ndarray, reports: np.ndarray, share: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Returns the chance that exactly `recent` of the reports fall into this share of the exposure."""
    earlier = reports - recent
    ways = -betaln(recent + 1, earlier + 1) - np.log1p(reports)
    logs = xlogy(recent, share) + xlog1py(earlier, -share)
    batched = dispersion > 1
    concentration = reports[batched] / (dispersion[batched] - 1)
    inside = concentration * share[batched]
    outside = concentration - inside
    logs[batched] = betaln(recent[batched] + inside, earlier[batched] + outside) - betaln(inside, outside)
    return np.exp(ways + logs)


def upper_tail(recent: np.ndarray, earlier: np.ndarray, share: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Returns the chance that `recent` or more of `recent + earlier` reports fall into this share of the exposure.

    It is 1 for a count that is no higher than expected, which nobody asks about.
    """
    reports = recent + earlier
    rose = recent > reports * share
    counts, run = _runs(recent, np.where(rose, _highest(recent, reports, dispersion), -1))
    chances = _chances(counts, reports[run], share[run], dispersion[run])
    return np.where(rose, np.bincount(run, chances, len(recent)), 1.0)


def _share(exposure: np.ndarray, length: int) -> np.ndarray:
    """It is 1, which makes any count likely, where the window or the baseline has no exposure."""
    recent = exposure[:, -length:].sum(axis=1)
    whole = exposure.sum(axis=1)
    return np.divide(recent, whole, np.ones(len(whole)), where=recent > 0)


def _test_window(
    counts: np.ndarray, exposures: Sequence[np.ndarray], products: np.ndarray, length: int, weight: float
) -> Window:
    used = slice(-(length + BASELINE), None)
    exposure = exposures[0][:, used]
    counts = np.where(exposure > 0, counts[:, used], 0)
    recent = counts[:, -length:].sum(axis=1)
    earlier = counts[:, :-length].sum(axis=1)
    share = np.max([_share(own[:, used], length) for own in exposures], axis=0)
    dispersion = dispersions(counts[:, :-length], exposure[:, :-length], products)
    return Window(length, weight, recent, earlier, share, dispersion, upper_tail(recent, earlier, share, dispersion))


def _attainable(window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Returns each weighted p-value that a window's tests could give, and how many of them chance would give it."""
    cases = np.stack([window.recent + window.earlier, window.share, window.dispersion])
    (reports, share, dispersion), tests = np.unique(cases, axis=1, return_counts=True)
    mean = reports * share
    counts, run = _runs(np.floor(mean) + 1, _highest(mean, reports, dispersion))
    chances = _chances(counts, reports[run], share[run], dispersion[run])
    to_the_end = np.append(chances[::-1].cumsum()[::-1], 0)
    tails = to_the_end[:-1] - to_the_end[np.searchsorted(run, run, "right")]
    return tails / window.weight, chances * tests[run]


def _discoveries(windows: Sequence[Window]) -> np.ndarray:
    weighted = np.min([window.p_value / window.weight for window in windows], axis=0)
    values, chances = (np.concatenate(parts) for parts in zip(*map(_attainable, windows), strict=True))
    order = np.argsort(values)
    by_chance = np.concatenate([[0], chances[order].cumsum()])
    candidates = np.flatnonzero(weighted <= _LEVEL)
    candidates = candidates[np.argsort(weighted[candidates], kind="stable")]
    smallest = weighted[candidates]
    expected = by_chance[np.searchsorted(values[order], smallest * (1 + _ROUNDING), "right")] / (1 - smallest)
    passes = expected <= _LEVEL * np.arange(1, len(candidates) + 1)
    return candidates[np.logical_and.accumulate(passes)]


def usable_windows(lengths: Mapping[int, float], periods: int) -> dict[int, float]:
    """Returns those of a value of `WINDOWS` whose baseline can be as long, with weights that add up to 1."""
    usable = {length: weight for length, weight in lengths.items() if 2 * length <= periods}
    total = sum(usable.values())
    return {length: weight / total for length, weight in usable.items()}


def rising(
    counts: np.ndarray, exposures: Sequence[np.ndarray], products: np.ndarray, lengths: Mapping[int, float]
) -> dict[int, Window]:
    """Returns the series that rose, the surest first, each with the window that shows it best.

    Args:
        counts: Reports, by series and period.
        exposures: Days or units, by series and period; 0 leaves a period out. Where it is in doubt which of several
            is right, a rise must hold under all of them.
        products: A number for each series' product.
        lengths: From `usable_windows`.
    """
    windows = [_test_window(counts, exposures, products, length, weight) for length, weight in lengths.items()]
    found = _discoveries(windows).tolist()
    return {series: min(windows, key=lambda window: window.p_value[series]) for series in found}
