"""A file's lines with their numbers, for formats in which the line is the place that a message should name."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from made_core.errors import InputError

from .json_stream import MAX_RECORD
from .sources import MIB, UTF8, Source


def _chunks(source: Source, usual: str) -> Iterator[bytes]:
    """Where the first line ends in a carriage return alone, all do. Elsewhere that is part of a text."""
    chunks = source.utf8_chunks(usual)
    first = next(chunks, b"")
    ends_in_returns = re.match(rb"[^\r\n]*+\r+[^\r\n]", first)
    for chunk in chain([first], chunks):
        yield chunk.replace(b"\r", b"\n") if ends_in_returns else chunk


def lines_of(source: Source, usual: str = UTF8) -> Iterator[tuple[int, bytes]]:
    """Yields those that are not blank, as UTF-8. `usual` is the format's own encoding."""
    number = 0
    start = list[bytes]()
    size = 0
    for chunk in _chunks(source, usual):
        # Several times faster than `split` where lines are long.
        lines = io.BytesIO(chunk).readlines()
        rest = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        if lines:
            lines[0] = b"".join([*start, lines[0]])
            start = []
            size = 0
        for line in lines:
            number += 1
            if not line.isspace():
                yield number, line[:-1]
        start.append(rest)
        if (size := size + len(rest)) > MAX_RECORD:
            raise InputError(
                f"{source.name}, line {number + 1:,}: it is over {MAX_RECORD // MIB} MiB. Write one row a line."
            )
    if (last := b"".join(start)).strip():
        yield number + 1, last


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    return lines_of(Source(path, name=str(path)))
