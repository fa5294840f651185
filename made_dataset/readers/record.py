"""A report, with the row that it came from."""

from ..report import Record

__all__ = ["Record"]
