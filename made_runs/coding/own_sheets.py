"""What a coded workbook keeps of the user's own: their sheets, and the formats of their numbers and dates."""

import io
import warnings
from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from made_dataset.coded_columns import is_coded
from made_dataset.readers.sources import EXCEL_97, find_files, is_workbook_zip
from made_dataset.readers.workbooks import is_workbook
from made_dataset.report import Record

from .packages import Package
from .sheet import CodedSheet

_VALUES_ONLY = "Only the values of the reports' rows are here, without formulas, colours or other sheets"


def _is_workbook_file(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(8)
    if not is_workbook(head) or head.startswith(EXCEL_97):
        return is_workbook(head)
    with ZipFile(path) as archive:
        return is_workbook_zip(archive)


def _workbooks_among(inputs: Sequence[Path]) -> list[Path]:
    return list(filter(_is_workbook_file, find_files(inputs)))


def comes_from_workbook(sheet: CodedSheet) -> bool:
    """Returns whether any report was read from a workbook, also from one in a zip."""
    return any(", sheet " in report.record.source for report in sheet.reports)


def workbook_to_keep(sheet: CodedSheet) -> tuple[Package | None, str]:
    """Returns the input workbook whose sheets the output will hold, if any, and a note on what is kept."""
    if not comes_from_workbook(sheet):
        return None, ""
    paths = _workbooks_among(sheet.inputs)
    if not paths:
        return None, f"{_VALUES_ONLY}. To keep those, give the workbook itself, unpacked."
    if len(paths) > 1:
        return None, f"{_VALUES_ONLY}: the input is {len(paths)} workbooks. Code each alone to keep its sheets."
    name = paths[0].name
    if any(is_coded(report.record.cells) for report in sheet.reports):
        return None, f"{_VALUES_ONLY}: {name} is a coded workbook itself. Code the original to keep its sheets."
    try:
        package = Package(ZipFile(io.BytesIO(paths[0].read_bytes())))
    except Exception:  # whatever its form, the reports have been read from it and must not be lost
        return None, f"{_VALUES_ONLY}: {name} is no ordinary xlsx file. Save it as an Excel Workbook to keep those."
    note = f"The sheets of {name} follow MADE's, unchanged: {', '.join(package.sheet_names)}."
    if package.has_macros:
        note += " Its macros are not kept, since an xlsx file cannot hold any."
    return package, note


def _comparable(value: Any) -> Any:
    """Returns a number or a date in the form that openpyxl gives it, and None for anything else."""
    if isinstance(value, date) and not isinstance(value, datetime):
        return datetime(value.year, value.month, value.day)
    return value if isinstance(value, int | float | datetime) and not isinstance(value, bool) else None


def _row_formats(record: Record, cells: Sequence[Any]) -> dict[str, str]:
    """Cells are paired by value and order, since a record has neither empty columns nor merged cells."""
    by_value = defaultdict(list)
    for cell in cells:
        if (value := _comparable(cell.value)) is not None:
            by_value[value].append(cell.number_format)
    formats = {}
    for title, value in record.cells.items():
        if (waiting := by_value.get(_comparable(value))) and (number_format := waiting.pop(0)) != "General":
            formats[title] = number_format
    return formats


def _workbook_formats(path: Path, wanted: dict[str, dict[int, Record]]) -> dict[tuple[str, int], dict[str, str]]:
    import openpyxl

    formats = {}
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True, keep_links=False)
    for page in book.worksheets:
        source = f"{path}, sheet {page.title!r}"
        if records := wanted.get(source):
            page.reset_dimensions()  # or every row would be as wide as the farthest stray cell
            for number, cells in enumerate(page.iter_rows(max_row=max(records)), 1):
                if number in records:
                    formats[source, number] = _row_formats(records[number], cells)
    return formats


def number_formats(sheet: CodedSheet) -> list[dict[str, str]]:
    """Returns, for each report, the formats that its numbers and dates had in an xlsx input, by their column."""
    records = [report.record for report in sheet.reports]
    wanted: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in records:
        if any(_comparable(value) is not None for value in record.cells.values()):
            wanted[record.source][record.number] = record
    formats: dict[tuple[str, int], dict[str, str]] = {}
    for path in _workbooks_among(sheet.inputs) if wanted else ():
        try:
            with warnings.catch_warnings(action="ignore"):  # about features that it would lose on saving
                formats |= _workbook_formats(path, wanted)
        except Exception:  # it reads only xlsx, and less of that than the reader of reports does
            sheet.notes["Formats"] = f"The numbers and dates that are copied from {path.name} have plain formats."
    return [formats.get((record.source, record.number), {}) for record in records]
