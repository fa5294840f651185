"""The audit: a random sample of the accepted reports, which people check as well, and what it shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from xxhash import xxh3_64_intdigest

from made_core.errors import InputError
from made_dataset.reviews.decision import Decision, label_codes
from made_dataset.reviews.states import ReportState
from made_dataset.taxonomy import Taxonomy
from made_metric import set_jaccard

from ..rules.coded_report import CodedReport
from .review_threshold import CONFIDENCE, mean_is_above

AUDIT_SHARE = 0.05
_LOTS = 1 << 32


def require_share(share: float) -> None:
    """Refuses a size of the audit that is no share."""
    if not 0 <= share <= 1:
        raise InputError(f"--audit is {share}, but must be a share from 0 to 1, such as {AUDIT_SHARE}.")


def _lot(report: CodedReport, model: str) -> float:
    """Returns a number from 0 up to 1 that looks random, and follows from the row and the model alone."""
    row = report.record
    facts = [model, row.id.casefold(), str(row.report.date_received), row.report.text()]
    return xxh3_64_intdigest("\n".join(facts).encode()) % _LOTS / _LOTS


def choose_audit(reports: Sequence[CodedReport], share: float = AUDIT_SHARE, model: str = "") -> list[CodedReport]:
    """Marks a random sample of the accepted reports with `audit`. They stay accepted, and join the review queue.

    Each row draws its own lot, so coding it again, among other rows or in another order, gives no second try.

    Args:
        reports: All reports of a sheet, with their final reasons for review.
        share: Each accepted report's chance of being drawn.
        model: The model's identity. A model that learned from one audit gets another.

    Returns:
        The sample.
    """
    require_share(share)
    for report in reports:
        report.audit = not report.needs_review and _lot(report, model) < share
    return [report for report in reports if report.audit]


@dataclass
class AuditResult:
    """How the suggestions for accepted reports compare with people's decisions.

    Attributes:
        drawn: The size of the sample, or None where it is not known, as in the log.
        jaccards: The Jaccard of each decided report, with the broader codes above both sides.
        promise: The mean Jaccard that was promised, if any.
        exact_promise: The share of reports that was promised to be exactly right, if any.
        is_approximate: Whether the list of codes was missing, so that a code's second parent did not count.
    """

    drawn: int | None
    jaccards: list[float]
    promise: float | None = None
    exact_promise: float | None = None
    is_approximate: bool = False

    def bounds(self) -> tuple[float, float]:
        """Returns bounds for all accepted reports, each with 90% confidence.

        They are on the share that is exactly right where that was promised, and otherwise on the mean Jaccard.
        """
        jaccards = np.array(self.jaccards)
        values = jaccards if self.exact_promise is None else (jaccards == 1).astype(float)
        return _lower_bound(values), round(1 - _lower_bound(1 - values), 2)

    def _conclusion(self) -> str:
        lowest, highest = self.bounds()
        if self.exact_promise is None:
            promise = self.promise
            subject = "the mean Jaccard of all accepted rows"
        else:
            promise = self.exact_promise
            subject = "the share of all accepted rows that are exactly right"
        confidence = f"With {CONFIDENCE:.0%} confidence, {subject} is"
        if promise is not None and highest <= promise:
            return (
                f"{confidence} at most {highest:.2f}, so the target of {promise:g} is missed. Review the accepted rows "
                "too, and give the log to `made predict` as --threshold-from next time."
            )
        text = f"{confidence} at least {lowest:.2f}." if lowest else "Those are too few to speak for all accepted rows."
        if promise is None:
            return text
        if lowest >= promise:
            return f"{text} The target of {promise:g} is met."
        return f"{text} It takes more audited rows to tell whether the target of {promise:g} is met."

    def __str__(self) -> str:
        decided = len(self.jaccards)
        if not decided:
            return f"None of the {self.drawn:,} accepted row(s) that were drawn is decided yet."
        right = self.jaccards.count(1)
        sentences = [
            f"{right:,} of {decided:,} were right as suggested, and the mean Jaccard is {fmean(self.jaccards):.2f}."
        ]
        # Those that people chose to do first are no random sample.
        if decided == self.drawn:
            sentences.append(self._conclusion())
        elif self.drawn:
            sentences.append(f"Decide the other {self.drawn - decided:,} to learn how good the accepted rows are.")
        if self.is_approximate:
            sentences.append("The sheet has lost its list of codes, so a code's second parent is not counted.")
        return " ".join(sentences)


def _lower_bound(values: np.ndarray) -> float:
    """Returns the highest mean, in hundredths, that passes the test with which the threshold is set."""
    return next((percent / 100 for percent in range(99, 0, -1) if mean_is_above(values, percent / 100)), 0.0)


def audit_result(audited: Sequence[tuple[Decision, ReportState]], taxonomy: Taxonomy) -> AuditResult:
    """Compares the codes that hold for audited reports with what was suggested.

    Args:
        audited: For each report of the sample, its row and its state. One in conflict counts as undecided, and one
            that was excluded does not count.
        taxonomy: It gives the broader codes.

    Returns:
        The result, without a promise.
    """
    counted = [(row, state) for row, state in audited if state.status_of(row) != "excluded"]
    jaccards = []
    for row, state in counted:
        if state.status == "decided":
            codes = label_codes(state.codes)
            jaccards.append(set_jaccard(taxonomy.propagate(row.suggested_codes), taxonomy.propagate(codes)))
    has_terms = any(term.term for term in taxonomy.values())
    return AuditResult(len(counted), jaccards, is_approximate=not has_terms)
