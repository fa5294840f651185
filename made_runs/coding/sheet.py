"""Coded reports, and their form as one table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from made_dataset.readers.record import Record
from made_dataset.readers.sheets.spreadsheet import Columns
from made_dataset.reviews.code_list import pack_codes
from made_dataset.reviews.columns import (
    COMMENT,
    FINAL_CODES,
    RECORD,
    REVIEWER,
    TERMS,
    made_title,
    own_name,
    titles_beside,
)
from made_dataset.reviews.decision import Status, device_text
from made_dataset.reviews.row_record import FORMAT_VERSION, RowRecord, joined_text
from made_dataset.taxonomy import DEVICE, NO_INFORMATION, PATIENT, Taxonomy, Term

from . import row_record
from .rules.filing import UNSEEN, Answer, Code
from .rules.reasons import Reason, Why
from .threshold.review_threshold import Threshold

ANNEXES = {DEVICE: "annex_a", PATIENT: "annex_e"}
TYPED = (FINAL_CODES, REVIEWER, COMMENT)  # the columns that people fill in
REPORT_TEXT = "report_text"  # only where the text is no whole cell of the input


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
    reasons: list[Reason]  # for review, the most urgent first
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
    def passes_without_own_codes(self) -> bool:
        """Whether it would be accepted if it came without codes. Only such rows show how good the accepted ones are."""
        return all(reason.kind in (Why.OWN_CODES, Why.OWN_CODES_LEARNED) for reason in self.reasons)

    @property
    def says_nothing(self) -> bool:
        """Whether all its codes only say that nothing was found or is known."""
        return bool(self.suggested) and all(code.code in NO_INFORMATION for code in self.suggested)

    @property
    def status(self) -> Status:
        """How the row came to be checked, or not, as the log of decisions says it."""
        if self.needs_review:
            return "queued"
        return "audited" if self.audit else "accepted"

    @property
    def suggested(self) -> list[Code]:
        """The codes of both annexes."""
        return [code for annex in ANNEXES for code in self.codes[annex]]

    @property
    def given(self) -> list[str]:
        """The row's own codes, and then its terms that have none."""
        return [*self.input_codes, *(f"{term} [no code]" for term in self.unknown_terms)]

    @property
    def text(self) -> str:
        """The description that the model was given, in its own case."""
        return joined_text(self.record.report.description_blocks)

    def results(self) -> dict[str, Any]:
        """Returns the cells that are added to the row, by their column."""
        cells: dict[str, Any] = {
            "needs_review": self.needs_review,
            "review_reason": list(map(str, self.reasons)),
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
                f"{name}_words": [", ".join(code.words) or None for code in codes],
            }
        return cells | {
            **dict.fromkeys(TYPED, ""),
            "audit": self.audit,
            "trained_on": self.trained_on,
            "input_codes": self.given,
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
    target_jaccard: float | None = None  # what is promised for the accepted reports
    target_exact: float | None = None  # or else the share of them that is promised to be exactly right

    @property
    def review_rate(self) -> float:
        """The share of the reports that need review."""
        return fmean(report.needs_review for report in self.reports)

    def terminology(self) -> Taxonomy:
        """Returns the codes that a person may decide on. Without `taxonomy`, they are those that the sheet names."""
        if self.taxonomy is not None:
            return self.taxonomy
        lists = (codes for report in self.reports for codes in (report.suggested, *report.runners_up.values()))
        return Taxonomy({code.code: Term(code.term, fda_number=code.fda_number) for codes in lists for code in codes})

    def _columns(self) -> tuple[dict[str, str], list[str]]:
        """Returns the input's columns, each with its title, and the titles of the added ones that something fills."""
        unused = set()
        if not any(report.answer.nearest for report in self.reports):
            unused.add("nearest_training_reports")
        if not any(report.input_codes or report.unknown_terms for report in self.reports):
            unused |= {"input_codes", "agreement", "confident_disagreement"}
        if not any(code.words for report in self.reports for code in report.suggested):
            unused |= {f"{name}_words" for name in ANNEXES.values()}
        added = [name for name in self.reports[0].results() if name not in unused]
        if any(row_record.text_columns(report.record) is None for report in self.reports):
            added.append(REPORT_TEXT)
        added.append(RECORD)
        inputs = list(dict.fromkeys(name for report in self.reports for name in report.record.cells))
        titles, added = titles_beside(inputs, [*added, TERMS])
        return dict(zip(inputs, titles, strict=True)), added[:-1]

    def table(self) -> tuple[list[str], list[str], list[list[Any]]]:
        """Returns the input's columns, the added ones, and the rows. A column that nothing fills is not added."""
        inputs, added = self._columns()
        _, dates = row_record.dates_received([report.record for report in self.reports])
        codes = pack_codes(self.terminology())
        rows = []
        for report, received in zip(self.reports, dates, strict=True):
            cells = report.results()
            columns = row_record.text_columns(report.record)
            cells[REPORT_TEXT] = report.text if columns is None else ""
            cells[RECORD] = RowRecord(
                version=FORMAT_VERSION,
                model=self.model,
                origin=report.record.origin,
                status=report.status,
                promise=self.target_jaccard if report.audit else None,
                exact_promise=self.target_exact if report.audit else None,
                suggested=[code.code for code in report.suggested],
                id=report.record.id,
                received=received,
                device=device_text(report.record.report),
                event_type=report.record.report.event_type,
                text_columns=[made_title(REPORT_TEXT, added)]
                if columns is None
                else [inputs[name] for name in columns],
                text_digest=row_record.coded_digest(report.record),
                codes=codes,
            ).cell()
            rows.append([*map(report.record.cells.get, inputs), *(cells[own_name(title)] for title in added)])
        return list(inputs.values()), added, rows

    def _renamed(self) -> str:
        inputs, added = self._columns()
        sentences = []
        if suffixed := [title for title in added if title != own_name(title)]:
            sentences.append(f"Your columns keep their names, so MADE's are called {', '.join(suffixed)}.")
        if changed := [new for old, new in inputs.items() if old != new]:
            sentences.append(f"The columns of an earlier coding are now called {changed[0]}, and so on.")
        return " ".join(sentences)

    def _dates(self) -> str:
        column, dates = row_record.dates_received([report.record for report in self.reports])
        if not any(dates):
            return "The reports have none, so logged decisions will have none. Name their column with --date-column."
        if not column:
            return ""
        blank = f" It gives none for {dates.count(None):,} row(s)." if None in dates else ""
        return f"Logged decisions will take them from the column {column}.{blank} --date-column names another."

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
            "Columns": self._renamed(),
            "Dates": self._dates(),
        }
        return {name: text for name, text in found.items() if text}
