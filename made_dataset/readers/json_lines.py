"""JSON Lines, for files in which a row's line number is the place that a message should name."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from .json_stream import MAX_RECORD
from .sources import MIB, Source


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    number, rest = 0, b""
    for chunk in Source(path, name=str(path)).utf8_chunks():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            number += 1
            if line and not line.isspace():
                yield number, line
        if len(rest) > MAX_RECORD:
            raise InputError(f"{path}, line {number + 1:,}: it is over {MAX_RECORD // MIB} MiB. Write one row a line.")
    if rest.strip():
        yield number + 1, rest
