"""The cell `made_record`, through which each row of a coded sheet says which report it is, and what was suggested.

It travels with its row through sorting and filtering. Being JSON in ASCII, it is also safe from what spreadsheet
programs do to ids, dates and letters. The text is not in it, so that redacting it leaves no copy behind.
"""

import json
from collections.abc import Sequence
from datetime import date
from typing import Annotated, TypeVar

import msgspec

from made_core.errors import InputError

from ..report import clean
from .decision import Status
from .identity import text_digest

# Version 2 has a longer digest, of which that of version 1 is the beginning.
FORMAT_VERSION = 2

Form = TypeVar("Form")


class _Version(msgspec.Struct):
    version: int


class RowRecord(msgspec.Struct, kw_only=True, omit_defaults=True):
    """What is known of a row when it is coded."""

    version: int
    model: str
    origin: str  # the input's file and row
    status: Status
    promise: float | None = None  # the Jaccard that was promised for the accepted rows
    exact_promise: float | None = None  # the share of them that was promised to be exactly right
    suggested: list[str]
    id: str = ""
    received: date | None = None
    device: str = ""
    event_type: str = ""
    text_columns: list[str]
    text_digest: Annotated[str, msgspec.Meta(pattern="^([0-9a-f]{8}){1,2}$")]
    codes: str  # all that may be decided on, from `code_list.pack_codes`

    def cell(self) -> str:
        """Returns it as the text of a cell."""
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))

    def has_text(self, text: str) -> bool:
        """Returns whether a text is the one that was coded."""
        return text_digest(text).startswith(self.text_digest)

    def upgraded(self, texts: Sequence[str]) -> "RowRecord":
        """Returns a record of version 1 with today's digest, if one of the row's `texts` is still as it was coded."""
        if self.version == FORMAT_VERSION or (intact := next(filter(self.has_text, texts), None)) is None:
            return self
        return msgspec.structs.replace(self, version=FORMAT_VERSION, text_digest=text_digest(intact))


def read_versioned_cell(cell: str, form: type[Form], supported: int, place: str) -> Form | None:
    """Returns the record in a cell, or None if it is damaged. One of a newer MADE is refused, and `place` named."""
    try:
        if (version := msgspec.json.decode(cell, type=_Version).version) <= supported:
            return msgspec.json.decode(cell, type=form)
    except (msgspec.DecodeError, RecursionError):
        return None
    raise InputError(f"{place} was written by a newer MADE (format {version}). Upgrade MADE.")


def joined_text(blocks: Sequence[str]) -> str:
    """Returns a report's description as `Report.description` does, but in its own case."""
    distinct: dict[str, str] = {}
    for block in filter(None, map(clean, blocks)):
        distinct.setdefault(block.lower(), block)
    return " ".join(distinct.values())
