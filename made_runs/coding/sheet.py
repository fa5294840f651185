"""Coded reports, and their form as one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from made_dataset.readers.spreadsheet import Columns
from made_dataset.readers.tables import distinct_titles
from made_dataset.report import Record
from made_dataset.taxonomy import DEVICE, NO_INFORMATION, PATIENT, Taxonomy

from .filing import UNSEEN, Answer, Code
from .review_threshold import Threshold

ANNEXES = {DEVICE: "annex_a", PATIENT: "annex_e"}


def _marked_term(code: Code) -> str:
    if code.unseen:
        return f"{code.term} [{UNSEEN}]"
    return f"{code.term} [retired]" if code.retired else code.term


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


@dataclass
class CodedReport:
    """A row of the input, with the model's codes and any reasons to review it."""

    record: Record
    answer: Answer
    codes: dict[str, list[Code]]  # by annex, the likeliest first
    runners_up: dict[str, list[Code]]
    reasons: list[str]  # for review
    input_codes: list[str] = field(default_factory=list)
    unknown_terms: list[str] = field(default_factory=list)  # of the input
    agreement: float | None = None
    disagreements: list[str] = field(default_factory=list)
    audit: bool = False  # accepted, and drawn for people to check all the same
    trained_on: bool = False  # among the model's training reports

    @property
    def needs_review(self) -> bool:
        return bool(self.reasons)

    @property
    def says_nothing(self) -> bool:
        """Whether all its codes only say that nothing was found or is known."""
        return bool(self.answer.labels) and NO_INFORMATION.issuperset(self.answer.labels)

    def results(self) -> dict[str, Any]:
        """Returns the cells that are added to the row, by their column."""
        cells: dict[str, Any] = {
            "needs_review": self.needs_review,
            "review_reason": self.reasons,
            "uncertainty": _rounded(self.answer.uncertainty, 4),
        }
        for annex, name in ANNEXES.items():
            codes = self.codes[annex]
            cells |= {
                f"{name}_codes": [code.code for code in codes],
                f"{name}_terms": [_marked_term(code) for code in codes],
                f"{name}_fda_numbers": [code.fda_number for code in codes],
                f"{name}_confidences": [_rounded(code.confidence, 2) for code in codes],
                f"{name}_runners_up": self.runners_up[annex],
            }
        return cells | {
            "input_codes": [*self.input_codes, *(f"{term} [no code]" for term in self.unknown_terms)],
            "agreement": _rounded(self.agreement, 3),
            "confident_disagreement": self.disagreements,
            "nearest_training_reports": self.answer.nearest,
            "input_file": Path(self.record.source).name,
            "input_row": self.record.number,
        }


@dataclass
class CodedSheet:
    """What `code_reports` returns: every row of the input, in order."""

    reports: list[CodedReport]
    threshold: Threshold
    about: dict[str, str]  # the model, the terminology, and what to keep in mind
    warnings: list[str]
    model: str = ""  # the run's name and a short digest
    inputs: Sequence[Path] = ()
    columns: Columns | None = None  # `columns.date` gives the reports their dates in the log of decisions
    notes: dict[str, str] = field(default_factory=dict)  # further findings, by heading
    taxonomy: Taxonomy | None = None  # the codes that a person may decide on

    @property
    def review_rate(self) -> float:
        """The share of the reports that need review."""
        return fmean(report.needs_review for report in self.reports)

    def table(self) -> tuple[list[str], list[str], list[list[Any]]]:
        """Returns the input's columns, the added ones, and the rows. A column that nothing fills is not added."""
        input_columns = list(dict.fromkeys(name for report in self.reports for name in report.record.cells))
        unused = set()
        if not any(report.answer.nearest for report in self.reports):
            unused.add("nearest_training_reports")
        if not any(report.input_codes or report.unknown_terms for report in self.reports):
            unused |= {"input_codes", "agreement", "confident_disagreement"}
        added = [name for name in self.reports[0].results() if name not in unused]
        rows = [
            [*map(report.record.cells.get, input_columns), *map(report.results().get, added)] for report in self.reports
        ]
        # The added columns keep their names, also where a coded sheet is coded again.
        return distinct_titles([*added, *input_columns])[len(added) :], added, rows

    def _agreement(self) -> str:
        compared = [report for report in self.reports if report.agreement is not None]
        if not compared:
            return ""
        mean = fmean(report.agreement or 0 for report in compared)
        text = f"Mean Jaccard with the input's codes: {mean:.2f} on {len(compared):,} reports"
        if kept := [report.agreement or 0 for report in compared if not report.needs_review]:
            text += f", and {fmean(kept):.2f} on the {len(kept):,} accepted"
        return f"{text}. The model confidently disagrees on {sum(bool(report.disagreements) for report in compared):,}."

    def findings(self) -> dict[str, str]:
        """Returns the summary that `made predict` prints, by heading."""
        accepted = [report for report in self.reports if not report.needs_review]
        reasons = Counter(reason for report in self.reports for reason in report.reasons)
        waiting = len(self.reports) - len(accepted)
        blank = sum(report.says_nothing for report in accepted)
        found = {
            "Reports": f"{len(self.reports):,}, of which {waiting:,} ({self.review_rate:.0%}) need review.",
            "Reasons": "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(8)),
            "Accepted": f"{len(accepted):,}, of which {blank:,} have only no-information codes." if accepted else "",
            "Threshold": self.threshold.account,
            "Agreement": self._agreement(),
            **self.notes,
        }
        return {name: text for name, text in found.items() if text}
