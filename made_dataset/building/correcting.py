"""Finds the staged rows that a correction or a person's decision overrules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

import duckdb
import numpy as np
import pyarrow as pa

from ..corrections import Coding, rivals_among
from .staging import Part

# The user's own rows, and all others with one of their texts.
_OWN_AND_ALIKE = """
SELECT part, position, idx, description_hash, assigned, date_received FROM staged
WHERE description_length > 0 AND assigned <> '' AND description_hash IN (
    SELECT description_hash FROM staged WHERE part IN (SELECT unnest(?))
) ORDER BY part, position
"""
_CHANGES = pa.schema(
    {"part": pa.uint64(), "position": pa.int64(), "is_overruled": pa.bool_(), "stand_in_date": pa.date32()}
)


@dataclass
class Corrections:
    """What follows from the input's corrections and decisions.

    Attributes:
        changes: For a staged row: its part and position, whether it is overruled, and the date that it gets if it has
            none.
        conflicts: A sentence on each report that was given different codes.
        decided: The hashes of the descriptions whose codes a person decided.
    """

    changes: list[tuple[int, int, bool, date | None]] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    decided: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))

    def table(self) -> pa.Table:
        """Returns `changes`, to be joined to the staged rows."""
        return pa.Table.from_pylist([dict(zip(_CHANGES.names, row, strict=True)) for row in self.changes], _CHANGES)


def find_corrections(db: duckdb.DuckDBPyConnection, parts: Sequence[Part]) -> Corrections:
    """Settles the conflicts among staged rows.

    Args:
        db: Has the view `staged`.
        parts: Those that the view reads, in the order in which their files were given.

    Returns:
        The corrections. FDA's files alone have none.
    """
    own_parts = [number for number, part in enumerate(parts) if part.origins]
    if not own_parts:
        return Corrections()
    places = {}
    dates = {}
    for part, position, key, description, assigned, received in db.execute(_OWN_AND_ALIKE, [own_parts]).fetchall():
        origin = dict(parts[part].origins.get(str(position), {}))
        if origin.get("decided_at"):
            origin["decided_at"] = datetime.fromisoformat(origin["decided_at"])
        coding = Coding(key=key, description=description, codes=assigned.split(), **origin)
        places[coding] = part, position
        dates[coding] = received

    corrections = Corrections()
    decided = []
    for rivals in rivals_among(places):
        holding = rivals.holding
        if overruled := rivals.overruled:
            corrections.conflicts.append(str(rivals))
            corrections.changes += [(*places[coding], True, None) for coding in overruled]
        known = [dates[coding] for coding in rivals.codings if dates[coding]]
        day = min(known, default=holding.decided_at and holding.decided_at.date())
        undated = (coding for coding in rivals.codings if coding.codes == holding.codes and not dates[coding])
        corrections.changes += [(*places[coding], False, day) for coding in undated]
        if holding.is_decided:
            decided.append(holding.description)
    corrections.decided = np.array(decided, np.uint64)
    return corrections
