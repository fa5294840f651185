"""Finds the column of a spreadsheet that is plainly the event type, so that nobody has to name it."""

import re
from collections.abc import Sequence

from made_dataset.parsing.tables import Row, cell_text, column_name

# FDA's types as people write them, in lower case. Single letters do not count: M and D could be anything.
SPELLINGS = re.compile(
    r"(patient )?deaths?|(serious )?injur(y|ies)|(device |product )?malfunctions?|other|no answer provided"
)
_HEADING = re.compile(r"(adverse|reportable|mdr)?eventtype|typeof(adverse|reportable)?event")
_MOSTLY = 0.8  # of a column's filled cells
_SAMPLE = 1_000  # rows


def is_event_type_heading(title: str) -> bool:
    """Tells whether a heading says that its column holds the event type, as "Type of event" does."""
    return bool(_HEADING.fullmatch(column_name(title)))


def _holds_event_types(rows: Sequence[Row], column: int) -> bool:
    cells = [text for row in rows if (text := cell_text(row[column]).strip().casefold())]
    # "Other" alone says nothing, since any list of choices has it.
    types = [text for text in cells if SPELLINGS.fullmatch(text)]
    return any(text != "other" for text in types) and len(types) >= _MOSTLY * len(cells)


def find_event_type_column(titles: Sequence[str], rows: Sequence[Row], taken: set[int]) -> int | None:
    """Returns the position of the column whose heading says "event type", or else whose cells are FDA's types.

    Args:
        titles: The sheet's headings.
        rows: Its rows, each with a cell for every heading.
        taken: The positions of the columns that were named for something else.
    """
    free = [column for column in range(len(titles)) if column not in taken]
    for column in free:
        if is_event_type_heading(titles[column]):
            return column
    sample = rows[:: len(rows) // _SAMPLE + 1]
    return next((column for column in free if _holds_event_types(sample, column)), None)
