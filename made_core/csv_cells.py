"""Keeps text as text in a CSV file, where a spreadsheet program would take it for a formula, a number or a date.

An apostrophe before a cell does that. A workbook needs none, since its cells have types.
"""

import csv
import io
import re
from collections.abc import Iterable

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[\d.,]*")
# What does not start with a letter may be a formula, a number or a date. So may "TRUE", "MARCH1" and "Dec-24".
_CONVERTED = re.compile(
    r"[\W\d_].*|true|false|wahr|falsch|vrai|faux|[^\W\d]{3,9}[ ./-]+\d[\d ,./:-]*"
    r"|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\d+",
    re.IGNORECASE | re.DOTALL,
)


def guard_formula(text: str) -> str:
    """Returns a cell that no spreadsheet program runs. A plain number, such as -0.5, stays as it is."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguard_formula(cell: str) -> str:
    """Returns the text that `guard_formula` was given."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def guard_text(text: str) -> str:
    """Returns a cell that is not converted either, so that it survives being opened and saved again."""
    return f"'{text}" if _CONVERTED.fullmatch(text) else text


def unguard_text(cell: str) -> str:
    """Returns the text that `guard_text` was given."""
    return cell.removeprefix("'")


def csv_text(rows: Iterable[Iterable[object]], line_end: str = "\n") -> str:
    """Returns rows as CSV, with every text guarded against being run."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=line_end)
    for row in rows:
        writer.writerow(guard_formula(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()
