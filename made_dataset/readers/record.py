"""A row of an input: its report, its own cells, and what a person decided about it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from ..parsing.workbooks import Cell
from ..parsing.xlsx import NumberFormat
from ..report import OWN_KEYS, Report
from ..reviews.decision import Decision


class Record(msgspec.Struct):
    """A report, with the row that it came from.

    Attributes:
        report: The report.
        source: The file and, in a workbook, the sheet, as a message names them.
        number: The row's number, as a spreadsheet program shows it.
        cells: The row's cells, by their columns' titles.
        decision: For a row of the log, or of a coded sheet even if nobody has decided it.
        is_logged: Whether it is a row of the log of decisions.
        formats: In an xlsx file, the formats of its numbers and dates, each after its column's title.
        sheet: The sheet's name, if the file is a workbook.
    """

    report: Report
    source: str
    number: int
    cells: dict[str, Cell]
    decision: Decision | None = None
    is_logged: bool = False
    formats: Sequence[tuple[str, NumberFormat]] = ()
    sheet: str | None = None

    @property
    def place(self) -> str:
        return f"{self.source}, row {self.number}"

    @property
    def origin(self) -> str:
        """Its place without the file's folder, as a coded sheet and the log give it."""
        return f"{Path(self.source).name}, row {self.number}"

    @property
    def id(self) -> str:
        return self.report.name or ("" if self.report.key >= OWN_KEYS else str(self.report.key))
