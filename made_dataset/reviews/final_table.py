"""The final table that `made review --out` writes: its columns, and reading it back.

It has a row for each report, with the user's own columns and then `COLUMNS`. As in a coded sheet, a column of the
user's keeps its name where that is one of ours, and ours gets a suffix.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import get_args

import msgspec

from made_core.csv_cells import unguard_formula
from made_core.errors import InputError

from ..label_cells import read_cell
from ..parsing.sources import Source
from ..parsing.tables import Table, cell_text, column_name, read_tables
from ..parsing.workbooks import Cell, is_workbook
from ..taxonomy import CODE, Taxonomy
from . import code_list
from .coded_files import CodedRow, is_code_list, listed_codes, table_rows
from .columns import COMMENT, FINAL_CODES, FINAL_RECORD, RECORD, REVIEWER, TERMS, Header
from .row_record import joined_text, read_versioned_cell
from .states import ReportStatus

FORMAT_VERSION = 1
BY_CODE_SHEET = "By code"  # only repeats the table, and is larger
STATUS = "status"
FINAL_TERMS = "final_terms"
FINAL_NUMBERS = "final_fda_numbers"
NOTE = "status_note"
COLUMNS = (STATUS, FINAL_CODES, FINAL_TERMS, FINAL_NUMBERS, REVIEWER, COMMENT, NOTE, FINAL_RECORD)
_NAMED = re.compile(rb"made.?final", re.IGNORECASE)  # only a text with this near its top is read whole
WITH_CODES: tuple[ReportStatus, ...] = ("decided", "accepted")


class FinalRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    """The cell `made_final`, which says what the user's own columns mean. It is safe from spreadsheet programs."""

    version: int
    id: str = ""
    received: date | None = None
    device: str = ""
    event_type: str = ""
    text_columns: list[str] = []

    def cell(self) -> str:
        """Returns it as the text of a cell."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))


@dataclass(slots=True)
class FinalRow:
    """A report of a final table.

    Attributes:
        status: One of decided, accepted, open, conflict and excluded.
        codes: Its final codes, of any annex. Only a decided or an accepted report has some.
        report_id: The user's own id, or FDA's key, if there is one.
        received: The day on which it was received, if that is known.
        device: Its device, if that is known.
        event_type: Its event type, if that is known.
        text: Its description.
        number: Its row, as a spreadsheet program shows it.
        cells: Its cells in the user's own columns.
    """

    status: ReportStatus
    codes: tuple[str, ...]
    report_id: str
    received: date | None
    device: str
    event_type: str
    text: str
    number: int
    cells: dict[str, Cell]


def is_final(titles: Collection[str]) -> bool:
    """Returns whether these are the columns of a final table, and not of one that was coded again."""
    names = set(map(column_name, titles))
    return column_name(FINAL_RECORD) in names and column_name(RECORD) not in names


def status_of(row: CodedRow) -> ReportStatus | None:
    """Returns the status of a row of a final table, or None for a row that is no report, such as a total."""
    word = row.text(STATUS).casefold()
    if not (word or row.text(FINAL_CODES) or row.text(FINAL_RECORD)):
        return None
    for status in get_args(ReportStatus):
        if word == status:
            return status
    raise InputError(f"{row.place(STATUS)}: {word[:40]!r} is no status. Write {', '.join(get_args(ReportStatus))}.")


class FinalTable:
    """A final table, as `read_final_table` gives it.

    Attributes:
        titles: The user's own columns.
        taxonomy: The list of codes that the file carries, unless that has been deleted.
    """

    def __init__(self, table: Table, listed: Table | None) -> None:
        header = Header(table.titles)
        for name in (STATUS, FINAL_CODES):
            if header.find(name) is None:
                raise InputError(f"{table.name} has no column {name}. Write the final table again with `made review`.")
        ours = set(map(header.find, (*COLUMNS, TERMS)))
        self._positions = {title: column for column, title in enumerate(header.titles) if column not in ours}
        self._table = table
        self._codes_in = cache(self._read_codes)
        self.titles = list(self._positions)
        packed = (row.text(TERMS) for row in table_rows(table)) if header.find(TERMS) is not None else ()
        self.taxonomy: Taxonomy | None = listed_codes(listed) if listed else code_list.first_intact(packed)

    def _read_codes(self, cell: str) -> tuple[str, ...] | None:
        """Someone may have corrected the cell, and typed a term."""
        parts = [part.strip() for part in cell.split(";")]
        if all(map(CODE.fullmatch, parts)):
            return tuple(sorted(set(parts)))
        codes = [entry.code for entry in read_cell(cell, self.taxonomy or Taxonomy({}))]
        return tuple(sorted(set(filter(None, codes)))) if codes and all(codes) else None

    def _own_cells(self, cells: Sequence[Cell]) -> dict[str, Cell]:
        own = {title: cells[column] if column < len(cells) else None for title, column in self._positions.items()}
        if not self._table.encoding:
            return own
        return {title: unguard_formula(cell) if isinstance(cell, str) else cell for title, cell in own.items()}

    def _row(self, row: CodedRow, status: ReportStatus) -> FinalRow:
        codes = self._codes_in(row.text(FINAL_CODES)) if status in WITH_CODES else ()
        if codes is None:
            raise InputError(
                f"{row.place(FINAL_CODES)}: the report is {status}, but {row.text(FINAL_CODES)[:80]!r} is no list of "
                "codes. Correct the cell, or write the final table again with `made review`."
            )
        record = read_versioned_cell(row.text(FINAL_RECORD), FinalRecord, FORMAT_VERSION, row.table)
        record = record or FinalRecord(version=FORMAT_VERSION)  # of a row that was added by hand
        cells = self._own_cells(row.cells)
        text = joined_text([cell_text(cells.get(title)) for title in record.text_columns])
        facts = (record.id, record.received, record.device, record.event_type)
        return FinalRow(status, codes, *facts, text, row.number, cells)

    def rows(self) -> Iterator[FinalRow]:
        """Yields the reports, in order."""
        for row in table_rows(self._table):
            if row.fault:
                raise InputError(row.fault)
            if status := status_of(row):
                yield self._row(row, status)


def read_final_table(source: Source) -> FinalTable | None:
    """Reads a file that `made review --out` wrote, also after a spreadsheet program has saved it.

    Args:
        source: A workbook or delimited text.

    Returns:
        The table, or None for any other file.
    """
    if not is_workbook(next(source.chunks(), b"")) and not _NAMED.search(source.head()):
        return None

    def is_header(names: set[str]) -> bool:
        return column_name(FINAL_RECORD) in names or is_code_list(names)

    tables = read_tables(source, is_header, unread=[BY_CODE_SHEET])
    finals = [table for table in tables if is_final(table.titles)]
    if len(finals) > 1:
        raise InputError(f"{finals[0].name} and {finals[1].name} are both final tables. Keep one in each file.")
    listed = next((table for table in tables if is_code_list(set(table.columns))), None)
    return FinalTable(finals[0], listed) if finals else None
