"""Compares the rows of coded sheets with the log: which decisions are new, and which earlier ones each replaces.

A person replaces only their own decision, unless they settle a conflict. So whichever sheet is logged first, two
people who differ are in conflict.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from ..report import clean
from .decision import DUPLICATE, WITHDRAWN, Decision, new_id
from .states import Identity, ReportState, identities, replaced_ids


class Effect(Enum):
    """What a row of a coded sheet means for the log."""

    NONE = auto()  # it is undecided
    NEW = auto()
    LOGGED = auto()
    OUTDATED = auto()  # it was logged, and has been replaced since: the sheet is an old copy
    CLEARED = auto()  # it is empty, but a decision on it is in force
    NOT_OWN = auto()  # it withdraws a decision of someone else's


@dataclass
class MergedRow:
    """A row of a coded sheet, beside the log.

    Attributes:
        decision: What the row says. If that is new, it is ready to be appended.
        effect: What that means for the log.
        replaced: The decisions that a new one replaces.
        state: Its report's, once all that is new has been appended.
    """

    decision: Decision
    effect: Effect = Effect.NONE
    replaced: Sequence[Decision] = ()
    state: ReportState = field(default_factory=lambda: ReportState(()))


def _row_of(decision: Decision) -> tuple[str, str]:
    """Returns what tells a report's rows apart: the model that coded each, and its place in the input."""
    return decision.model, decision.source


def _is_same_row(first: Decision, second: Decision) -> bool:
    return _row_of(first) == _row_of(second)


def _may_be_same_person(first: Decision, second: Decision) -> bool:
    return first.person == second.person or not first.person or not second.person


def _is_logged_as(row: Decision, logged: Decision) -> bool:
    """A name may be typed or corrected later, and the word that settles may be deleted."""
    if not _is_same_row(row, logged) or row.answer != logged.answer or (row.settles and not logged.settles):
        return False
    is_same_author = _may_be_same_person(row, logged) or row.sheet == logged.sheet
    return is_same_author and clean(row.comment) == clean(logged.comment)


class _Report:
    """One report's rows in the sheets, and its decisions in the log."""

    def __init__(self, identity: Identity, rows: Sequence[MergedRow], before: ReportState) -> None:
        self.identity = identity
        self.rows = rows
        self.before = before
        self.new: list[Decision] = []
        # Rows of one sheet are twins: they have the same id and text.
        self.by_sheet: dict[str, dict[tuple[str, str], Decision]] = defaultdict(dict)
        for row in rows:
            self.by_sheet[row.decision.sheet][_row_of(row.decision)] = row.decision

    def _with(self, new: Sequence[Decision]) -> ReportState:
        logged = self.before.decisions
        replaced = {decision.id for decision in logged if decision.id in self.before.replaced}
        return ReportState([*logged, *new], replaced | replaced_ids(new))

    def _is_in_a_sheet(self, logged: Decision) -> bool:
        copies = (sheet.get(_row_of(logged)) for sheet in self.by_sheet.values())
        return any(_is_logged_as(row, logged) for row in copies if row)

    def _is_own(self, row: Decision, logged: Decision) -> bool:
        """Without a name, a person is known by their file. Older rows of a log do not name that."""
        if _row_of(logged) in self.by_sheet[row.sheet] and not _is_same_row(row, logged):
            return False  # it is about a twin
        if row.person and logged.person:
            return row.person == logged.person
        if logged.sheet:
            return row.sheet == logged.sheet
        return row.person == logged.person and len(self.before.current) == 1 and not self._is_in_a_sheet(logged)

    def _effect(self, row: Decision, own: Sequence[Decision]) -> Effect:
        of_this_cell = [logged for logged in own if logged.sheet == row.sheet and _is_same_row(row, logged)]
        if any(_is_logged_as(row, logged) for logged in of_this_cell or [*self.before.current, *self.new]):
            return Effect.LOGGED
        was_retyped = of_this_cell or any(not logged.sheet and not self._is_in_a_sheet(logged) for logged in own)
        if not was_retyped and any(_is_logged_as(row, logged) for logged in self.before.decisions):
            return Effect.OUTDATED
        if row.verdict == WITHDRAWN and not own and not row.settles:
            return Effect.NOT_OWN if self.before.in_force else Effect.NONE
        return Effect.NEW

    def _settled_by(self, row: Decision) -> list[Decision]:
        """Two people may each settle a conflict unaware of the other. If they differ, that is a conflict again."""
        state = self._with([new for new in self.new if not new.settles])
        about_report = [logged for logged in state.current if logged in state.in_force or _is_same_row(row, logged)]
        return [logged for logged in about_report if state.status == "conflict" or not logged.settles]

    def _linked(self, row: Decision, replaced: Sequence[Decision]) -> Decision:
        replaces = tuple(sorted({logged.id for logged in replaced}))
        # The same decision gets the same id in two logs, so that they can be joined.
        facts = (*self.identity, row.model, row.source, row.answer, row.person, row.comment, row.settles, replaces)
        twins = self.by_sheet[row.sheet].values()
        has_twin = row.verdict == DUPLICATE and any(twin.verdict != DUPLICATE for twin in twins)
        return row.with_links(id=new_id(facts), replaces=replaces, has_twin=has_twin)

    def merge(self) -> None:
        """Sets each row's effect and state."""
        decided = [row for row in self.rows if row.decision.answer]
        # A row that names nobody may be a copy of one that does. A settlement also covers what is new beside it.
        for row in sorted(decided, key=lambda row: (row.decision.settles, not row.decision.person)):
            own = [logged for logged in self.before.current if self._is_own(row.decision, logged)]
            row.effect = self._effect(row.decision, own)
            if row.effect is Effect.NEW:
                settled = self._settled_by(row.decision) if row.decision.settles else []
                row.replaced = list({logged.id: logged for logged in (*own, *settled)}.values())
                row.decision = self._linked(row.decision, row.replaced)
                self.new.append(row.decision)
        state = self._with(self.new)
        for row in self.rows:
            row.state = state
            if row.effect is Effect.OUTDATED and {row.decision.answer} == {held.answer for held in state.in_force}:
                row.effect = Effect.LOGGED
            if not row.decision.answer and any(self._was_cleared(row.decision, held) for held in state.in_force):
                row.effect = Effect.CLEARED

    def _was_cleared(self, row: Decision, logged: Decision) -> bool:
        return _is_same_row(row, logged) and _may_be_same_person(row, logged) and not self._is_in_a_sheet(logged)


def merged(rows: Sequence[Decision], logged: Sequence[Decision]) -> list[MergedRow]:
    """Compares the rows of coded sheets with the decisions that a log holds.

    Args:
        rows: Every row of the sheets, decided or not. The `links` of each name its sheet.
        logged: The log's decisions, `upgraded` together with the rows.

    Returns:
        The outcome for each row, in order.
    """
    found = identities([*rows, *logged])
    results = [MergedRow(row) for row in rows]
    rows_by_report = defaultdict(list)
    logged_by_report = defaultdict(list)
    for identity, result in zip(found, results, strict=False):
        rows_by_report[identity].append(result)
    for identity, decision in zip(found[len(rows) :], logged, strict=True):
        logged_by_report[identity].append(decision)
    replaced = replaced_ids(logged)
    for identity, own_rows in rows_by_report.items():
        _Report(identity, own_rows, ReportState(logged_by_report[identity], replaced)).merge()
    return results
