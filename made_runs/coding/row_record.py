"""What a coded sheet's `made_record` needs to know of an input row: its text, where that is, and its day of receipt."""

import re
from collections.abc import Sequence
from datetime import date

from made_dataset.parsing.dates import day_comes_first, parse_date
from made_dataset.parsing.tables import cell_text, column_name
from made_dataset.readers.record import Record
from made_dataset.report import clean
from made_dataset.reviews.identity import text_digest
from made_dataset.reviews.row_record import joined_text

# Names of a column with the day of receipt, the surest first. Others, such as a date of birth, are never taken.
_DATE_NAMES = (
    r"(date|day)?(complaint|report)?(received|receipt|recd)(on|date)?|dateofreceipt|eingang(sdatum)?",
    r"(date(of)?)?(reported|created|opened|logged|aware(ness)?)(on|at|date)?|(report|complaint)date",
    r"date|datum|day",
)


def coded_digest(record: Record) -> str:
    """Returns the digest of a row's text. A row of a coded sheet or a log keeps its own, in case it was redacted."""
    if record.decision and record.decision.links:
        return record.decision.links.text_digest
    return text_digest(record.report.description())


def text_columns(record: Record) -> list[str] | None:
    """Returns the columns whose cells make up the report's text, or None if it is only a part of them."""
    # Mostly a cell has the text as it is, and cleaning every cell is slow.
    as_they_are = {cell: title for title, cell in reversed(record.cells.items()) if isinstance(cell, str)}
    given = [block for block in record.report.description_blocks if block]
    if all(block in as_they_are for block in given):
        return [as_they_are[block] for block in given]
    titles = {clean(cell_text(cell)): title for title, cell in reversed(record.cells.items())}
    blocks = [block for block in map(clean, record.report.description_blocks) if block]
    for parts in (blocks, [joined_text(blocks)]):
        if all(part in titles for part in parts):
            return [titles[part] for part in parts]
    return None


def dates_received(records: Sequence[Record]) -> tuple[str, list[date | None]]:
    """Returns each report's day of receipt, and the column that was taken for it if the reports had none.

    A column is taken only if its name says so and at least half of its cells can be read in just one way.
    """
    known = [record.report.date_received for record in records]
    titles = list(dict.fromkeys(title for record in records for title in record.cells))
    named = (title for pattern in _DATE_NAMES for title in titles if re.fullmatch(pattern, column_name(title)))
    for title in () if any(known) else named:
        cells = [record.cells.get(title) for record in records]
        day_first = day_comes_first(cells)
        dates = [_date_or_none(cell, day_first) for cell in cells]
        if 2 * sum(day is not None for day in dates) >= len(dates):
            return title, dates
    return "", known


def _date_or_none(cell: object, day_first: bool | None) -> date | None:
    try:
        return parse_date(cell, day_first)
    except ValueError:
        return None
