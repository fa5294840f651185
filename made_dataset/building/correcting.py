"""Finds the staged rows that a correction or a person's decision changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa

from ..report import OWN_KEYS, description_of
from ..reviews.corrections import Coding, resolve
from ..reviews.decision import Decision
from ..reviews.identity import SHORT, digest_from, text_digest
from .staging import Origin, Part

# The user's own rows, and every version of the FDA reports that have the text or the id of a decision.
_OWN_AND_DECIDED = f"""
SELECT part, position, idx, short_hash, description_hash, CASE WHEN $with_texts THEN text ELSE '' END, assigned,
    n_unmapped, date_received
FROM staged WHERE description_length > 0 AND (idx >= {OWN_KEYS} OR idx IN (
    SELECT idx FROM staged WHERE short_hash IN (SELECT unnest($hashes::UINTEGER[]))
    UNION SELECT unnest($keys::BIGINT[])
)) ORDER BY part, position
"""
_CHANGES = pa.schema(
    {
        "part": pa.uint64(),
        "position": pa.int64(),
        "dropped_as": pa.string(),
        "stand_in_date": pa.date32(),
        "decided_codes": pa.string(),
        "decided_unmapped": pa.int32(),
    }
)


@dataclass
class Corrections:
    """What follows from the input's corrections and decisions.

    Attributes:
        changes: A row for each staged one that is dropped, dated or decided.
        conflicts: A sentence on each report whose codes were replaced.
        open_conflicts: A sentence on each report that is left out, since the decisions on it are in conflict.
        n_decided: How many of the decided reports differ in their text or their codes.
    """

    changes: pa.Table = field(default_factory=_CHANGES.empty_table)
    conflicts: list[str] = field(default_factory=list)
    open_conflicts: list[str] = field(default_factory=list)
    n_decided: int = 0


def _wanted(decisions: Sequence[Decision]) -> dict[str, object]:
    """Returns the parameters of the query that finds these decisions' reports."""
    digests = {decision.links.text_digest if decision.links else text_digest(decision.text) for decision in decisions}
    ids = {decision.report_id for decision in decisions}
    return {
        "with_texts": bool(decisions),
        "hashes": [int(digest[:SHORT], 16) for digest in digests],
        "keys": [int(id) for id in ids if id.isascii() and id.isdecimal() and len(id) < len(str(OWN_KEYS))],
    }


def find_corrections(db: duckdb.DuckDBPyConnection, parts: Sequence[Part]) -> Corrections:
    """Applies decisions and corrections to the view `staged` of `parts`, and warns of the conflicts."""
    origins = {
        (number, position): origin
        for number, part in enumerate(parts)
        for position, origin in part.summary.origins.items()
    }
    if not origins:
        return Corrections()
    decisions = [origin.decision for origin in origins.values() if origin.decision]
    places = {}
    unmapped = {}
    for row in db.execute(_OWN_AND_DECIDED, _wanted(decisions)).fetchall():
        part, position, key, short_hash, description_hash, text, assigned, n_unmapped, received = row
        origin = origins.get((part, position), Origin())
        coding = Coding(
            key=key,
            digest=digest_from(short_hash, description_hash),
            text=description_of(text),
            codes=assigned.split(),
            received=received,
            name=origin.name,
            place=origin.place,
            decision=origin.decision,
            is_logged=origin.is_logged,
        )
        places[coding] = part, position
        unmapped[coding] = n_unmapped

    resolution = resolve(list(places))
    resolution.warn_of_conflicts()
    changes = []
    for coding in {*resolution.dropped, *resolution.decided, *resolution.dates}:
        holding = resolution.decided.get(coding)
        decided = (" ".join(holding.codes), unmapped[holding]) if holding else (None, None)
        values = (*places[coding], resolution.dropped.get(coding), resolution.dates.get(coding), *decided)
        changes.append(dict(zip(_CHANGES.names, values, strict=True)))
    table = pa.Table.from_pylist(changes, _CHANGES)
    return Corrections(table, resolution.replaced, resolution.conflicts, resolution.n_decided)
