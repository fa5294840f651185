"""The reports of the coded sheets, each beside what the log says about it."""

from collections.abc import Iterable
from typing import NamedTuple

from made_dataset.reviews.decided import SheetReport
from made_dataset.reviews.merging import MergedRow
from made_dataset.reviews.states import ReportStatus


class ReviewedRow(NamedTuple):
    """A report in one copy of a coded sheet."""

    report: SheetReport
    merged: MergedRow

    @property
    def status(self) -> ReportStatus:
        """What follows from the log and from the model."""
        return self.merged.state.status_of(self.merged.decision)


def copies(rows: Iterable[ReviewedRow]) -> list[list[ReviewedRow]]:
    """Groups the copies of each row that was coded, as where every reviewer has a copy of the sheet."""
    by_record: dict[str, list[ReviewedRow]] = {}
    for row in rows:
        by_record.setdefault(row.report.record_cell, []).append(row)
    return list(by_record.values())
