"""A plain spreadsheet of reports, as people keep them. The user names its columns."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.parsing.dates import column_dates, day_comes_first
from made_dataset.parsing.sources import Source, damaged
from made_dataset.parsing.tables import Row, Table, cell_text, column_name, listed_columns, read_tables, without_hidden
from made_dataset.readers.record import Record
from made_dataset.report import Report, clean, event_type, own_key
from made_dataset.reviews.columns import is_coded, without_originals
from made_dataset.taxonomy import DEVICE, PATIENT

from . import coded_sheets
from .event_type_column import find_event_type_column

FORMAT = "spreadsheet"
_ANNEX_WORDS = {DEVICE: r"device|product|annex[\W_]*a\b", PATIENT: r"patient|clinical|health|annex[\W_]*e\b"}
# These go first, since "health impact" and "device component" also have a word of those.
_OTHER_ANNEX_WORDS = {
    "B": r"type of investigation|investigation (type|method)|annex[\W_]*b\b",
    "C": r"investigation finding|annex[\W_]*c\b",
    "D": r"investigation conclusion|annex[\W_]*d\b",
    "F": r"health.*impact|annex[\W_]*f\b",
    "G": r"component|annex[\W_]*g\b",
}
_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?totals?|sum|count|summe|gesamt)(?: (?:complaints|reports|rows))?[\W\d]*", re.I
)
_MARKDOWN_FENCE = "```"  # under a table that was pasted from a chat
_FIGURE = re.compile(r"[\W\d]*")


@dataclass(frozen=True)
class Columns:
    """Names the columns of a plain spreadsheet. A name matches whatever its case, spacing or punctuation.

    Attributes:
        text: The column that describes the event, or several, which are joined.
        id: The column of the reports' ids.
        device: The columns that name the device or its maker.
        event_type: The column that says Death, Injury or Malfunction. By default, one that plainly does.
        labels: The columns of codes, FDA numbers or terms.
        date: The column of the days on which the reports were received.
        sheet: The one sheet to read. By default, every visible sheet that has the columns.
        optional: Of the names above, those that a sheet may lack.
    """

    text: Sequence[str]
    id: str | None = None
    device: Sequence[str] = ()
    event_type: str | None = None
    labels: Sequence[str] = ()
    date: str | None = None
    sheet: str | None = None
    optional: Sequence[str] = ()

    def __post_init__(self) -> None:
        for field in ("text", "device", "labels", "optional"):
            given = getattr(self, field) or ()
            object.__setattr__(self, field, (given,) if isinstance(given, str) else tuple(given))
        if not self.text:
            raise InputError("Name the column that holds each report's text with --text-column.")

    @classmethod
    def if_any(
        cls,
        *,
        text: Sequence[str] | None = None,
        id: str | None = None,
        device: Sequence[str] | None = None,
        event_type: str | None = None,
        labels: Sequence[str] | None = None,
        date: str | None = None,
        sheet: str | None = None,
    ) -> "Columns | None":
        """Returns the columns that a command's options name, or None if they name none."""
        if not (text or id or device or event_type or labels or date or sheet):
            return None
        return cls(text or (), id, device or (), event_type, labels or (), date, sheet)

    @property
    def named(self) -> list[str]:
        return list(filter(None, (*self.text, self.id, *self.device, self.event_type, *self.labels, self.date)))

    def without(self, names: Collection[str]) -> "Columns":
        """Returns these columns, less some that are not the text."""
        return replace(
            self,
            id=None if self.id in names else self.id,
            device=[name for name in self.device if name not in names],
            event_type=None if self.event_type in names else self.event_type,
            labels=[name for name in self.labels if name not in names],
            date=None if self.date in names else self.date,
        )

    def tables(self, source: Source, names: Sequence[str] | None = None) -> list[Table]:
        """Those that have all these columns. A coded sheet has its own for codes, and needs no other."""
        required = self.without(self.optional)
        wanted = set(map(column_name, required.named if names is None else names))
        of_coded = set(map(column_name, replace(required, labels=()).named)) if names is None else wanted

        def is_header(found: set[str]) -> bool:
            return wanted <= found or (of_coded <= found and coded_sheets.is_header(found))

        return read_tables(source, is_header, self.sheet)

    def missing(self, source: Source) -> InputError:
        required = self.without(self.optional).named
        lacking = " or ".join(repr(name) for name in required if not self.tables(source, [name]))
        fault = f"no column {lacking}" if lacking else "those columns, but not in one header row"
        return InputError(f"{source.name} has {fault}. {listed_columns(source, self.sheet)}")


def _positions(table: Table, name: str) -> list[int]:
    """Returns the column of this name, or all those under a merged heading of this name."""
    header = [clean(cell_text(cell)) for cell in table.rows[table.header]]
    # A coded sheet may have MADE's "comment" beside the user's "Comment".
    if is_coded(header) and header.count(clean(name)) == 1:
        return [header.index(clean(name))]
    wanted = column_name(name)
    found = (
        [i for i, title in enumerate(header) if title.casefold() == clean(name).casefold()]
        or [i for i, title in enumerate(header) if column_name(title) == wanted]
        or [i for i, group in table.groups.items() if column_name(group + header[i]) == wanted]
    )
    if not found:
        return [i for i, group in table.groups.items() if column_name(group) == wanted]
    is_merged = any(table.header in merge.rows and set(found) <= set(merge.columns) for merge in table.merges)
    if len(found) > 1 and not is_merged:
        raise InputError(f"{table.name}, row {table.header + 1}: {len(found)} columns are named {name!r}. Rename one.")
    return found


def _is_total(filled: Sequence[str]) -> bool:
    """Whether a row's filled cells are a word such as "Total", and then only figures."""
    return bool(_TOTAL.fullmatch(filled[0])) and all(map(_FIGURE.fullmatch, filled[1:]))


def _filled_rows(table: Table) -> Iterator[tuple[int, Row]]:
    columns = table.columns
    width = len(columns)
    # One cell across all the columns is a heading or a footnote.
    named = [i for i, name in enumerate(columns) if name]
    across = [merge for merge in table.merges if named[0] in merge.columns and named[-1] in merge.columns]
    banners = {merge.rows.start + 1 for merge in across} if len(set(columns) - {""}) > 1 else set()
    left_out = []
    for number, row in table.body():
        if not (filled := [text for cell in row if (text := cell_text(cell).strip())]):
            continue
        if any(cell_text(cell).strip() for cell in row[width:]):
            raise InputError(
                f"{table.name}, row {number}: there are more cells than columns. Give every column a name, or, if a "
                "cell that holds the separator has lost its quotes, save the file again from a spreadsheet program."
            )
        if _is_total(filled) or number in banners or filled == [_MARKDOWN_FENCE]:
            left_out.append((number, filled[0]))
        elif table.ends_mid_row and number == len(table.rows):
            raise damaged(table.name, f"row {number} has {len(row)} of {width} cells")
        # Pasted exports repeat their header.
        elif len(row) != width or any(column_name(cell) != name for cell, name in zip(row, columns, strict=True)):
            yield number, [*row[:width], *[""] * (width - len(row))]
    if left_out:
        number, text = left_out[0]
        log.warning(
            f"{table.name}: left out {len(left_out):,} row(s) of totals or headings, the first being row {number} "
            f"({text[:40]!r})."
        )


def _annex_of(column: str) -> str:
    """Returns the one annex that a column's name speaks of, or "" if it may hold any."""
    for table in (_OTHER_ANNEX_WORDS, _ANNEX_WORDS):
        if annexes := [annex for annex, words in table.items() if re.search(words, column, re.IGNORECASE)]:
            is_listing = table is _OTHER_ANNEX_WORDS and re.search(r"problem|clinical", column, re.IGNORECASE)
            return annexes[0] if len(annexes) == 1 and not is_listing else ""
    return ""


def _positions_in_coded(table: Table, columns: Columns) -> dict[str, list[int]]:
    """Returns the named columns of a coded sheet, but none in which the model gave its codes."""
    titles = table.titles
    positions = {}
    for name in columns.named:
        if name in columns.labels:
            positions[name] = [i for i in _positions(table, name) if coded_sheets.has_own_codes(titles[i], titles)]
        else:
            # The user's column gave way, if MADE added one of the same name.
            positions[name] = _positions(table, f"{name} (2)" if f"{name} (2)" in titles else name)
    return positions


def _records(table: Table, columns: Columns) -> Iterator[Record]:
    titles = table.titles
    columns = columns.without([name for name in columns.optional if not _positions(table, name)])
    if is_ours := coded_sheets.holds_suggestions(titles):
        positions = _positions_in_coded(table, columns)
    else:
        positions = {name: _positions(table, name) for name in columns.named}
    rows = dict(_filled_rows(table))
    if not columns.event_type:
        taken = {position for found in positions.values() for position in found}
        if (position := find_event_type_column(titles, list(rows.values()), taken)) is not None:
            log.info(f"{table.name}: the event types are taken from the column {titles[position]!r}.")
            columns = replace(columns, event_type=titles[position])
            positions[titles[position]] = [position]
    annexes = {i: _annex_of(titles[i]) for name in columns.labels for i in positions[name]}

    def text(row: Row, name: str | None) -> str:
        cells = [cell_text(row[i]) for i in positions[name]] if name else []
        texts = map(clean, map(coded_sheets.as_typed, cells) if is_ours else cells)
        return " ".join(dict.fromkeys(filter(None, texts)))

    dates = {}
    if columns.date:
        cells = {number: row[positions[columns.date][0]] for number, row in rows.items()}
        try:
            dates = column_dates(cells, day_comes_first(cells.values()), table.name, columns.date)
        except InputError:
            if columns.date not in columns.optional:  # the user did not name it
                raise

    # Rows that share one merged text, and one id, are one report, and so share their codes.
    continued = set.intersection(*(table.continued_rows(positions[name][0]) for name in columns.text))
    problems: dict[int, list[tuple[str, str]]] = {}
    for number, row in rows.items():
        above = rows.get(number - 1)
        goes_on = number in continued and above and text(row, columns.id) in ("", text(above, columns.id))
        problems[number] = problems[number - 1] if goes_on else []
        problems[number] += [(annex, cell_text(row[i])) for i, annex in annexes.items()]

    for number, row in rows.items():
        report = Report(
            key=0,
            date_received=dates.get(number),
            event_type=event_type(text(row, columns.event_type)),
            # Where FDA's exports have the brand and the maker.
            brand_name="; ".join(filter(None, (text(row, name) for name in columns.device))),
            description_blocks=[text(row, name) for name in columns.text],
            problems=problems[number],
            name=text(row, columns.id),
        )
        report.key = own_key(report)
        own_cells = dict(zip(titles, row, strict=True))
        yield Record(report, table.name, number, own_cells, formats=table.formats_in(number, titles), sheet=table.sheet)


def records(source: Source, columns: Columns) -> Iterator[Record]:
    if not (tables := columns.tables(source)):
        raise columns.missing(source)
    for table in without_hidden(without_originals(tables), "Name it with --sheet to have it read."):
        yield from coded_sheets.with_decisions(_records(table, columns), table, source)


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
