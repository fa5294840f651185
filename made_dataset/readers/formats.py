"""Tells the formats apart by their content, and reads any of them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from made_core.errors import InputError
from made_core.files import StrPath, digest_of, sha256, write_json
from made_core.parallel import cores, run_all
from made_core.progress import log, progress
from made_core.stored import as_typed, read_json

from ..parsing.json_tables import is_json
from ..parsing.sources import MIB, Source, find_files, require_encoding, sources_of
from ..parsing.tables import column_name, read_tables
from ..parsing.workbooks import is_workbook, open_workbook
from ..report import Report
from ..reviews import log as decision_log
from ..reviews.columns import MARKS
from ..storage.manifest import InputFile, SkippedFile
from ..taxonomy import Taxonomy
from .fda import openfda, pipe, pipe_join, web_export
from .record import Record
from .sheets import coded_sheets, decisions, spreadsheet
from .sheets.joining import joined_rows
from .sheets.spreadsheet import Columns
from .terminology_files import is_terminology_text

TERMINOLOGY = "terminology"
READERS = {"openfda": openfda.read, "web-export": web_export.read}
SHEETS = (spreadsheet.FORMAT, coded_sheets.FORMAT)  # whose columns the user names
OWN_FORMATS = (*SHEETS, decisions.FORMAT)

_EXPORT_DATE = re.compile(rb'"last_updated"\s*:\s*"([\d-]+)"')
# JSON that has none of these is someone's own table.
_OPENFDA_KEYS = re.compile(rb'"(?:mdr_report_key|mdr_text|results)"\s*:')
# Below this, starting workers takes longer than reading.
_WORTH_WORKERS = 8 * MIB
_ENTRY = "entry.json"  # which says that a pipe-delimited file has been partitioned

Item = TypeVar("Item")


@dataclass(frozen=True)
class ReportFile:
    source: Source
    format: str
    columns: Columns | None = None  # of a plain spreadsheet

    @property
    def family(self) -> str | None:
        """Of a pipe-delimited file, which holds only a part of each report."""
        return self.format.removeprefix(pipe.PREFIX) if self.format.startswith(pipe.PREFIX) else None

    def stamp(self) -> str:
        """Changes when the file does, or how it is to be read."""
        return digest_of([self.source.stamp(), self.source.encoding, vars(self.columns) if self.columns else None])

    @property
    def is_table(self) -> bool:
        """Whether it has `records`."""
        return self.format in (*OWN_FORMATS, "web-export")

    def records(self) -> Iterator[Record]:
        """Yields every row of a table, with its cells."""
        if self.columns:
            return spreadsheet.records(self.source, self.columns)
        return decisions.records(self.source) if self.format == decisions.FORMAT else web_export.records(self.source)

    def joined_records(self, taxonomy: Taxonomy) -> Iterator[Record]:
        """Yields a table's reports as a build takes them. A log may have none yet."""
        if self.format == decisions.FORMAT:
            return self.records()
        return self._at_least_one(joined_rows(self.records(), taxonomy) if self.columns else self.records())

    def reports(self) -> Iterator[Report]:
        if self.format == decisions.FORMAT:
            return (record.report for record in self.records())
        reports = spreadsheet.read(self.source, self.columns) if self.columns else READERS[self.format](self.source)
        return self._at_least_one(reports)

    def labelled_keys(self) -> Iterator[Report]:
        """Like `reports`, but they may lack all except their key and their problems, where that is quicker."""
        return self._at_least_one(openfda.read_labels(self.source)) if self.format == "openfda" else self.reports()

    def _at_least_one(self, reports: Iterator[Item]) -> Iterator[Item]:
        if (first := next(reports, None)) is None:
            raise InputError(f"{self.source.name} holds no reports. Export it again, or leave it out.")
        yield first
        yield from reports

    def entry(self, records: int) -> InputFile:
        """Describes it for a manifest."""
        entry = InputFile(
            name=self.source.short_name, format=self.format, sha256=sha256(self.source.path), records=records
        )
        if self.format == "openfda" and (exported := _EXPORT_DATE.search(self.source.head()[:4096])):
            entry.exported = exported[1].decode()
        return entry


# What one worker reads at a time.
Unit = ReportFile | pipe_join.Partition


def _partition(file: ReportFile, partitions: int, folder: Path) -> InputError | None:
    rows = pipe.PipeFile(file.source, file.family or "")
    try:
        pipe_join.partition(rows, partitions, folder)
    except InputError as error:
        return error
    entry = file.entry(rows.records)
    entry.malformed_rows = rows.malformed
    entry.first_malformed_line = rows.first_malformed_line
    write_json(folder / _ENTRY, entry)
    return None


@dataclass
class Inputs:
    """The files that a command was given, by what they hold."""

    skip_damaged: bool = False
    files: list[ReportFile] = field(default_factory=list)
    terminology: list[Source] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    partitioned: dict[ReportFile, InputFile] = field(default_factory=dict)  # the pipe-delimited files, once read

    def add(self, sources: Iterable[Source], columns: Columns | None) -> None:
        """Tells what each source holds, and adds them all or, if one is damaged, none."""
        for source, kind in [(source, _kind(source, columns)) for source in sources]:
            if kind == TERMINOLOGY:
                self.terminology.append(source)
            else:
                self.files.append(ReportFile(source, kind, columns if kind in SHEETS else None))

    def workers(self, asked: int | None) -> int:
        if asked is not None:
            return asked
        return cores() if sum(file.source.path.stat().st_size for file in self.files) > _WORTH_WORKERS else 1

    def fail(self, path: Path, error: InputError) -> None:
        """Stops, unless damaged files are to be skipped. A skipped file gives no report at all."""
        if not self.skip_damaged:
            raise error
        log.warning(f"Skipped: {error}")
        self.skipped.append(SkippedFile(path.name, str(error).replace(str(path), path.name)))

    def formats(self) -> set[str]:
        return {file.format for file in self.files}

    def families(self) -> set[str]:
        return {file.family for file in self.files if file.family}

    def units(self, folder: Path, workers: int) -> list[Unit]:
        """Returns the parts to read. Pipe-delimited files are partitioned into `folder`, unless they are there."""
        pipes = [file for file in self.files if file.family]
        count = pipe_join.partition_count([file.source for file in pipes])
        folders = {file: folder / digest_of([count, file.stamp()])[:24] for file in pipes}
        pending = [file for file in pipes if not (folders[file] / _ENTRY).exists()]
        errors = run_all(_partition, [(file, count, folders[file]) for file in pending], workers)
        for file, error in zip(progress(pending, "Sorting rows", unit="file"), errors, strict=True):
            if error:
                self.fail(file.source.path, error)
                del folders[file]
        for file, own in folders.items():
            entry = self.partitioned[file] = as_typed(read_json(own / _ENTRY), InputFile, own / _ENTRY)
            if entry.malformed_rows:
                log.warning(
                    f"{file.source.name}: left out {entry.malformed_rows:,} row(s) with the wrong number of fields, "
                    f"the first at line {entry.first_malformed_line:,}."
                )
        on_disk = tuple(
            pipe_join.PartitionedFile(pipe.layer_of(file.source), _age(file.source), file.family or "", own)
            for file, own in folders.items()
        )
        whole = [file for file in self.files if not file.family]
        return [*whole, *(pipe_join.Partition(number, on_disk) for number in range(count if on_disk else 0))]


def _age(source: Source) -> str:
    """Sorts FDA's files by year. The one without a year in its name is the current year's."""
    return max(re.findall(r"\d{4}", source.short_name), default="9999") + source.short_name.lower()


def detect(source: Source) -> str:
    if is_workbook(next(source.chunks(), b"")):
        return TERMINOLOGY if {"A", "E"} <= set(open_workbook(source).sheet_names) else "web-export"
    beginning = source.head()
    head = beginning.lstrip()[:8192]
    if not head:
        raise InputError(f"{source.name} is empty. Download or save it again, or leave it out.")
    if head.startswith(b"<"):
        raise InputError(f"{source.name} is a web page or XML, perhaps an error page. Download the data again.")
    if re.match(rb'(?:```|//|/\*|#)[^\n]*\n\s*(?:\[\s*)?\{\s*"', head):
        raise InputError(f"{source.name}, line 1: JSON can have no comment or Markdown fence around it. Delete that.")
    if is_json(head.decode(errors="ignore")):
        if all(f'"{mark}":'.encode() in beginning for mark in MARKS):
            raise coded_sheets.refusal(source)
        if b'"codehierarchy"' in head.lower():
            return TERMINOLOGY
        if b'"error"' in head[:20] and not _OPENFDA_KEYS.search(beginning):
            shown = " ".join(head[:200].decode(errors="ignore").split())
            raise InputError(f"{source.name} holds a server's error, and no reports: {shown} Download it again.")
        return "openfda" if _OPENFDA_KEYS.search(beginning) else "web-export"
    if decisions.is_log(source, head):
        return decisions.FORMAT
    if family := pipe.family_of(head):
        return pipe.PREFIX + family
    if b"mdrfoi__id" not in head.lower() and is_terminology_text(head.decode(errors="ignore")):
        return TERMINOLOGY
    return "web-export"


def _may_be_flat(source: Source, columns: Columns) -> bool:
    """Whether JSON with some of openFDA's keys has the named texts as keys, in place of openFDA's nested ones."""
    keys = {column_name(key.decode()) for key in set(re.findall(rb'"([^"\\]{1,80})"\s*:', source.head()))}
    return column_name("mdr_text") not in keys and keys.issuperset(map(column_name, columns.text))


def _kind(source: Source, columns: Columns | None) -> str:
    """A table that has the named columns is a plain spreadsheet, whatever else it looks like."""
    kind = detect(source)
    if not columns or kind == decisions.FORMAT or (kind == "openfda" and not _may_be_flat(source, columns)):
        return kind
    if kind.startswith(pipe.PREFIX) and pipe.is_as_shipped(source):
        return kind
    if tables := columns.tables(source):
        if any(decision_log.is_header(set(table.columns)) for table in tables):
            decisions.refuse_as_workbook(source)
        is_coded = any(coded_sheets.holds_suggestions(table.titles) for table in tables)
        return coded_sheets.FORMAT if is_coded else spreadsheet.FORMAT
    if kind.startswith(pipe.PREFIX):
        return kind
    is_export = kind == "web-export" and read_tables(source, web_export.is_header)
    if not is_export and (kind == "web-export" or columns.tables(source, columns.text)):
        decisions.refuse_as_workbook(source)
        raise columns.missing(source)
    return kind


def find_inputs(
    paths: Iterable[StrPath], skip_damaged: bool = False, columns: Columns | None = None, encoding: str | None = None
) -> Inputs:
    """The report files under `paths`, and the terminology files that lie among them."""
    inputs = Inputs(skip_damaged)
    encoding = require_encoding(encoding)
    for path in find_files(paths):
        try:
            inputs.add(sources_of(path, encoding), columns)
        except InputError as error:
            inputs.fail(path, error)
    if columns and not inputs.formats() & set(OWN_FORMATS):
        tables = [file.source for file in inputs.files if file.format == "web-export"] + inputs.terminology
        raise (
            columns.missing(tables[0])
            if tables
            else InputError("No input is a spreadsheet. Leave out the --...-column options.")
        )
    if not inputs.files:
        what = f"{inputs.terminology[0].name} is terminology, not reports" if inputs.terminology else "No file is left"
        raise InputError(f"{what}. Give files of reports as the input, and terminology with --terminology.")
    return inputs
