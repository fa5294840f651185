"""The log that `made review` writes, as reports. It needs no column options."""

from collections.abc import Iterator

from made_core.errors import InputError
from made_dataset.parsing.sources import Source
from made_dataset.parsing.tables import column_name, read_tables
from made_dataset.readers.record import Record
from made_dataset.reviews import log as decision_log

FORMAT = "decisions"


def is_log(source: Source, head: bytes) -> bool:
    """Returns whether a text file, which starts with `head`, is a log of decisions."""
    # Only a file that names the column near its top is read whole.
    is_named = column_name(decision_log.VERSION_COLUMN) in column_name(head.decode(errors="ignore"))
    return is_named and bool(read_tables(source, decision_log.is_header))


def refuse_as_workbook(source: Source) -> None:
    """Raises for a log that was saved as a workbook: `made review` cannot append to that, so it falls behind."""
    if read_tables(source, decision_log.is_header):
        raise InputError(
            f"{source.name} is a log of decisions that was saved as a workbook. Give the CSV file that `made review` "
            "appends to, or save this one as CSV UTF-8."
        )


def records(source: Source) -> Iterator[Record]:
    """Yields every row of a log, those that another decision replaces included."""
    for table in read_tables(source, decision_log.is_header):
        titles = table.titles
        for number, decision in decision_log.decisions_in(table).items():
            cells = dict(zip(titles, table.rows[number - 1], strict=False))
            yield Record(decision.report(), table.name, number, cells, decision, is_logged=True)
