"""Streams a worksheet's cells as XML.

XlsxWriter keeps every cell in memory, and takes longer to write a row than the model takes to code it. So it writes
only the frame that surrounds the cells.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache, partial
from itertools import chain
from math import ceil, isfinite
from operator import call
from typing import IO

from xlsxwriter.utility import quote_sheetname, xl_col_to_name

from made_core.progress import progress
from made_dataset.parsing.xlsx import NumberFormat

from .cells import Column, Formatted, Link, Marked, Role, Rows, Value, shown_text
from .strings import SURELY_FITS, cut, escaped, is_too_long, marked_string, plain_string

_MAX_HEIGHT = 409  # points; Excel's limit
_MAX_LINKS = 65_530  # on a sheet; likewise
_LINE_HEIGHT = 15
MAX_LINES = _MAX_HEIGHT // _LINE_HEIGHT
WARNING = "Warning"  # a heading of a note that stands out
_ROWS_A_WRITE = 64
_TEXTS = (str, list, Marked)

Style = dict[str, str | int | bool]  # as XlsxWriter takes it
_HEADER: Style = {"bold": True, "text_wrap": True, "valign": "vcenter", "align": "left", "indent": 1}
_HEADER |= {"font_color": "white"}
CELL: Style = {"valign": "top", "align": "left", "indent": 1, "text_wrap": True, "bottom": 1, "bottom_color": "#D9D9D9"}
_BOOLEAN = CELL | {"num_format": '"TRUE";"TRUE";"FALSE"'}  # LibreOffice would show 1 and 0
STYLES: dict[str, Style] = {
    "own header": _HEADER | {"bg_color": "#595959"},
    "header": _HEADER | {"bg_color": "#1F4E79"},
    "typed header": _HEADER | {"bg_color": "#7F6000"},
    "cell": CELL,
    "heading": CELL | {"bold": True},
    "boolean": _BOOLEAN,
    "raised": _BOOLEAN | {"bold": True, "bg_color": "#FCE4D6"},
    "lowered": _BOOLEAN | {"bg_color": "#E2EFDA"},
    "date": CELL | {"num_format": "yyyy-mm-dd"},
    "datetime": CELL | {"num_format": "yyyy-mm-dd hh:mm"},
    # As text, or the FDA numbers "1069,1994" would become one number.
    "typed": CELL | {"num_format": "@", "bg_color": "#FFF9E5", "left": 1, "left_color": "#D9D9D9"},
    "record": CELL | {"text_wrap": False, "align": "fill", "indent": 0, "font_color": "#A6A6A6"},
    "link": CELL | {"font_color": "#0563C1", "underline": 1},
}
_HEADER_STYLES = {Role.OWN: "own header", Role.TYPED: "typed header"}
# The cells of these columns hold short texts, or do not wrap, and so make no row taller.
_FIXED_STYLES = {Role.TYPED: "typed", Role.RECORD: "record", Role.HEADING: "heading", Role.HIDDEN: "record"}


def style_name(number_format: NumberFormat) -> str:
    """Returns the name of the style that has this format."""
    return f"format {number_format!r}"


@dataclass
class Page:
    """A sheet whose cells are yet to be written."""

    name: str
    columns: Sequence[Column]
    widths: Sequence[int]
    rows: Rows
    most_lines: int  # of a long text that are shown
    has_header: bool = True


def _day_number(value: date, counts_from_1904: bool) -> float | None:
    """Returns the number that Excel has for a date, or None for one before its calendar begins."""
    moment = value.replace(tzinfo=None) if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if moment.year < (1904 if counts_from_1904 else 1900):
        return None
    if counts_from_1904:
        first = datetime(1904, 1, 1)
    else:
        first = datetime(1899, 12, 31 if moment < datetime(1900, 3, 1) else 30)  # Excel has a 29 February 1900
    return (moment - first) / timedelta(days=1)


def wrapped_lines(text: str, width: int) -> int:
    """Estimates how many lines a text takes. A column's width counts digits, and FDA's capitals are wider."""
    characters = max(width - 3, 1) * (0.92 if text.isupper() else 1.05)
    return sum([ceil(len(line) / characters) for line in text.split("\n")])


@cache
def _quoted_name(sheet: str) -> str:
    return escaped(quote_sheetname(sheet)).replace('"', "&quot;")


def _row_xml(number: int, lines: int, cells: Iterable[str]) -> str:
    height = min(_LINE_HEIGHT * lines + 3, _MAX_HEIGHT)
    return f'<row r="{number}" ht="{height}" customHeight="1">{"".join(cells)}</row>'


class PageWriter:
    """Turns the cells of one sheet into XML. `styles` has the number of each style, by its name."""

    def __init__(self, page: Page, styles: Mapping[str, int], counts_from_1904: bool) -> None:
        self._page = page
        self._styles = styles
        self._counts_from_1904 = counts_from_1904
        self._columns = [
            (xl_col_to_name(position), column, width, _FIXED_STYLES.get(column.role))
            for position, (column, width) in enumerate(zip(page.columns, page.widths, strict=True))
        ]
        self._links: list[str] = []

    def _value(self, place: str, value: Value, column: Column) -> str | None:
        """Returns a cell that holds no text."""
        number_format = column.number_format
        if isinstance(value, Formatted):
            number_format = value.number_format
            value = value.value
        style = None if number_format is None else style_name(number_format)
        if isinstance(value, bool):
            style = ("raised" if value else "lowered") if column.role is Role.FLAG else "boolean"
            return f'<c r="{place}" s="{self._styles[style]}" t="b"><v>{value:d}</v></c>'
        if isinstance(value, int | float) and isfinite(value):
            return f'<c r="{place}" s="{self._styles[style or "cell"]}"><v>{value}</v></c>'
        if isinstance(value, date) and (number := _day_number(value, self._counts_from_1904)) is not None:
            has_time = isinstance(value, datetime) and value.time() != time()
            style = style or ("datetime" if has_time else "date")
            return f'<c r="{place}" s="{self._styles[style]}"><v>{number:.16g}</v></c>'
        if isinstance(value, Link):
            if len(self._links) < _MAX_LINKS:
                location = f"{_quoted_name(value.sheet)}!A{value.row}"
                self._links.append(f'<hyperlink ref="{place}" location="{location}" display="{value}"/>')
            return f'<c r="{place}" s="{self._styles["link"]}"><v>{value}</v></c>'
        return None

    def _text(self, place: str, text: str, style: str, value: Value = None) -> str:
        if not text:
            return f'<c r="{place}" s="{self._styles[style]}"/>'
        if len(text) > SURELY_FITS and is_too_long(text):
            text = cut(text)
        content = marked_string(text, value) if isinstance(value, Marked) else plain_string(text)
        return f'<c r="{place}" s="{self._styles[style]}" t="inlineStr"><is>{content}</is></c>'

    def _lines(self, value: Value, text: str, width: int) -> int:
        """Room for all of a list, and for the beginning of a long text. LibreOffice would not fit the row itself."""
        most_lines = self._page.most_lines
        if 2 * len(text) < width:
            return text.count("\n") + 1
        if isinstance(value, list):
            return wrapped_lines(text, width)
        return most_lines if len(text) > 1.05 * width * most_lines else min(wrapped_lines(text, width), most_lines)

    def _row(self, number: int, values: Sequence[Value]) -> str:
        cells = []
        lines = 1
        for (letter, column, width, style), value in zip(self._columns, values, strict=True):
            if style and value is None:
                continue
            place = f"{letter}{number}"
            if style:
                is_warning = column.role is Role.HEADING and value == WARNING
                cells.append(self._text(place, shown_text(value), "raised" if is_warning else style))
            elif not isinstance(value, _TEXTS) and (cell := self._value(place, value, column)):
                cells.append(cell)
            else:
                text = value if isinstance(value, str) else shown_text(value)
                cells.append(self._text(place, text, "cell", value))
                if lines < self._page.most_lines or isinstance(value, list):
                    lines = max(lines, self._lines(value, text, width))
        return _row_xml(number, lines, cells)

    def _unplaced(self, column: Column, value: Value) -> str:
        """Returns a cell without its place, which makes it the one after the cell before it."""
        # Ids and row numbers never repeat, and so take most of a long list's time.
        if type(value) is str and 0 < len(value) <= SURELY_FITS:
            return f'<c s="{self._styles["cell"]}" t="inlineStr"><is>{plain_string(value)}</is></c>'
        if type(value) is int and column.number_format is None:
            return f'<c s="{self._styles["cell"]}"><v>{value}</v></c>'
        cell = None if isinstance(value, str) else self._value("", value, column)
        return (cell or self._text("", shown_text(value), "cell")).replace(' r=""', "", 1)

    def _row_writer(self) -> Callable[[int, Sequence[Value]], str]:
        """Rows of one line need no measuring, and their cells repeat. Remembering those is five times as fast."""
        if self._page.most_lines > 1:
            return self._row
        cells: list[Callable[..., str]] = [
            lru_cache(1 << 16, typed=True)(partial(self._unplaced, column)) for column in self._page.columns
        ]

        def row(number: int, values: Sequence[Value]) -> str:
            return _row_xml(number, 1, map(call, cells, values))

        return row

    def _header(self) -> str:
        cells = [
            self._text(f"{letter}1", column.title, _HEADER_STYLES.get(column.role, "header"))
            for letter, column, _, _ in self._columns
        ]
        return _row_xml(1, 2, cells)

    def _all_rows(self) -> Iterator[str]:
        page = self._page
        if page.has_header:
            yield self._header()
        row_xml = self._row_writer()
        for number, row in enumerate(progress(page.rows, f"Writing {page.name}", unit="row"), 1 + page.has_header):
            yield row_xml(number, row)

    def write(self, frame: str, file: IO[bytes]) -> None:
        """Writes the sheet, with its cells put into the `frame` that XlsxWriter made."""
        before, after = re.split(r"<sheetData/>|<sheetData>.*</sheetData>", frame)
        extent = f"A1:{self._columns[-1][0]}{max(len(self._page.rows) + self._page.has_header, 1)}"
        waiting = [re.sub(r'(?<=<dimension ref=")[^"]*', extent, before), "<sheetData>"]
        for row in self._all_rows():
            waiting.append(row)
            if len(waiting) >= _ROWS_A_WRITE:
                file.write("".join(waiting).encode())
                waiting.clear()
        if self._links:
            after = after.replace("<pageMargins", f"<hyperlinks>{''.join(self._links)}</hyperlinks><pageMargins")
        file.write("".join(chain(waiting, ["</sheetData>", after])).encode())
