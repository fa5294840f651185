"""Dates as FDA and spreadsheets write them."""

import re
from collections.abc import Hashable, Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import lru_cache

from made_core.errors import InputError
from made_core.progress import log

_TIME = re.compile(r"[T ,]+\d{1,2}:\d\d.*$")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)(?:\.0)?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_SERIAL = re.compile(r"(\d{5})([.,]\d+)?")
_WITH_MONTH_NAME = [f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")]
_EXCEL_EPOCH = date(1899, 12, 30)
# So many cells of a column may hold no date, by number or by share. More mean that it is the wrong column.
_FEW, _FEW_SHARE = 3, 0.05


class AmbiguousDateError(ValueError):
    """A date such as 03/04/2025, where nothing says which number is the day."""


def quarter_of(day: date) -> str:
    """Returns a day's quarter as FDA's folders and MADE's releases name it, such as "2025q2"."""
    return f"{day.year}q{(day.month + 2) // 3}"


def _without_time(text: str) -> str:
    return _TIME.sub("", " ".join(text.split())).lstrip("'")


def day_comes_first(cells: Iterable[object]) -> bool | None:
    """What a table's dates show about the order of day and month; None where they show nothing, or both."""
    seen = set()
    for cell in cells:
        if isinstance(cell, str) and (parts := _YEAR_LAST.fullmatch(_without_time(cell))):
            if int(parts[1]) > 12 or parts[2] == ".":
                seen.add(True)
            if int(parts[3]) > 12:
                seen.add(False)
    return seen.pop() if len(seen) == 1 else None


@lru_cache(maxsize=1 << 16)
def parse_date(cell: Hashable, day_first: bool | None = False) -> date | None:
    """None for an empty cell; ValueError for one that is no date."""
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    text = _without_time("" if cell is None else str(cell))
    if text.upper() in ("", "*", "NA", "N/A", "NI", "NAN", "NULL"):
        return None
    if parts := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in parts.groups() if part))
    if parts := _SERIAL.fullmatch(text):
        return _EXCEL_EPOCH + timedelta(int(parts[1]))
    if parts := _YEAR_LAST.fullmatch(text):
        first = int(parts[1])
        second = int(parts[3])
        if day_first is None and first != second and max(first, second) <= 12:
            raise AmbiguousDateError(text)
        month, day = (second, first) if day_first or first > 12 else (first, second)
        return date(datetime.strptime(parts[4], "%Y" if len(parts[4]) == 4 else "%y").year, month, day)
    for form in _WITH_MONTH_NAME:
        try:
            return datetime.strptime(re.sub(r"[-/,. ]+", " ", text), form).date()
        except ValueError:
            continue
    raise ValueError(text)


@lru_cache(maxsize=1 << 16)
def fda_date(value: Hashable) -> date | None:
    """From one of FDA's data files, where the month comes first and an unreadable date counts as none."""
    try:
        return parse_date(value)
    except ValueError:
        return None


def table_date(cell: Hashable, day_first: bool | None, place: str, column: str) -> date | None:
    try:
        return parse_date(cell, day_first)
    except ValueError as error:
        cause = "could have the day or the month first" if isinstance(error, AmbiguousDateError) else "is no date"
        raise InputError(
            f"{place}: {column!r} {cell!r} {cause}. Write dates as 2025-04-30, or save the file as xlsx."
        ) from None


def column_dates(
    cells: Mapping[int, Hashable], day_first: bool | None, table: str, column: str
) -> dict[int, date | None]:
    """Reads a column's cells, by row number. A few such as "unknown" count as blank, with a note; many are refused."""
    dates: dict[int, date | None] = {}
    unreadable = []
    for number, cell in cells.items():
        try:
            dates[number] = parse_date(cell, day_first)
        except AmbiguousDateError:
            table_date(cell, day_first, f"{table}, row {number}", column)  # raises
        except ValueError:
            dates[number] = None
            unreadable.append(number)
    if not unreadable:
        return dates
    first = f"{table}, row {unreadable[0]}: {column!r} {cells[unreadable[0]]!r} is no date"
    readable = sum(day is not None for day in dates.values())
    if len(unreadable) >= readable or len(unreadable) > max(_FEW, _FEW_SHARE * len(cells)):
        raise InputError(
            f"{first}. That holds for {len(unreadable):,} of {len(cells):,} rows. Check that it is the right column, "
            "and write dates as 2025-04-30."
        )
    log.warning(f"{first}. {len(unreadable):,} such row(s) count as having no date.")
    return dates
