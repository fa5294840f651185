"""Spreadsheets and delimited text as rows of cells, whatever the file's name says."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from ..errors import InputError
from ..report import clean, decode_line
from .sources import EXCEL_97, MAX_TABLE, ZIP, Source, damaged, require_expansion

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # rows; titles and notes may stand above the header

Row = Sequence[Any]


def column_name(cell: Any) -> str:
    """Only letters and digits, so that "Web Address", " WEB ADDRESS" and "web_address" are one name."""
    return re.sub(r"[\W_]", "", str(cell)).casefold()


def cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def distinct_titles(titles: Sequence[str]) -> list[str]:
    found: dict[str, None] = {}
    for title in titles:
        found[next(own for own in chain([title], (f"{title} ({n})" for n in count(2))) if own not in found)] = None
    return list(found)


@dataclass
class Table:
    name: str  # the file and, in a workbook, the sheet
    rows: list[Row]
    header: int  # the index of the header row
    ends_mid_row: bool = False  # text whose last row has neither all its cells nor a line end

    @property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self.rows[self.header]]

    @property
    def titles(self) -> list[str]:
        """The header as people read it, with a distinct name for each column."""
        header = (clean(cell_text(cell)) for cell in self.rows[self.header])
        return distinct_titles([title or f"Column {number}" for number, title in enumerate(header, 1)])

    def body(self) -> Iterator[tuple[int, Row]]:
        """The rows under the header, each with the number that a spreadsheet shows."""
        return enumerate(self.rows[self.header + 1 :], self.header + 2)

    def records(self) -> Iterator[tuple[int, dict[str, str]]]:
        columns = self.columns
        for number, row in self.body():
            yield number, {name: clean(cell_text(cell)) for name, cell in zip(columns, row, strict=False)}


def is_workbook(head: bytes) -> bool:
    return head.startswith((EXCEL_97, ZIP + b"\x03\x04"))


def open_workbook(source: Source) -> CalamineWorkbook:
    data = source.read()
    try:
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                require_expansion(source.name, len(data), sum(i.file_size for i in archive.infolist()), MAX_TABLE)
        return CalamineWorkbook.from_filelike(io.BytesIO(data))
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a cut-off Excel 97 file makes the Rust reader panic, which is no Exception
        raise InputError(
            f"{source.name} cannot be opened as a workbook ({error}). It is cut off, damaged or has a password: "
            "download it again, or save it from Excel without one."
        ) from None


def read_text(source: Source) -> str:
    data = source.read(as_utf8=True)
    try:
        return data.decode()
    except UnicodeDecodeError:
        # Line by line, since exports of different origin get pasted into one file.
        return "".join(map(decode_line, data.splitlines(keepends=True)))


def _header_index(rows: Sequence[Row], is_header: Callable[[set[str]], bool]) -> int | None:
    return next((i for i, row in enumerate(rows[:HEADER_WITHIN]) if is_header(set(map(column_name, row)))), None)


def _workbook_tables(source: Source, is_header: Callable[[set[str]], bool], only: str | None) -> Iterator[Table]:
    workbook = open_workbook(source)
    names = workbook.sheet_names
    for sheet in [name for name in names if only in (None, name)] or [
        name for name in names if column_name(name) == column_name(only)
    ]:
        try:
            rows: list[Row] = list(workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=False))
        except CalamineError as error:
            raise damaged(f"{source.name}, sheet {sheet!r},", error) from None
        if (header := _header_index(rows, is_header)) is not None:
            yield Table(f"{source.name}, sheet {sheet!r}", rows, header)


def _text_tables(source: Source, is_header: Callable[[set[str]], bool]) -> Iterator[Table]:
    text = read_text(source)
    csv.field_size_limit(MAX_TABLE)
    for separator in SEPARATORS:
        lines = io.StringIO(text, newline="")
        dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": True}
        # Titles are split one line at a time, so that a stray quote in one cannot swallow the header.
        top: list[Row] = [next(csv.reader([line], **dialect), []) for line in islice(lines, HEADER_WITHIN)]
        if (header := _header_index(top, is_header)) is None:
            continue
        lines.seek(0)
        rows = top[: header + 1]
        # The extra line ends up inside a cell if a quote is left open.
        rows += csv.reader([*islice(lines, header + 1, None), "\0"], **dialect)
        if rows.pop() != ["\0"]:
            raise damaged(source.name, f"a quote opened in row {len(rows) + 1} is never closed")
        if len(rows[header]) == 1 and separator != SEPARATORS[-1] and any(len(row) > 1 for row in rows[header:]):
            continue  # a single column, whose text has this character in it
        cut = not text.endswith(("\n", "\r")) and len(rows[-1]) < len(rows[header])
        yield Table(source.name, rows, header, cut)
        return


def read_tables(source: Source, is_header: Callable[[set[str]], bool], sheet: str | None = None) -> list[Table]:
    """Each sheet, or the one text table, in which `is_header` accepts the column names of some row."""
    in_workbook = is_workbook(next(source.chunks(), b""))
    return list(_workbook_tables(source, is_header, sheet) if in_workbook else _text_tables(source, is_header))


def _likely_header(rows: Sequence[Row]) -> list[str]:
    """The first of the fullest rows, but for those with a long text."""
    filled = [[text for cell in row if (text := clean(cell_text(cell)))] for row in rows[:HEADER_WITHIN]]
    return max((row for row in filled if all(len(text) < 80 for text in row)), key=len, default=[])


def listed_columns(source: Source, sheet: str | None = None) -> str:
    """For a message: what the user can choose from."""
    if not is_workbook(next(source.chunks(), b"")):
        lines = read_text(source).splitlines()[:HEADER_WITHIN]
        splits = ([next(csv.reader([line], delimiter=separator), []) for line in lines] for separator in SEPARATORS)
        widest: list[str] = max(map(_likely_header, splits), key=len)
        return f"Its columns are: {', '.join(widest)}."
    if not (tables := read_tables(source, lambda _: True, sheet)) and sheet:
        return f"It has no filled sheet {sheet!r}. Its sheets are: {', '.join(open_workbook(source).sheet_names)}."
    by_sheet = {table.name.rpartition(", sheet ")[2]: ", ".join(_likely_header(table.rows)) for table in tables}
    return " ".join(f"The columns of sheet {name} are: {columns}." for name, columns in by_sheet.items())
