"""Gives the rows of a log of version 1 the links that today's rows have. No other module knows that version.

Such a row has only its text, which may have been redacted, and it names no decision that it replaces. Both are worked
out from the other decisions. So `upgraded` is called on each log as it is read, and again wherever decisions from
several files meet.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from .decision import Decision, new_id
from .identity import text_digest
from .states import identities


def from_version_1(decision: Decision) -> Decision:
    """Gives a row an id, from what saving the log again, in whatever code page, leaves as it is."""
    time = f"{decision.decided_at.timestamp():.0f}"
    facts = (decision.report_id, decision.source, decision.reviewer, decision.answer, time)
    plain_facts = (re.sub(r"[^a-z0-9]", "", fact.lower()) for fact in facts)
    return decision.with_links(id=new_id(plain_facts), is_inferred=True)


def _is_same_report(first: Decision, second: Decision) -> bool:
    return text_digest(first.text) == text_digest(second.text) or first.likeness().is_edit_of(second.likeness())


def _with_coded_digests(decisions: Sequence[Decision]) -> list[Decision]:
    """Another decision on the same row of the input may know the text as it was coded."""
    found = list(decisions)
    by_row = defaultdict(list)
    for index, decision in enumerate(decisions):
        if decision.source:
            by_row[decision.report_id, decision.model, decision.source].append(index)

    def surest_first(index: int) -> tuple[bool, float, str]:
        decision = decisions[index]
        return decision.links.is_inferred, decision.decided_at.timestamp(), text_digest(decision.text)

    for indices in (indices for indices in by_row.values() if len(indices) > 1):
        indices.sort(key=surest_first)
        for place, index in enumerate(indices):
            decision = found[index]
            if decision.links.is_inferred:
                surer = (found[other] for other in indices[:place] if _is_same_report(decision, found[other]))
                found[index] = decision.with_links(text_digest=next(surer, decision).links.text_digest)
    return found


def _with_corrections(decisions: Sequence[Decision]) -> list[Decision]:
    """Among these rows, a named person's later decision on a report replaces their earlier ones."""
    found = list(decisions)
    by_person = defaultdict(list)
    for index, (identity, decision) in enumerate(zip(identities(decisions), decisions, strict=True)):
        if decision.links.is_inferred and decision.person and decision.answer:
            by_person[identity, decision.person].append(index)
    for indices in by_person.values():
        own = [decisions[index] for index in indices]
        for index, later in zip(indices, own, strict=True):
            earlier = tuple(other.id for other in own if other.decided_at < later.decided_at)
            found[index] = later.with_links(replaces=earlier)
    return found


def upgraded(decisions: Sequence[Decision]) -> list[Decision]:
    """Returns the same decisions in the same order, with all the links that they tell of each other."""
    if not any(decision.links.is_inferred for decision in decisions):
        return list(decisions)
    return _with_corrections(_with_coded_digests(decisions))
