"""The result of coding a file of reports, and its summary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from made_dataset.taxonomy import Taxonomy

from ..run import Run
from .rules.coded_report import CodedReport
from .threshold.review_threshold import Target, Threshold


def model_title(run: Run) -> str:
    """Returns what coded sheets and the log of decisions call a run: its name and a short digest."""
    return f"{run.folder.resolve().name} ({run.identity[:8]})"


@dataclass
class CodedSheet:
    """What `code_reports` returns.

    Attributes:
        reports: Every row of the input, in order.
        threshold: The uncertainty above which a row needs review, and how it was set.
        taxonomy: The codes that a person may decide on.
        model: The run's name, and a short digest of it.
        about: Paragraphs on the model, the terminology and what to keep in mind, by their heading.
        warnings: What was printed as a warning.
        notes: Further findings, by their heading.
        inputs: The files that were read.
        target: What is promised for the accepted rows, if anything.
    """

    reports: list[CodedReport]
    threshold: Threshold
    taxonomy: Taxonomy
    model: str
    about: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    inputs: Sequence[Path] = ()
    target: Target | None = None

    @property
    def review_rate(self) -> float:
        """The share of the reports that need review."""
        return fmean(report.needs_review for report in self.reports)

    def _audit(self) -> str:
        if not (drawn := sum(report.audit for report in self.reports)):
            return ""
        return f"{drawn:,} of the accepted, drawn at random, are marked as an audit. Decide those too."

    def _agreement(self) -> str:
        compared = [report for report in self.reports if report.agreement is not None]
        if not compared:
            return ""
        mean = fmean(report.agreement or 0 for report in compared)
        text = f"Mean Jaccard with the input's codes: {mean:.2f} on {len(compared):,} reports"
        if kept := [report.agreement or 0 for report in compared if report.passes_without_own_codes]:
            text += (
                f". Of those, {len(kept):,} would be accepted if they had no codes: their mean is {fmean(kept):.2f}, "
                f"and {kept.count(1):,} agree exactly"
            )
        return f"{text}. The model confidently disagrees on {sum(bool(report.disagreements) for report in compared):,}."

    def findings(self) -> dict[str, str]:
        """Returns the summary that `made predict` prints, by heading."""
        accepted = [report for report in self.reports if not report.needs_review]
        reasons = Counter(reason.heading for report in self.reports for reason in report.reasons)
        waiting = len(self.reports) - len(accepted)
        blank = sum(report.says_nothing for report in accepted)
        found = {
            "Reports": f"{len(self.reports):,}, of which {waiting:,} ({self.review_rate:.0%}) need review.",
            "Reasons": "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(8)),
            "Accepted": f"{len(accepted):,}, of which {blank:,} have only no-information codes." if accepted else "",
            "Exactly right": self.threshold.exactly_right if accepted else "",
            "Audit": self._audit(),
            "Threshold": self.threshold.account,
            "Agreement": self._agreement(),
            **self.notes,
        }
        return {name: text for name, text in found.items() if text}
