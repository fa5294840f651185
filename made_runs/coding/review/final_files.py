"""Writes the final table, as a workbook or as CSV."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_core.errors import InputError
from made_core.outputs import OutputKind
from made_dataset.parsing.tables import distinct_titles
from made_dataset.reviews.code_list import pack_terms
from made_dataset.reviews.columns import COMMENT, FINAL_CODES, FINAL_RECORD, REVIEWER, TERMS, titles_beside
from made_dataset.reviews.final_table import BY_CODE_SHEET, COLUMNS, FINAL_NUMBERS, FINAL_TERMS, NOTE, STATUS
from made_dataset.reviews.states import ReportStatus
from made_dataset.taxonomy import Taxonomy, Term

from ..output.coded_workbook import add_codes
from ..output.files import write_csv
from ..output.table import Result
from ..workbook.book import Book
from ..workbook.cells import Column, Formatted, LazyRows, Link, Role, Value
from .final_rows import FinalReport

FINAL_TABLE = OutputKind("final table")
REPORTS_SHEET = "Final codes"
MEANINGS: dict[ReportStatus, str] = {
    "decided": "A person gave the codes, or agreed with the model's.",
    "accepted": "The codes are the model's, and nobody has checked them. No rule asked for a review.",
    "open": f"The report still waits for a decision, and has no final codes. The column {NOTE} says why.",
    "conflict": 'People differ on the report, so it has no final codes. To end that, type "settle: " and the right '
    "answer in the coded sheet.",
    "excluded": "A person found that it is a duplicate, or no complaint.",
}
_LONG = 200  # characters. A column with longer cells is a narrative, and of no use in a pivot table.
_UNKNOWN = Term("")
_WIDTHS = {STATUS: 12, FINAL_CODES: 16, FINAL_TERMS: 42, FINAL_NUMBERS: 21, REVIEWER: 14, COMMENT: 22, NOTE: 26}
_COLOURS = {"decided": "#E2EFDA", "accepted": "#DDEBF7", "open": "#FFF2CC", "conflict": "#FCE4D6"}


def require_writable(out: Path) -> None:
    """Refuses, before anything is logged, a name that the final table cannot be written to."""
    if out.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"{out} does not say which format to write. End --out with .xlsx or .csv.")
    FINAL_TABLE.require_replaceable(out)
    if out.exists():
        out.open("ab").close()  # fails for a file that Excel has open


class _Writer:
    def __init__(self, reports: Sequence[FinalReport], taxonomy: Taxonomy) -> None:
        self.reports = reports
        self.taxonomy = taxonomy
        self.own = list(dict.fromkeys(title for report in reports for title in report.cells))
        self.own_titles, self.added = titles_beside(self.own, COLUMNS)

    def _term(self, code: str) -> Term:
        return self.taxonomy.get(code, _UNKNOWN)

    def _added_cells(self, report: FinalReport, separator: str) -> list[str]:
        """The codes, their terms and their numbers are in the same order."""
        terms = list(map(self._term, report.codes))
        return [
            report.status,
            "; ".join(report.codes),
            separator.join(term.term or "-" for term in terms),
            "; ".join(str(term.fda_number or "-") for term in terms),
            report.reviewer,
            report.comment,
            report.note,
            report.record.cell(),
        ]

    def _own_cells(self, report: FinalReport, titles: Sequence[str]) -> list[Value]:
        cells = report.cells
        formats = report.formats
        return [Formatted(cells[title], formats[title]) if title in formats else cells.get(title) for title in titles]

    def write_csv(self, path: Path) -> None:
        def row(index: int) -> list[Result]:
            report = self.reports[index]
            terms = "" if index else pack_terms(self.taxonomy)
            return [*map(report.cells.get, self.own), *self._added_cells(report, "; "), terms]

        write_csv(path, [*self.own_titles, *self.added, TERMS], map(row, range(len(self.reports))))

    def _add_reports(self, book: Book) -> None:
        def row(index: int) -> list[Value]:
            report = self.reports[index]
            return [*self._own_cells(report, self.own), *self._added_cells(report, ";\n")]

        columns = [Column(title, Role.OWN) for title in self.own_titles]
        for name, title in zip(COLUMNS, self.added, strict=True):
            columns.append(
                Column(title, Role.RECORD, 16) if name == FINAL_RECORD else Column(title, width=_WIDTHS[name])
            )
        page = book.add_table(REPORTS_SHEET, columns, LazyRows(len(self.reports), row), printed=len(columns) - 1)
        for status, colour in _COLOURS.items():
            rule = {"type": "cell", "criteria": "==", "value": f'"{status}"', "format": book.add_fill(colour)}
            page.conditional_format(1, len(self.own), max(len(self.reports), 1), len(self.own), rule)

    def _narratives(self) -> set[str]:
        titles = {title for report in self.reports for title in report.record.text_columns}
        for report in self.reports:
            titles.update(title for title, cell in report.cells.items() if isinstance(cell, str) and len(cell) > _LONG)
        return titles

    def _add_by_code(self, book: Book) -> None:
        narratives = self._narratives()
        own = [title for title in self.own if title not in narratives]
        pairs = [(index, code) for index, report in enumerate(self.reports) for code in report.codes]

        def row(position: int) -> list[Value]:
            index, code = pairs[position]
            report = self.reports[index]
            term = self._term(code)
            category = f"{code[:3]} {self._term(code[:3]).term}".strip()
            month = f"{report.record.received:%Y-%m}" if report.record.received else ""
            facts = [code[0], code, term.term, term.fda_number, category, month, report.status, report.reviewer]
            return [*self._own_cells(report, own), *facts, Link(REPORTS_SHEET, index + 2)]

        names = [
            "annex",
            "code",
            "term",
            "fda_number",
            "category",
            "month",
            STATUS,
            REVIEWER,
            f"row in {REPORTS_SHEET}",
        ]
        # A pivot table does not tell "Status" from "status".
        taken = {title.casefold() for title in own}
        titles = distinct_titles([*own, *(f"{name} (MADE)" if name in taken else name for name in names)])
        columns = [Column(title, Role.OWN if title in own else Role.ADDED) for title in titles]
        book.add_table(BY_CODE_SHEET, columns, LazyRows(len(pairs), row))

    def _about(self, log: Path) -> list[tuple[str, str]]:
        statuses = Counter(report.status for report in self.reports)
        annexes = Counter(code[0] for report in self.reports for code in report.codes)
        counted = ", ".join(f"{count:,} of Annex {annex}" for annex, count in sorted(annexes.items()))
        models = ", ".join(sorted({report.model for report in self.reports} - {""}))
        return [
            (REPORTS_SHEET, f"A row for each of the {len(self.reports):,} reports, with your own columns first."),
            *((f"{status} ({statuses[status]:,})", meaning) for status, meaning in MEANINGS.items()),
            (
                BY_CODE_SHEET,
                f"A row for each report and final code: {counted or 'none yet'}. To count them, click in that sheet "
                "and choose Insert, PivotTable. A category is the broadest code of a code's own branch.",
            ),
            ("Annexes", "The model suggests codes of Annexes A and E only. Any other code was typed by a person."),
            (
                "Changes",
                "Decide in the coded sheets, and run `made review` again. What you type here does not reach the log. "
                f"`made trends` counts the codes in this file, and needs the column {FINAL_RECORD}.",
            ),
            (
                "Made",
                f"{date.today()}, from the decisions in {log.name} and the suggestions of {models or 'no model'}.",
            ),
        ]

    def write_workbook(self, path: Path, log: Path) -> None:
        book = Book(path)
        book.add_formats(dict.fromkeys(form for report in self.reports for form in report.formats.values()))
        self._add_reports(book)
        self._add_by_code(book)
        book.add_notes("About", self._about(log))
        add_codes(book, "Codes", self.taxonomy)
        book.close()


def write_final_table(reports: Sequence[FinalReport], taxonomy: Taxonomy, out: Path, log: Path) -> None:
    """Writes the final table in the format that its name asks for. `log` holds its decisions."""
    writer = _Writer(reports, taxonomy)
    with FINAL_TABLE.replacing(out) as temporary:
        if out.suffix.lower() == ".csv":
            writer.write_csv(temporary)
        else:
            writer.write_workbook(temporary, log)
