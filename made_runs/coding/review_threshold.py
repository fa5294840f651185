"""The uncertainty above which a person should check a report. It is set on held-out predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.special import bdtrc, logsumexp

from made_dataset.errors import InputError

from ..profiles import Profiles

CONFIDENCE = 0.9
DEFAULT_TARGET = 0.8
# Thresholds are tested in a fixed order, from the strictest on. One that passes hands its share of the allowed risk to
# the next, and one that fails uses it up, so testing many costs no confidence (Wiens's fallback procedure). Shares
# enter at several steps, since the strictest may accept too few reports to pass.
FIRST_REPORTS = 30
FIRST_SHARE = 0.08
STEPS = 100
_RISK_AT_STEP = {0: 0.5, 20: 0.3, 65: 0.2}
_STAKES = np.geomspace(0.02, 0.95, 12)
SAMPLE_SIZES = (30, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1_000, 1_500, 2_000, 3_000, 5_000)
_DRAWS = 10


def mean_is_above(values: np.ndarray, target: float, confidence: float = CONFIDENCE) -> bool:
    """A test by betting (Waudby-Smith and Ramdas, 2024), for values in [0, 1]. It needs fewer where they vary less.

    Bet a share of your wealth on each value being above the target. If their mean is not, you cannot expect to gain,
    and so have at most one chance in ten of a tenfold gain. That also holds for an average over several shares.
    """
    wealth = np.log1p(np.outer(_STAKES / target, values - target)).sum(axis=1)
    return bool(logsumexp(wealth) - np.log(len(_STAKES)) >= -np.log(1 - confidence))


def _passing_thresholds(uncertainties: np.ndarray, jaccards: np.ndarray, target: float) -> Iterator[float]:
    """Yields the thresholds that pass their test, from the strictest on."""
    if not len(uncertainties):
        return
    order = np.argsort(uncertainties, kind="stable")
    uncertainties = uncertainties[order]
    jaccards = jaccards[order]
    # Twice as many as would pass if all were perfect.
    fewest = max(FIRST_REPORTS, int(2 * np.log(len(_STAKES) / (1 - CONFIDENCE)) / -np.log(target)))
    first = min(max(fewest, int(FIRST_SHARE * len(order))), len(order))
    risk = 0.0
    for step, count in enumerate(np.linspace(first, len(order), STEPS).astype(int).tolist()):
        risk += (1 - CONFIDENCE) * _RISK_AT_STEP.get(step, 0)
        threshold = float(uncertainties[count - 1])
        if risk and mean_is_above(jaccards[uncertainties <= threshold], target, 1 - risk):
            yield threshold
        else:
            risk = 0


def threshold_for_jaccard(uncertainties: np.ndarray, jaccards: np.ndarray, target: float) -> float | None:
    """Returns the highest threshold under which, with 90% confidence, the expected Jaccard meets `target`, if any."""
    return max(_passing_thresholds(uncertainties, jaccards, target), default=None)


def fewest_rows(target: float) -> int:
    """Returns how many decided rows earn a promise of `target` if the model has every one of them right."""
    # With equal values, no stake wins more than the highest does, and it has its share of the starting wealth.
    size = int(np.log(1 / (1 - CONFIDENCE)) / np.log1p(_STAKES[-1] * (1 - target) / target))
    while not any(True for _ in _passing_thresholds(np.zeros(size), np.ones(size), target)):
        size += 1 + size // 100
    return size


def rows_for_promise(uncertainties: np.ndarray, jaccards: np.ndarray, target: float) -> int | None:
    """Estimates how many decided rows would earn a promise, by drawing from reports that stand for them.

    Args:
        uncertainties: Of the reports to draw from.
        jaccards: Of the same reports.
        target: The Jaccard to promise.

    Returns:
        The first of `SAMPLE_SIZES` at which four draws in five give a threshold, if there is one.
    """
    random = np.random.default_rng(0)
    for size in SAMPLE_SIZES if len(jaccards) else ():
        draws = random.integers(len(jaccards), size=(_DRAWS, size))
        failed = (
            next(_passing_thresholds(uncertainties[rows], jaccards[rows], target), None) is None for rows in draws
        )
        if not any(failures > _DRAWS // 5 for failures in accumulate(failed)):
            return size
    return None


def threshold_for_rate(uncertainties: np.ndarray, rate: float) -> float | None:
    """Returns the threshold that this share of the reports is above; None where it would accept nothing."""
    accepted = round((1 - rate) * len(uncertainties))
    if not accepted:
        return None
    if rate == 0:
        return np.inf
    return float(np.sort(uncertainties)[accepted - 1])


@dataclass(frozen=True)
class Goal:
    """What the threshold is set for: a share of reports to review, or a quality of those that are accepted."""

    review_rate: float | None = None
    target_jaccard: float | None = None

    @classmethod
    def of(cls, review_rate: float | None, target_jaccard: float | None) -> "Goal":
        """Checks the user's options. With neither, the goal is the default target."""
        if review_rate is not None and target_jaccard is not None:
            raise InputError("--review-rate and --target-jaccard each set the threshold. Give only one of them.")
        if review_rate is not None and not 0 <= review_rate <= 1:
            raise InputError(f"--review-rate is {review_rate:g}. Give a share from 0 to 1, such as 0.3.")
        if target_jaccard is not None and not 0 < target_jaccard < 1:
            raise InputError(f"--target-jaccard is {target_jaccard:g}. Give a number between 0 and 1, such as 0.8.")
        return cls(review_rate, target_jaccard or (DEFAULT_TARGET if review_rate is None else None))


@dataclass
class HeldOut:
    """Predictions for reports with known codes, which the model was not trained on."""

    name: str
    uncertainties: np.ndarray  # NaN where the model gave none
    jaccards: np.ndarray
    acceptable: np.ndarray  # no other rule would send the report to review
    profiles: Profiles | None = None  # without them, nothing tells whether new reports are like these


@dataclass
class Threshold:
    """The uncertainty above which a report needs review, and how it was set."""

    value: float | None  # None accepts nothing
    account: str  # for people
    share_above: float = 1  # of the held-out reports

    @classmethod
    def of(cls, goal: Goal, held: HeldOut) -> "Threshold":
        """Sets the threshold that meets `goal` on the held-out reports."""
        if goal.review_rate == 0:
            return cls(np.inf, "There is none: no report is sent to review for its uncertainty.", 0)
        usable = ~np.isnan(held.uncertainties)
        if goal.target_jaccard:
            # The promise is about the reports that are accepted, so it must be set on their like.
            usable &= held.acceptable
        uncertainties = held.uncertainties[usable]
        jaccards = held.jaccards[usable]
        basis = f"{len(jaccards):,} {held.name}"
        if not usable.all():
            basis += f" (of {len(usable):,}; the others would need review anyway, or are unlike this sheet's)"
        if goal.target_jaccard:
            value = threshold_for_jaccard(uncertainties, jaccards, goal.target_jaccard)
            aim = f"with {CONFIDENCE:.0%} confidence, the accepted reports' expected Jaccard is at least "
            aim += f"{goal.target_jaccard:g}"
            advice = "Give more coded rows with --threshold-from, lower --target-jaccard, or use --review-rate."
        else:
            value = threshold_for_rate(uncertainties, goal.review_rate or 0)
            aim = f"{goal.review_rate:.0%} of reports are above it"
            advice = "" if len(jaccards) else "Give coded rows with --threshold-from."
        if len(usable) and not usable.any():
            advice = "Give coded rows that could be accepted with --threshold-from, or use --review-rate."
        if value is None:
            outcome = "No threshold qualifies, so every report needs review."
            return cls(None, f"{outcome} The aim was that {aim}, judged on {basis}. {advice}".strip())
        kept = jaccards[uncertainties <= value]
        return cls(
            value,
            f"An uncertainty above {value:.3g} needs review. That is set so that {aim}, on {basis}. Of those it "
            f"accepts {len(kept) / len(jaccards):.0%}, with a mean Jaccard of {kept.mean():.2f}. This assumes that new "
            "reports resemble those.",
            1 - len(kept) / len(jaccards),
        )

    def drift(self, uncertainties: np.ndarray) -> str | None:
        """Returns a warning, where the new reports' uncertainties show that the assumption fails."""
        if self.value is None or not len(uncertainties):
            return None
        above = int((uncertainties > self.value).sum())
        is_clear = bdtrc(above - 1, len(uncertainties), self.share_above) < 0.001
        if not is_clear or above / len(uncertainties) < self.share_above + 0.15:
            return None
        return (
            f"{above / len(uncertainties):.0%} of these reports are above the threshold, against "
            f"{self.share_above:.0%} of those that it was set on. So they differ, and the accepted may fall short too. "
            "Set it on coded rows of your own with --threshold-from, or train on your own history."
        )
