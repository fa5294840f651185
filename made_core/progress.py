"""Notes and progress bars, both on standard error."""

import logging
import sys
from collections.abc import Iterable
from typing import TypedDict, TypeVar, Unpack

from tqdm import tqdm

Item = TypeVar("Item")

log = logging.getLogger("made")


class _AboveTheBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), sys.stderr)


def show_notes() -> None:
    """For programs: print the library's notes as well as its warnings."""
    log.handlers = [_AboveTheBars()]
    log.setLevel(logging.INFO)


class BarOptions(TypedDict, total=False):
    """Those of `tqdm`'s that MADE uses."""

    total: float | None
    initial: float
    unit: str
    unit_scale: bool
    unit_divisor: int
    leave: bool
    disable: bool


def progress(items: Iterable[Item] | None, title: str, **options: Unpack[BarOptions]) -> "tqdm[Item]":
    """A bar that stays hidden for short work, and writes rarely where standard error is a log file."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, title, delay=max(interval, 1), mininterval=interval, maxinterval=interval, **options)
