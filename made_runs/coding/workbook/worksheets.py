"""Writes tables and notes as worksheets that are pleasant to read, and in which text stays text."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cache
from itertools import chain
from math import ceil, isfinite
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

import xlsxwriter
from isal import isal_zlib
from xlsxwriter.utility import quote_sheetname, xl_col_to_name

from made_core.files import StrPath
from made_core.progress import progress
from made_dataset.label_cells import AGREE
from made_dataset.parsing.xlsx import NumberFormat
from made_dataset.reviews.columns import CUT, FINAL_CODES, RECORD, own_name
from made_dataset.reviews.decision import DUPLICATE, NOT_A_COMPLAINT
from made_runs.model import Neighbour

from ..sheet import TYPED
from .cells import Formatted, Link, Marked, day_number, escaped, marked_string, plain_string, shown_text
from .packages import Package

MAX_CELL = 32_767  # characters; Excel's limit
_SURELY_FITS = MAX_CELL // 2
_MAX_HEIGHT = 409  # points; Excel's limit
_MAX_LINKS = 65_530  # on a sheet; likewise
_LINE_HEIGHT = 15
_MAX_WIDTH = 70
_NOTE_WIDTH = 110
_SAMPLE = 500  # rows that the columns' widths are fitted to
_ROWS_A_WRITE = 64
_HEADING = "heading"  # the name of the notes' first column
_WARNING = "Warning"  # a heading that stands out
# The cells of these columns hold short texts, or do not wrap, and so make no row taller.
_OWN_STYLES = dict.fromkeys(TYPED, "typed") | {RECORD: "record", _HEADING: "name"}
_TEXTS = (str, list, Marked)
_HEADER = {"bold": True, "text_wrap": True, "valign": "vcenter", "align": "left", "indent": 1, "font_color": "white"}
_CELL = {"valign": "top", "align": "left", "indent": 1, "text_wrap": True, "bottom": 1, "bottom_color": "#D9D9D9"}
_BOOLEAN = _CELL | {"num_format": '"TRUE";"TRUE";"FALSE"'}  # LibreOffice would show 1 and 0
_STYLES: dict[str, dict[str, Any]] = {
    "inputs": _HEADER | {"bg_color": "#595959"},
    "added": _HEADER | {"bg_color": "#1F4E79"},
    "to fill in": _HEADER | {"bg_color": "#7F6000"},
    "cell": _CELL,
    "name": _CELL | {"bold": True},
    "boolean": _BOOLEAN,
    "review": _BOOLEAN | {"bold": True, "bg_color": "#FCE4D6"},
    "accepted": _BOOLEAN | {"bg_color": "#E2EFDA"},
    "date": _CELL | {"num_format": "yyyy-mm-dd"},
    "datetime": _CELL | {"num_format": "yyyy-mm-dd hh:mm"},
    # As text, or the FDA numbers "1069,1994" would become one number.
    "typed": _CELL | {"num_format": "@", "bg_color": "#FFF9E5", "left": 1, "left_color": "#D9D9D9"},
    "record": _CELL | {"text_wrap": False, "align": "fill", "indent": 0, "font_color": "#A6A6A6"},
    "link": _CELL | {"font_color": "#0563C1", "underline": 1},
}
_HINT = {
    "validate": "list",
    "source": [AGREE, DUPLICATE, NOT_A_COMPLAINT],
    "show_error": False,
    "input_title": "Your decision",
    "input_message": "ok to agree, or all the codes: A0401; E2330\nOr amend: ok; not A0401; A0404\n"
    "End with a full stop, and AutoComplete adds nothing.",
}


def is_too_long(text: str) -> bool:
    """Returns whether a text does not fit a cell. Excel counts an emoji as two characters."""
    return len(text) > _SURELY_FITS and len(text.encode("utf-16-le", "surrogatepass")) > 2 * MAX_CELL


def _cut(text: str) -> str:
    kept = text.encode("utf-16-le", "surrogatepass")[: 2 * (MAX_CELL - len(CUT))]
    return kept.decode("utf-16-le", "ignore") + CUT


def _width(title: str, values: Sequence[Any], is_input: bool) -> int:
    lengths = sorted(
        len(line)
        for value in values
        for line in (str(value) if isinstance(value, Formatted) else shown_text(value)).split("\n")
    )
    # These must not wrap, or they would leave the line of their code.
    is_by_code = title.endswith(("_terms", "_words"))
    usual = lengths[-1 if is_by_code else len(lengths) * 9 // 10] if lengths else 0
    if is_by_code:
        widest = 85
    elif is_input and usual <= 150:  # of the input's columns, only narratives are worth much room
        widest = 28
    else:
        widest = _MAX_WIDTH
    return max(min(usual + 4, widest), min(len(title) + 5, 26), 9)


def _lines(text: str, width: int) -> int:
    """Estimates how many lines a text takes. A column's width counts digits, and FDA's capitals are wider."""
    characters = max(width - 3, 1) * (0.92 if text.isupper() else 1.05)
    return sum([ceil(len(line) / characters) for line in text.split("\n")])


@dataclass
class _Page:
    """A sheet whose cells are yet to be written."""

    name: str
    header: Sequence[tuple[str, str]]  # each title with its style
    rows: Sequence[Sequence[Any]]
    names: Sequence[str]  # of MADE's own columns, and "" for the others
    widths: Sequence[int]
    most_lines: int


class _PageWriter:
    """Turns the cells of one sheet into XML."""

    def __init__(self, page: _Page, styles: Mapping[str, int], counts_from_1904: bool) -> None:
        self._page = page
        self._styles = styles
        self._counts_from_1904 = counts_from_1904
        self._letters = [xl_col_to_name(column) for column in range(len(page.names))]
        own_styles = map(_OWN_STYLES.get, page.names)
        self._columns = list(zip(self._letters, page.names, page.widths, own_styles, strict=True))
        self._links: list[str] = []

    def _value(self, place: str, value: Any, name: str) -> str | None:
        """Returns a cell that holds no text."""
        style = None
        if isinstance(value, Formatted):
            style = self._styles[_style_name(value.number_format)]
            value = value.value
        if isinstance(value, bool):
            flag_style = ("review" if value else "accepted") if name == "needs_review" else "boolean"
            return f'<c r="{place}" s="{self._styles[flag_style]}" t="b"><v>{value:d}</v></c>'
        if isinstance(value, int | float) and isfinite(value):
            return f'<c r="{place}" s="{style or self._styles["cell"]}"><v>{value}</v></c>'
        if isinstance(value, date) and (number := day_number(value, self._counts_from_1904)) is not None:
            has_time = isinstance(value, datetime) and value.time() != time()
            style = style or self._styles["datetime" if has_time else "date"]
            return f'<c r="{place}" s="{style}"><v>{number:.16g}</v></c>'
        if isinstance(value, Link):
            if len(self._links) < _MAX_LINKS:
                location = f"{_quoted_name(value.sheet)}!A{value.row}"
                self._links.append(f'<hyperlink ref="{place}" location="{location}" display="{value}"/>')
            return f'<c r="{place}" s="{self._styles["link"]}"><v>{value}</v></c>'
        return None

    def _text(self, place: str, text: str, style: str, value: Any = None) -> str:
        if not text:
            return f'<c r="{place}" s="{self._styles[style]}"/>'
        if len(text) > _SURELY_FITS and is_too_long(text):
            text = _cut(text)
        content = marked_string(text, value) if isinstance(value, Marked) else plain_string(text)
        return f'<c r="{place}" s="{self._styles[style]}" t="inlineStr"><is>{content}</is></c>'

    def _lines(self, value: Any, text: str, width: int) -> int:
        """Room for every code, and for the beginning of a long text. LibreOffice would not fit the row itself."""
        most_lines = self._page.most_lines
        if 2 * len(text) < width:
            return text.count("\n") + 1
        if not isinstance(value, list):
            return most_lines if len(text) > 1.05 * width * most_lines else min(_lines(text, width), most_lines)
        return len(value) if isinstance(value[0], Neighbour) else _lines(text, width)

    def _row(self, number: int, values: Sequence[Any]) -> str:
        cells = []
        lines = 1
        for (letter, name, width, style), value in zip(self._columns, values, strict=True):
            place = f"{letter}{number}"
            if style:
                is_warning = name == _HEADING and value == _WARNING
                cells.append(self._text(place, shown_text(value), "review" if is_warning else style))
            elif not isinstance(value, _TEXTS) and (cell := self._value(place, value, name)):
                cells.append(cell)
            else:
                text = value if isinstance(value, str) else shown_text(value)
                cells.append(self._text(place, text, "cell", value))
                if lines < self._page.most_lines or isinstance(value, list):
                    lines = max(lines, self._lines(value, text, width))
        return _row_xml(number, min(_LINE_HEIGHT * lines + 3, _MAX_HEIGHT), cells)

    def _all_rows(self) -> Iterator[str]:
        page = self._page
        if page.header:
            titles = zip(self._letters, page.header, strict=True)
            yield _row_xml(1, 2 * _LINE_HEIGHT + 3, [self._text(f"{letter}1", *title) for letter, title in titles])
        for number, row in enumerate(progress(page.rows, f"Writing {page.name}", unit="row"), 1 + bool(page.header)):
            yield self._row(number, row)

    def write(self, frame: str, file: IO[bytes]) -> None:
        """Writes the sheet, with its cells put into the `frame` that XlsxWriter made."""
        before, after = re.split(r"<sheetData/>|<sheetData>.*</sheetData>", frame)
        extent = f"A1:{self._letters[-1]}{len(self._page.rows) + bool(self._page.header)}"
        waiting = [re.sub(r'(?<=<dimension ref=")[^"]*', extent, before), "<sheetData>"]
        for row in self._all_rows():
            waiting.append(row)
            if len(waiting) >= _ROWS_A_WRITE:
                file.write("".join(waiting).encode())
                waiting.clear()
        if self._links:
            after = after.replace("<pageMargins", f"<hyperlinks>{''.join(self._links)}</hyperlinks><pageMargins")
        file.write("".join(chain(waiting, ["</sheetData>", after])).encode())


@cache
def _quoted_name(sheet: str) -> str:
    return escaped(quote_sheetname(sheet)).replace('"', "&quot;")


def _row_xml(number: int, height: int, cells: Sequence[str]) -> str:
    return f'<row r="{number}" ht="{height}" customHeight="1">{"".join(cells)}</row>'


def _style_name(number_format: NumberFormat) -> str:
    return f"format {number_format!r}"


class Book:
    """A workbook that is being put together. `close` reads the rows and writes them, a few at a time.

    Args:
        path: The file to write.
        own: A workbook of the user's, whose sheets are to follow these.
    """

    def __init__(self, path: StrPath, own: Package | None = None) -> None:
        self._path = path
        self._own = own
        self._counts_from_1904 = bool(own and own.counts_from_1904)
        self._frame = io.BytesIO()
        self._book = xlsxwriter.Workbook(self._frame, {"in_memory": True, "date_1904": self._counts_from_1904})
        self._styles = dict(_STYLES)
        self._pages: list[_Page] = []

    def formatted(self, value: Any, number_format: NumberFormat) -> Formatted:
        """Returns the cell for a number or a date that has a format of its own."""
        if (name := _style_name(number_format)) not in self._styles:
            self._styles[name] = _CELL | {"num_format": number_format}
        return Formatted(value, number_format)

    def _add_page(self, page: _Page) -> Any:
        self._pages.append(page)
        sheet = self._book.add_worksheet(page.name)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        for column, width in enumerate(page.widths):
            sheet.set_column(column, column, width)
        return sheet

    def add_table(
        self,
        name: str,
        inputs: Sequence[str],
        added: Sequence[str],
        rows: Sequence[Sequence[Any]],
        widths: Mapping[str, int],
        most_lines: int = 7,
        zoom: int = 100,
    ) -> None:
        """Adds a sheet with a header that stays in view and filters.

        Args:
            name: The sheet's name.
            inputs: The titles of the first columns, which come from the user.
            added: The titles of the others.
            rows: The cells. A list is written an item a line.
            widths: The widths of some columns, in characters. The others fit their cells.
            most_lines: How many lines of a long text are shown.
            zoom: In percent.
        """
        titles = [*inputs, *added]
        names = [*[""] * len(inputs), *map(own_name, added)]  # the user's columns may have the same titles
        sample = [rows[index] for index in range(min(len(rows), _SAMPLE))]
        header = []
        sizes = []
        for column, (title, own) in enumerate(zip(titles, names, strict=True)):
            sizes.append(widths.get(own or title) or _width(title, [row[column] for row in sample], not own))
            added_style = "to fill in" if own in TYPED else "added"
            header.append((title, added_style if own else "inputs"))
        sheet = self._add_page(_Page(name, header, rows, names, sizes, most_lines))
        sheet.set_zoom(zoom)
        if FINAL_CODES in names and rows:
            sheet.data_validation(1, names.index(FINAL_CODES), len(rows), names.index(FINAL_CODES), dict(_HINT))
        sheet.repeat_rows(0)
        # The record's long line would make the print tiny.
        sheet.print_area(0, 0, len(rows), len(titles) - 1 - (names[-1] == RECORD))
        sheet.freeze_panes(1, int(sizes[0] < 30))
        sheet.autofilter(0, 0, len(rows), len(titles) - 1)
        sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})

    def add_notes(self, name: str, entries: Sequence[tuple[str, str]]) -> None:
        """Adds a sheet of paragraphs, each beside its heading."""
        self._add_page(_Page(name, (), entries, (_HEADING, ""), (24, _NOTE_WIDTH), _MAX_HEIGHT // _LINE_HEIGHT))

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
                    file._compressor = isal_zlib.compressobj(2, wbits=-15)  # type: ignore[attr-defined]
                    _PageWriter(page, styles, self._counts_from_1904).write(frame, file)
