"""The audit: a random sample of the accepted reports, which people check as well, and what it shows."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import fmean

import numpy as np

from made_dataset.decision_log import Decision
from made_dataset.errors import InputError
from made_dataset.taxonomy import Taxonomy

from .review_threshold import CONFIDENCE, mean_is_above
from .sheet import CodedReport

AUDIT_SHARE = 0.05


def require_share(share: float) -> None:
    """Refuses a size of the audit that is no share."""
    if not 0 <= share <= 1:
        raise InputError(f"--audit is {share}, but must be a share from 0 to 1, such as {AUDIT_SHARE}.")


def choose_audit(reports: Sequence[CodedReport], share: float = AUDIT_SHARE) -> list[CodedReport]:
    """Marks a random sample of the accepted reports with `audit`. They stay accepted, and join the review queue.

    The draw is seeded by the reports, so coding the same sheet again does not give a second try at the audit.

    Args:
        reports: All reports of a sheet, with their final reasons for review.
        share: The share of the accepted ones to draw, rounded up.

    Returns:
        The sample.
    """
    require_share(share)
    accepted = [report for report in reports if not report.needs_review]
    generator = random.Random(str([report.record.report.key for report in accepted]))
    # 100 * 0.07 is a little more than 7.
    sample = generator.sample(accepted, ceil(round(len(accepted) * share, 6)))
    for report in reports:
        report.audit = False
    for report in sample:
        report.audit = True
    return sample


@dataclass
class AuditResult:
    """How the suggestions for accepted reports compare with people's decisions.

    Attributes:
        drawn: The size of the sample, or None where it is not known, as in the log.
        jaccards: The Jaccard of each decided report, with the broader codes above both sides.
        promise: The mean Jaccard that was promised, if any.
        is_approximate: Whether the list of codes was missing, so that a code's second parent did not count.
    """

    drawn: int | None
    jaccards: list[float]
    promise: float | None = None
    is_approximate: bool = False

    def bounds(self) -> tuple[float, float]:
        """Returns bounds on the mean Jaccard of all accepted reports, each with 90% confidence."""
        jaccards = np.array(self.jaccards)
        return _lower_bound(jaccards), round(1 - _lower_bound(1 - jaccards), 2)

    def _conclusion(self) -> str:
        lowest, highest = self.bounds()
        confidence = f"With {CONFIDENCE:.0%} confidence, that of all accepted rows is"
        if self.promise is not None and highest <= self.promise:
            return (
                f"{confidence} at most {highest:.2f}, so the promise of {self.promise:g} is not kept. Review the "
                "accepted rows too, and give the log as --threshold-from next time."
            )
        text = f"{confidence} at least {lowest:.2f}." if lowest else "Those are too few for a lower bound."
        if self.promise is None:
            return text
        verdict = "is confirmed" if lowest >= self.promise else "is neither confirmed nor refuted by so many"
        return f"{text} The promise of {self.promise:g} {verdict}."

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
            sentences.append(f"Decide the other {self.drawn - decided:,}, so that it speaks for all accepted rows.")
        if self.is_approximate:
            sentences.append("The sheet has lost its list of codes, so a code's second parent is not counted.")
        return " ".join(sentences)


def _lower_bound(values: np.ndarray) -> float:
    """Returns the highest mean, in hundredths, that passes the test with which the threshold is set."""
    return next((percent / 100 for percent in range(99, 0, -1) if mean_is_above(values, percent / 100)), 0.0)


def audit_result(
    decisions: Sequence[Decision], taxonomy: Taxonomy, drawn: int | None = None, promise: float | None = None
) -> AuditResult:
    """Compares the decisions on audited reports with what was suggested.

    Args:
        decisions: One for each decided report of the sample.
        taxonomy: It gives the broader codes.
        drawn: The size of the sample, if it is known.
        promise: The mean Jaccard that was promised, if any.

    Returns:
        The result.
    """
    jaccards = []
    for decision in decisions:
        suggested = set(taxonomy.propagate(decision.suggested_codes))
        decided = set(taxonomy.propagate(decision.decided_codes))
        jaccards.append(len(suggested & decided) / max(len(suggested | decided), 1))
    return AuditResult(drawn, jaccards, promise, is_approximate=not any(term.term for term in taxonomy.values()))
