"""Refuses an xls, xlsb or ods workbook whose few cells lie so far apart that reading it would exhaust the memory.

The workbook library allocates the whole rectangle around a sheet's cells. An xlsx file is compacted instead.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from made_core.errors import InputError

from .sources import EXCEL_97

# In the rectangles of all sheets. A file may have more, up to one for each of its unpacked bytes.
MAX_CELLS = 8_000_000

# The records that state a sheet's first and last row and column.
_XLS_DIMENSIONS = re.compile(rb"\x00\x02\x0e\x00(..\0\0..[\0\x01]\0.\0.[\0\x01])\0\0", re.DOTALL)
_XLSB_DIMENSIONS = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)

Extent = tuple[int, int]  # rows and columns


def _repeats(element: ElementTree.Element) -> int:
    return next((int(value) for key, value in element.items() if key.endswith("-repeated")), 1)


def _ods_extents(content: IO[bytes]) -> Iterator[Extent]:
    row = height = width = 0
    for _, element in ElementTree.iterparse(content):
        if element.tag.endswith("}table-row"):
            row += _repeats(element)
            column = 0
            for cell in element:
                column += _repeats(cell)
                if any(key.endswith("}value-type") for key in cell.attrib):
                    height = row
                    width = max(width, column)
            element.clear()
        elif element.tag.endswith("}table"):
            yield height, width
            row = height = width = 0


def _zip_extents(archive: zipfile.ZipFile) -> Iterator[Extent]:
    for name in archive.namelist():
        if name == "content.xml":
            with archive.open(name) as content:
                yield from _ods_extents(content)
        elif re.fullmatch(r"xl/worksheets/[^/]+\.bin", name):
            with archive.open(name) as sheet:
                record = _XLSB_DIMENSIONS.search(sheet.read(4096))
            if record:
                _, last_row, _, last_column = struct.unpack("<IIII", record[1])
                yield last_row + 1, last_column + 1


def require_compact(data: bytes, name: str) -> None:
    if data.startswith(EXCEL_97):
        size = len(data)
        extents = [struct.unpack("<4xI2xH", record) for record in _XLS_DIMENSIONS.findall(data)]
    else:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(info.file_size for info in archive.infolist())
            extents = list(_zip_extents(archive))
    if sum(rows * columns for rows, columns in extents) > max(MAX_CELLS, size):
        rows, columns = max(extents, key=lambda extent: extent[0] * extent[1])
        raise InputError(
            f"{name} has a nearly empty sheet that reaches to row {rows:,} and column {columns:,}. The limit is "
            f"{MAX_CELLS:,} cells. Delete the stray cells, or save the file as xlsx."
        )
