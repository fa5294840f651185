"""Rows as CSV that a spreadsheet program opens safely."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from made_core.outputs import OutputKind


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def csv_text(rows: Iterable[Iterable[Any]], line_end: str = "\n") -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def write_csv(kind: OutputKind, path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Writes rows under a header of their keys, and with a byte-order mark, without which Excel reads Windows-1252."""
    text = csv_text([rows[0], *(row.values() for row in rows)], "\r\n")
    with kind.replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8-sig", newline="")
