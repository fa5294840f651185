"""Decodes the records of a JSON file a batch at a time, so that a file of any size takes little memory.

The file may be a list, an object with a `results` list, records one after another (JSON Lines), or several of these.
A list may also hold such objects, as where the API's pages were saved together.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Generic, TypeVar

import msgspec
import numpy as np

from made_core.errors import InputError

from .sources import MIB, Source, damaged, nested_too_deeply

# FDA's longest narrative has 10 million characters.
MAX_RECORD = 64 * MIB

Item = TypeVar("Item")

_RESULTS = re.compile(rb'"results"\s*:\s*$')
_INDENT = re.compile(rb"\s*(\n[ \t]*)\{")
_IS_MARK = bytes(byte in b'"[]{}' for byte in range(256))
_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], dtype=np.int8)


def brackets(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The position of each bracket outside a string, and the depth just after it."""
    plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    positions = np.flatnonzero(np.frombuffer(plain.translate(_IS_MARK), dtype=bool))
    marks = np.frombuffer(plain, dtype=np.uint8)[positions]
    is_quote = marks == ord('"')
    outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
    return positions[outside], np.cumsum(_STEP[marks[outside]])


class RecordStream(Generic[Item]):
    def __init__(self, source: Source, record: type[Item], what: str) -> None:
        self.name = source.name
        self.what = what
        self.chunks = source.utf8_chunks()
        self.one = msgspec.json.Decoder(record)
        self.many: msgspec.json.Decoder[list[Item]] = msgspec.json.Decoder(list[record])  # type: ignore[valid-type]
        self.buffer = b""
        self.count = 0

    def __iter__(self) -> Iterator[list[Item]]:
        while self._skip_blank():
            if self.buffer.startswith(b"["):
                self.buffer = self.buffer[1:]
                yield from self._records_or_pages()
            elif not self.buffer.startswith(b"{"):
                raise damaged(self.name, f"after record {self.count:,} comes {self.buffer[:20]!r}, which is not JSON")
            elif self._enter_results():
                yield from self._list()
                self._leave_object()
            else:
                yield self._loose_records()

    def _records_or_pages(self) -> Iterator[list[Item]]:
        while not self.buffer.strip():
            self._read_more()
        while self.buffer.lstrip().startswith(b"{") and self._enter_results():
            yield from self._list()
            self._leave_object()
            if not self._skip_blank():
                raise damaged(self.name, f"it ends, or a bracket stays open, after record {self.count:,}")
        yield from self._list()

    def _read_more(self) -> None:
        """Doubles the buffer, so that a long record is not scanned once for each chunk."""
        if len(self.buffer) > MAX_RECORD:
            raise InputError(
                f"{self.name}, record {self.count + 1:,}: it is over the limit of {MAX_RECORD // MIB} MiB, or a "
                "bracket or quote in it is never closed. Fix or remove the record."
            )
        parts = [self.buffer]
        wanted = len(self.buffer)
        for chunk in self.chunks:
            parts.append(chunk)
            if (wanted := wanted - len(chunk)) < 0 or len(self.buffer) * 2 - wanted > MAX_RECORD:
                break
        if len(parts) == 1:
            raise damaged(self.name, f"it ends, or a bracket stays open, after record {self.count:,}")
        self.buffer = b"".join(parts)

    def _skip_blank(self) -> bool:
        """Whether anything is left."""
        while not (rest := self.buffer.lstrip(b" \t\r\n,\x1a")):
            if (chunk := next(self.chunks, None)) is None:
                return False
            self.buffer = chunk
        self.buffer = rest
        return True

    def _enter_results(self) -> bool:
        """Moves into the `results` list of the object that starts here, if it has one. `meta` has a decoy."""
        while True:
            positions, depths = brackets(self.buffer)
            ends = np.flatnonzero(depths == 0)
            inside = slice(ends[0] if len(ends) else None)
            for position in positions[inside][depths[inside] == 2].tolist():
                opens_list = self.buffer[position] == ord("[")
                if opens_list and _RESULTS.search(self.buffer, max(position - 200, 0), position):
                    self.buffer = self.buffer[position + 1 :]
                    return True
            if len(ends):
                return False
            self._read_more()

    def _leave_object(self) -> None:
        while not ((scan := brackets(self.buffer))[1] < 0).any():
            self._read_more()
        self.buffer = self.buffer[scan[0][np.argmax(scan[1] < 0)] + 1 :]

    def _list(self) -> Iterator[list[Item]]:
        while True:
            if records := self._indented_records():
                yield records
                self.buffer += next(self.chunks, b"")
                continue
            positions, depths = brackets(self.buffer)
            if (depths < 0).any():
                end = int(positions[np.argmax(depths < 0)])
                yield self._decode(end, skip=1)
                return
            if len(ends := positions[depths == 0]):
                yield self._decode(int(ends[-1]) + 1)
            self._read_more()

    def _indented_records(self) -> list[Item]:
        """A shortcut for FDA's layout, where a record ends at its own indent. A wrong guess cannot be valid JSON."""
        indent = _INDENT.match(self.buffer, self.buffer.startswith(b","))
        if not indent or (cut := self.buffer.rfind(indent[1] + b"},")) < 0:
            return []
        cut += len(indent[1]) + 1
        try:
            records = self.many.decode(b"".join((b"[", memoryview(self.buffer)[indent.start() : cut], b"]")))
        except (msgspec.DecodeError, RecursionError):
            return []
        return self._advance(records, cut)

    def _loose_records(self) -> list[Item]:
        positions, depths = brackets(self.buffer)
        return self._one_by_one(int(positions[depths == 0][-1]) + 1)

    def _decode(self, end: int, skip: int = 0) -> list[Item]:
        try:
            return self._advance(self.many.decode(b"[" + self.buffer[:end].lstrip(b" \t\r\n,") + b"]"), end + skip)
        except (msgspec.DecodeError, RecursionError):
            return self._one_by_one(end, skip)

    def _one_by_one(self, end: int, skip: int = 0) -> list[Item]:
        """Slower, but it knows which record is at fault."""
        positions, depths = brackets(self.buffer[:end])
        cuts = [0, *(positions[depths == 0] + 1).tolist(), end]
        pieces = (self.buffer[start:stop].strip(b" \t\r\n,") for start, stop in pairwise(cuts))
        records: list[Item] = []
        for piece in filter(None, pieces):
            try:
                records.append(self.one.decode(piece))
            except RecursionError:
                raise nested_too_deeply(f"{self.name}, record {self.count + len(records) + 1:,}") from None
            except msgspec.DecodeError as error:
                raise InputError(
                    f"{self.name}, record {self.count + len(records) + 1:,}: this is not {self.what} ({error}; it "
                    f"starts {b' '.join(piece[:200].split())[:90].decode(errors='replace')}). "
                    "Check that it is the right file, or download it again."
                ) from None
        return self._advance(records, end + skip)

    def _advance(self, records: list[Item], end: int) -> list[Item]:
        self.buffer = self.buffer[end:]
        self.count = self.count + len(records)
        return records
