"""The log of people's decisions: a CSV file that `made review` appends to, and that `made build` learns from.

    with open_log("decisions.csv") as log:
        log.append([decision for decision in found if decision not in log.decisions])

A cell that a spreadsheet program would run or convert starts with an apostrophe, which reading takes off again.
"""

import codecs
import csv
import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import msgspec

from made_core.csv_cells import guard_text, unguard_text
from made_core.errors import InputError
from made_core.files import StrPath, one_writer
from made_core.progress import log

from ..parsing.dates import day_comes_first, table_date
from ..parsing.sources import GZIP, Source
from ..parsing.tables import SEPARATORS, Table, cell_text, column_name, read_tables
from ..parsing.workbooks import Cell
from ..report import clean
from .decision import VERDICTS, Decision, Links, Status, new_id
from .migrations import from_version_1, upgraded

# Version 2 has the same columns, so that its rows can follow those of version 1. Its `source` is JSON, which also holds
# the decision's `Links`, and its `decided_codes` may be a verdict.
FORMAT_VERSION = 2
VERSION_COLUMN = "made_log_version"
COLUMNS = (
    "report_id",
    "date",
    "text",
    "device",
    "event_type",
    "suggested_codes",
    "decided_codes",
    "reviewer",
    "comment",
    "decided_at",
    "status",
    "model",
    "source",
    VERSION_COLUMN,
)

_OTHER_FORMATS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".parquet", ".sqlite", ".zip", ".gz"}
_EXCEL_CELL = 32_767  # characters
_LOCK_WAIT = 60  # seconds


def _source_cell(decision: Decision) -> str:
    """In ASCII, which every code page keeps."""
    if not decision.id:
        facts = (decision.report_id, decision.links.text_digest, decision.answer, decision.person, decision.decided_at)
        decision = decision.with_links(id=new_id(facts))
    return json.dumps({"row": decision.source, **msgspec.to_builtins(decision.links)})


def _cells(decision: Decision) -> dict[str, str]:
    texts = {
        "report_id": decision.report_id,
        "date": decision.date.isoformat() if decision.date else "",
        "text": decision.text,
        "device": decision.device,
        "event_type": decision.event_type,
        "suggested_codes": "; ".join(decision.suggested_codes),
        "decided_codes": decision.verdict or "; ".join(decision.decided_codes),
        "reviewer": decision.reviewer,
        "comment": decision.comment,
        "decided_at": f"{decision.decided_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "status": decision.status,
        "model": decision.model,
    }
    cells = {name: guard_text(text) for name, text in texts.items()}
    cells |= {"source": _source_cell(decision), VERSION_COLUMN: str(FORMAT_VERSION)}
    return {column_name(name): cell for name, cell in cells.items()}


def is_header(names: set[str]) -> bool:
    """Whether a row with these column names heads a log."""
    return column_name(VERSION_COLUMN) in names


def _require_columns(table: Table) -> None:
    for name in COLUMNS:
        if (count := table.columns.count(column_name(name))) != 1:
            raise InputError(
                f"{table.name} is a log of decisions, but has {count or 'no'} columns named {name!r}. Restore its "
                f"header, which has each of {', '.join(COLUMNS)} once."
            )


def _time(cell: str, place: str) -> datetime:
    try:
        time = datetime.fromisoformat(cell.strip())
    except ValueError:
        raise InputError(f"{place}: 'decided_at' {cell!r} is no time. Write it as 2025-04-30T14:05:00Z.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _codes(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, map(clean, cell.split(";"))))


def _damaged(place: str, column: str, cell: str) -> InputError:
    return InputError(
        f"{place} is cut off or damaged: {column!r} is {cell[:40]!r}. Restore or delete the row, and log its workbook "
        "again with `made review`."
    )


class _InputRow(msgspec.Struct):
    row: str = ""


def _source_and_links(cell: str, place: str) -> tuple[str, Links]:
    try:
        return msgspec.json.decode(cell, type=_InputRow).row, msgspec.json.decode(cell, type=Links)
    except (msgspec.MsgspecError, RecursionError):
        raise _damaged(place, "source", cell) from None


def _version(cell: str, place: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,9})([.,]0+)?", cell.strip())):
        raise _damaged(place, VERSION_COLUMN, cell.strip())
    if (version := int(found[1])) > FORMAT_VERSION:
        raise InputError(f"{place} was written by a newer MADE (format {version}). Upgrade MADE.")
    return version


def _status(cell: str, place: str) -> Status:
    for status in get_args(Status):
        if cell.strip().lower() == status:
            return status
    raise InputError(f"{place}: 'status' is {cell.strip().lower()!r}. Write one of {', '.join(get_args(Status))}.")


def _decision(cells: dict[str, Cell], day_first: bool | None, place: str) -> Decision:
    texts = {name: unguard_text(cell_text(cells.get(column_name(name)))) for name in COLUMNS}
    has_links = _version(texts[VERSION_COLUMN], place) > 1
    source, links = _source_and_links(texts["source"], place) if has_links else (texts["source"], Links())
    answer = clean(texts["decided_codes"])
    verdict = answer.lower() if answer.lower() in VERDICTS else ""
    decision = Decision(
        text=texts["text"],
        decided_codes=() if verdict else _codes(answer),
        verdict=verdict,
        report_id=texts["report_id"],
        date=table_date(cells.get("date"), day_first, place, "date"),
        device=texts["device"],
        event_type=texts["event_type"],
        suggested_codes=_codes(texts["suggested_codes"]),
        reviewer=texts["reviewer"],
        comment=texts["comment"],
        decided_at=_time(texts["decided_at"], place),
        status=_status(texts["status"], place),
        model=texts["model"],
        source=source,
        links=links,
    )
    return decision if has_links else from_version_1(decision)


def decisions_in(table: Table) -> dict[int, Decision]:
    """Returns the decisions of a log's table, by the number of their row."""
    _require_columns(table)
    columns = table.columns
    rows = {
        number: dict(zip(columns, row, strict=False))
        for number, row in table.body()
        # Logs that were pasted together repeat their header.
        if any(cell_text(cell).strip() for cell in row) and list(map(column_name, row)) != columns
    }
    day_first = day_comes_first(cells.get("date") for cells in rows.values())
    decisions = [_decision(cells, day_first, f"{table.name}, row {number}") for number, cells in rows.items()]
    return dict(zip(rows, upgraded(decisions), strict=True))


def _tables(path: Path, encoding: str) -> list[Table]:
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Give the file of the log, such as decisions.csv.")
    if not (tables := read_tables(Source(path, name=str(path), encoding=encoding), is_header)):
        raise InputError(
            f"{path} is not a log of decisions, as it has no column {VERSION_COLUMN!r}. It is left as it is. Give the "
            "log that `made review` wrote, or a new name."
        )
    return tables


def read_decisions(path: StrPath, encoding: str = "") -> list[Decision]:
    """Reads a log, also after a spreadsheet program has saved it.

    Args:
        path: The log.
        encoding: Its encoding, if it is not Unicode.

    Returns:
        Every decision, in the order of the rows. `reviews.states.report_states` says what holds.
    """
    return [decision for table in _tables(Path(path), encoding) for decision in decisions_in(table).values()]


def _without_mark(encoding: str, head: bytes) -> str:
    """Returns the encoding in which more text can follow a file that begins with `head`."""
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-{'le' if head.startswith(codecs.BOM_UTF16_LE) else 'be'}"
    return encoding.removesuffix("-sig")


def _append(path: Path, data: bytes) -> None:
    """Writes in place, so that the file keeps its owner, group and rights, and no copy of it ever exists."""
    # Opened for update, since some systems let only its owner open a file in a shared folder for appending.
    with path.open("r+b" if path.exists() else "xb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            written = 0
            while written < len(data):  # one call, unless the disk is full
                written += file.write(data[written:])
            os.fsync(file.fileno())
        except BaseException as error:
            file.truncate(size)
            if isinstance(error, OSError):
                error.filename = str(path)
            raise


class DecisionLog:
    """A log that is locked for appending, as `open_log` gives it.

    Attributes:
        path: Its file.
        decisions: Those that it holds, in the order of the rows.
    """

    def __init__(self, path: Path, encoding: str = "") -> None:
        self.path = path
        self.decisions: list[Decision] = []
        self._columns = [column_name(name) for name in COLUMNS]
        self._separator = "\t" if path.suffix.lower() == ".tsv" else ","
        self._encoding = "utf-8"
        # What must come before the next row. The byte-order mark tells Excel the encoding.
        self._lead = f"\ufeff{self._separator.join(COLUMNS)}\r\n"
        self._is_new = not path.exists() or (path.is_file() and not path.stat().st_size)
        if not self._is_new:
            self._read(encoding)

    def _read(self, encoding: str) -> None:
        """Also notes the separator, column order and encoding that the file was last saved with."""
        table = _tables(self.path, encoding)[0]
        data = self.path.read_bytes()
        if not table.encoding or data.startswith(GZIP):
            raise InputError(f"{self.path} is not plain text, so nothing can be appended. Save it as CSV UTF-8.")
        text = data.decode(table.encoding)
        header = next(line for line in text.splitlines() if column_name(VERSION_COLUMN) in column_name(line))
        self.decisions = list(decisions_in(table).values())
        self._columns = table.columns
        self._separator = max(SEPARATORS, key=header.count)
        self._encoding = _without_mark(table.encoding, data)
        self._lead = "" if text.endswith(("\n", "\r")) else "\r\n"

    def _encoded(self, decisions: Sequence[Decision]) -> bytes:
        rows = io.StringIO()
        rows.write(self._lead)
        # All cells are quoted, since LibreOffice splits at commas, semicolons and tabs at once.
        writer = csv.writer(rows, delimiter=self._separator, quoting=csv.QUOTE_ALL)
        for cells in map(_cells, decisions):
            writer.writerow(cells.get(name, "") for name in self._columns)
        try:
            return rows.getvalue().encode(self._encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.path} was saved in {self._encoding}, which has no {error.object[error.start]!r}. Nothing was "
                "appended. Save it as CSV UTF-8, and run this again."
            ) from None

    def append(self, decisions: Sequence[Decision]) -> None:
        """Adds rows at the end, in one write. The bytes before them stay, and so does the file if that write fails.

        Args:
            decisions: The new decisions. With none, a log that does not exist yet is still created.
        """
        if not decisions and not self._is_new:
            return
        _append(self.path.resolve(), self._encoded(decisions))
        self._is_new = False
        self._lead = ""
        self.decisions += decisions
        if too_long := sum(len(decision.text) >= _EXCEL_CELL for decision in decisions):
            log.warning(
                f"{self.path}: {too_long:,} text(s) are longer than the {_EXCEL_CELL:,} characters of a cell in Excel. "
                "They are logged whole, so do not save the log from Excel."
            )


@contextmanager
def open_log(path: StrPath, encoding: str = "") -> Iterator[DecisionLog]:
    """Locks and reads a log, so that what is appended can depend on what it holds.

    Args:
        path: The log. It need not exist. Any other file of that name is refused, and left as it is.
        encoding: Its encoding, if it is not Unicode.

    Returns:
        A context manager that gives the `DecisionLog`. Another process that opens the log waits until it ends.
    """
    path = Path(path)
    if path.suffix.lower() in _OTHER_FORMATS and not path.exists():
        raise InputError(
            f"The log is a CSV file, so it cannot be called {path}. Give --log {path.with_suffix('.csv')}."
        )
    target = path.resolve()
    # A lock file that stayed would keep colleagues out of a folder in which only its owner may delete it.
    with one_writer(target.parent / f".{target.name}.lock", path, keep_lock_file=False, wait=_LOCK_WAIT):
        yield DecisionLog(path, encoding)
