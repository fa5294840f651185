"""`made review`: takes people's decisions from coded sheets into the log."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from made_dataset.decision_log import Decision, latest, now, open_log
from made_dataset.decoding import require_encoding
from made_dataset.errors import InputError
from made_dataset.files import StrPath, as_list, require_not_input
from made_dataset.progress import log as notes
from made_dataset.readers.sources import find_files

from .audit import AuditResult, audit_result
from .decided import DecidedRow, Found, find_decisions

_LISTED = 20  # mistakes or conflicts; the others are counted


@dataclass
class Conflict:
    """Two decisions that give one report different codes.

    Attributes:
        place: The cell of a sheet that one of them is in.
        holds: The newer one, which a model will learn from.
        overruled: The older one. It stays in the log.
    """

    place: str
    holds: Decision
    overruled: Decision

    def __str__(self) -> str:
        def told(decision: Decision) -> str:
            return f"{'; '.join(decision.decided_codes)} ({decision.reviewer or 'no reviewer'})"

        report = f"report {self.holds.report_id}" if self.holds.report_id else repr(self.holds.text[:40])
        return f"{self.place}, {report}: the newer {told(self.holds)} holds, in place of {told(self.overruled)}."


@dataclass
class Review:
    """What `review` did.

    Attributes:
        appended: The decisions that are new in the log.
        already_logged: How many others it held before.
        waiting: How many rows of the queue, the audit included, are still undecided.
        conflicts: The decisions in the sheets that differ from another about the same report.
        audits: How the accepted rows did in the audit of these sheets, by model.
        audits_so_far: The same over the whole log, where that holds more.
        warnings: What was logged, or not, but may be unintended.
    """

    appended: list[Decision]
    already_logged: int
    waiting: int
    conflicts: list[Conflict]
    audits: dict[str, AuditResult]
    audits_so_far: dict[str, AuditResult]
    warnings: list[str]

    def _decisions(self) -> str:
        text = f"{len(self.appended):,} new"
        if self.appended:
            agreed = sum(set(new.decided_codes) == set(new.suggested_codes) for new in self.appended)
            text += f", of which {agreed:,} agree with the suggestion"
        if self.already_logged:
            text += f"; {self.already_logged:,} already logged"
        return f"{text}. {self.waiting:,} row(s) of the queue are undecided."

    def findings(self) -> dict[str, str]:
        """Returns the summary that `made review` prints, by heading."""
        found = {"Decisions": self._decisions()}
        if self.conflicts:
            found["Conflicts"] = (
                f"{len(self.conflicts):,}. The log keeps both sides. To go back to an older decision, log it again "
                f"with a new comment.{_listed(self.conflicts)}"
            )
        for model, audit in self.audits.items():
            heading = "Audit" if len(self.audits) == 1 else f"Audit of {model}"
            found[heading] = str(audit)
            if model in self.audits_so_far:
                found[f"{heading}, whole log"] = str(self.audits_so_far[model])
        return found


def _listed(items: Sequence[object]) -> str:
    more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
    return "".join(f"\n  {item}" for item in [*items[:_LISTED], *more])


def _substance(decision: Decision) -> Hashable:
    """Returns what two loggings of one decision share, but for the reviewer, whom --reviewer may have named."""
    codes = frozenset(decision.decided_codes)
    return decision.key, decision.date, codes, " ".join(decision.comment.split()), decision.model


def _not_yet_logged(rows: Sequence[DecidedRow], logged: Sequence[Decision]) -> list[DecidedRow]:
    """Each row of the log answers for one row of the sheets, since two reports without ids may read the same."""
    reviewers: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for decision in logged:
        reviewers[_substance(decision)][decision.reviewer] += 1
    is_logged = set()
    # A row that names nobody matches any reviewer, so those that name one choose first.
    for index, row in sorted(enumerate(rows), key=lambda pair: not pair[1].decision.reviewer):
        unmatched = +reviewers[_substance(row.decision)]
        name = row.decision.reviewer or next(iter(unmatched), "")
        if unmatched[name]:
            reviewers[_substance(row.decision)][name] -= 1
            is_logged.add(index)
    return [row for index, row in enumerate(rows) if index not in is_logged]


def _conflicts(rows: Sequence[DecidedRow], new: Sequence[DecidedRow], logged: Sequence[Decision]) -> list[Conflict]:
    holding = latest(logged)
    conflicts = []
    fresh = set(map(id, new))
    for row in rows:
        current = holding.get(row.decision.key)
        if id(row) not in fresh and current and set(current.decided_codes) != set(row.decision.decided_codes):
            conflicts.append(Conflict(row.place, holds=current, overruled=row.decision))
    for row in new:
        current = holding.get(row.decision.key)
        if current and set(current.decided_codes) != set(row.decision.decided_codes):
            conflicts.append(Conflict(row.place, holds=row.decision, overruled=current))
        holding[row.decision.key] = row.decision
    return conflicts


def _audits(found: Found, logged: Sequence[Decision]) -> tuple[dict[str, AuditResult], dict[str, AuditResult]]:
    """Returns, by model, the audit of these sheets, and that of the whole log where it is larger."""
    by_row = {row.record: row for row in found.decided if row.decision.status == "audited"}
    drawn = defaultdict(list)
    for record in found.records.values():
        if record.status == "audited":
            drawn[record.model].append(record)
    audits = {}
    so_far = {}
    for model, records in drawn.items():
        rows = [row for row in by_row.values() if row.decision.model == model]
        if not rows:
            audits[model] = AuditResult(len(records), [])
            continue
        promises = {record.promise for record in records}
        promise = promises.pop() if len(promises) == 1 else None
        audits[model] = audit_result([row.decision for row in rows], rows[0].taxonomy, len(records), promise)
        history = latest(old for old in logged if old.status == "audited" and old.model == model)
        if len(history) > len(rows):
            so_far[model] = audit_result(list(history.values()), rows[0].taxonomy)
    return audits, so_far


def _warnings(found: Found, appended: Sequence[Decision]) -> list[str]:
    warnings = []
    for doubt, places in found.doubts.items():
        warnings.append(f"{len(places):,} row(s) {doubt}. The first is at {places[0]}.")
    if unnamed := sum(not decision.reviewer for decision in appended):
        warnings.append(
            f"{unnamed:,} new decision(s) name no reviewer. --reviewer NAME fills that in as they are logged."
        )
    return warnings


def review(
    coded: StrPath | Sequence[StrPath], log: StrPath, *, reviewer: str = "", encoding: str | None = None
) -> Review:
    """Appends the decisions in coded sheets to a log. If any cell is mistyped, nothing is appended.

    Args:
        coded: Files that `made predict` wrote, in which people have filled in `final_codes`. Where two of them differ
            on a report, the later one holds.
        log: The log of decisions, a CSV file. It is created if need be, and its rows are never changed.
        reviewer: Who decided, for the rows that do not say.
        encoding: That of a sheet which was saved as text, but not in Unicode.

    Returns:
        What was appended, the conflicts, and the result of the audit.

    Examples:
        >>> review("coded.xlsx", "decisions.csv", reviewer="QA").findings()
    """
    paths = find_files(as_list(coded))
    require_not_input(Path(log), paths)
    require_encoding(encoding)
    found = find_decisions(paths, encoding or "")
    if found.mistakes:
        raise InputError(
            f"Nothing was logged. Mend {len(found.mistakes):,} cell(s), save, and run this again:"
            f"{_listed(found.mistakes)}"
        )
    # A copy of a sheet holds the same decisions, not further ones.
    rows = list({(row.record, row.decision): row for row in found.decided}.values())
    with open_log(log) as decisions:
        new = _not_yet_logged(rows, decisions.decisions)
        # Stamped under the lock, so that what is appended last is also the newest.
        time = max([now(), *(old.decided_at for old in decisions.decisions)])
        for row in new:
            row.decision = replace(row.decision, reviewer=row.decision.reviewer or reviewer.strip(), decided_at=time)
        conflicts = _conflicts(rows, new, decisions.decisions)
        appended = [row.decision for row in new]
        decisions.append(appended)
        audits, audits_so_far = _audits(found, decisions.decisions)
    queued = {cell for cell, record in found.records.items() if record.status != "accepted"}
    waiting = len(queued - {row.record for row in rows})
    result = Review(
        appended, len(rows) - len(new), waiting, conflicts, audits, audits_so_far, _warnings(found, appended)
    )
    for warning in result.warnings:
        notes.warning(warning)
    return result
