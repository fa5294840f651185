"""A workbook that is put together from tables and notes."""

import io
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from math import ceil
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import xlsxwriter
from isal import isal_zlib
from xlsxwriter.chart import Chart
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

from made_core.errors import InputError
from made_core.files import StrPath
from made_dataset.parsing.xlsx import NumberFormat

from .cells import Column, Formatted, Role, Rows, Value, shown_text
from .packages import Package
from .worksheets import CELL, MAX_LINES, STYLES, Page, PageWriter, style_name

MAX_ROWS = 1_048_576  # Excel's limit
MAX_COLUMNS = 16_384  # likewise
_SAMPLE = 200  # rows that the columns' widths are fitted to
_NOTE_WIDTHS = (24, 110)
_NARROW = 30  # characters
_MARGIN = 0.3  # inches
_PAGE_WIDTH = 210  # characters, which a landscape page holds in type of about 7 points


def _line_lengths(value: Value) -> list[int]:
    if not isinstance(value, Formatted):
        return list(map(len, shown_text(value).split("\n")))
    # There must also be room for a currency or a month's name.
    room = len(value.number_format) + 3 if isinstance(value.number_format, str) else 14
    return [max(len(str(value)), min(room, 24))]


def _fitted_width(column: Column, values: Iterable[Value]) -> int:
    lengths = sorted(length for value in values for length in _line_lengths(value)) or [0]
    usual = lengths[len(lengths) * 9 // 10]
    if column.role is Role.LIST:
        width = min(lengths[-1] + 4, 85)
    elif column.role is Role.OWN and usual <= 150:  # of the user's columns, only narratives are worth much room
        width = min(usual + 4, 28)
    else:
        width = min(usual + 4, 70)
    return max(width, min(len(column.title) + 5, 26), 9)


def _require_room(name: str, rows: int, columns: int) -> None:
    for what, size, limit in (("rows", rows, MAX_ROWS), ("columns", columns, MAX_COLUMNS)):
        if size > limit:
            raise InputError(
                f"The sheet {name} would have {size:,} {what}, and Excel's limit is {limit:,}. End --out with .csv, "
                f"or give fewer {what}."
            )


class Book:
    """A workbook that is being put together. `close` reads the rows and writes them, a few at a time.

    Adding a sheet returns XlsxWriter's own object, which takes charts, validation and settings, but no cells.

    Args:
        path: The file to write.
        own: A workbook of the user's, whose sheets are to follow these. There can then be no charts.
    """

    def __init__(self, path: StrPath | IO[bytes], own: Package | None = None) -> None:
        self._path = path
        self._own = own
        self._counts_from_1904 = bool(own and own.counts_from_1904)
        self._frame = io.BytesIO()
        self._book = xlsxwriter.Workbook(self._frame, {"in_memory": True, "date_1904": self._counts_from_1904})
        self._styles = dict(STYLES)
        self._pages: list[Page] = []

    def add_formats(self, number_formats: Iterable[NumberFormat]) -> None:
        """Adds the formats that `Formatted` cells will have."""
        for number_format in number_formats:
            self._styles[style_name(number_format)] = CELL | {"num_format": number_format}

    def add_chart(self, options: Mapping[str, str]) -> Chart:
        """Returns a new chart, for a sheet's `insert_chart`. `options` are XlsxWriter's, such as `{"type": "line"}`."""
        return self._book.add_chart(dict(options))

    def add_fill(self, colour: str) -> Format:
        """Returns a background colour, such as "#FCE4D6", for a sheet's `conditional_format`."""
        return self._book.add_format({"bg_color": colour})

    def _add_page(self, page: Page) -> Worksheet:
        self._pages.append(page)
        sheet = self._book.add_worksheet(page.name)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.set_margins(_MARGIN, _MARGIN, _MARGIN, 2 * _MARGIN)
        sheet.set_footer("&L&F: &A&RPage &P of &N")
        sheet.fit_to_pages(1, 0)
        for position, (column, width) in enumerate(zip(page.columns, page.widths, strict=True)):
            sheet.set_column(position, position, width, options={"hidden": column.role is Role.HIDDEN})
        return sheet

    def add_table(
        self, name: str, columns: Sequence[Column], rows: Rows, *, most_lines: int = 7, printed: int | None = None
    ) -> Worksheet:
        """Adds a sheet with a header that stays in view and filters. A table past Excel's size is refused.

        Args:
            name: The sheet's name.
            columns: Its columns.
            rows: The cells. A list is written an item a line.
            most_lines: How many lines of a long text are shown. With 1, the table is written much faster, and its
                cells must be plain texts, numbers and dates.
            printed: How many of the first columns are printed. Without it, all of the sheet is.

        Returns:
            The sheet.
        """
        _require_room(name, len(rows) + 1, len(columns))
        self.add_formats(column.number_format for column in columns if column.number_format is not None)
        sample = list(islice(rows, _SAMPLE))
        widths = [
            column.width or _fitted_width(column, (row[position] for row in sample))
            for position, column in enumerate(columns)
        ]
        sheet = self._add_page(Page(name, columns, widths, rows, most_lines))
        sheet.repeat_rows(0)
        if printed:
            sheet.print_area(0, 0, len(rows), printed - 1)
        sheet.freeze_panes(1, int(widths[0] < _NARROW))
        if (pages := ceil(sum(widths[:printed]) / _PAGE_WIDTH)) > 1:
            sheet.fit_to_pages(pages, 0)
            sheet.print_across()
            # It is mostly the id, and so tells which row is which on the further pages.
            sheet.repeat_columns(next((position for position, width in enumerate(widths) if width < _NARROW), 0))
        sheet.autofilter(0, 0, len(rows), len(columns) - 1)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        return sheet

    def add_notes(self, name: str, entries: Sequence[tuple[str, str]]) -> Worksheet:
        """Adds a sheet of paragraphs, each beside its heading. The heading "Warning" stands out."""
        columns = (Column("", Role.HEADING), Column(""))
        return self._add_page(Page(name, columns, _NOTE_WIDTHS, entries, MAX_LINES, has_header=False))

    def close(self) -> None:
        """Writes the file."""
        # XlsxWriter numbers only the styles that cells have, so the frame gets a blank cell in each.
        for row, style in enumerate(self._styles.values()):
            self._book.worksheets()[0].write_blank(row, 0, None, self._book.add_format(style))
        self._book.close()
        members = [f"xl/worksheets/sheet{number}.xml" for number in range(1, len(self._pages) + 1)]
        # The lightest compression takes a third of the time, for a file that is a little larger.
        with ZipFile(self._frame) as ours, ZipFile(self._path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            frames = [ours.read(member).decode() for member in members]
            first_style = 0
            if self._own:
                members, first_style = self._own.copy_with_room(ours, archive)
            else:
                for member in (member for member in ours.namelist() if member not in members):
                    archive.writestr(member, ours.read(member))
            numbers = re.findall(r'<c r="A\d+" s="(\d+)"', frames[0])
            styles = {name: first_style + int(number) for name, number in zip(self._styles, numbers, strict=True)}
            for page, frame, member in zip(self._pages, frames, members, strict=True):
                with archive.open(member, "w") as file:
                    # isal deflates several times faster. Should `zipfile` rename this, its own zlib does the work.
                    file._compressor = isal_zlib.compressobj(3, wbits=-15)  # type: ignore[attr-defined]
                    PageWriter(page, styles, self._counts_from_1904).write(frame, file)
