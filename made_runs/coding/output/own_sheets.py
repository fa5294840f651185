"""What a coded workbook keeps of the user's own sheets."""

import io
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

from made_dataset.parsing.sources import EXCEL_97, find_files, is_workbook_zip
from made_dataset.parsing.workbooks import is_workbook
from made_dataset.reviews.columns import is_coded

from ..sheet import CodedSheet
from ..workbook.packages import Package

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


def _comes_from_workbook(sheet: CodedSheet) -> bool:
    """Returns whether any report was read from a workbook, also from one in a zip."""
    return any(report.record.sheet is not None for report in sheet.reports)


def workbook_to_keep(sheet: CodedSheet, out: Path) -> tuple[Package | None, str]:
    """Returns the input workbook whose sheets the output will hold, if any, and a note on what is kept."""
    if not _comes_from_workbook(sheet):
        return None, ""
    if out.suffix.lower() != ".xlsx":
        return None, (
            f"{out.name} holds the values of the reports' rows, but no formats, formulas or other sheets. To keep "
            "those, end --out with .xlsx."
        )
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
