"""`made review`: takes people's decisions from coded sheets into the log."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from made_core.files import StrPath, as_list, require_not_input
from made_core.progress import log as notes
from made_dataset.parsing.sources import Source, find_files, require_encoding
from made_dataset.report import clean
from made_dataset.reviews.columns import FINAL_CODES
from made_dataset.reviews.decided import DecidedSheet, SheetReport, find_decisions
from made_dataset.reviews.decision import WITHDRAWN, Decision, now
from made_dataset.reviews.log import open_log
from made_dataset.reviews.merging import Effect, MergedRow, merged
from made_dataset.reviews.states import ReportState, ReportStatus, report_states
from made_dataset.reviews.typed_codes import completion_note
from made_dataset.taxonomy import DEVICE, PATIENT, Taxonomy

from .audit import AuditResult, audit_result
from .rules.fileable import EXCLUSIVE

_LISTED = 20  # mistakes, changes or conflicts; the others are counted
_BEGUN = f"have a reviewer, a comment or edited suggestions but no {FINAL_CODES}, and so are not logged"
_CLEARED = (
    f"have nothing under {FINAL_CODES}, but a logged decision on them stays in force. To take one back, type withdraw"
)
_OUTDATED = (
    "have a decision that was replaced since, and so change nothing: the sheet may be an old copy. To go back to such "
    'a decision, type "settle: " before it'
)
_EDITED_TEXT = (
    "have a text that was edited after coding, and are logged with the text as it is now. A build that also has the "
    "original keeps that text, and changes only its codes"
)
_EDITED_LATE = (
    "have a text that was edited after it was logged. The log keeps the earlier text, until you edit it there"
)
_CUT_TEXT = (
    "have a text that was cut at Excel's limit, and are logged with that much. A build that has it whole keeps it"
)
_NOT_TO_FILE = "have a code that is retired or not selectable. They are logged, but could not be filed"
_CONTRADICTION = (
    f'have a code that says "nothing found" or "nothing known" ({", ".join(sorted(EXCLUSIVE))}) beside another of its '
    "annex. They are logged, but could not be filed"
)
_ONE_ANNEX = f"have codes of one annex only, though both were suggested. {FINAL_CODES} counts as the whole answer"
_NOT_OWN = (
    "the decision on this report was logged under another name, or from another file. To withdraw it all the same, "
    'type "settle: withdraw".'
)

_Row = tuple[SheetReport, MergedRow]


@dataclass
class Conflict:
    """A report on which decisions differ.

    Attributes:
        state: Its decisions.
        place: Where it can be settled, if one of the sheets has it.
    """

    state: ReportState
    place: str = ""

    def __str__(self) -> str:
        return f"{self.state}; see {self.place}" if self.place else str(self.state)


@dataclass
class Review:
    """What `review` did.

    Attributes:
        appended: The decisions that are new in the log.
        already_logged: How many others it held before.
        statuses: How many of the sheets' reports are decided, accepted, open, in conflict and excluded.
        changes: A sentence on each new decision that replaces an earlier one.
        conflicts: The reports of the whole log whose decisions are in conflict. No model learns from them.
        mistakes: A sentence on each row that was held back, with its cell.
        audits: How the accepted rows did in the audit of these sheets, by model.
        audits_so_far: The same over the whole log, where that holds more.
        warnings: What was logged, or not, but may be unintended.
    """

    appended: list[Decision]
    already_logged: int
    statuses: Counter[ReportStatus]
    changes: list[str]
    conflicts: list[Conflict]
    mistakes: list[str]
    audits: dict[str, AuditResult]
    audits_so_far: dict[str, AuditResult]
    warnings: list[str]

    @property
    def waiting(self) -> int:
        """How many rows of the queue, the audit included, are still undecided."""
        return self.statuses["open"]

    def _decisions(self) -> str:
        text = f"{len(self.appended):,} new"
        if self.appended:
            agreed = sum(
                not new.verdict and set(new.decided_codes) == set(new.suggested_codes) for new in self.appended
            )
            text += f", of which {agreed:,} agree with the suggestion"
        if self.already_logged:
            text += f"; {self.already_logged:,} already logged"
        text += f". {self.waiting:,} row(s) of the queue are undecided."
        if excluded := self.statuses["excluded"]:
            text += f" {excluded:,} are left out, as duplicates or as no complaints."
        return text

    def findings(self) -> dict[str, str]:
        """Returns the summary that `made review` prints, by heading."""
        found = {"Decisions": self._decisions()}
        if self.changes:
            found["Changed"] = f"{len(self.changes):,}. The log keeps what they replace.{_listed(self.changes)}"
        if self.conflicts:
            found["Conflicts"] = (
                f'{len(self.conflicts):,} open, and no model learns from those reports. To end one, type "settle: " '
                f"and the right answer under {FINAL_CODES}, and run this again. If you have settled it before, also "
                f"change your comment.{_listed(self.conflicts)}"
            )
        for model, audit in self.audits.items():
            heading = "Audit" if len(self.audits) == 1 else f"Audit of {model}"
            found[heading] = str(audit)
            if model in self.audits_so_far:
                found[f"{heading}, whole log"] = str(self.audits_so_far[model])
        return found

    def held_back(self) -> str:
        """Returns the message on the mistakes, or "" if there are none."""
        if not self.mistakes:
            return ""
        return (
            f"{len(self.mistakes):,} row(s) were held back, and all others were logged. Fix these, save, and run this "
            f"again:{_listed(self.mistakes)}"
        )


def _listed(items: Sequence[object]) -> str:
    more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return "".join(f"\n  {item}" for item in [*items[:_LISTED], *more])


def _sheet_name(path: Path, log: Path) -> str:
    """As seen from the log, so that it stays the same for a colleague, and when the whole folder moves."""
    try:
        return Path(os.path.relpath(path.resolve(), log.resolve().parent)).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()


def _distinct(rows: Sequence[_Row]) -> list[_Row]:
    """Returns one row for each that was coded, however many copies of its sheet there are."""
    return list({msgspec.json.encode(report.record): (report, row) for report, row in rows}.values())


def _doubts_of_codes(decision: Decision, taxonomy: Taxonomy) -> Iterator[str]:
    codes = decision.decided_codes
    if any(taxonomy[code].retired or not taxonomy[code].selectable for code in codes if code in taxonomy):
        yield _NOT_TO_FILE
    if any(other != code and other[0] == code[0] for code in EXCLUSIVE.intersection(codes) for other in codes):
        yield _CONTRADICTION
    if len({code[0] for code in codes}) == 1 and {code[0] for code in decision.suggested_codes} == {DEVICE, PATIENT}:
        yield _ONE_ANNEX


def _doubts(report: SheetReport, row: MergedRow) -> Iterator[str]:
    decision = row.decision
    if row.effect is Effect.NEW:
        if decision.is_text_edited:
            yield _CUT_TEXT if report.is_cut else _EDITED_TEXT
        yield from _doubts_of_codes(decision, report.taxonomy)
    elif row.effect is Effect.LOGGED:
        if decision.is_text_edited and decision.text not in (clean(logged.text) for logged in row.state.decisions):
            yield _EDITED_LATE
    elif row.effect is Effect.OUTDATED:
        yield _OUTDATED
    elif row.effect is Effect.CLEARED and not report.is_held_back:
        yield _CLEARED
    elif report.is_begun and not row.state.in_force:
        yield _BEGUN


def _warnings(sheets: Sequence[DecidedSheet], rows: Sequence[_Row], appended: Sequence[Decision]) -> list[str]:
    places = defaultdict(list)
    for report, row in rows:
        for doubt in _doubts(report, row):
            places[doubt].append(report.place)
    warnings = [f"{len(found):,} row(s) {doubt}. The first is at {found[0]}." for doubt, found in places.items()]
    new_places = {report.place for report, row in rows if row.effect is Effect.NEW}
    columns = (cells for sheet in sheets for cells in sheet.typed.values() if not new_places.isdisjoint(cells))
    warnings += filter(None, map(completion_note, columns))
    if unnamed := sum(not decision.reviewer for decision in appended):
        warnings.append(
            f"{unnamed:,} new decision(s) name no reviewer. --reviewer NAME fills that in as they are logged."
        )
    return warnings


def _changes(rows: Sequence[_Row]) -> list[str]:
    changes = []
    for report, row in rows:
        new = row.decision
        earlier = [old for old in row.replaced if old.answer not in (new.answer, WITHDRAWN)]
        if earlier:
            changes.append(f"{report.place}: {new.answer} replaces {' and '.join(map(str, earlier))}.")
    return changes


def _conflicts(rows: Sequence[_Row], states: Sequence[ReportState]) -> list[Conflict]:
    places = {}
    for report, row in sorted(rows, key=lambda pair: bool(pair[1].decision.answer)):
        if row.state.status == "conflict":
            places[row.state.in_force[0].id] = report.place
    return [Conflict(state, places.get(state.in_force[0].id, "")) for state in states if state.status == "conflict"]


def _audits(
    rows: Sequence[_Row], states: Sequence[ReportState]
) -> tuple[dict[str, AuditResult], dict[str, AuditResult]]:
    """Returns, by model, the audit of these sheets, and that of the whole log where it is larger."""
    drawn = defaultdict(list)
    for report, row in _distinct(rows):
        if report.record.status == "audited":
            drawn[report.record.model].append((report, row))
    audits = {}
    so_far = {}
    for model, sample in drawn.items():
        taxonomy = sample[0][0].taxonomy
        audit = audits[model] = audit_result([(row.decision, row.state) for _, row in sample], taxonomy)
        promises = {(report.record.promise, report.record.exact_promise) for report, _ in sample}
        if len(promises) == 1:
            audit.promise, audit.exact_promise = promises.pop()
        history = [
            (old, state)
            for state in states
            for old in [old for old in state.decisions if (old.status, old.model) == ("audited", model)][:1]
        ]
        whole = audit_result(history, taxonomy)
        if len(whole.jaccards) > len(audit.jaccards):
            so_far[model] = replace(whole, drawn=None)
    return audits, so_far


def review(
    coded: StrPath | Sequence[StrPath], log: StrPath, *, reviewer: str = "", encoding: str | None = None
) -> Review:
    """Appends the decisions in coded sheets to a log. A row with a mistake is held back, and named in `mistakes`.

    Args:
        coded: Files that `made predict` wrote, in which people have filled in `final_codes`. Their order does not
            matter: where two people differ on a report, it is in conflict until someone settles it.
        log: The log of decisions, a CSV file. It is created if need be, and its rows are never changed.
        reviewer: Who decided, for the rows that do not say.
        encoding: That of the sheets and the log, where they were saved as text without a byte-order mark.

    Returns:
        What was appended and what was held back, the conflicts, and the result of the audit.

    Examples:
        >>> review("coded.xlsx", "decisions.csv", reviewer="QA").findings()
    """
    paths = find_files(as_list(coded))
    require_not_input(Path(log), paths)
    encoding = require_encoding(encoding)
    sheets = [
        find_decisions(Source(path, name=str(path), encoding=encoding), _sheet_name(path, Path(log))) for path in paths
    ]
    reports = [report for sheet in sheets for report in sheet.reports.values()]
    time = now()
    typed = [
        replace(report.decision, reviewer=report.decision.reviewer or reviewer.strip(), decided_at=time)
        for report in reports
    ]
    with open_log(log, encoding) as logged:
        rows = list(zip(reports, merged(typed, logged.decisions), strict=True))
        appended = [row.decision for _, row in rows if row.effect is Effect.NEW]
        logged.append(appended)
        states = list(report_states(logged.decisions).values())

    mistakes = [mistake for sheet in sheets for mistake in sheet.mistakes]
    mistakes += [f"{report.place}: {_NOT_OWN}" for report, row in rows if row.effect is Effect.NOT_OWN]
    repeated = [(report, row) for report, row in rows if row.effect is Effect.LOGGED]
    audits, audits_so_far = _audits(rows, states)
    result = Review(
        appended=appended,
        already_logged=len(_distinct(repeated)),
        statuses=Counter(row.state.status_of(row.decision) for _, row in _distinct(rows)),
        changes=_changes(rows),
        conflicts=_conflicts(rows, states),
        mistakes=mistakes,
        audits=audits,
        audits_so_far=audits_so_far,
        warnings=_warnings(sheets, rows, appended),
    )
    for warning in result.warnings:
        notes.warning(warning)
    return result
