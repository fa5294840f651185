"""Mistakes that the user can fix, and how programs show them."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_ADVICE = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some disk space, then run this again."),
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f), or write to another disk.",
    errno.ELOOP: "It is a link: move it away.",
    errno.EACCES: "Close the program that has it open, or check its permissions.",
    **dict.fromkeys((errno.EPERM, errno.EROFS), "Choose a place that you may write to."),
    **dict.fromkeys((errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.ENAMETOOLONG), "Check the path."),
}


class InputError(ValueError):
    """A mistake in the user's input. The command shows it with exit status 2.

    Its message names the file, the place, the cause and what to do about it.
    """


def _errno_of(error: Exception) -> int | None:
    """Libraries that write in C or Rust report a full disk only in words."""
    if isinstance(error, OSError) and error.errno:
        return error.errno
    out_of_room = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return next((number for number in out_of_room if os.strerror(number) in str(error)), None)


@contextmanager
def reported() -> Iterator[None]:
    """For programs: what the user can fix ends the program with one message and exit status 2, not a traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a cp1252 console cannot show every report's text
    try:
        yield
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except Exception as error:
        number = _errno_of(error)
        if number not in _ADVICE:
            raise
        # A copy or a move names its source first, and fails at its target.
        filename = getattr(error, "filename2", None) or getattr(error, "filename", None)
        place = f"{filename}: " if filename else ""
        print(f"Error: {place}{os.strerror(number)}. {_ADVICE[number]}", file=sys.stderr)
        raise SystemExit(2) from None
