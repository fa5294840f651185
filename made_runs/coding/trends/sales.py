"""Reads a table of units sold or used, by product and period."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from made_core.csv_cells import unguard_formula
from made_core.errors import InputError
from made_core.stored import require_file
from made_dataset.parsing.dates import AmbiguousDateError, day_comes_first, parse_date
from made_dataset.parsing.sources import damaged, require_encoding, sources_of
from made_dataset.parsing.tables import Table, cell_text, column_name, listed_columns, read_tables, without_hidden
from made_dataset.parsing.workbooks import Cell, Row
from made_dataset.report import clean

from .counts import Counts
from .periods import month_number

# The headings that are understood, without case, spaces or punctuation. Of several in one table, the first counts.
_PRODUCT = ("product", "productname", "device", "devicename", "productcode", "brand", "brandname", "model", "item")
_PERIOD = ("month", "period", "yearmonth", "quarter", "date")
_UNITS = (
    *("units", "unitssold", "unitsshipped", "unitsused", "unitsales", "quantity", "quantitysold", "qty", "sold"),
    *("shipped", "uses", "procedures", "installedbase", "volume", "sales"),
)
_TOTAL = re.compile(r"(?:grand |sub-? ?)?totals?|sum|.* total", re.IGNORECASE)
_BLANK = ("", "-", "n/a", "na", "nan", "null")
_QUARTER = re.compile(r"(?P<year>\d{4})\W*q(?P<number>[1-4])|q(?P<first>[1-4])\W*(?P<last>\d{4}|\d\d)", re.IGNORECASE)
_MONTH_FORMS = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b", "%Y %B", "%b %y", "%B %y")
_TWO_NUMBERS = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.]\d\d")  # of a date whose year comes last
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,](?P<decimals>\d+))?")
_PLAIN = re.compile(r"[-+]?\d+(?:(?P<mark>[.,])\d+)?(?:e\+?\d+)?", re.IGNORECASE)
_LAYOUTS = "Give it the columns Product, Month and Units, or a column Product and then a column for each month."


class _Figure(NamedTuple):
    """A cell of units, with the cells that say what it is for."""

    place: str
    product: str | None  # None where the table is about all products together
    period: Cell
    units: Cell


class _Period(NamedTuple):
    month: int  # the first, as `month_number` counts
    is_quarter: bool = False


def _period(cell: Cell, day_first: bool | None) -> _Period | None:
    """Returns the month or the quarter that a cell names, or None if it names neither."""
    if isinstance(cell, date):
        return _Period(month_number(cell))
    text = clean(cell_text(cell)).lstrip("'")
    if found := _QUARTER.fullmatch(text):
        year = int(found["year"] or found["last"])
        year += 2000 if year < 100 else 0
        return _Period(year * 12 + 3 * (int(found["number"] or found["first"]) - 1), is_quarter=True)
    words = re.sub(r"[-/., ]+", " ", re.sub(r"^(\d{4})M?(\d\d)$", r"\1 \2", text))
    for form in _MONTH_FORMS:
        with suppress(ValueError):
            return _Period(month_number(datetime.strptime(words, form)))
    try:
        day = parse_date(text, day_first)
    except AmbiguousDateError:
        raise
    except ValueError:
        return None
    return _Period(month_number(day)) if day else None


def _is_period(cell: Cell) -> bool:
    return _period(cell, day_first=True) is not None


def _column(table: Table, names: Sequence[str]) -> int | None:
    columns = table.columns
    name = next((name for name in names if name in columns), None)
    if name and columns.count(name) > 1:
        title = cell_text(table.rows[table.header][columns.index(name)])
        raise InputError(f"{table.name} has {columns.count(name)} columns named {title!r}. Rename all but one.")
    return columns.index(name) if name else None


def _rows(table: Table) -> Iterator[tuple[str, Row]]:
    """Yields the rows that hold figures, each with its place and with a cell for every column."""
    width = len(table.columns)
    for number, row in table.body():
        filled = [text for cell in row if (text := clean(cell_text(cell)))]
        if len(filled) < 2 or any(map(_TOTAL.fullmatch, filled[:2])) or list(map(column_name, row)) == table.columns:
            continue
        if any(cell_text(cell).strip() for cell in row[width:]):
            raise InputError(
                f"{table.name}, row {number}: there are more cells than columns. If a number has a comma in it, put "
                "it in quotes, or save the file as xlsx."
            )
        if table.ends_mid_row and number == len(table.rows):
            raise damaged(table.name, f"row {number} has {len(row)} of {width} cells")
        yield f"{table.name}, row {number}", [*row, *[""] * (width - len(row))]


def _figures(table: Table) -> Iterator[_Figure]:
    """Reads a table with a row for each figure, with a column for each period, or with a column for each product."""
    header = table.rows[table.header]
    product = _column(table, _PRODUCT)
    period = _column(table, _PERIOD)
    units = _column(table, _UNITS)
    year = _column(table, ["year"])
    of_periods = [column for column, cell in enumerate(header) if _is_period(cell)]
    titles = {column: title for column, cell in enumerate(header) if (title := clean(cell_text(cell)))}
    if not (of_periods if period is None else units is not None or product is None):
        raise InputError(
            f"{table.name} is no table of sales. {_LAYOUTS} Its columns are: {', '.join(titles.values())}."
        )
    for place, row in _rows(table):
        name = None if product is None else clean(unguard_formula(cell_text(row[product])))
        if period is None:
            yield from (_Figure(place, name, header[column], row[column]) for column in of_periods)
            continue
        when = row[period]
        if year is not None and not _is_period(when):
            quarter = "Q" * (table.columns[period] == "quarter")
            when = f"{cell_text(row[year])} {quarter}{cell_text(when).strip().lstrip('Qq')}"
        if units is not None:
            yield _Figure(place, name, when, row[units])
            continue
        for column, title in titles.items():
            if column not in (period, year) and not _TOTAL.fullmatch(title):
                yield _Figure(place, title, when, row[column])


def _units(figure: _Figure, decimal_marks: set[str]) -> float | None:
    """Three digits after a point or a comma are thousands, since units are counted whole."""
    cell = figure.units
    if isinstance(cell, int | float) and not isinstance(cell, bool) and math.isfinite(cell):
        return cell
    text = clean(cell_text(cell)).lstrip("'").replace("\u2019", "'").replace("\u2212", "-")
    if text.casefold() in _BLANK:
        return None
    grouped = _GROUPED.fullmatch(text)
    if grouped and grouped[1] not in decimal_marks:
        return float(text.replace(grouped[1], "").replace(",", "."))
    if not grouped and _PLAIN.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
        return number
    cause = "could be a thousand times more or less" if grouped else "is no number of units"
    raise InputError(f"{figure.place}: {text[:40]!r} {cause}. Write it in plain digits, such as 1200.")


def _is_header(names: set[str]) -> bool:
    return len(names - {""}) > 1 and bool(names & {*_PRODUCT, *_PERIOD})


def _read_figures(path: Path, encoding: str | None) -> list[_Figure]:
    require_file(path)
    figures: list[_Figure] = []
    for source in sources_of(path, require_encoding(encoding)):
        if not (tables := read_tables(source, _is_header)):
            raise InputError(f"{source.name} is no table of sales. {_LAYOUTS} {listed_columns(source)}")
        for table in without_hidden(tables, "Unhide it to have it read."):
            figures += _figures(table)
    return figures


def _day_comes_first(cells: set[Cell]) -> bool | None:
    """Excel saves a month as its first day. So 01/04, 01/05 and 01/06 are three months, and not three days."""
    parts = [found for cell in cells if (found := _TWO_NUMBERS.match(cell_text(cell)))]
    firsts = {int(found[1]) for found in parts}
    seconds = {int(found[2]) for found in parts}
    if {1} in (firsts, seconds) and len(firsts) + len(seconds) > 2:
        return firsts == {1}
    return day_comes_first(cells)


def read_sales(path: Path, encoding: str | None = None) -> dict[tuple[str | None, _Period], float]:
    """Returns the units by product and period. Several rows for one of them add up, as for regions and returns."""
    figures = _read_figures(path, encoding)
    day_first = _day_comes_first({figure.period for figure in figures})
    plain = (_PLAIN.fullmatch(text) for figure in figures if not _GROUPED.fullmatch(text := cell_text(figure.units)))
    decimal_marks = {found["mark"] for found in plain if found and found["mark"]}
    sales: dict[tuple[str | None, _Period], float] = defaultdict(float)
    periods: dict[Cell, _Period | None] = {}
    for figure in figures:
        if (units := _units(figure, decimal_marks if isinstance(figure.units, str) else set())) is None:
            continue
        cause = "is no month or quarter"
        try:
            if figure.period not in periods:
                periods[figure.period] = _period(figure.period, day_first)
        except AmbiguousDateError:
            cause = "could have the day or the month first"
        if not (period := periods.get(figure.period)):
            raise InputError(f"{figure.place}: {cell_text(figure.period)[:40]!r} {cause}. Write 2025-04 or 2025 Q2.")
        if figure.product == "":
            raise InputError(f"{figure.place} names no product. Fill it in on every row.")
        sales[figure.product, period] += units
    if not sales:
        raise InputError(f"{path} holds no units. {_LAYOUTS}")
    return dict(sales)


@dataclass
class Sales:
    """The units that go with some counts.

    Attributes:
        units: By product and period. NaN where they are not known, or not above 0.
        unmatched: The products in the table of sales that no report names.
    """

    units: np.ndarray
    unmatched: list[str]


def _is_quarterly(periods: set[_Period]) -> bool:
    """A quarter may also be given by its first or its last day."""
    months = {period.month for period in periods}
    return any(period.is_quarter for period in periods) or (len(months) > 2 and len({m % 3 for m in months}) == 1)


def sales_for(counts: Counts, path: Path, encoding: str | None = None) -> Sales:
    """Reads a table of sales, and lays its units beside the counts."""
    sales = read_sales(path, encoding)
    calendar = counts.calendar
    products = counts.products
    periods = {period for _, period in sales}
    is_quarterly = _is_quarterly(periods)
    if is_quarterly and calendar.period == "month":
        raise InputError(f"{path} gives units by quarter. Add --period quarter, or give units by month.")
    units = np.full((len(products), len(calendar)), np.nan)
    overall = np.zeros(len(calendar))
    unmatched: dict[str, None] = {}
    is_one_unnamed = not products.are_several and products.number("") is not None
    for (name, period), figure in sales.items():
        number = 0 if name is None or is_one_unnamed else products.number(name)
        if number is None:
            unmatched[name or ""] = None
        if 0 <= (index := calendar.index_of_month(period.month)) < len(calendar):
            overall[index] += figure
            if number is not None:
                units[number, index] = np.nan_to_num(units[number, index]) + figure
    if products.are_several and np.isnan(units[0]).all():
        # The total is known only where it has the units of every product that has a report.
        lacks_units = np.isnan(units) & (counts.totals > 0)
        lacks_units[[0, products.number("") or 0]] = False
        units[0] = np.where(lacks_units.any(axis=0), np.nan, overall)
    if not is_quarterly:
        # A quarter of which the table lacks a month would get too high a rate.
        listed = {period.month for period in periods}
        for month in range(month_number(calendar.first), month_number(calendar.last) + 1):
            if month not in listed:
                units[:, calendar.index_of_month(month)] = np.nan
    units[~(units > 0)] = np.nan
    if np.isnan(units).all():
        named = ", ".join(list(dict.fromkeys(name or "no product" for name, _ in sales))[:5])
        raise InputError(
            f"{path} has no units for the reports' products and dates. It names {named}, and the reports name "
            f"{', '.join(products.names[products.are_several :][:5])}, from {calendar.span(0, len(calendar) - 1)}. "
            "Use the same names, or choose the reports' column of products with --device-column."
        )
    return Sales(units, list(unmatched))
