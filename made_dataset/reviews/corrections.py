"""Which codes hold where the input codes one report more than once.

A person's decision changes the codes of its report, and nothing else. A report that is excluded, or on which decisions
are in conflict, is left out. Of the other rows with one id and text, the last holds: that of the later file, or the
lower row.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from made_core.progress import log

from ..report import OWN_KEYS
from ..taxonomy import CODE, LABEL_ANNEXES
from .decision import DUPLICATE, Decision
from .identity import SHORT, Likeness, is_same_digest
from .merging import Effect, merged
from .migrations import upgraded
from .states import Identity, ReportState, report_states

# Why a row is left out. A merged decision is a row of the log or of a coded sheet whose report has another row.
Reason = Literal["corrected", "merged_decision", "excluded", "in_conflict"]
_SHOWN = 10  # conflicts


@dataclass(eq=False, kw_only=True)
class Coding:
    """One row of the input, and the codes that it gives its report.

    Attributes:
        key: The report's key.
        digest: That of its text.
        text: Its description.
        codes: Sorted. There may be none.
        received: The day on which it was received, if that is known.
        name: The user's own id, if there is one.
        place: The file and the row. Empty for a report of FDA's that comes from no table.
        decision: What the row says, if it is of the log or of a coded sheet.
        is_logged: Whether it is of the log.
    """

    key: int
    digest: str
    text: str
    codes: Sequence[str]
    received: date | None = None
    name: str = ""
    place: str = ""
    decision: Decision | None = None
    is_logged: bool = False

    @property
    def identity(self) -> Identity:
        """A row of a coded sheet knows the id and the text that its report was coded with."""
        name = self.name or ("" if self.key >= OWN_KEYS else str(self.key))
        if self.decision:
            return Identity((self.decision.report_id or name).casefold(), self.decision.links.text_digest)
        return Identity(name.casefold(), self.digest)

    def likeness(self) -> Likeness:
        """Returns what the report is known by where no digest finds it."""
        return Likeness(self.identity.name, self.received, self.place, self.text)

    def __str__(self) -> str:
        where = self.place if self.key >= OWN_KEYS or self.decision else f"FDA's report {self.key}"
        return f"{'; '.join(self.codes)} ({where})"


def _index(rows: Iterable[Coding], key: Callable[[Coding], Hashable]) -> dict[Hashable, list[Coding]]:
    index = defaultdict(list)
    for row in rows:
        index[key(row)].append(row)
    return index


class _Matcher:
    """Each way of matching gives only rows that no decision has yet."""

    def __init__(self, rows: Sequence[Coding]) -> None:
        self.free = set(rows)
        self.by_digest = _index(rows, lambda row: row.identity.digest[:SHORT])
        self.by_name = _index(rows, lambda row: row.identity.name)
        self.by_place = _index(rows, lambda row: row.place)
        self.by_key = _index(rows, lambda row: row.key)

    def _with_text(self, identity: Identity) -> list[Coding]:
        rows = (row for row in self.by_digest[identity.digest[:SHORT]] if row in self.free)
        return [row for row in rows if is_same_digest(row.identity.digest, identity.digest)]

    def by_id_and_text(self, identity: Identity, state: ReportState) -> list[Coding]:
        return [row for row in self._with_text(identity) if identity.name and row.identity.name == identity.name]

    def by_text(self, identity: Identity, state: ReportState) -> list[Coding]:
        """The sheet or the input may have been read without its ids, or with other ones."""
        days = {decision.date for decision in state.decisions} - {None}
        alike = self._with_text(identity)
        of_that_day = [row for row in alike if not days or row.received in (*days, None)]
        unnamed = [row for row in alike if not identity.name or not row.identity.name]
        unnamed_of_that_day = [row for row in of_that_day if not identity.name or not row.identity.name]
        if state.status == "excluded" and any(decision.verdict == DUPLICATE for decision in state.in_force):
            # Of several rows with its text, one is the original.
            originals = [row for row in unnamed_of_that_day if not row.decision]
            return unnamed_of_that_day if len(originals) <= 1 else [row for row in unnamed_of_that_day if row.decision]
        if not identity.name:
            return unnamed if len(identity.digest) > SHORT else unnamed_of_that_day
        return unnamed_of_that_day or unnamed or (of_that_day if state.status == "decided" else [])

    def by_likeness(self, identity: Identity, state: ReportState) -> list[Coding]:
        """The input's text may have been edited since, or that in a log which kept no digest."""
        rows = list(self.by_name[identity.name]) if identity.name else []
        rows += [row for decision in state.decisions if decision.source for row in self.by_place[decision.source]]
        known = [decision.likeness() for decision in state.decisions]
        free = (row for row in dict.fromkeys(rows) if row in self.free)
        return [row for row in free if any(row.likeness().is_edit_of(own) for own in known)]

    def take(self, rows: Sequence[Coding]) -> list[Coding]:
        """Returns these rows, and FDA's other versions of their reports."""
        versions = (other for row in rows if row.key < OWN_KEYS for other in self.by_key[row.key])
        taken = [row for row in dict.fromkeys([*rows, *versions]) if row in self.free]
        self.free.difference_update(taken)
        return taken


def _rows_of_reports(states: Mapping[Identity, ReportState], rows: Sequence[Coding]) -> dict[Identity, list[Coding]]:
    """Returns the rows that each report has. No row is of two reports, and the surer match goes first.

    Args:
        states: The reports that people have decided on.
        rows: Those of the input, without the log's.
    """
    matcher = _Matcher(rows)
    found: dict[Identity, list[Coding]] = {identity: [] for identity in states}
    # A report with an id chooses before one without, which takes all that have its text.
    in_order = sorted(states, key=lambda identity: (not identity.name, identity))
    for way in (matcher.by_id_and_text, matcher.by_text, matcher.by_likeness):
        for identity in in_order:
            # Its row in a coded sheet is only a copy, so the search for the original goes on.
            if all(row.decision for row in found[identity]):
                found[identity] += matcher.take(way(identity, states[identity]))
    return found


@dataclass
class Resolution:
    """What follows from the input's corrections and decisions.

    Attributes:
        dropped: The rows that are left out.
        decided: The rows that stay and that a person decided, each with the row whose codes it gets.
        dates: For undated rows that stay, their report's date.
        replaced: A sentence on each report whose codes were replaced.
        conflicts: A sentence on each report whose decisions are in conflict.
        n_decided: How many of the decided reports differ in their text or their codes.
    """

    dropped: dict[Coding, Reason] = field(default_factory=dict)
    decided: dict[Coding, Coding] = field(default_factory=dict)
    dates: dict[Coding, date] = field(default_factory=dict)
    replaced: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    n_decided: int = 0

    def note_replacement(self, holding: Coding, rows: Sequence[Coding]) -> None:
        """Notes which of a report's rows had other codes than those that hold."""
        if overruled := [row for row in rows if row.codes and row.codes != holding.codes]:
            name = next((f"{row.name}: " for row in (holding, *rows) if row.name), "")
            more = f", and {len(overruled) - 1:,} more" if overruled[1:] else ""
            self.replaced.append(f"{name}{holding} replaces {overruled[-1]}{more}")

    def fill_dates(self, kept: Sequence[Coding], days: Iterable[date | None], default: date | None = None) -> None:
        """Gives the undated among a report's rows the earliest day that is known for it."""
        if day := min(filter(None, days), default=default):
            self.dates |= {row: day for row in kept if not row.received}

    def warn_of_conflicts(self) -> None:
        """Names the reports that are left out until someone settles them."""
        if not self.conflicts:
            return
        listed = "".join(f"\n  {conflict}" for conflict in self.conflicts[:_SHOWN])
        log.warning(
            f"{len(self.conflicts):,} report(s) are left out, as the decisions on them are in conflict. To end one, "
            f'type "settle: " and the answer under final_codes, and run `made review`.{listed}'
        )


def _without_other_annexes(codes: Sequence[str]) -> list[str]:
    """No model learns those, so people who differ only in them are not in conflict here."""
    return [code for code in codes if code[0] in LABEL_ANNEXES or not CODE.fullmatch(code)]


def _decisions(codings: Sequence[Coding]) -> list[tuple[Decision, Coding]]:
    """Returns the log's decisions, and those that `made review` would add from the coded sheets, each with its row."""
    rows = []
    decisions = []
    for row in codings:
        if decision := row.decision:
            rows.append(row)
            # A sheet without `made_record` has its codes only as they were typed.
            is_typed = decision.decided_codes and not row.is_logged
            codes = row.codes if is_typed else _without_other_annexes(decision.decided_codes)
            decisions.append(replace(decision, decided_codes=tuple(codes)))
    pairs = list(zip(upgraded(decisions), rows, strict=True))
    logged = [(decision, row) for decision, row in pairs if row.is_logged]
    typed = [(decision, row) for decision, row in pairs if not row.is_logged]
    results = merged([decision for decision, _ in typed], [decision for decision, _ in logged])
    new = [
        (result.decision, row) for result, (_, row) in zip(results, typed, strict=True) if result.effect is Effect.NEW
    ]
    return logged + new


def _apply(state: ReportState, rows: Sequence[Coding], holding: Coding, resolution: Resolution) -> None:
    """Applies a report's decisions to its rows. `holding` is the row of a decision that is in force."""
    originals = [row for row in rows if not row.decision]
    # A coded sheet has more of a report than the log does. Of its copies, one that was redacted goes first.
    kept = originals or [max(rows or [holding], key=lambda row: (row.digest != row.identity.digest, row.text))]
    resolution.dropped |= dict.fromkeys(rows, "merged_decision")
    if state.status != "decided":
        resolution.dropped |= dict.fromkeys(kept, "excluded" if state.status == "excluded" else "in_conflict")
        return
    for row in kept:
        resolution.dropped.pop(row, None)
        resolution.decided[row] = holding
    resolution.note_replacement(holding, originals)
    days = [*(row.received for row in rows), *(decision.date for decision in state.decisions)]
    resolution.fill_dates(kept, days, min(decision.decided_at for decision in state.decisions).date())


def _apply_decisions(codings: Sequence[Coding], resolution: Resolution) -> None:
    decisions = _decisions(codings)
    row_of = {id(decision): coding for decision, coding in decisions}
    for coding in codings:
        if coding.is_logged or (coding.decision and coding.decision.decided_codes and coding.codes):
            resolution.dropped[coding] = "merged_decision"
    states = report_states(decision for decision, _ in decisions)
    states = {identity: state for identity, state in sorted(states.items()) if state.in_force}
    rows = _rows_of_reports(states, [coding for coding in codings if not coding.is_logged])
    for identity, state in states.items():
        # Where the log's text has to do, one that was redacted goes first.
        holding = max(state.in_force, key=lambda decision: decision.is_text_edited)
        _apply(state, rows[identity], row_of[id(holding)], resolution)
    resolution.conflicts = [str(state) for state in states.values() if state.status == "conflict"]
    by_report = {holding: row for row, holding in resolution.decided.items()}
    resolution.n_decided = len({(row.digest, tuple(holding.codes)) for holding, row in by_report.items()})


def _apply_corrections(codings: Iterable[Coding], resolution: Resolution) -> None:
    by_report = defaultdict(list)
    for coding in codings:
        by_report[coding.name.casefold(), coding.identity.digest].append(coding)
    for rows in by_report.values():
        holding = rows[-1]
        resolution.note_replacement(holding, rows)
        # A row with another key is one whose text was edited in a coded sheet.
        kept = [row for row in rows if (row.codes, row.key) == (holding.codes, holding.key)]
        resolution.dropped |= {row: "corrected" for row in rows if row not in kept}
        resolution.fill_dates(kept, (row.received for row in rows))


def resolve(codings: Sequence[Coding]) -> Resolution:
    """Applies people's decisions, and then the corrections among the user's other rows.

    Args:
        codings: The user's own rows and any others that may be of the same reports, in the order of the files and
            their rows. Each has a text.

    Returns:
        What is to change.
    """
    resolution = Resolution()
    if any(coding.decision for coding in codings):
        _apply_decisions(codings, resolution)
    rest = (row for row in codings if row not in resolution.dropped and row not in resolution.decided)
    _apply_corrections((row for row in rest if row.codes and row.key >= OWN_KEYS), resolution)
    return resolution
