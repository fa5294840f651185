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
        drawn: The size of the sample.
        jaccards: The Jaccard of each decided report, with the broader codes above both sides.
        is_approximate: Whether the list of codes was missing, so that a code's second parent did not count.
    """

    drawn: int
    jaccards: list[float]
    is_approximate: bool = False

    def lower_bound(self) -> float:
        """Returns the mean Jaccard that all accepted reports reach with 90% confidence, by the threshold's test."""
        values = np.array(self.jaccards)
        return next((percent / 100 for percent in range(99, 0, -1) if mean_is_above(values, percent / 100)), 0.0)

    def quality(self) -> str:
        """Returns the result in words."""
        right = sum(jaccard == 1 for jaccard in self.jaccards)
        text = (
            f"{right:,} of {len(self.jaccards):,} were right as suggested, and the mean Jaccard is "
            f"{fmean(self.jaccards):.2f}."
        )
        # Those that people chose to do first are no random sample.
        if len(self.jaccards) == self.drawn:
            text += (
                f" With {CONFIDENCE:.0%} confidence, that of all accepted rows is at least {self.lower_bound():.2f}."
            )
        if self.is_approximate:
            text += " The sheet has lost its list of codes, so only the broader codes that a code's digits name count."
        return text

    def __str__(self) -> str:
        if not self.jaccards:
            return f"None of the {self.drawn:,} accepted row(s) that were drawn is decided yet."
        if open_rows := self.drawn - len(self.jaccards):
            return f"{self.quality()} Decide the other {open_rows:,}, so that the audit speaks for all accepted rows."
        return self.quality()


def audit_result(decisions: Sequence[Decision], drawn: int, taxonomy: Taxonomy | None) -> AuditResult:
    """Compares the decisions on audited reports with what was suggested.

    Args:
        decisions: One for each decided report of the sample.
        drawn: The size of the sample.
        taxonomy: It gives the broader codes. It may be None only if there are no decisions.

    Returns:
        The result.
    """
    if taxonomy is None:
        return AuditResult(drawn, [])
    jaccards = []
    for decision in decisions:
        suggested = set(taxonomy.propagate(decision.suggested_codes))
        decided = set(taxonomy.propagate(decision.decided_codes))
        jaccards.append(len(suggested & decided) / max(len(suggested | decided), 1))
    return AuditResult(drawn, jaccards, is_approximate=not any(term.term for term in taxonomy.values()))
