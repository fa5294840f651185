"""The sheets of an Excel or OpenDocument workbook, with their cells as a person sees them."""

import io
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import NamedTuple

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from made_core.errors import InputError

from . import xlsx
from .extents import require_compact
from .sources import EXCEL_97, MAX_TABLE, ZIP, Source, require_expansion

Cell = str | int | float | bool | date | time | timedelta | None
Row = Sequence[Cell]
Formats = dict[int, dict[int, xlsx.NumberFormat]]  # of numbers and dates, by the indices of their row and cell
MAX_ROWS = 1 << 20  # Excel's limit


class Merge(NamedTuple):
    """The indices that a merged cell covers."""

    rows: range
    columns: range


@dataclass
class Sheet:
    rows: list[Row]  # an empty row has no cells
    merges: list[Merge]
    formats: Formats = field(default_factory=dict)


def is_workbook(head: bytes) -> bool:
    return head.startswith((EXCEL_97, ZIP + b"\x03\x04"))


@contextmanager
def _opening(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a cut-off Excel 97 file makes the Rust reader panic, which is no Exception
        raise InputError(
            f"{name} cannot be opened as a workbook ({error}). It is cut off, damaged or has a password: "
            "download it again, or save it from Excel without one."
        ) from None


def _read_within_limits(source: Source) -> bytes:
    data = source.read()
    with _opening(source.name):
        if data.startswith(ZIP):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                require_expansion(source.name, len(data), sum(info.file_size for info in archive.infolist()), MAX_TABLE)
        require_compact(data, source.name)
    return data


def open_workbook(source: Source) -> CalamineWorkbook:
    """Opens it for the names of its sheets. `Workbook` reads their cells."""
    data = _read_within_limits(source)
    with _opening(source.name):
        return CalamineWorkbook.from_filelike(io.BytesIO(data))


def _covered(positions: Sequence[int], first: int, last: int) -> range:
    return range(bisect_left(positions, first), bisect_right(positions, last))


def _padded(value: Cell, number_format: xlsx.NumberFormat) -> str | None:
    """Returns a whole number with the zeros that its format shows, if that is a format for ids."""
    if isinstance(number_format, int) or not xlsx.is_padding(padding := number_format.partition(";")[0]):
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 0 or value % 1:
        return None
    return xlsx.as_shown(int(value), padding)


def _read_sheet(sheet: CalamineSheet, layout: xlsx.Layout) -> Sheet:
    grid = sheet.to_python(skip_empty_area=False)
    if not grid:
        return Sheet([], [])
    # The true position of each row and column of the grid.
    rows = (layout.rows or range(len(grid)))[: len(grid)]
    columns = (layout.columns or range(len(grid[0])))[: len(grid[0])]
    if rows[-1] >= MAX_ROWS:
        raise ValueError(f"it has a cell in row {rows[-1] + 1:,}, past the limit of {MAX_ROWS:,}")

    formats: Formats = {}
    row_indices = {row: i for i, row in enumerate(rows)} if layout.formats else {}
    column_indices = {column: j for j, column in enumerate(columns)}
    for row, of_row in layout.formats.items():
        for column, number_format in of_row.items():
            if (i := row_indices.get(row)) is None or (j := column_indices.get(column)) is None:
                continue
            if padded := _padded(grid[i][j], number_format):
                grid[i][j] = padded
            else:
                formats.setdefault(row, {})[j] = number_format

    merges = []
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        down = _covered(rows, top, bottom)
        across = _covered(columns, left, right)
        if down and across and (value := grid[down[0]][across[0]]) != "":
            for i in down:
                grid[i][across.start : across.stop] = [value] * len(across)
            merges.append(Merge(range(top, bottom + 1), across))

    placed: list[Row] = [()] * (rows[-1] + 1)
    for row, cells in zip(rows, grid, strict=True):
        if cells.count("") < len(cells):
            placed[row] = cells
    return Sheet(placed, merges, formats)


class Workbook:
    """A merged cell's value is in each cell that it covers, and an id keeps the zeros that its format shows.

    It acts as if the `unread` sheets were not there, which saves their time and memory.
    """

    def __init__(self, source: Source, unread: Collection[str] = ()) -> None:
        self.name = source.name
        self._layouts: dict[str, xlsx.Layout] = {}
        data = _read_within_limits(source)
        with _opening(self.name):
            if data.startswith(ZIP):
                data, self._layouts = xlsx.prepare(data, self.name, unread)
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        self.sheet_names = [name for name in self._book.sheet_names if name not in unread]
        self.hidden = {sheet.name for sheet in self._book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}

    def sheet(self, name: str) -> Sheet:
        with _opening(f"{self.name}, sheet {name!r},"):
            return _read_sheet(self._book.get_sheet_by_name(name), self._layouts.get(name, xlsx.Layout()))
