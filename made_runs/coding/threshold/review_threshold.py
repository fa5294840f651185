"""The uncertainty above which a person should check a report. It is set on held-out predictions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.special import bdtrc, betaincinv

from made_core.errors import InputError
from made_runs.screening.profiles import Profiles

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
    return bool(np.logaddexp.reduce(wealth) - np.log(len(_STAKES)) >= -np.log(1 - confidence))


def _passing_thresholds(uncertainties: np.ndarray, scores: np.ndarray, target: float) -> Iterator[float]:
    """Yields the thresholds that pass their test, from the strictest on."""
    if not len(uncertainties):
        return
    order = np.argsort(uncertainties, kind="stable")
    uncertainties = uncertainties[order]
    scores = scores[order]
    # Twice as many as would pass if all were perfect.
    fewest = max(FIRST_REPORTS, int(2 * np.log(len(_STAKES) / (1 - CONFIDENCE)) / -np.log(target)))
    first = min(max(fewest, int(FIRST_SHARE * len(order))), len(order))
    risk = 0.0
    for step, count in enumerate(np.linspace(first, len(order), STEPS).astype(int).tolist()):
        risk += (1 - CONFIDENCE) * _RISK_AT_STEP.get(step, 0)
        threshold = float(uncertainties[count - 1])
        if risk and mean_is_above(scores[uncertainties <= threshold], target, 1 - risk):
            yield threshold
        else:
            risk = 0


def threshold_for_target(uncertainties: np.ndarray, scores: np.ndarray, target: float) -> float | None:
    """Returns the highest threshold under which, with 90% confidence, the expected score meets `target`, if any."""
    return max(_passing_thresholds(uncertainties, scores, target), default=None)


def rows_for_promise(uncertainties: np.ndarray, scores: np.ndarray, target: float) -> int | None:
    """Estimates how many decided rows would earn a promise, by drawing from reports that stand for them.

    Args:
        uncertainties: Of the reports to draw from.
        scores: Of the same reports, from 0 to 1.
        target: The mean score to promise.

    Returns:
        The first of `SAMPLE_SIZES` at which four draws in five give a threshold, if there is one.
    """
    means = np.cumsum(scores[np.argsort(uncertainties, kind="stable")]) / np.arange(1, len(scores) + 1)
    if not (means[int(FIRST_SHARE * len(means)) :] > target).any():
        return None  # not even the surest reports meet it
    random = np.random.default_rng(0)
    for size in SAMPLE_SIZES:
        draws = random.integers(len(scores), size=(_DRAWS, size))
        failed = (next(_passing_thresholds(uncertainties[rows], scores[rows], target), None) is None for rows in draws)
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


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Returns Clopper and Pearson's 95% interval for a share."""
    lowest = float(betaincinv(count, total - count + 1, 0.025)) if count else 0.0
    highest = float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0
    return lowest, highest


@dataclass(frozen=True)
class Target:
    """What is promised for the accepted rows: a mean Jaccard, or a share that is exactly right."""

    level: float
    is_exact: bool = False

    def scores(self, jaccards: np.ndarray) -> np.ndarray:
        """Returns, for each report, the figure whose mean is promised."""
        return (jaccards == 1).astype(float) if self.is_exact else jaccards

    @property
    def flag(self) -> str:
        """The option that sets it."""
        return "--target-exact" if self.is_exact else "--target-jaccard"

    def __str__(self) -> str:
        if self.is_exact:
            return f"at least {100 * self.level:g}% of the accepted rows are exactly right"
        return f"the accepted rows' codes overlap the right ones by at least {self.level:g} on average (Jaccard)"


@dataclass(frozen=True)
class Goal:
    """What the threshold is set for: a share of reports to review, or a quality of those that are accepted."""

    review_rate: float | None = None
    target: Target | None = None

    @classmethod
    def of(cls, review_rate: float | None, target_jaccard: float | None, target_exact: float | None = None) -> "Goal":
        """Checks the user's options. With none of them, the goal is the default target."""
        options = {"--review-rate": review_rate, "--target-jaccard": target_jaccard, "--target-exact": target_exact}
        given = [flag for flag, value in options.items() if value is not None]
        if len(given) > 1:
            raise InputError(f"{' and '.join(given)} each set the threshold. Give only one of them.")
        if review_rate is not None:
            if not 0 <= review_rate <= 1:
                raise InputError(f"--review-rate is {review_rate:g}. Give a share from 0 to 1, such as 0.3.")
            return cls(review_rate)
        if target_exact is not None:
            target = Target(target_exact, is_exact=True)
        else:
            target = Target(DEFAULT_TARGET if target_jaccard is None else target_jaccard)
        if not 0 < target.level < 1:
            raise InputError(f"{target.flag} is {target.level:g}. Give a number between 0 and 1, such as 0.8.")
        return cls(target=target)


@dataclass
class HeldOut:
    """Predictions for reports with known codes, which the model was not trained on."""

    name: str
    uncertainties: np.ndarray  # NaN where the model gave none
    jaccards: np.ndarray
    acceptable: np.ndarray  # no other rule would send the report to review
    profiles: Profiles | None = None  # without them, nothing tells whether new reports are like these


def _exactly_right(jaccards: np.ndarray, name: str) -> str:
    """A Jaccard of 0.8 is easily read as "80% right", though far fewer rows may be."""
    if not len(jaccards):
        return ""
    right = int((jaccards == 1).sum())
    lowest, highest = share_interval(right, len(jaccards))
    return (
        f"Expect about {right / len(jaccards):.0%} of the accepted rows to need no correction (95% interval: "
        f"{lowest:.0%} to {highest:.0%}). That was so for {right:,} of {len(jaccards):,} {name}."
    )


@dataclass
class Threshold:
    """The uncertainty above which a report needs review, and how it was set.

    Attributes:
        value: That uncertainty. None accepts nothing.
        account: A paragraph on how it was set.
        share_above: The share of the held-out reports that are above it.
        exactly_right: A paragraph on how many of the accepted rows need no correction.
    """

    value: float | None
    account: str
    share_above: float = 1
    exactly_right: str = ""

    @classmethod
    def of(cls, goal: Goal, held: HeldOut) -> "Threshold":
        """Sets the threshold that meets `goal` on the held-out reports."""
        has_uncertainty = ~np.isnan(held.uncertainties)
        # A promise is about the reports that are accepted, so it must be set on their like.
        usable = has_uncertainty & held.acceptable if goal.target else has_uncertainty
        uncertainties = held.uncertainties[usable]
        basis = f"{len(uncertainties):,} {held.name}"
        if not usable.all():
            basis += f", leaving out {len(usable) - len(uncertainties):,} that would need review anyway"
        if goal.target:
            value = threshold_for_target(uncertainties, goal.target.scores(held.jaccards[usable]), goal.target.level)
            aim = f"to be {CONFIDENCE:.0%} sure that {goal.target}"
            advice = f"You can test it on more coded rows with --threshold-from, or lower {goal.target.flag}."
        else:
            value = threshold_for_rate(uncertainties, goal.review_rate or 0) if goal.review_rate else np.inf
            aim = f"to review the {goal.review_rate:.0%} of reports that the model is least sure of"
            advice = "" if len(uncertainties) else "Give coded rows with --threshold-from."
        if len(usable) and not usable.any():
            advice = "Give coded rows that could be accepted with --threshold-from, or use --review-rate."
        if value is None:
            account = f"Every row needs review. The aim was {aim}. The model was tested on {basis}. {advice}"
            return cls(None, account.strip())
        exactly_right = _exactly_right(held.jaccards[held.acceptable & (held.uncertainties <= value)], held.name)
        if goal.review_rate == 0:
            return cls(value, "There is none: no report is sent to review for its uncertainty.", 0, exactly_right)
        kept = held.jaccards[usable][uncertainties <= value]
        account = (
            f"A row needs review if its uncertainty is above {value:.3g}. The aim is {aim}. The model was tested on "
            f"{basis}. Of those tested, {len(kept) / len(uncertainties):.0%} would be accepted, with a mean Jaccard of "
            f"{kept.mean():.2f}. That carries over to your reports only as far as they resemble those."
        )
        return cls(value, account, 1 - len(kept) / len(uncertainties), exactly_right)

    def drift(self, uncertainties: np.ndarray) -> str | None:
        """Returns a warning, where the new reports' uncertainties show that the assumption fails."""
        if self.value is None or not len(uncertainties):
            return None
        above = int((uncertainties > self.value).sum())
        is_clear = bdtrc(above - 1, len(uncertainties), self.share_above) < 0.001
        if not is_clear or above / len(uncertainties) < self.share_above + 0.15:
            return None
        return (
            f"The model is unsure of {above / len(uncertainties):.0%} of these reports, against {self.share_above:.0%} "
            "of those that it was tested on. So they differ, and the accepted rows may fall short too. Test it on "
            "coded rows of your own with --threshold-from, or train it on your own history."
        )
