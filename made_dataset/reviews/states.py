"""What holds for each report, given all the decisions about it. Their order does not matter.

A decision is in force until another names it as replaced. Where those in force differ, the report is in conflict.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from ..report import clean
from .decision import EXCLUSIONS, WITHDRAWN, Decision
from .identity import SHORT

ReportStatus = Literal["decided", "accepted", "open", "conflict", "excluded"]


class Identity(NamedTuple):
    """A report's id in lower case, which may be empty, and the digest of its text as it was coded."""

    name: str
    digest: str


def identities(decisions: Sequence[Decision]) -> list[Identity]:
    """Returns the report that each decision is about.

    One that was coded without its id is about the report with that text and an id, if just one such is decided.
    """
    digests = [decision.links.text_digest for decision in decisions]
    whole = {digest[:SHORT]: digest for digest in sorted(digests) if len(digest) > SHORT}
    digests = [whole.get(digest, digest) for digest in digests]
    names = [clean(decision.report_id).casefold() for decision in decisions]
    names_by_digest = defaultdict(set)
    for decision, name, digest in zip(decisions, names, digests, strict=True):
        if name and decision.answer:
            names_by_digest[digest].add(name)
    only_names = {digest: found.pop() for digest, found in names_by_digest.items() if len(found) == 1}
    return [Identity(name or only_names.get(digest, ""), digest) for name, digest in zip(names, digests, strict=True)]


def replaced_ids(decisions: Iterable[Decision]) -> set[str]:
    """Returns the ids of the decisions that these replace."""
    return {id for decision in decisions for id in decision.links.replaces}


@dataclass
class ReportState:
    """All the decisions about one report, and what follows from them.

    Attributes:
        decisions: Those about the report.
        replaced: The ids of all decisions that have been replaced, from `replaced_ids`.
    """

    decisions: Sequence[Decision]
    replaced: Set[str] = frozenset()

    @cached_property
    def current(self) -> list[Decision]:
        """Those that nothing has replaced, withdrawals included, in an order that follows from their content."""
        current = [decision for decision in self.decisions if decision.answer and decision.id not in self.replaced]
        return sorted(current, key=lambda decision: (decision.answer, decision.person, decision.id, decision.text))

    @cached_property
    def in_force(self) -> list[Decision]:
        """Those that say something about the report."""
        return [decision for decision in self.current if decision.verdict != WITHDRAWN and not decision.links.has_twin]

    @cached_property
    def status(self) -> ReportStatus:
        """One of decided, open, conflict and excluded. Two reasons to leave a report out are no conflict."""
        if not self.in_force:
            return "open"
        if all(decision.verdict in EXCLUSIONS for decision in self.in_force):
            return "excluded"
        return "decided" if len({decision.answer for decision in self.in_force}) == 1 else "conflict"

    @property
    def codes(self) -> tuple[str, ...]:
        """The codes that hold. There are none unless the report is decided."""
        return self.in_force[0].decided_codes if self.status == "decided" else ()

    def twin_verdicts(self, row: Decision) -> list[Decision]:
        """Returns the decisions that call one of its rows a duplicate, while the report lives on in another."""
        twins = (decision for decision in self.current if decision.links.has_twin)
        return [twin for twin in twins if (twin.model, twin.source) == (row.model, row.source)]

    def status_of(self, row: Decision) -> ReportStatus:
        """Returns the status of one of the report's rows in a coded sheet."""
        if self.twin_verdicts(row):
            return "excluded"
        return "accepted" if self.status == "open" and row.status == "accepted" else self.status

    @property
    def title(self) -> str:
        """The report, for a message."""
        if ids := [decision.report_id for decision in self.decisions if decision.report_id]:
            return f"report {min(ids)}"
        return f"the report of {min(decision.source for decision in self.decisions) or 'an unknown row'}"

    def __str__(self) -> str:
        return f"{self.title}: {' against '.join(dict.fromkeys(map(str, self.in_force)))}"


def report_states(decisions: Iterable[Decision]) -> dict[Identity, ReportState]:
    """Returns the state of each report that these decisions are about."""
    decisions = list(decisions)
    by_report = defaultdict(list)
    for identity, decision in zip(identities(decisions), decisions, strict=True):
        by_report[identity].append(decision)
    replaced = replaced_ids(decisions)
    return {identity: ReportState(own, replaced) for identity, own in by_report.items()}
