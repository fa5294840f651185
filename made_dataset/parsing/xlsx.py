"""What an xlsx file holds and the workbook library does not tell: how far its cells lie apart, and their formats."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePosixPath
from xml.etree import ElementTree

from made_core.errors import InputError

# The library allocates every cell of the rectangle around a sheet's filled cells. A rectangle is too empty where it
# has more than FREE_CELLS, and more than MAX_SPARSENESS for each cell that the file holds.
FREE_CELLS = 260_000
MAX_SPARSENESS = 20

_BEYOND_Z9999 = re.compile(rb"""r=["'](?:[A-Za-z]{2,3}\d|[A-Za-z]?\d{5})""")
_REFERENCE = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^>]*?\s)??r=["'])([A-Za-z]*)(\d+)""")
# A cell that has one of some styles, and holds no text.
_STYLED_NUMBER = rb"""<(?:\w+:)?c(?=[^>]*\ss=["'](%s)["'])(?![^>]*(?:\st=["'][^nd]|/>))[^>]*\sr=["']([A-Za-z]+)(\d+)"""
_DIMENSION = re.compile(rb"<(?:\w+:)?dimension\s[^>]*?(?:/>|></(?:\w+:)?dimension>)")
_USUAL_DIMENSION = re.compile(rb"""ref=["']A1(?::[A-Z]{1,3}[1-9]\d{0,6})?["']""")
_GENERAL, _TEXT = 0, 49  # the numbers of these built-in formats
_FIRST_OWN = 164  # the formats below it are built in
# Of a number format: a quoted text, an escaped character, a digit's place, or a character that stands for itself.
_FORMAT_PART = re.compile(r'"([^"]*)"|\\(.)|([0#])|([-/ ()])')


NumberFormat = str | int  # a format's code, or the number of a built-in one


@dataclass
class Layout:
    """Positions count from 0."""

    # Where a sheet was compacted, the true position of each of its rows and columns.
    rows: list[int] = field(default_factory=list)
    columns: list[int] = field(default_factory=list)
    # The formats of numbers and dates, by true row and column.
    formats: dict[int, dict[int, NumberFormat]] = field(default_factory=dict)


@cache
def _column_index(letters: bytes) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + letter - ord("A") + 1
    return number - 1


def _column_letters(index: int) -> bytes:
    before, last = divmod(index, 26)
    return (_column_letters(before - 1) if before else b"") + bytes([ord("A") + last])


@cache
def is_padding(number_format: str) -> bool:
    """Whether it is a format for ids, such as 000000 or "C-"0000, and not one for amounts or dates."""
    digits = "".join(part[3] or "" for part in _FORMAT_PART.finditer(number_format))
    return digits.count("0") > 1 and not _FORMAT_PART.sub("", number_format)


def as_shown(number: int, number_format: str) -> str:
    """Returns a whole number as Excel shows it under a format that pads it with zeros."""
    parts = list(_FORMAT_PART.finditer(number_format))
    places = [part for part in parts if part[3]]
    digits = list(str(number).zfill(sum(part[3] == "0" for part in places)))
    shown = []
    for part in reversed(parts):
        if part is places[0]:
            shown.append("".join(digits))
        elif part[3]:
            shown.append(digits.pop() if digits else "")
        else:
            shown.append(part[1] or part[2] or part[4] or "")
    return "".join(reversed(shown))


def _number_styles(archive: zipfile.ZipFile) -> dict[bytes, NumberFormat]:
    """Returns the formats of numbers and dates, by the number of the cell style that has them."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {item.get("numFmtId"): item.get("formatCode", "") for item in styles.iterfind("{*}numFmts/{*}numFmt")}
    found: dict[bytes, NumberFormat] = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        key = style.get("numFmtId", "")
        number_format = codes.get(key) or (int(key) if key.isdecimal() and int(key) < _FIRST_OWN else _GENERAL)
        if number_format not in (_GENERAL, _TEXT, "General", "@"):
            found[b"%d" % number] = number_format
    return found


def _without_odd_dimension(xml: bytes) -> bytes | None:
    """Some programs state a sheet's extent in a way that the library refuses. It needs none."""
    found = _DIMENSION.search(xml, 0, 4096)
    return xml[: found.start()] + xml[found.end() :] if found and not _USUAL_DIMENSION.search(found[0]) else None


def _sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Returns the member of the zip that holds each sheet, by the sheet's name."""
    members = {name.lower(): name for name in archive.namelist()}
    targets = {
        link.get("Id"): str(PurePosixPath("/xl", link.get("Target", ""))).lstrip("/").lower()
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    found = {}
    for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if targets.get(link) in members:
            found[sheet.get("name", "")] = members[targets[link]]
    return found


def _compacted(xml: bytes, layout: Layout, place: str) -> bytes | None:
    """Returns the sheet without its empty rows and columns, or None where it can be read as it is."""
    if not _BEYOND_Z9999.search(xml):
        return None
    row_numbers = set()
    column_letters = set()
    cells = 0
    for reference in _REFERENCE.finditer(xml):
        column_letters.add(reference[2])
        row_numbers.add(reference[3])
        cells += 1
    rows = sorted({int(number) - 1 for number in row_numbers})
    columns = sorted({_column_index(letters) for letters in column_letters if letters})
    limit = max(FREE_CELLS, cells * MAX_SPARSENESS)
    if not rows or (rows[-1] + 1) * (max(columns, default=MAX_SPARSENESS) + 1) <= limit:
        return None
    if len(rows) * len(columns) > max(limit, 10 * FREE_CELLS):
        raise InputError(
            f"{place}: its cells are scattered over {len(rows):,} rows and {len(columns):,} columns. The limit is "
            f"{10 * FREE_CELLS:,} cells, unless one in {MAX_SPARSENESS} is filled. Copy the table to a new sheet."
        )
    layout.rows = rows
    layout.columns = columns
    new_rows = {row: b"%d" % number for number, row in enumerate(rows, 1)}
    new_columns = {column: _column_letters(index) for index, column in enumerate(columns)}

    def moved(reference: re.Match[bytes]) -> bytes:
        return reference[1] + new_columns.get(_column_index(reference[2]), b"") + new_rows[int(reference[3]) - 1]

    return _REFERENCE.sub(moved, xml)


def prepare(data: bytes, name: str, unread: Collection[str]) -> tuple[bytes, dict[str, Layout]]:
    """Returns a workbook that is safe to hand to the library, and each sheet's layout. Other zips pass unchanged.

    The `unread` sheets are not looked into, and so must not be asked of the library.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return data, {}
        styles = _number_styles(archive)
        layouts = {}
        replaced = {}
        for sheet, member in _sheet_members(archive).items():
            if sheet in unread:
                continue
            xml = archive.read(member)
            layout = layouts[sheet] = Layout()
            for cell in re.finditer(_STYLED_NUMBER % b"|".join(styles), xml) if styles else ():
                layout.formats.setdefault(int(cell[3]) - 1, {})[_column_index(cell[2])] = styles[cell[1]]
            if fixed := _without_odd_dimension(xml):
                xml = replaced[member] = fixed
            if compacted := _compacted(xml, layout, f"{name}, sheet {sheet!r}"):
                replaced[member] = compacted
        if not replaced:
            return data, layouts
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as rewritten:
            for member in archive.namelist():
                rewritten.writestr(member, replaced.get(member) or archive.read(member))
    return copy.getvalue(), layouts
