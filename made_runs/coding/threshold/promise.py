"""The threshold, the rows that its promise covers, and what would earn a promise for the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from made_runs.screening.profiles import Profiles

from ..rules.reasons import Why
from . import scope
from .review_threshold import Goal, HeldOut, Target, Threshold, rows_for_promise

_SHORTFALL = 0.05  # of a sheet's peers, below which the sheet loses the promise. Less may be chance.
_STAND_INS = 20  # held-out reports for each row, in an estimate
_MAX_ESTIMATED = 1_000  # rows


@dataclass
class Promise:
    """What holds for one sheet.

    Attributes:
        threshold: The uncertainty above which a row needs review. It does not depend on the sheet.
        uncovered: Why no promise covers a text, for each that it does not.
        note: For people: which rows are not covered, and what would change that.
        warning: For people, where the sheet differs from the held-out reports though nothing was promised.
    """

    threshold: Threshold
    uncovered: dict[str, Why]
    note: str = ""
    warning: str | None = None

    @classmethod
    def of(cls, goal: Goal, held: HeldOut, texts: Sequence[str], uncertainties: Sequence[float]) -> "Promise":
        """Sets the threshold on the held-out reports, and finds the rows that it does not speak for.

        Args:
            goal: What the threshold is set for. Only a target is a promise.
            held: The held-out reports.
            texts: The sheet's rows that no other rule sends to review, as the model saw them.
            uncertainties: Of the same rows.
        """
        # A text that is there several times tells no more about the sheet, and neither does their order.
        by_text = dict(sorted(zip(texts, uncertainties, strict=True)))
        distinct = list(by_text)
        doubts = np.array(list(by_text.values()), float)
        threshold = Threshold.of(goal, held)
        if not goal.target:
            return cls(threshold, {}, warning=threshold.drift(doubts))
        if not distinct:
            return cls(threshold, {})
        if threshold.value is None:
            return cls(threshold, {}, _advice(doubts, held, goal.target))
        if held.profiles is None:
            note = (
                f"No row is accepted, because this model keeps no summary of its {held.name} to compare yours with. "
                "Name the dataset that it was trained on with --dataset."
            )
            return cls(threshold, dict.fromkeys(distinct, Why.UNCHECKED), note)

        rows = Profiles.of(distinct)
        is_known = scope.has_known_device(rows, held.profiles.take(np.flatnonzero(held.acceptable)))
        uncovered = {text: Why.OTHER_DEVICE for text, known in zip(distinct, is_known, strict=True) if not known}
        if difference := _difference(rows, doubts <= threshold.value, is_known, held, threshold.value, goal.target):
            account = "The model was tested on reports unlike these, so every row needs review."
            note = f"No row of this sheet is accepted, because {difference}. {_advice(doubts, held, goal.target)}"
            return cls(replace(threshold, account=account), dict.fromkeys(distinct, Why.OTHER_SHEET) | uncovered, note)
        if not uncovered:
            return cls(threshold, {})
        note = (
            f"{sum(text in uncovered for text in texts):,} row(s) need review because the model was tested on too few "
            f"devices of their kind. {_advice(doubts[~is_known], held, goal.target)}"
        )
        return cls(threshold, uncovered, note)


def _difference(
    rows: Profiles, is_sure: np.ndarray, is_known: np.ndarray, held: HeldOut, threshold: float, target: Target
) -> str:
    """Says how a sheet as a whole is unlike the held-out reports, or returns "" if it is not.

    `is_sure` marks the rows under the threshold, and `is_known` those whose device the held-out reports have.
    """
    assert held.profiles is not None
    # Texts that were cut short look like whole short ones, and say less. Only their number shows it.
    lengths = rows.lengths[is_known]
    held_lengths = held.profiles.lengths[held.acceptable]
    if scope.is_far_shorter(lengths, held_lengths):
        return "most of its texts are far shorter than those that the model was tested on"
    if scope.is_cut_at_a_limit(lengths, held_lengths):
        return f"many of its texts seem to be cut off at {lengths.max():,} characters"
    accepted = np.flatnonzero(held.acceptable & (held.uncertainties <= threshold))
    if scope.is_far_less_sure(is_sure, len(accepted) / len(held_lengths)):
        return "the model is far less sure of its rows than of those that it was tested on"
    covered = np.flatnonzero(is_sure & is_known)
    compared = rows.take(covered[scope.spread_sample(len(covered))])
    score = scope.score_of_peers(compared, held.profiles.take(accepted), target.scores(held.jaccards[accepted]))
    if score is not None and score < target.level - _SHORTFALL:
        return f"the model is not accurate enough on the {held.name} that are most like its rows"
    return ""


def _rows_needed(uncertainties: np.ndarray, held: HeldOut, target: Target) -> int | None:
    """Lets the held-out reports with the nearest uncertainties stand in for rows that nobody has decided yet."""
    order = np.argsort(held.uncertainties, kind="stable")[: np.count_nonzero(~np.isnan(held.uncertainties))]
    if not len(order):
        return None
    uncertainties = uncertainties[:: len(uncertainties) // _MAX_ESTIMATED + 1]
    width = min(_STAND_INS, len(order))
    firsts = (np.searchsorted(held.uncertainties[order], uncertainties) - width // 2).clip(0, len(order) - width)
    stand_ins = order[firsts[:, None] + np.arange(width)]
    scores = target.scores(held.jaccards[stand_ins].ravel())
    return rows_for_promise(np.repeat(uncertainties, width), scores, target.level)


def _advice(uncertainties: np.ndarray, held: HeldOut, target: Target) -> str:
    if needed := _rows_needed(uncertainties, held, target):
        return (
            f"The model has to be tested on more reports like these. Decide about {needed:,} rows that have no other "
            "reason for review, log them with `made review`, and give the log to `made predict` as --threshold-from."
        )
    return "The model is not yet accurate enough on these reports to accept any of them. Review them, then train again."
