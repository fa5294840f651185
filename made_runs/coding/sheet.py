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

_DETAILS = ("Columns", "Dates", "Your workbook")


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

    def _reasons(self, most: int) -> str:
        reasons = Counter(reason.heading for report in self.reports for reason in report.reasons)
        return "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(most))

    def _accepted(self) -> str:
        if not (accepted := [report for report in self.reports if not report.needs_review]):
            return ""
        if not (blank := sum(report.says_nothing for report in accepted)):
            return f"{len(accepted):,}."
        return f"{len(accepted):,}. For {blank:,} of them, the codes only say that nothing was found or is known."

    def _audit(self) -> str:
        if not (drawn := sum(report.audit for report in self.reports)):
            return ""
        return f"{drawn:,} of the accepted rows were drawn at random, as a check on the model. Decide those too."

    def _agreement(self) -> str:
        compared = [report for report in self.reports if report.agreement is not None]
        if not compared:
            return ""
        mean = fmean(report.agreement or 0 for report in compared)
        sentences = [f"{len(compared):,} rows had codes already. Their mean Jaccard with the model's is {mean:.2f}."]
        if kept := [report.agreement or 0 for report in compared if report.passes_without_own_codes]:
            sentences.append(
                f"Without those codes, {len(kept):,} would be accepted: their mean is {fmean(kept):.2f}, and "
                f"{kept.count(1):,} agree exactly."
            )
        differing = sum(bool(report.disagreements) for report in compared)
        return " ".join([*sentences, f"The model confidently disagrees on {differing:,}."])

    def findings(self) -> dict[str, str]:
        """Returns all that the About sheet says about these reports, by heading."""
        waiting = sum(report.needs_review for report in self.reports)
        found = {
            "Reports": f"{len(self.reports):,}, of which {waiting:,} ({self.review_rate:.0%}) need review.",
            "Reasons": self._reasons(8),
            "Accepted": self._accepted(),
            "Exactly right": self.threshold.exactly_right if waiting < len(self.reports) else "",
            "Audit": self._audit(),
            "Threshold": self.threshold.account,
            "Agreement": self._agreement(),
            **self.notes,
        }
        return {heading: text for heading, text in found.items() if text}

    def summary(self) -> dict[str, str]:
        """Returns the findings that `made predict` prints: those that say what happened, or what to do."""
        found = self.findings() | {"Reasons": self._reasons(3)}
        # The note on the promise says what to do, where there is no threshold.
        if self.threshold.value is not None or "Promise" in found:
            del found["Threshold"]
        return {heading: text for heading, text in found.items() if text and heading not in _DETAILS}
