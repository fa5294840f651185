"""Writes a coded sheet in the format that the file's name asks for."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from made_core.csv_cells import guard_formula
from made_core.errors import InputError
from made_core.text_tables import markdown_text
from made_dataset.parsing.tables import cell_text
from made_dataset.reviews.code_list import pack_terms
from made_dataset.reviews.columns import TERMS
from made_runs.outputs import ABOUT, CODED_SHEET

from ..sheet import CodedSheet
from .about import text_entries
from .coded_workbook import write_workbook
from .own_sheets import workbook_to_keep
from .table import CodedTable, Result, item_text

_SUFFIXES = (".xlsx", ".csv", ".jsonl")


def _csv_cell(value: Result) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    text = "; ".join(map(item_text, value)) if isinstance(value, list) else cell_text(value)
    return guard_formula(text)


def write_csv(path: Path, titles: Sequence[str], rows: Iterable[Sequence[Result]]) -> None:
    """Writes a table that spreadsheet programs open as it is, and in which no cell is a formula."""
    # The byte-order mark tells Excel the encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerow(map(_csv_cell, titles))
        # LibreOffice would part a cell at its semicolons unless it is quoted.
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(_csv_cell, row) for row in rows)


def _write_lines(path: Path, titles: Sequence[str], rows: Iterable[Sequence[Result]]) -> None:
    with path.open("wb") as file:
        for row in rows:
            file.write(msgspec.json.encode(dict(zip(titles, row, strict=True))) + b"\n")


def _flat_rows(table: CodedTable) -> Iterator[list[Result]]:
    """The first row also has the list of codes, since these formats have no second sheet for it."""
    for index in range(len(table.sheet.reports)):
        own = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in table.own_cells(index)]
        yield [*own, *table.added_cells(index), "" if index else pack_terms(table.sheet.taxonomy)]


def _about_file(out: Path) -> Path:
    return out.with_name(f"{out.name}.about.md")


def require_writable(out: Path) -> None:
    """Refuses, before the long work, a name that the coded sheet cannot be written to."""
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out} does not say which format to write. End --out with {', '.join(_SUFFIXES)}.")
    CODED_SHEET.require_replaceable(out)
    if out.suffix.lower() != ".xlsx":
        ABOUT.require_replaceable(_about_file(out))
    if out.exists():
        out.open("ab").close()  # fails for a file that Excel has open


def write_sheet(sheet: CodedSheet, out: Path) -> None:
    """Writes the coded sheet and, beside a format that has no About sheet, that text. `sheet.notes` is added to."""
    suffix = out.suffix.lower()
    table = CodedTable(sheet)
    own, note = workbook_to_keep(sheet, out)
    if note:
        sheet.notes["Your workbook"] = note
    sheet.notes |= table.notes()
    with CODED_SHEET.replacing(out) as temporary:
        if suffix == ".xlsx":
            write_workbook(table, temporary, own)
        else:
            write = write_csv if suffix == ".csv" else _write_lines
            write(temporary, [*table.inputs.values(), *table.added, TERMS], _flat_rows(table))
    if suffix != ".xlsx":
        paragraphs = [f"**{heading}.** {markdown_text(text)}" for heading, text in text_entries(sheet)]
        ABOUT.write_text(_about_file(out), "\n\n".join(paragraphs) + "\n")
