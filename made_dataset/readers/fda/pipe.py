"""The rows of one of FDA's pipe-delimited files. Nothing in them is quoted, and a field may hold line breaks."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

from made_core.errors import InputError
from made_dataset.parsing.json_stream import MAX_RECORD
from made_dataset.parsing.lines import lines_of
from made_dataset.parsing.sources import FDA_ENCODING, MIB, Source, damaged
from made_dataset.parsing.tables import HEADER_WITHIN

from .openfda import parse_key

PREFIX = "pipe-"
_PIPE = ord("|")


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
_PROBLEM_ROW = re.compile(rb'\s*"?\d{1,18}(?:\.0+)?"?\s*?([|,;\t])[ "]*[\d.]*[ "]*(?:\1[\d/:. "-]*)?\s*')
_HEADER = re.compile(rb'\s*"?MDR[_ ]REPORT[_ ]KEY"? *([|,;\t])', re.IGNORECASE)


@dataclass(frozen=True)
class _Start:
    """Where a file's table begins."""

    title_lines: int
    separator: str
    names: list[str]  # empty where there is no header
    is_quoted: bool

    @property
    def is_as_shipped(self) -> bool:
        return self.separator == "|" and not self.is_quoted


def _find_start(lines: Iterable[bytes]) -> _Start | None:
    top = list(islice(lines, HEADER_WITHIN))
    for index, line in enumerate(top):
        if header := _HEADER.match(line):
            separator = header[1].decode()
            names = line.decode(errors="ignore").upper().split(separator)
            return _Start(index, separator, [name.strip(' "\r').replace(" ", "_") for name in names], b'"' in line)
    # The last line may be cut, and a few may be a title.
    rows = {index: row for index, line in enumerate(top) if (row := _PROBLEM_ROW.fullmatch(line))}
    if rows and (len(rows) >= len(top) / 2 or (0 in rows and rows[0][1] == b"|")):
        first = rows[min(rows)]
        return _Start(min(rows), first[1].decode(), [], b'"' in first[0])
    return None


def family_of(head: bytes) -> str | None:
    if not (start := _find_start(filter(bytes.strip, head.splitlines()))):
        return None
    names = start.names
    if not names or (len(names) <= 3 and "PROBLEM" in names[1] and "PROBLEM_CODE" not in names):
        return "device-problems"
    found = [name for name, family in FAMILIES.items() if family.columns and family.columns[0] in names]
    if start.is_as_shipped:
        return next(iter(found), None)
    # With another separator, it may be someone's own join of the families.
    return found[0] if len(found) == 1 and set(FAMILIES[found[0]].columns) <= set(names) else None


def is_as_shipped(source: Source) -> bool:
    """Whether the file still has FDA's pipes. A spreadsheet program saves it with another separator, and quotes."""
    start = _find_start(line for _, line in lines_of(source, FDA_ENCODING))
    return start is not None and start.is_as_shipped


def layer_of(source: Source) -> int:
    """0 for a base file, 1 for Add, 2 for Change. Only the name tells."""
    found = re.search(r"(add|change)(?![a-z])", source.short_name.lower())
    return 0 if not found else 1 if found[1] == "add" else 2


class PipeFile:
    """Iterates over (key, the family's columns). FDA ships a few rows with too many pipes, so those are counted."""

    def __init__(self, source: Source, family: str) -> None:
        self.source = source
        self.family = family
        self.records = self.malformed = self.first_malformed_line = 0

    def _whole_rows(self, lines: Iterator[tuple[int, bytes]], width: int) -> Iterator[tuple[int, bytes]]:
        starts_row = (_STARTS_TEXT_ROW if self.family == "text" else _STARTS_ROW).match
        row: list[bytes] = []
        first = pipes = size = 0
        for number, line in lines:
            own = line.count(b"|")
            if own >= width - 1 and line[0] == _PIPE and not line.strip(b"| \r"):
                continue  # an empty row, as a spreadsheet program writes it
            # Fields are counted first, since a line that goes on with a ZIP code looks like a new row.
            if row and ((pipes < width - 1 and pipes + own < width) or not starts_row(line)):
                row.append(line)
                pipes = pipes + own
                size = size + len(line)
                if size > MAX_RECORD:
                    raise damaged(self.source.name, f"the row at line {first:,} is over {MAX_RECORD // MIB} MiB")
                continue
            if row:
                yield first, b" ".join(row)
            row = [line]
            first = number
            pipes = own
            size = len(line)
        if row and pipes < width - 1:
            raise damaged(self.source.name, f"its last row, at line {first:,}, has {pipes + 1} of {width} fields")
        if row:
            yield first, b" ".join(row)

    def _layout(self, names: list[str]) -> tuple[int, list[int]]:
        """Columns are found by name, because the layout depends on the day of the download."""
        family = FAMILIES[self.family]
        if missing := [name for name in family.columns if name not in names]:
            raise InputError(
                f"{self.source.name}, line 1: the column {missing[0]} is missing. Download the file again."
            )
        # One that is optional and absent reads an empty field, which is added at the end.
        return len(names), [
            names.index(name) if name in names else len(names) for name in family.columns + family.optional
        ]

    def _shipped_rows(self, lines: Iterator[tuple[int, bytes]], width: int) -> Iterator[tuple[int, list[str]]]:
        rows = lines if self.family == "device-problems" else self._whole_rows(lines, width)
        # Surplus pipes belong to a narrative.
        splits = width - 1 if self.family == "text" else -1
        for number, row in rows:
            yield number, row.replace(b"\0", b"").rstrip(b"\r\x1a").decode().split("|", splits)

    def _saved_rows(self, lines: Iterator[tuple[int, bytes]], separator: str) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(MAX_RECORD)
        number = 0

        def texts() -> Iterator[str]:
            nonlocal number
            for number, line in lines:  # noqa: B007
                yield line.decode() + "\n"

        try:
            for fields in csv.reader(texts(), delimiter=separator, skipinitialspace=True, strict=True):
                yield number, fields
        except csv.Error as error:
            raise damaged(self.source.name, f"line {number:,}: {error}") from None

    def __iter__(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        lines = lines_of(self.source, FDA_ENCODING)
        top = list(islice(lines, HEADER_WITHIN))
        if not (start := _find_start(line for _, line in top)):
            raise damaged(self.source.name, "it has no header that begins with MDR_REPORT_KEY")
        lines = chain(top[start.title_lines + bool(start.names) :], lines)
        width, wanted = (2, [1]) if self.family == "device-problems" else self._layout(start.names)
        rows = self._shipped_rows(lines, width) if start.is_as_shipped else self._saved_rows(lines, start.separator)
        pick = itemgetter(0, *wanted)
        for number, fields in rows:
            # The device problems' third column is not used.
            fits = len(fields) == width or (self.family == "device-problems" and len(fields) == 3)
            if fits and (key := parse_key(fields[0])) is not None:
                self.records += 1
                yield key, pick([*fields, ""])[1:]
            elif any(fields):
                self.malformed += 1
                self.first_malformed_line = self.first_malformed_line or number
