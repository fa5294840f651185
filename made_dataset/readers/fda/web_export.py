"""The export of FDA's MAUDE web search, as served (Excel 97 under a .csv name) or as people re-save it."""

import re
from collections.abc import Iterator

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.parsing.dates import column_dates, day_comes_first, fda_date
from made_dataset.parsing.sources import Source, damaged
from made_dataset.parsing.tables import Table, cell_text, column_name, listed_columns, read_tables, without_hidden
from made_dataset.parsing.workbooks import Cell
from made_dataset.readers.record import Record
from made_dataset.report import Report, clean, event_type
from made_dataset.reviews.columns import without_originals

from ..sheets import coded_sheets, decisions

REQUIRED = ("Web Address", "Date Received", "Device Problem", "Patient Problem", "Event Text")
_NAMES = {column_name(name) for name in REQUIRED}
_KEY = re.compile(r"mdrfoi__id=(\d{1,18})(?!\d)", re.IGNORECASE)
_BLOCK = r"(Event\sDescription|Manufacturer\sNarrative):"
_DISCLAIMER = "the maude database houses"


class UnknownTableError(InputError):
    """A table that is no export, and whose columns were not named."""

    def __init__(self, source: Source, message: str) -> None:
        super().__init__(message)
        self.source = source

    def __reduce__(self) -> tuple[type, tuple[Source, str]]:
        return type(self), (self.source, str(self))  # a worker sends it back


def is_header(names: set[str]) -> bool:
    """Looser than `REQUIRED`, so that an export that lacks a column is told which."""
    return len(names & _NAMES) >= 3


def description_blocks(event_text: str) -> list[str]:
    # Narratives are in capitals and may themselves say "EVENT DESCRIPTION:", so case matters where it is intact.
    flags = re.NOFLAG if re.search(_BLOCK, event_text) else re.IGNORECASE
    unmarked, *marked = re.split(_BLOCK, event_text, flags=flags)
    blocks = [text for kind, text in zip(marked[::2], marked[1::2], strict=True) if kind[0] in "Ee"]
    return [unmarked, *blocks]


def _terms(cell: Cell) -> list[str]:
    return [term for term in map(clean, cell_text(cell).split(";")) if term]


def _may_be_report(cells: dict[str, Cell]) -> bool:
    """A footer's sentences can reach any column, but they put no date under Date Received."""
    return fda_date(cells.get("datereceived")) is not None


def _report_rows(table: Table) -> Iterator[tuple[int, dict[str, Cell]]]:
    """The rows that hold a report, with any narrative that spilled into the rows below joined on."""
    columns = table.columns
    notes = []
    current: tuple[int, dict[str, Cell]] | None = None
    in_disclaimer = False
    same_report = table.continued_rows(columns.index("webaddress"))
    same_text = table.continued_rows(columns.index("eventtext"))
    for number, row in table.body():
        if number in same_report and current:
            # Of a report that is merged over several rows, keep only what this row adds to its narrative.
            if number in same_text:
                continue
            row = [cell if name == "eventtext" else "" for name, cell in zip(columns, row, strict=True)]
        cells = dict(zip(columns, row, strict=False))
        filled = [text for text in map(cell_text, row) if text.strip()]
        if _KEY.search(cell_text(cells.get("webaddress"))):
            if table.ends_mid_row and number == len(table.rows):
                raise damaged(table.name, f"row {number} has {len(row)} of {len(columns)} cells")
            if any(cell_text(cell).strip() for cell in row[len(columns) :]):
                raise InputError(
                    f"{table.name}, row {number}: there are more cells than columns, so a cell that holds the "
                    "separator has lost its quotes. Save the file again from a spreadsheet program."
                )
            if current:
                yield current
            current = (number, cells)
            in_disclaimer = False
        elif any(_KEY.search(text) for text in filled[:3]) and len(filled) > 1:
            raise InputError(
                f"{table.name}, row {number}: the report's address is not under 'Web Address'. Line the row up with "
                "the header, or keep each export in a file of its own."
            )
        elif not filled or in_disclaimer or is_header(set(map(column_name, filled))):
            continue
        elif any(clean(text).lstrip(',;"').casefold().startswith(_DISCLAIMER) for text in filled):
            in_disclaimer = True
        elif current and filled == [cell_text(cells.get("eventtext"))]:
            current[1]["eventtext"] = f"{cell_text(current[1].get('eventtext'))} {filled[0]}"
        elif len(filled) > 1 and _may_be_report(cells):
            raise InputError(
                f"{table.name}, row {number}: 'Web Address' has no MDRFOI__ID, which is the report's key. "
                "Restore the address, or delete the row."
            )
        else:
            notes.append(number)
    if current:
        yield current
    if notes:
        log.warning(f"{table.name}: left out {len(notes)} row(s) that hold no report, the first being row {notes[0]}.")


def _read_table(table: Table) -> Iterator[Record]:
    for name in REQUIRED:
        if (count := table.columns.count(column_name(name))) != 1:
            raise InputError(
                f"{table.name}, row {table.header + 1}: the column {name!r} is {'repeated' if count else 'missing'}. "
                f"An export needs one each of: {', '.join(REQUIRED)}."
            )
    rows = list(_report_rows(table))
    titles = table.titles
    text_title = titles[table.columns.index("eventtext")]
    # FDA's export begins with a column that has neither a name nor a value.
    shown = {
        title
        for i, title in enumerate(titles)
        if table.columns[i] or any(cell_text(cell).strip() for n, _ in rows for cell in table.rows[n - 1][i : i + 1])
    }
    day_first = day_comes_first(cells.get(name) for _, cells in rows for name in ("datereceived", "eventdate"))
    dates = column_dates({n: cells.get("datereceived") for n, cells in rows}, day_first, table.name, "Date Received")
    for number, cells in rows:
        report = Report(
            key=int(_KEY.findall(cell_text(cells["webaddress"]))[0]),
            date_received=dates[number],
            event_type=event_type(cell_text(cells.get("eventtype"))),
            product_code=clean(cell_text(cells.get("productcode"))).upper(),
            brand_name=cell_text(cells.get("brandname")),
            manufacturer=cell_text(cells.get("manufacturer")),
            description_blocks=description_blocks(cell_text(cells.get("eventtext"))),
            device_problems=_terms(cells.get("deviceproblem")),
            patient_problems=_terms(cells.get("patientproblem")),
        )
        own = dict(zip(titles, table.rows[number - 1], strict=False)) | {text_title: cells.get("eventtext")}
        own = {title: own.get(title) for title in titles if title in shown}
        formats = tuple(pair for pair in table.formats_in(number, titles) if pair[0] in shown)
        yield Record(report, table.name, number, own, formats=formats, sheet=table.sheet)


def records(source: Source) -> Iterator[Record]:
    tables = read_tables(source, is_header)
    if not tables:
        decisions.refuse_as_workbook(source)
        if coded_sheets.is_coded_sheet(source):
            raise coded_sheets.refusal(source)
        raise UnknownTableError(
            source,
            f"{source.name} is not a file of reports that MADE knows: no row near its top names the columns "
            f"{', '.join(REQUIRED)}. Give a MAUDE web-search export or openFDA's JSON, or, for a spreadsheet of your "
            f"own, name its text with --text-column. {listed_columns(source)}",
        )
    for table in without_hidden(without_originals(tables), "Unhide it to have it read."):
        yield from coded_sheets.with_decisions(_read_table(table), table, source)


def read(source: Source) -> Iterator[Report]:
    return (record.report for record in records(source))
