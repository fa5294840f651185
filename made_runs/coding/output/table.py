"""A coded sheet as one table: the user's columns, and then MADE's."""

import re
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from made_dataset.parsing.dates import day_comes_first, parse_date
from made_dataset.parsing.tables import cell_text, column_name
from made_dataset.parsing.workbooks import Cell
from made_dataset.readers.record import Record
from made_dataset.report import clean
from made_dataset.reviews.code_list import pack_codes
from made_dataset.reviews.columns import RECORD, REPORT_TEXT, TERMS, TYPED, made_title, own_name, titles_beside
from made_dataset.reviews.decision import device_text
from made_dataset.reviews.identity import text_digest
from made_dataset.reviews.row_record import FORMAT_VERSION, RowRecord, joined_text
from made_dataset.taxonomy import DEVICE, PATIENT
from made_runs.model import Neighbour

from ..rules.coded_report import CodedReport
from ..rules.filing import UNSEEN, Code
from ..sheet import CodedSheet

Item = str | float | Code | Neighbour | None
Result = Cell | list[Item]  # JSON Lines keep the items of a list as they are

_PREFIXES = {DEVICE: "annex_a", PATIENT: "annex_e"}
# Names of a column with the day of receipt, the surest first. Others, such as a date of birth, are never taken.
_DATE_NAMES = (
    r"(date|day)?(complaint|report)?(received|receipt|recd)(on|date)?|dateofreceipt|eingang(sdatum)?",
    r"(date(of)?)?(reported|created|opened|logged|aware(ness)?)(on|at|date)?|(report|complaint)date",
    r"date|datum|day",
)


def item_text(item: Item) -> str:
    """Returns the text of one item of a cell that holds a list."""
    if isinstance(item, Neighbour):
        described = f"{item.id} ({item.similarity:.0%} alike; {', '.join(item.codes)})"
        return f"{described}: {item.text}" if item.text else described
    return "-" if item is None else str(item)


def _marked_term(code: Code) -> str:
    if code.unseen:
        return f"{code.term} [{UNSEEN}]"
    return f"{code.term} [retired]" if code.retired else code.term


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)


def _results(report: CodedReport) -> dict[str, Result]:
    """Returns the cells that are added to a row, by their column."""
    cells: dict[str, Result] = {
        "needs_review": report.needs_review,
        "review_reason": [str(reason) for reason in report.reasons],
        "uncertainty": _rounded(report.answer.uncertainty, 4),
    }
    for annex, prefix in _PREFIXES.items():
        codes = report.codes[annex]
        cells[f"{prefix}_codes"] = [code.code for code in codes]
        cells[f"{prefix}_terms"] = [_marked_term(code) for code in codes]
        cells[f"{prefix}_fda_numbers"] = [code.fda_number for code in codes]
        cells[f"{prefix}_confidences"] = [_rounded(code.confidence, 2) for code in codes]
        cells[f"{prefix}_runners_up"] = list(report.runners_up[annex])
        cells[f"{prefix}_words"] = [", ".join(code.words) or None for code in codes]
    return cells | {
        **dict.fromkeys(TYPED, ""),
        "audit": report.audit,
        "trained_on": report.trained_on,
        "input_codes": list(report.given),
        "agreement": _rounded(report.agreement, 3),
        "confident_disagreement": list(report.disagreements),
        "nearest_training_reports": list(report.answer.nearest),
        "input_file": Path(report.record.source).name,
        "input_row": report.record.number,
    }


def _filled_columns(reports: Sequence[CodedReport]) -> list[str]:
    """Returns the names of the results that some report has."""
    unused = set()
    if not any(report.answer.nearest for report in reports):
        unused.add("nearest_training_reports")
    if not any(report.input_codes or report.unknown_terms for report in reports):
        unused |= {"input_codes", "agreement", "confident_disagreement"}
    if not any(code.words for report in reports for code in report.suggested):
        unused |= {f"{prefix}_words" for prefix in _PREFIXES.values()}
    return [name for name in _results(reports[0]) if name not in unused]


def _text_columns(record: Record) -> list[str] | None:
    """Returns the columns whose cells make up the report's text, or None if it is only a part of them."""
    # Mostly a cell has the text as it is, and cleaning every cell is slow.
    as_they_are = {cell: title for title, cell in reversed(record.cells.items()) if isinstance(cell, str)}
    given = [block for block in record.report.description_blocks if block]
    if all(block in as_they_are for block in given):
        return [as_they_are[block] for block in given]
    titles = {clean(cell_text(cell)): title for title, cell in reversed(record.cells.items())}
    blocks = [block for block in map(clean, record.report.description_blocks) if block]
    for parts in (blocks, [joined_text(blocks)]):
        if all(part in titles for part in parts):
            return [titles[part] for part in parts]
    return None


def _coded_digest(record: Record) -> str:
    """A row of a coded sheet or of a log keeps its digest, since its text may have been redacted."""
    return record.decision.links.text_digest if record.decision else text_digest(record.report.description())


def _date_or_none(cell: Cell, day_first: bool | None) -> date | None:
    try:
        return parse_date(cell, day_first)
    except ValueError:
        return None


def _dates_received(records: Sequence[Record], titles: Sequence[str]) -> tuple[str, list[date | None]]:
    """Returns the column that was taken for the day of receipt if the reports had none, and each report's day.

    A column is taken only if its name says so and at least half of its cells can be read in just one way.
    """
    known = [record.report.date_received for record in records]
    named = (title for pattern in _DATE_NAMES for title in titles if re.fullmatch(pattern, column_name(title)))
    for title in () if any(known) else named:
        cells = [record.cells.get(title) for record in records]
        day_first = day_comes_first(cells)
        dates = [_date_or_none(cell, day_first) for cell in cells]
        if 2 * sum(day is not None for day in dates) >= len(dates):
            return title, dates
    return "", known


class CodedTable:
    """The columns and the rows of a coded sheet. A row is made when it is asked for.

    Attributes:
        sheet: The coded reports.
        inputs: The input's columns, each with the title that it has here.
        added: The titles of MADE's columns. One that nothing fills is left out.
    """

    def __init__(self, sheet: CodedSheet) -> None:
        self.sheet = sheet
        records = [report.record for report in sheet.reports]
        inputs = list(dict.fromkeys(title for record in records for title in record.cells))
        self._date_column, self._dates = _dates_received(records, inputs)
        self._text_columns = list(map(_text_columns, records))
        self._digests = list(map(_coded_digest, records))
        self._codes = pack_codes(sheet.taxonomy)
        self._names = _filled_columns(sheet.reports)
        if None in self._text_columns:
            self._names.append(REPORT_TEXT)
        self._names.append(RECORD)
        titles, added = titles_beside(inputs, [*self._names, TERMS])
        self.inputs = dict(zip(inputs, titles, strict=True))
        self.added = added[:-1]

    def record_cell(self, index: int) -> str:
        """Returns a row's `made_record`."""
        report = self.sheet.reports[index]
        row = report.record
        columns = self._text_columns[index]
        target = self.sheet.target if report.audit else None
        titles = [made_title(REPORT_TEXT, self.added)] if columns is None else [self.inputs[name] for name in columns]
        return RowRecord(
            version=FORMAT_VERSION,
            model=self.sheet.model,
            origin=row.origin,
            status=report.status,
            promise=target.level if target and not target.is_exact else None,
            exact_promise=target.level if target and target.is_exact else None,
            suggested=[code.code for code in report.suggested],
            id=row.id,
            received=self._dates[index],
            device=device_text(row.report),
            event_type=row.report.event_type,
            text_columns=titles,
            text_digest=self._digests[index],
            codes=self._codes,
        ).cell()

    def own_cells(self, index: int) -> list[Cell]:
        """Returns a row's cells in the input's columns."""
        return list(map(self.sheet.reports[index].record.cells.get, self.inputs))

    def added_cells(self, index: int) -> list[Result]:
        """Returns a row's cells in MADE's columns."""
        report = self.sheet.reports[index]
        cells = _results(report)
        cells[REPORT_TEXT] = report.text if self._text_columns[index] is None else ""
        cells[RECORD] = self.record_cell(index)
        return [cells[name] for name in self._names]

    def _renamed_note(self) -> str:
        sentences = []
        if suffixed := [title for title in self.added if title != own_name(title)]:
            sentences.append(f"Your columns keep their names, so MADE's are called {', '.join(suffixed)}.")
        if changed := [new for old, new in self.inputs.items() if old != new]:
            sentences.append(f"The columns of an earlier coding are now called {changed[0]}, and so on.")
        return " ".join(sentences)

    def _dates_note(self) -> str:
        if not any(self._dates):
            return "The reports have none, so logged decisions will have none. Name their column with --date-column."
        if not self._date_column:
            return ""
        blank = f" It gives none for {self._dates.count(None):,} row(s)." if None in self._dates else ""
        return (
            f"Logged decisions will take them from the column {self._date_column}.{blank} --date-column names another."
        )

    def notes(self) -> dict[str, str]:
        """Returns what the user should know about the columns, by heading."""
        notes = {"Columns": self._renamed_note(), "Dates": self._dates_note()}
        return {heading: note for heading, note in notes.items() if note}
