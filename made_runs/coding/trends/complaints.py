"""Reads final tables, coded histories and FDA's files into one list, in which each report stands once."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import progress
from made_dataset.parsing.dates import column_dates, day_comes_first
from made_dataset.parsing.sources import CHUNK, MAX_TABLE, Source, find_files, require_encoding, sources_of
from made_dataset.parsing.tables import cell_text, column_name, listed_columns
from made_dataset.parsing.workbooks import is_workbook
from made_dataset.readers.fda.pipe_join import require_families
from made_dataset.readers.fda.web_export import UnknownTableError
from made_dataset.readers.formats import Inputs, ReportFile, Unit
from made_dataset.readers.record import Record
from made_dataset.readers.sheets import coded_sheets, decisions
from made_dataset.readers.sheets.spreadsheet import Columns
from made_dataset.report import OWN_KEYS, Report, clean
from made_dataset.reviews.columns import FINAL_RECORD, RECORD
from made_dataset.reviews.final_table import FinalTable, read_final_table
from made_dataset.taxonomy import Taxonomy

# A final table's statuses, and "coded" for a report that came with its codes.
Status = Literal["decided", "accepted", "open", "conflict", "excluded", "coded"]
# Of two versions of a report, that with the higher rank holds, or else the later. People go before the model.
_RANKS: dict[Status, int] = {"open": 1, "accepted": 2, "coded": 3, "decided": 4, "conflict": 4, "excluded": 4}
_MADES_HEADING = re.compile(f"{FINAL_RECORD}|{RECORD}".encode())
_FDA_FIELDS = ("product_code", "brand_name", "generic_name", "manufacturer")


@dataclass(slots=True)
class Complaint:
    """A report, with no more than trends need of it.

    Attributes:
        id: The user's own id, or FDA's key, if there is one.
        received: The day on which it was received, if that is known.
        product: What it is counted under, if that is known.
        codes: Its codes of any annex, without their parents.
        status: Where its codes come from, or why it has none.
        file: The file and the sheet that it was read from.
        row: Its row there, or its place among the records.
        text_hash: Tells it from others where the id does not.
        unread: Its terms that have no code.
        is_fdas: Whether it comes from one of FDA's files.
    """

    id: str
    received: date | None
    product: str
    codes: tuple[str, ...]
    status: Status
    file: str
    row: int
    text_hash: int = 0
    unread: tuple[str, ...] = ()
    is_fdas: bool = False

    @property
    def rank(self) -> int:
        return 0 if self.status == "coded" and not self.codes else _RANKS[self.status]

    def add_codes(self, other: "Complaint") -> None:
        self.codes = tuple(sorted({*self.codes, *other.codes}))
        self.unread = tuple(sorted({*self.unread, *other.unread}))


def _text_hash(text: str, report_id: str) -> int:
    """Without an id, a text must be known again in another file, which may have it in other case or spacing, or cut."""
    return hash(text if report_id else "".join(text[:400].lower().split())[:200])


def _joined(earlier: Complaint, later: Complaint) -> Complaint:
    """Returns the one report that two versions of it make."""
    holding, other = (later, earlier) if later.rank >= earlier.rank else (earlier, later)
    # FDA's follow-ups only add problems. So do a sheet's further rows that have texts of their own.
    is_part = earlier.file == later.file and earlier.text_hash != later.text_hash
    if earlier.rank == later.rank and holding.codes and (is_part or (earlier.is_fdas and later.is_fdas)):
        holding.add_codes(other)
    holding.product = holding.product or other.product
    return holding


def each_once(complaints: Iterable[Complaint]) -> list[Complaint]:
    """Joins the versions of each report, which have one id and one date and name no two different products.

    Rows without an id are joined only across files, where they also have the same text.
    """
    found: list[Complaint] = []
    positions: dict[tuple[object, ...], list[int]] = {}
    without_id = Counter[tuple[object, ...]]()
    for complaint in complaints:
        if complaint.id:
            key: tuple[object, ...] = complaint.id.casefold(), complaint.received
        else:
            alike = complaint.text_hash, complaint.received
            without_id[complaint.file, alike] += 1
            key = alike, without_id[complaint.file, alike]
        versions = positions.setdefault(key, [])
        for position in versions:
            if _may_be_same_product(found[position], complaint):
                found[position] = _joined(found[position], complaint)
                break
        else:
            versions.append(len(found))
            found.append(complaint)
    return found


def _may_be_same_product(first: Complaint, second: Complaint) -> bool:
    """FDA's key is enough, since a sheet that was coded from FDA's file names the product in another way."""
    if first.is_fdas or second.is_fdas or not (first.product and second.product):
        return True
    return first.product.casefold() == second.product.casefold()


def _may_be_mades(source: Source) -> bool:
    """Looks for the heading of a final table or a coded sheet, which is much quicker than reading the cells."""
    if not is_workbook(next(source.chunks(), b"")):
        return bool(_MADES_HEADING.search(source.head()))
    # What cannot be looked into is left to the reader, which also says what is wrong with a damaged file.
    with suppress(Exception), zipfile.ZipFile(source.path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                if _MADES_HEADING.search(member.read(MAX_TABLE if "sharedStrings" in name else CHUNK)):
                    return True
        return "xl/workbook.xml" not in archive.namelist()
    return True


def _final_table(source: Source) -> FinalTable | None:
    if not _may_be_mades(source):
        return None
    table = read_final_table(source)
    if table is None and coded_sheets.is_coded_sheet(source):
        raise _not_final(source.name)
    return table


class ComplaintFiles:
    """Some inputs, told apart and ready to be read.

    Args:
        inputs: Files, folders or patterns.
        columns: Those of a history. Its `date` and `device` also stand in for what a final table has recorded, and
            its `device` for FDA's product code.
        encoding: Of text files that are not Unicode.
    """

    def __init__(self, inputs: Sequence[StrPath], columns: Columns | None = None, encoding: str | None = None) -> None:
        self._columns = columns
        self._unused = {*columns.device, *filter(None, [columns.date])} if columns else set()
        self.paths = find_files(inputs)
        self._sources = [source for path in self.paths for source in sources_of(path, require_encoding(encoding))]
        self.final_tables = {source: table for source in self._sources if (table := _final_table(source))}
        others = [source for source in self._sources if source not in self.final_tables]
        # A sheet that has no column of codes is of no use here, so without one the columns are for the other inputs.
        self.others = Inputs()
        self.others.add(others, columns if columns and columns.labels else None)
        if not (self.final_tables or self.others.files):
            raise InputError(f"{others[0].name} is terminology, not reports. Give it with --terminology.")
        for file in self.others.files:
            _require_countable(file)
        if self.others.families():
            require_families(self.others.families())

    def read(self, taxonomy: Taxonomy) -> list[Complaint]:
        """Returns every row, in the order of the files. The final tables are then let go, to free their memory."""
        complaints: list[Complaint] = []
        with TemporaryDirectory() as folder:
            units = self.others.units(Path(folder), self.others.workers(None))
            by_source = {unit.source: unit for unit in units if isinstance(unit, ReportFile)}
            for source in progress(self._sources, "Reading", unit="file", leave=False):
                if source in self.final_tables:
                    complaints += self._of_final_table(self.final_tables.pop(source), source)
                elif source in by_source:
                    complaints += self._of_unit(by_source[source], taxonomy)
            for unit in units:
                if not isinstance(unit, ReportFile):
                    complaints += self._of_unit(unit, taxonomy)
        if self._unused:
            raise InputError(
                f"No input has a column {min(self._unused)!r}. Check its name, or leave the option out. For FDA's "
                f"files, --device-column takes {', '.join(_FDA_FIELDS)}, and the date is always that of receipt."
            )
        return complaints

    def _titles(self, wanted: Sequence[str], titles: Sequence[str]) -> list[str]:
        """Returns the titles that the user means, if all of them are among `titles`."""
        by_name = {column_name(title): title for title in reversed(titles)}
        if not all(column_name(name) in by_name for name in wanted):
            return []
        self._unused -= set(wanted)
        return [by_name[column_name(name)] for name in wanted]

    def _of_final_table(self, table: FinalTable, source: Source) -> list[Complaint]:
        columns = self._columns
        device_titles = self._titles(columns.device, table.titles) if columns else []
        date_titles = self._titles([columns.date], table.titles) if columns and columns.date else []
        file = source.short_name
        complaints = []
        date_cells = {}
        for row in table.rows():
            product = row.device
            if device_titles:
                product = "; ".join(filter(None, (clean(cell_text(row.cells[title])) for title in device_titles)))
            if date_titles:
                date_cells[row.number] = row.cells[date_titles[0]]
            text_hash = _text_hash(row.text, row.report_id)
            complaints.append(
                Complaint(row.report_id, row.received, product, row.codes, row.status, file, row.number, text_hash)
            )
        if date_titles:
            dates = column_dates(date_cells, day_comes_first(date_cells.values()), source.name, date_titles[0])
            for complaint in complaints:
                complaint.received = dates[complaint.row]
        return complaints

    def _of_unit(self, unit: Unit, taxonomy: Taxonomy) -> Iterator[Complaint]:
        is_history = isinstance(unit, ReportFile) and unit.columns is not None
        if is_history:
            self._unused.clear()
            fields = ["brand_name"]
        else:
            fields = (self._columns and self._titles(self._columns.device, _FDA_FIELDS)) or ["product_code"]
        product_cells = attrgetter(*fields)
        short_name = cache(lambda source: Path(source).name)

        @cache
        def product_of(cells: str | tuple[str, ...]) -> str:
            return "; ".join(filter(None, map(clean, [cells] if isinstance(cells, str) else cells)))

        @cache
        def codes_of(
            device: tuple[str, ...], patient: tuple[str, ...], cells: tuple[tuple[str, str], ...]
        ) -> tuple[tuple[str, ...], tuple[str, ...]]:
            report = Report(0, device_problems=device, patient_problems=patient, problems=cells)
            codes, unread = taxonomy.assign_all(report)
            return tuple(codes), tuple(unread)

        for record in _records(unit, taxonomy):
            report = record.report
            if report.decision:
                raise _not_final(record.source)
            codes, unread = codes_of(*map(tuple, (report.device_problems, report.patient_problems, report.problems)))
            report_id = record.id
            yield Complaint(
                id=report_id,
                received=report.date_received,
                product=product_of(product_cells(report)),
                codes=codes,
                status="coded",
                file=short_name(record.source),
                row=record.number,
                text_hash=_text_hash(" ".join(report.description_blocks), report_id),
                unread=unread,
                is_fdas=report.key < OWN_KEYS,
            )


def _not_final(name: str) -> InputError:
    return InputError(
        f"{name} does not have the final codes of all its reports. Write the final table from the coded sheets with "
        "`made review CODED... --out final.xlsx`, and give that in its place."
    )


def _require_countable(file: ReportFile) -> None:
    if file.format in (coded_sheets.FORMAT, decisions.FORMAT):
        raise _not_final(file.source.name)
    if file.columns and not file.columns.date:
        raise InputError(f"Name the column of dates in {file.source.name} with --date-column.")


def _records(unit: Unit, taxonomy: Taxonomy) -> Iterator[Record]:
    if not (isinstance(unit, ReportFile) and unit.is_table):
        name = unit.source.name if isinstance(unit, ReportFile) else "the pipe-delimited files"
        yield from (Record(report, name, number, {}) for number, report in enumerate(unit.reports(), 1))
        return
    try:
        yield from unit.joined_records(taxonomy)
    except UnknownTableError as error:
        raise InputError(
            f"{error.source.name} is no final table and none of FDA's files. If it is your own history, name its codes "
            f"with --label-column and its dates with --date-column. {listed_columns(error.source)}"
        ) from None
