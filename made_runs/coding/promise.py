"""The threshold for one sheet: which rows its promise covers, and what would earn one for the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..profiles import Profiles
from .review_threshold import SAMPLE_SIZES, Goal, HeldOut, Threshold, fewest_rows, rows_for_promise
from .scope import OTHER_DEVICE, OTHER_LENGTH, OTHER_SHEET, Scope

UNCHECKED = "No promise: the run cannot compare reports"
_CAUSES = {
    OTHER_LENGTH: "are of a length that is rare among the {name}, or far rarer than on this sheet",
    OTHER_DEVICE: "are on kinds of device of which the {name} have too few",
    OTHER_SHEET: "belong to a sheet that on the whole is unlike the {name}",
    UNCHECKED: "cannot be compared with the {name}, as this run has no summary of those (--dataset gives it one)",
}
_STAND_INS = 20  # held-out reports for each row, in an estimate
_MAX_ESTIMATED = 1_000  # rows


@dataclass
class Promise:
    """What holds for one sheet.

    Attributes:
        threshold: The uncertainty above which a covered row needs review.
        reasons: Why no promise covers a text, for each that it does not.
        note: For people: which rows are not covered, and how many decided ones would change that.
        warning: For people, where the sheet differs from the held-out reports though nothing was promised.
    """

    threshold: Threshold
    reasons: dict[str, str]
    note: str = ""
    warning: str | None = None

    @classmethod
    def of(cls, goal: Goal, held: HeldOut, texts: Sequence[str], uncertainties: Sequence[float]) -> "Promise":
        """Sets the threshold, on those held-out reports that are like the sheet's.

        Args:
            goal: What the threshold is set for. Only a target Jaccard is a promise.
            held: The held-out reports.
            texts: The sheet's rows that no other rule sends to review, as the model saw them.
            uncertainties: Of the same rows.

        Returns:
            The threshold, and the rows that it does not speak for.
        """
        # A text that is there several times tells no more about the sheet.
        by_text = dict(zip(texts, uncertainties, strict=True))
        doubts = np.array(list(by_text.values()), float)
        if not goal.target_jaccard:
            threshold = Threshold.of(goal, held)
            return cls(threshold, {}, warning=threshold.drift(doubts))

        reasons, like_the_sheet = _scope(held, list(by_text))
        is_covered = reasons == ""
        threshold = Threshold.of(goal, replace(held, acceptable=like_the_sheet) if is_covered.any() else held)
        if threshold.drift(doubts[is_covered]):
            reasons[is_covered] = OTHER_SHEET
        if len(reasons) and threshold.value is not None and (reasons != "").all():
            account = "It was set on reports unlike these, so nothing is promised and every row needs review."
            threshold = replace(threshold, account=account)
        promise = cls(threshold, {text: reason for text, reason in zip(by_text, reasons, strict=True) if reason})

        sentences = promise._uncovered(texts, held.name, goal.target_jaccard)
        unpromised = doubts if threshold.value is None else doubts[reasons != ""]
        if len(unpromised):
            sentences.append(_way_out(unpromised, held, goal.target_jaccard))
        promise.note = " ".join(sentences)
        return promise

    def _uncovered(self, texts: Sequence[str], name: str, target: float) -> list[str]:
        reasons = [self.reasons[text] for text in texts if text in self.reasons]
        if not reasons:
            return []
        causes = [
            f"{reasons.count(reason):,} {cause.format(name=name)}"
            for reason, cause in _CAUSES.items()
            if reason in reasons
        ]
        rows = f"{len(reasons):,} row(s), which need review"
        rows = f"{len(reasons):,} row(s), which need review"
        return [f"No Jaccard of {target:g} is promised for {rows}: {'; '.join(causes)}."]


def _scope(held: HeldOut, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns each text's reason to be left out of the promise, and a mask of the held-out reports to make it on."""
    if held.profiles is None:
        return np.full(len(texts), UNCHECKED, object), held.acceptable
    usable = np.flatnonzero(held.acceptable)
    scope = Scope.of(Profiles.of(texts), held.profiles.take(usable))
    like_the_sheet = np.zeros(len(held.acceptable), bool)
    like_the_sheet[usable[scope.like_the_sheet]] = True
    return np.array(scope.reasons, object), like_the_sheet


def _rows_needed(uncertainties: np.ndarray, held: HeldOut, target: float) -> int | None:
    """Lets the held-out reports with the nearest uncertainties stand in for rows that nobody has decided yet."""
    order = np.argsort(held.uncertainties, kind="stable")[: np.count_nonzero(~np.isnan(held.uncertainties))]
    if not len(order):
        return None
    uncertainties = uncertainties[:: len(uncertainties) // _MAX_ESTIMATED + 1]
    width = min(_STAND_INS, len(order))
    firsts = (np.searchsorted(held.uncertainties[order], uncertainties) - width // 2).clip(0, len(order) - width)
    stand_ins = order[firsts[:, None] + np.arange(width)]
    return rows_for_promise(np.repeat(uncertainties, width), held.jaccards[stand_ins].ravel(), target)


def _way_out(uncertainties: np.ndarray, held: HeldOut, target: float) -> str:
    how = "Log decisions with `made review`, and give the log as --threshold-from."
    if needed := _rows_needed(uncertainties, held, target):
        return (
            f"About {needed:,} decided rows like these would earn a promise, if the model is as good on them as its "
            f"uncertainties suggest. Rows that another rule sends to review do not count. {how}"
        )
    return (
        f"{fewest_rows(target):,} decided rows like these would earn a promise if the model had them all right, but "
        f"its uncertainties suggest that {SAMPLE_SIZES[-1]:,} would not. So train on your decisions, or lower "
        f"--target-jaccard. {how}"
    )
