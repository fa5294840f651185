"""The columns of a coded sheet, which `made predict` writes, and the decisions that people type into it.

**Recognising one.** A table is a coded sheet if its header has all of `MARKS`, spelled exactly. MADE's columns always
have these very names. An input column of the same name gets " (2)" after it, and one that differs only in case or
spacing, such as "Comment", is left as it is. So look MADE's columns up in `Table.titles` or `Record.cells`, never
through `column_name`. Sheets of version 0.1.0 have the marks, but no `final_codes` unless someone added it.

**In a workbook** the coded sheet stands beside the user's own, untouched sheets, which hold the same reports. A reader
takes only the coded one (`without_originals`). Decisions may also be typed on the review queue (`typed_on_queue`).

**What may be typed in `final_codes`.** Codes, FDA numbers or terms, as in any column of labels: they are the whole
answer, for both annexes. `ok` stands for the suggested codes, and `not CODE` takes one of them away, as in
"ok; not A0401; A0404". An empty cell is no decision, whatever else the row holds.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from .readers.sources import Source
from .readers.tables import Table, cell_text, column_name, read_tables

FINAL_CODES = "final_codes"
REVIEWER = "reviewer"
COMMENT = "comment"
SUGGESTED = ("annex_a_codes", "annex_e_codes")
# What `made review` must know about the row, as JSON. It is the same on the queue, and in no other row.
RECORD = "made_record"
MARKS = ("needs_review", "review_reason", *SUGGESTED, "input_row")
QUEUE_MARK = "row in Reports"

AGREE = "ok"
_AGREEMENT = re.compile(r"\s*(?:ok|okay|agreed?|accept(?:ed)?)\s*(?:[;,+.!\n]|\Z|(?=\s(?:not\s+)?[AE]\d))", re.I)
_WITHOUT = re.compile(r"\bnot\s+([AE]\d+)\b", re.I)
_CODE = re.compile(r"\b[AE]\d\d(?:\d\d){0,2}\b")


def is_coded(titles: Collection[str]) -> bool:
    """Returns whether these are the columns of a coded sheet."""
    return all(mark in titles for mark in MARKS)


def without_originals(tables: Sequence[Table]) -> list[Table]:
    """Returns the coded tables of one file or, if it has none, all its tables."""
    return [table for table in tables if is_coded(table.titles)] or list(tables)


def suggested_codes(cells: Mapping[str, Any]) -> list[str]:
    """Returns the codes that a row of a coded sheet suggests."""
    return [code for name in SUGGESTED for code in _CODE.findall(cell_text(cells.get(name)))]


def agrees(typed: str) -> bool:
    """Returns whether a cell of `final_codes` begins with `ok`."""
    return bool(_AGREEMENT.match(typed))


def spelled_out(typed: str, suggested: Iterable[str]) -> str:
    """Returns a cell of `final_codes` as an ordinary cell of labels, with the suggested codes in place of `ok`.

    A `not CODE` that takes nothing away becomes an entry that no terminology has, so that it is not read as the code.
    """
    agreement = _AGREEMENT.match(typed)
    kept = list(suggested) if agreement else []

    def take_away(found: re.Match[str]) -> str:
        if (code := found[1].upper()) not in kept:
            return f";not_{code};"
        kept.remove(code)
        return ";"

    others = _WITHOUT.sub(take_away, typed[agreement.end() :] if agreement else typed)
    return "; ".join(filter(None, [*kept, others.strip(" ;,+\r\n")]))


def typed_on_queue(source: Source) -> dict[str, str]:
    """Returns the filled `final_codes` of a workbook's review queue, by the row's `made_record`."""
    wanted = {column_name(name) for name in (QUEUE_MARK, FINAL_CODES, RECORD)}
    typed = {}
    for table in read_tables(source, wanted.issubset):
        titles = table.titles
        for _, row in table.body():
            cells = dict(zip(titles, map(cell_text, row), strict=False))
            if cells.get(FINAL_CODES, "").strip() and cells.get(RECORD):
                typed[cells[RECORD]] = cells[FINAL_CODES]
    return typed


def decided_cell(cells: Mapping[str, Any], on_queue: Mapping[str, str]) -> str:
    """Returns what a person decided for a row of a coded sheet, as a cell of labels. It is empty if nobody did.

    Args:
        cells: The row, by the titles of its columns.
        on_queue: What `typed_on_queue` found in the same file. The row's own cell goes before it.
    """
    typed = cell_text(cells.get(FINAL_CODES)).strip() or on_queue.get(cell_text(cells.get(RECORD)), "")
    return spelled_out(typed, suggested_codes(cells))
