"""A coded sheet as a workbook to work in: every report, the queue for review, the codes, and the user's own sheets."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from made_core.progress import log
from made_dataset.reviews import code_list
from made_dataset.reviews.columns import COMMENT, FINAL_CODES, RECORD, REVIEWER, made_title, own_name
from made_dataset.taxonomy import Taxonomy
from made_runs.model import Neighbour

from ..workbook.book import Book
from ..workbook.cells import Column, Formatted, LazyRows, Role, Value
from ..workbook.packages import Package
from ..workbook.strings import MAX_CELL, is_too_long
from .about import workbook_entries
from .queue import add_queue, offer_answers
from .table import CodedTable, Result, item_text

_LOOKS = {
    "needs_review": (Role.FLAG, None),
    FINAL_CODES: (Role.TYPED, 22),
    REVIEWER: (Role.TYPED, 13),
    COMMENT: (Role.TYPED, 28),
    RECORD: (Role.RECORD, 16),
}
_CODE_WIDTHS = {"term": 44, "status": 15, "under": 18, "annex": 26, "definition": 76}


def _added_column(title: str) -> Column:
    name = own_name(title)
    if name.endswith(("_terms", "_words")):
        return Column(title, Role.LIST)
    return Column(title, *_LOOKS.get(name, (Role.ADDED, None)))


def _shown(result: Result) -> Value:
    if not isinstance(result, list):
        return result
    lines = [item if isinstance(item, str) else item_text(item) for item in result]
    # As one text, excerpts do not make their row as tall as all of them.
    return "\n".join(lines) if result and isinstance(result[0], Neighbour) else lines


def _add_reports(book: Book, name: str, table: CodedTable) -> None:
    reports = table.sheet.reports
    positions = {title: position for position, title in enumerate(table.inputs)}
    book.add_formats(dict.fromkeys(form for report in reports for _, form in report.record.formats))

    def row(index: int) -> list[Value]:
        record = reports[index].record
        cells: list[Value] = [*table.own_cells(index), *map(_shown, table.added_cells(index))]
        for title, number_format in record.formats:
            cells[positions[title]] = Formatted(record.cells[title], number_format)
        return cells

    columns = [*(Column(title, Role.OWN) for title in table.inputs.values()), *map(_added_column, table.added)]
    # The record's long line would make the print tiny.
    page = book.add_table(name, columns, LazyRows(len(reports), row), printed=len(columns) - 1)
    offer_answers(page, len(table.inputs) + table.added.index(made_title(FINAL_CODES, table.added)), len(reports))


def add_codes(book: Book, name: str, taxonomy: Taxonomy) -> None:
    """Adds the list of codes, in which people look them up."""
    columns = [Column(title, width=_CODE_WIDTHS.get(title)) for title in code_list.COLUMNS]
    book.add_table(name, columns, code_list.code_rows(taxonomy))


def _warn_of_long_cells(table: CodedTable) -> None:
    cells = (cell for report in table.sheet.reports for cell in report.record.cells.values())
    if cut := sum(isinstance(cell, str) and is_too_long(cell) for cell in cells):
        warning = f"{cut:,} cell(s) are cut at Excel's limit of {MAX_CELL:,} characters. The model got the whole text."
        table.sheet.warnings.append(warning)
        log.warning(warning)


def _free_name(name: str, taken: Sequence[str]) -> str:
    """The user's sheets keep their names, since their formulas use them."""
    folded = {other.casefold() for other in taken}
    candidates = chain([name, f"{name} (MADE)"], (f"{name} (MADE {n})" for n in count(2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)


def write_workbook(table: CodedTable, path: Path, own: Package | None) -> None:
    """Writes the sheets Reports, Review queue, About and Codes, and after them those of the user's `own` workbook."""
    _warn_of_long_cells(table)
    taken = own.sheet_names if own else []
    reports, queue, about, codes = (_free_name(name, taken) for name in ("Reports", "Review queue", "About", "Codes"))
    book = Book(path, own)
    _add_reports(book, reports, table)
    add_queue(book, queue, table, reports)
    book.add_notes(about, workbook_entries(table.sheet, table.added))
    add_codes(book, codes, table.sheet.taxonomy)
    book.close()
