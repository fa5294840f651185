"""Reads the rows to code. Columns that the user does not name are those of the model's history."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import log
from made_dataset.readers.record import Record
from made_dataset.readers.records import read_records
from made_dataset.readers.sheets.spreadsheet import Columns

from ..run import Run

MAX_REPORTS = 200_000  # they are held in memory


@contextmanager
def kept_notes() -> Iterator[list[str]]:
    """Collects what the readers warn of, such as a hidden sheet, since the sheet's reader does not see the log."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        is_new = record.getMessage() not in notes
        if is_new and record.levelno >= logging.WARNING:
            notes.append(record.getMessage())
        return is_new

    log.addFilter(keep)
    try:
        yield notes
    finally:
        log.removeFilter(keep)


def history_columns(run: Run) -> Columns | None:
    """Returns the columns of the spreadsheets that a run learned from, if it learned from any."""
    remembered = run.metadata.columns
    return Columns(**msgspec.structs.asdict(remembered)) if remembered else None


def _with_history(given: Columns | None, history: Columns) -> Columns:
    """Adds the history's columns for whatever the user has not named. A sheet may lack those."""
    columns = given or Columns(history.text)
    for role in ("id", "device", "event_type", "labels", "date"):
        remembered = getattr(history, role)
        names = [remembered] if isinstance(remembered, str) else list(remembered or ())
        if not getattr(columns, role) and not set(names) & set(columns.named):
            columns = replace(columns, **{role: remembered}, optional=[*columns.optional, *names])
    return columns


def _read(inputs: Sequence[StrPath], columns: Columns | None, encoding: str | None) -> list[Record]:
    records = list(islice(read_records(inputs, columns, encoding), MAX_REPORTS + 1))
    if not records:
        raise InputError(f"{inputs[0]} has no rows under its header. Check the file, and --sheet.")
    if len(records) > MAX_REPORTS:
        raise InputError(f"The input has more than the limit of {MAX_REPORTS:,} reports. Code it in parts.")
    return records


def read_rows(
    inputs: Sequence[StrPath], given: Columns | None, history: Columns | None, encoding: str | None
) -> tuple[list[Record], Columns | None]:
    """Returns the rows of some files, and the columns by which they were read."""
    if history is None:
        return _read(inputs, given, encoding), given
    columns = _with_history(given, history)
    try:
        return _read(inputs, columns, encoding), columns
    except InputError as error:
        if given:
            raise
        with suppress(InputError):
            return _read(inputs, None, encoding), None  # FDA's own files have no columns to name
        raise InputError(
            f"{error} The model's history had its text in {' and '.join(map(repr, history.text))}; --text-column names "
            "another column."
        ) from None
