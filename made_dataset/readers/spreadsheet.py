"""A plain spreadsheet of reports, as people keep them. The user names its columns."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from xxhash import xxh3_64_intdigest

from ..errors import InputError
from ..report import OWN_KEYS, Record, Report, clean
from ..taxonomy import DEVICE, PATIENT
from .dates import day_comes_first, table_date
from .fda_words import event_type
from .sources import Source, damaged
from .tables import Row, Table, cell_text, column_name, listed_columns, read_tables

FORMAT = "spreadsheet"
_ANNEX_WORDS = {DEVICE: r"device|product|annex[\W_]*a\b", PATIENT: r"patient|clinical|health|annex[\W_]*e\b"}


@dataclass(frozen=True)
class Columns:
    """Names match whatever their case, spacing or punctuation."""

    text: Sequence[str]
    id: str | None = None
    device: Sequence[str] = ()
    event_type: str | None = None
    labels: Sequence[str] = ()  # codes, FDA numbers or terms
    date: str | None = None
    sheet: str | None = None  # without it, every sheet that has the columns

    def __post_init__(self) -> None:
        for field in ("text", "device", "labels"):
            given = getattr(self, field) or ()
            object.__setattr__(self, field, (given,) if isinstance(given, str) else tuple(given))
        if not self.text:
            raise InputError("Name the column that holds each report's text with --text-column.")

    @property
    def named(self) -> list[str]:
        return list(filter(None, (*self.text, self.id, *self.device, self.event_type, *self.labels, self.date)))

    def tables(self, source: Source, names: Sequence[str] | None = None) -> list[Table]:
        """Those that have all these columns."""
        wanted = set(map(column_name, self.named if names is None else names))
        return read_tables(source, wanted.issubset, self.sheet)

    def missing(self, source: Source) -> InputError:
        lacking = " or ".join(repr(name) for name in self.named if not self.tables(source, [name]))
        fault = f"no column {lacking}" if lacking else "those columns, but not in one header row"
        return InputError(f"{source.name} has {fault}. {listed_columns(source, self.sheet)}")


def _position(table: Table, name: str) -> int:
    header = [clean(cell_text(cell)) for cell in table.rows[table.header]]
    found = [i for i, own in enumerate(header) if own.casefold() == clean(name).casefold()]
    found = found or [i for i, own in enumerate(header) if column_name(own) == column_name(name)]
    if len(found) > 1:
        raise InputError(f"{table.name}, row {table.header + 1}: {len(found)} columns are named {name!r}. Rename one.")
    return found[0]


def _filled_rows(table: Table) -> Iterator[tuple[int, Row]]:
    width, columns = len(table.rows[table.header]), table.columns
    for number, row in table.body():
        if any(cell_text(cell).strip() for cell in row[width:]):
            raise InputError(
                f"{table.name}, row {number}: there are more cells than columns. Give every column a name, or, if a "
                "cell that holds the separator has lost its quotes, save the file again from a spreadsheet program."
            )
        if table.ends_mid_row and number == len(table.rows) and any(cell_text(cell).strip() for cell in row):
            raise damaged(table.name, f"row {number} has {len(row)} of {width} cells")
        # Pasted exports repeat their header.
        if any(cell_text(cell).strip() for cell in row) and list(map(column_name, row)) != columns:
            yield number, [*row[:width], *[""] * (width - len(row))]


def _annex_of(column: str) -> str:
    """It settles a term that both annexes have."""
    return next((annex for annex, words in _ANNEX_WORDS.items() if re.search(words, column, re.IGNORECASE)), "")


def _records(table: Table, columns: Columns) -> Iterator[Record]:
    at, rows, names = {name: _position(table, name) for name in columns.named}, list(_filled_rows(table)), table.titles

    def cell(row: Row, name: str | None) -> Any:
        return row[at[name]] if name else ""

    def text(row: Row, name: str | None) -> str:
        return clean(cell_text(cell(row, name)))

    day_first = day_comes_first(cell(row, columns.date) for _, row in rows)
    for number, row in rows:
        received: date | None = None
        if columns.date:
            received = table_date(cell(row, columns.date), day_first, f"{table.name}, row {number}", columns.date)
        report = Report(
            key=0,
            date_received=received,
            event_type=event_type(unicodedata.normalize("NFKC", text(row, columns.event_type)).rstrip(".")),
            # Where FDA's exports have the brand and the maker.
            brand_name="; ".join(filter(None, (text(row, name) for name in columns.device))),
            description_blocks=[text(row, name) for name in columns.text],
            problems=[(_annex_of(name), cell_text(cell(row, name))) for name in columns.labels],
            name=text(row, columns.id),
        )
        # With the text, since two files may both number their rows from 1.
        identity = f"{report.name.casefold()}\n{report.description()}"
        report.key = OWN_KEYS + xxh3_64_intdigest(identity.encode()) % OWN_KEYS
        yield Record(report, table.name, number, dict(zip(names, row, strict=True)))


def records(source: Source, columns: Columns) -> Iterator[Record]:
    if not (tables := columns.tables(source)):
        raise columns.missing(source)
    for table in tables:
        yield from _records(table, columns)


def read(source: Source, columns: Columns) -> Iterator[Report]:
    """Rows with one id and one text are one report: some sheets have a row for each code."""
    first: dict[int, Report] = {}
    for report in (record.report for record in records(source, columns)):
        if report.name and report.key in first:
            first[report.key].problems = [*first[report.key].problems, *report.problems]
        elif report.name:
            first[report.key] = report
        else:
            yield report
    yield from first.values()
