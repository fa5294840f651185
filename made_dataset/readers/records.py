"""Every row of some input files, in order and with its own cells: what is to be coded."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from made_core.files import StrPath, as_list

from ..parsing.workbooks import Cell
from ..report import Report, clean
from .formats import ReportFile, Unit, find_inputs
from .record import Record
from .sheets.spreadsheet import Columns


def _record(report: Report, source: str, number: int) -> Record:
    """For a format that is no table."""
    cells: dict[str, Cell] = {
        "report_key": str(report.key),
        "date_received": report.date_received,
        "event_type": report.event_type,
        "product_code": report.product_code,
        "generic_name": report.generic_name,
        "brand_name": report.brand_name,
        "manufacturer": report.manufacturer,
        "description": " ".join(dict.fromkeys(filter(None, map(clean, report.description_blocks)))),
        "device_problems": "; ".join(report.device_problems),
        "patient_problems": "; ".join(report.patient_problems),
    }
    return Record(report, source, number, cells)


def _records(unit: Unit) -> Iterator[Record]:
    if isinstance(unit, ReportFile) and unit.is_table:
        return unit.records()
    source = unit.source.name if isinstance(unit, ReportFile) else "the pipe-delimited files"
    return (_record(report, source, number) for number, report in enumerate(unit.reports(), 1))


def read_records(
    inputs: StrPath | Sequence[StrPath], columns: Columns | None = None, encoding: str | None = None
) -> Iterator[Record]:
    """Nothing is dropped or merged, but for empty rows and, with a note, totals and hidden sheets."""
    found = find_inputs(as_list(inputs), columns=columns, encoding=encoding)
    with TemporaryDirectory() as folder:
        for unit in found.units(Path(folder), found.workers(None)):
            yield from _records(unit)
