"""Mistakes that the user can mend, and how programs show them."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_WAYS_OUT = {
    errno.ENOSPC: "Free some disk space, then run this again.",
    errno.EACCES: "Close the program that has it open, or check its permissions.",
    **dict.fromkeys((errno.EPERM, errno.EROFS), "Choose a place that you may write to."),
    **dict.fromkeys((errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG), "Check the path."),
}


class InputError(ValueError):
    """Its message names the file, the place, the cause and the way out. The command shows it with exit status 2."""


@contextmanager
def reported() -> Iterator[None]:
    """For programs: what the user can mend ends the program with one message and exit status 2, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a cp1252 console cannot show every report's text
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except OSError as error:
        if error.errno not in _WAYS_OUT:
            raise
        place = f"{error.filename}: " if error.filename else ""
        print(f"Error: {place}{os.strerror(error.errno)}. {_WAYS_OUT[error.errno]}", file=sys.stderr)
        raise SystemExit(2) from None
