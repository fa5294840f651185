"""Reads a coded sheet back, after people have sorted, filtered, filled in and saved it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from made_core.errors import InputError

from ..parsing.sources import Source, damaged
from ..parsing.tables import Table, cell_text, column_name, read_tables, read_text
from ..parsing.workbooks import Cell, is_workbook
from ..parsing.xlsx import NumberFormat
from ..taxonomy import Taxonomy
from . import code_list
from .columns import FINAL_CODES, FINAL_RECORD, MARKS, QUEUE_MARK, RECORD, SUGGESTED, TERMS, Header, own_name

_CODE_LIST = {column_name(name) for name in code_list.COLUMNS[:5]}
_RECORD_AS_NAME = re.compile(r"version\d+model.*textdigest")
_MARKS = {column_name(name) for name in MARKS}
QUEUE_CODES = "codes"
_QUEUE_TEXT = "text"


def _letters(column: int) -> str:
    """Returns a column's name in a spreadsheet program: A for 0, and AA for 26."""
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


@dataclass(slots=True)
class CodedRow:
    """A row of the reports or of the review queue."""

    table: str  # the file and, in a workbook, the sheet
    number: int
    header: Header
    cells: Sequence[Cell]
    is_line: bool = False  # of JSON Lines
    is_csv: bool = False  # in which some cells have an apostrophe that is no part of them
    formats: Mapping[int, NumberFormat] | None = None  # of its numbers and dates, by their column
    fault: str = ""  # why its cells cannot be trusted to stand under their columns

    def _cell(self, column: int | None) -> str | None:
        if column is None:
            return None
        return cell_text(self.cells[column]).strip() if column < len(self.cells) else ""

    def get(self, name: str) -> str | None:
        """Returns the text in one of MADE's columns, or None if there is no such column."""
        return self._cell(self.header.find(name))

    def text(self, name: str) -> str:
        """Returns the text of a cell, which is empty if there is no such column."""
        return self.get(name) or ""

    @property
    def line(self) -> str:
        """Where the row is, for a message."""
        return f"{self.table}, {'line' if self.is_line else 'row'} {self.number}"

    def place(self, name: str) -> str:
        """Returns where a cell is, for a message."""
        return self.line if self.is_line else f"{self.table}, cell {_letters(self.header.find(name) or 0)}{self.number}"

    def shown_suggestion(self) -> str | None:
        """Returns the cells with the suggested codes, or None if one of their columns is gone."""
        cells = [self.get(name) for name in ((QUEUE_CODES,) if self.header.is_queue else SUGGESTED)]
        return None if None in cells else " ".join(filter(None, cells))

    def text_blocks(self, columns: Sequence[str]) -> list[str] | None:
        """Returns the cells with the report's text, or None if one of their columns is gone."""
        titles = (_QUEUE_TEXT,) if self.header.is_queue else columns
        cells = [self._cell(self.header.find_title(title)) for title in titles]
        return None if None in cells else [cell or "" for cell in cells]


@dataclass
class CodedFile:
    """The rows of a coded file, its list of codes unless that has been deleted, and the rows that cannot be read."""

    rows: list[CodedRow]
    taxonomy: Taxonomy | None
    mistakes: list[str] = field(default_factory=list)


def _not_coded(source: Source) -> InputError:
    return InputError(
        f"{source.name} is not a coded sheet: it has no column {FINAL_CODES}. Give a file that `made predict` wrote, "
        "with its header. One that never had that column has to be coded again."
    )


def _as_cell(value: Cell | list[Cell] | dict[str, Cell]) -> Cell:
    if isinstance(value, list):
        return "; ".join(map(cell_text, value))
    return json.dumps(value) if isinstance(value, dict) else value


def _lines(source: Source, mistakes: list[str]) -> Iterator[CodedRow]:
    headers: dict[tuple[str, ...], Header] = {}
    lines = re.split(r"\r\n?|\n", read_text(source))
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            cells = json.loads(line, parse_constant=lambda _: None)  # Python writes NaN for pandas' empty cells
        except (ValueError, RecursionError) as error:
            if number == len(lines):  # with no line end, so the file is cut off
                raise damaged(f"{source.name}, line {number},", error) from None
            cells = None
        if not isinstance(cells, dict):
            mistakes.append(f"{source.name}, line {number}: it is no JSON object. Restore it from a copy of the file.")
            continue
        titles = tuple(cells)
        if titles not in headers:
            headers[titles] = Header(titles)
        yield CodedRow(source.name, number, headers[titles], list(map(_as_cell, cells.values())), is_line=True)


def table_rows(table: Table) -> Iterator[CodedRow]:
    """Yields the rows of a table that MADE wrote."""
    titles = replace(table, groups={}).titles  # without any headings that were added above them
    header = Header(titles)
    for number, cells in table.body():
        row = CodedRow(table.name, number, header, cells, is_csv=bool(table.encoding))
        row.formats = table.formats.get(number - 1)
        if any(cell_text(cell).strip() for cell in cells[len(titles) :]):
            row.fault = (
                f"{row.line}: there are more cells than columns, so a cell that holds the separator lacks its quotes. "
                "Put quotes around it, or part codes with another sign."
            )
        elif table.ends_mid_row and number == len(table.rows):
            raise damaged(table.name, f"row {number} has {len(cells)} of {len(titles)} cells")
        # Sheets that were pasted together repeat their header.
        if own_name(row.text(FINAL_CODES)).casefold() != FINAL_CODES:
            yield row


def is_code_list(names: set[str]) -> bool:
    """Returns whether a row with these column names heads the list of codes."""
    return names >= _CODE_LIST


def listed_codes(table: Table) -> Taxonomy:
    """Returns the terminology on a workbook's sheet of codes."""
    titles = table.titles
    return code_list.taxonomy_of(dict(zip(titles, row, strict=False)) for _, row in table.body())


def _has_record(names: Iterable[str]) -> bool:
    return any(map(_RECORD_AS_NAME.match, names))


def _is_header(names: set[str]) -> bool:
    """A row with a record passes too, so that a sheet whose header is gone is not overlooked."""
    return bool({column_name(FINAL_CODES), column_name(RECORD)} & names) or is_code_list(names) or _has_record(names)


def _is_made_by_us(table: Table) -> bool:
    """A sheet of the user's own may have columns such as "Final codes" and "Review reason" too."""
    columns = set(table.columns)
    return column_name(QUEUE_MARK) in columns or len(_MARKS - columns) <= 1


def read_coded(source: Source) -> CodedFile:
    """Reads a file that `made predict` wrote, whatever its name is now.

    Args:
        source: A workbook, delimited text or JSON Lines.

    Returns:
        The rows of every sheet that has `made_record`, hidden or not, and the list of codes.
    """
    if not is_workbook(next(source.chunks(), b"")) and source.head().lstrip().startswith(b"{"):
        mistakes: list[str] = []
        rows = list(_lines(source, mistakes))
        if all(row.get(RECORD) is None and row.get(FINAL_CODES) is None for row in rows):
            raise _not_coded(source)
        return CodedFile(rows, code_list.first_intact(row.text(TERMS) for row in rows), mistakes)
    tables = read_tables(source, _is_header)
    coded = []
    for table in tables:
        lacking = [name for name in (FINAL_CODES, RECORD) if column_name(name) not in table.columns]
        if _has_record(table.columns):
            raise InputError(
                f"{table.name} has coded rows, but no header with {FINAL_CODES} and {RECORD} above them. Restore it "
                "from a copy of the coded sheet. If it was sorted among the rows, undo that."
            )
        if lacking and column_name(FINAL_RECORD) in table.columns:
            raise InputError(f"{source.name} is a final table. Give the coded sheets in which people decided.")
        if not lacking:
            coded.append(table)
        elif len(lacking) == 1 and (len(tables) == 1 or _is_made_by_us(table)):
            raise InputError(
                f"{table.name} has no column {lacking[0]}, which `made review` needs. Restore it from a copy of the "
                "coded sheet, or code the reports again and paste your decisions there."
            )
    if not coded:
        raise _not_coded(source)
    rows = [row for table in coded for row in table_rows(table)]
    # MADE's list stands before the user's own sheets.
    listed = next((table for table in tables if is_code_list(set(table.columns))), None)
    return CodedFile(rows, listed_codes(listed) if listed else code_list.first_intact(row.text(TERMS) for row in rows))
