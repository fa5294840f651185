"""Which codes hold where the input codes one report more than once.

A person's decision changes the codes of its report, and nothing else. A report that is excluded, or on which decisions
are in conflict, is left out. Of the other rows with one id and text, the last holds: that of the later file, or the
lower row.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from made_core.progress import log

from ..report import OWN_KEYS
from .decision import Decision
from .matching import Coding, rows_of_reports
from .merging import Effect, merged
from .states import ReportState, report_states

# Why a row is left out. A merged decision is a row of the log or of a coded sheet whose report has another row.
Reason = Literal["corrected", "merged_decision", "excluded", "in_conflict"]
_SHOWN = 10  # conflicts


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


def _decisions(codings: Sequence[Coding]) -> list[tuple[Decision, Coding]]:
    """Returns the log's decisions, and those that `made review` would add from the coded sheets, each with its row."""
    logged = [(coding.decision, coding) for coding in codings if coding.decision and coding.is_logged]
    typed = []
    for coding in codings:
        if coding.decision and not coding.is_logged:
            codes = tuple(coding.codes) if coding.decision.decided_codes else ()
            typed.append((replace(coding.decision, decided_codes=codes), coding))
    rows = merged([decision for decision, _ in typed], [decision for decision, _ in logged])
    new = [(row.decision, coding) for row, (_, coding) in zip(rows, typed, strict=True) if row.effect is Effect.NEW]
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
    rows = rows_of_reports(states, [coding for coding in codings if not coding.is_logged])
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
