"""The rows of one of FDA's pipe-delimited files. Nothing in them is quoted, and a field may hold line breaks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from ..errors import InputError
from .json_stream import MAX_RECORD
from .lines import lines_of
from .openfda import parse_key
from .sources import MIB, Source, damaged

PREFIX = "pipe-"


@dataclass(frozen=True)
class Family:
    files: str  # as FDA names them
    columns: tuple[str, ...]  # those that are used, after the key; the first tells the family
    optional: tuple[str, ...] = ()


FAMILIES = {
    "master": Family("mdrfoi*", ("EVENT_TYPE", "DATE_RECEIVED"), ("DATE_CHANGED",)),
    "device": Family(
        "device*, foidev*",
        (
            *("DEVICE_SEQUENCE_NO", "DEVICE_REPORT_PRODUCT_CODE", "GENERIC_NAME", "BRAND_NAME"),
            *("MANUFACTURER_D_NAME", "DEVICE_OPERATOR"),
        ),
    ),
    "text": Family("foitext*", ("FOI_TEXT", "MDR_TEXT_KEY", "TEXT_TYPE_CODE")),
    "patient": Family("patient*", ("SEQUENCE_NUMBER_OUTCOME",)),
    "patient-problems": Family("patientproblemcode*", ("PROBLEM_CODE",)),
    "device-problems": Family("foidevproblem*", ()),  # no header
}

_KEY = rb"\s*\d{1,18}(?:\.0+)?\s*\|"
_STARTS_ROW = re.compile(_KEY)
# A narrative's next line may itself begin with digits and a pipe, but not with five such fields.
_STARTS_TEXT_ROW = re.compile(_KEY + rb"[\d. ]*\|[^|]{0,2}\|[\d. ]*\|[^|]{0,24}\|")
_PROBLEM_ROW = re.compile(_KEY + rb"\s*[\d.]*\s*(?:\|[\d/:. -]*)?")


def _names(header: bytes) -> list[str]:
    return [name.strip().upper() for name in header.decode(errors="ignore").split("|")]


def family_of(head: bytes) -> str | None:
    line = head.splitlines()[0]
    if (names := _names(line))[0] != "MDR_REPORT_KEY":
        return "device-problems" if _PROBLEM_ROW.fullmatch(line) else None
    found = (name for name, family in FAMILIES.items() if family.columns and family.columns[0] in names)
    return next(found, "device-problems" if 1 < len(names) <= 3 and "PROBLEM" in names[1] else None)


def layer_of(source: Source) -> int:
    """0 for a base file, 1 for Add, 2 for Change. Only the name tells."""
    found = re.search(r"(add|change)(?![a-z])", source.short_name.lower())
    return 0 if not found else 1 if found[1] == "add" else 2


class PipeFile:
    """Iterates over (key, the family's columns). FDA ships a few rows with too many pipes, so those are counted."""

    def __init__(self, source: Source, family: str) -> None:
        self.source, self.family = source, family
        self.records = self.malformed = self.first_malformed_line = 0

    def _whole_rows(self, lines: Iterator[tuple[int, bytes]], width: int) -> Iterator[tuple[int, bytes]]:
        starts_row = (_STARTS_TEXT_ROW if self.family == "text" else _STARTS_ROW).match
        row: list[bytes] = []
        first = pipes = size = 0
        for number, line in lines:
            own = line.count(b"|")
            # Fields are counted first, since a line that goes on with a ZIP code looks like a new row.
            if row and ((pipes < width - 1 and pipes + own < width) or not starts_row(line)):
                row.append(line)
                pipes, size = pipes + own, size + len(line)
                if size > MAX_RECORD:
                    raise damaged(self.source.name, f"the row at line {first:,} is over {MAX_RECORD // MIB} MiB")
                continue
            if row:
                yield first, b" ".join(row)
            row, first, pipes, size = [line], number, own, len(line)
        if row and pipes < width - 1:
            raise damaged(self.source.name, f"its last row, at line {first:,}, has {pipes + 1} of {width} fields")
        if row:
            yield first, b" ".join(row)

    def _layout(self, header: bytes) -> tuple[int, list[int]]:
        """Columns are found by name, because the layout depends on the day of the download."""
        names, family = _names(header), FAMILIES[self.family]
        if missing := [name for name in family.columns if name not in names]:
            raise InputError(
                f"{self.source.name}, line 1: the column {missing[0]} is missing. Download the file again."
            )
        # One that is optional and absent reads an empty field, which is added at the end.
        return len(names), [
            names.index(name) if name in names else len(names) for name in family.columns + family.optional
        ]

    def __iter__(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        lines = lines_of(self.source)
        number, header = next(lines)
        if self.family == "device-problems":
            rows: Iterator[tuple[int, bytes]] = chain([(number, header)] if _STARTS_ROW.match(header) else [], lines)
            width, wanted = 2, [1]
        else:
            width, wanted = self._layout(header)
            rows = self._whole_rows(lines, width)
        # Surplus pipes belong to a narrative, and the device problems' third column is not used.
        splits, pick = width - 1 if self.family == "text" else -1, itemgetter(0, *wanted)
        for number, row in rows:
            fields = row.replace(b"\0", b"").rstrip(b"\r\x1a").decode().split("|", splits)
            fits = len(fields) == width or (self.family == "device-problems" and len(fields) == 3)
            if fits and (key := parse_key(fields[0])) is not None:
                self.records += 1
                yield key, pick([*fields, ""])[1:]
            elif fields != [""]:
                self.malformed += 1
                self.first_malformed_line = self.first_malformed_line or number
