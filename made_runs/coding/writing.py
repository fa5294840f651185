"""Writes a coded sheet in the format that the file's name asks for."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from made_core.errors import InputError
from made_core.text_tables import markdown_text
from made_dataset.parsing.tables import cell_text
from made_dataset.reviews.code_list import pack_terms
from made_dataset.reviews.columns import TERMS

from ..outputs import ABOUT, CODED_SHEET
from .sheet import CodedSheet
from .workbook.cells import item_text
from .workbook.coded_workbook import HOW_TO_DECIDE, write_workbook
from .workbook.own_sheets import comes_from_workbook

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[\d.,]*")


def _csv_cell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    text = "; ".join(map(item_text, value)) if isinstance(value, list) else cell_text(value)
    # A spreadsheet program would run it.
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _flat_table(sheet: CodedSheet) -> tuple[list[str], list[str], list[list[Any]]]:
    """Returns the table with the list of codes in its first row, since these formats have no second sheet for it."""
    inputs, added, rows = sheet.table()
    for row in rows:
        row.append("")
    rows[0][-1] = pack_terms(sheet.terminology())
    return inputs, [*added, TERMS], rows


def _write_csv(sheet: CodedSheet, path: Path) -> None:
    inputs, added, rows = _flat_table(sheet)
    # The byte-order mark tells Excel the encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerow(map(_csv_cell, [*inputs, *added]))
        # LibreOffice would part a cell at its semicolons unless it is quoted.
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_csv_cell, row) for row in rows)


def _write_lines(sheet: CodedSheet, path: Path) -> None:
    inputs, added, rows = _flat_table(sheet)
    with path.open("wb") as file:
        for row in rows:
            cells = [
                int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row[: len(inputs)]
            ]
            file.write(
                msgspec.json.encode(dict(zip([*inputs, *added], [*cells, *row[len(inputs) :]], strict=True))) + b"\n"
            )


WRITERS: dict[str, Callable[[CodedSheet, Path], None]] = {
    ".xlsx": write_workbook,
    ".csv": _write_csv,
    ".jsonl": _write_lines,
}


def about_file(out: Path) -> Path:
    """What a workbook has in its About sheet."""
    return out.with_name(f"{out.name}.about.md")


def require_writable(out: Path) -> None:
    """Before the long work."""
    if out.suffix.lower() not in WRITERS:
        raise InputError(f"{out} does not say which format to write. End --out with {', '.join(WRITERS)}.")
    CODED_SHEET.require_replaceable(out)
    if out.suffix.lower() != ".xlsx":
        ABOUT.require_replaceable(about_file(out))
    if out.exists():
        out.open("ab").close()  # fails for a file that Excel has open


def write_sheet(sheet: CodedSheet, out: Path) -> None:
    """Writes the coded sheet and, beside a format that has no About sheet, that text."""
    if out.suffix.lower() != ".xlsx" and comes_from_workbook(sheet):
        sheet.notes["Your workbook"] = (
            f"{out.name} holds the values of the reports' rows, but no formats, formulas or other sheets. To keep "
            "those, end --out with .xlsx."
        )
    with CODED_SHEET.replacing(out) as temporary:
        WRITERS[out.suffix.lower()](sheet, temporary)
    if out.suffix.lower() != ".xlsx":
        entries = [*sheet.findings().items(), *(("Warning", text) for text in sheet.warnings), *sheet.about.items()]
        entries.insert(-1, ("Deciding", HOW_TO_DECIDE))
        paragraphs = [f"**{name}.** {markdown_text(text)}" for name, text in entries]
        ABOUT.write_text(about_file(out), "\n\n".join(paragraphs) + "\n")
