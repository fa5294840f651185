"""Takes people's decisions from coded sheets into the log, and finds what holds for each report."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, as_list, require_not_input
from made_core.progress import log as notes
from made_dataset.parsing.sources import Source, find_files, require_encoding
from made_dataset.reviews.decided import DecidedSheet, find_decisions
from made_dataset.reviews.decision import WITHDRAWN, now
from made_dataset.reviews.log import DecisionLog, open_log
from made_dataset.reviews.merging import Effect, merged
from made_dataset.reviews.migrations import upgraded
from made_dataset.reviews.states import ReportState, report_states
from made_dataset.taxonomy import Taxonomy
from made_dataset.terminology import with_other_annexes

from .audits import audits_of_sheets, audits_of_states
from .doubts import warnings_on
from .final_files import require_writable, write_final_table
from .final_rows import final_reports
from .result import Conflict, Review
from .rows import ReviewedRow, copies

_NOT_OWN = (
    "the decision on this report was logged under another name, or from another file. To withdraw it all the same, "
    'type "settle: withdraw".'
)


def _sheet_name(path: Path, log: Path) -> str:
    """As seen from the log, so that it stays the same for a colleague, and when the whole folder moves."""
    try:
        return Path(os.path.relpath(path.resolve(), log.resolve().parent)).as_posix()
    except ValueError:  # on another drive
        return path.resolve().as_posix()


def _log_decisions(
    sheets: Sequence[DecidedSheet], log: DecisionLog, reviewer: str
) -> tuple[list[ReviewedRow], list[ReportState]]:
    """Appends what is new. Returns the sheets' reports, and the state of each report that the log then holds."""
    reports = [report for sheet in sheets for report in sheet.reports.values()]
    time = now()
    typed = [
        replace(report.decision, reviewer=report.decision.reviewer or reviewer.strip(), decided_at=time)
        for report in reports
    ]
    logged = upgraded([*typed, *log.decisions])[len(typed) :]
    results = merged(typed, logged)
    new = [result.decision for result in results if result.effect is Effect.NEW]
    log.append(new)
    return list(map(ReviewedRow, reports, results)), list(report_states([*logged, *new]).values())


def _all_codes(rows: Sequence[ReviewedRow]) -> Taxonomy:
    """Returns the codes of all the sheets. One that has lost its list of codes has no terms, and so gives way."""
    lists = {id(row.report.taxonomy): row.report.taxonomy for row in rows}
    terms = sorted((item for taxonomy in lists.values() for item in taxonomy.items()), key=lambda item: item[1].term)
    return Taxonomy(dict(terms))


def _changes(rows: Sequence[ReviewedRow]) -> list[str]:
    changes = []
    for report, row in rows:
        new = row.decision
        earlier = [old for old in row.replaced if old.answer not in (new.answer, WITHDRAWN)]
        if earlier:
            changes.append(f"{report.place}: {new.answer} replaces {' and '.join(map(str, earlier))}.")
    return changes


def _conflicts(rows: Sequence[ReviewedRow], states: Sequence[ReportState]) -> list[Conflict]:
    places = {}
    for report, row in sorted(rows, key=lambda pair: bool(pair[1].decision.answer)):
        if row.state.status == "conflict":
            places[row.state.in_force[0].id] = report.place
    return [Conflict(state, places.get(state.in_force[0].id, "")) for state in states if state.status == "conflict"]


def _result(sheets: Sequence[DecidedSheet], rows: Sequence[ReviewedRow], states: Sequence[ReportState]) -> Review:
    mistakes = [mistake for sheet in sheets for mistake in sheet.mistakes]
    mistakes += [f"{report.place}: {_NOT_OWN}" for report, row in rows if row.effect is Effect.NOT_OWN]
    audits = audits_of_sheets(rows)
    so_far = audits_of_states(states, _all_codes(rows)) if audits else {}
    return Review(
        appended=[row.decision for _, row in rows if row.effect is Effect.NEW],
        already_logged=len(copies(row for row in rows if row.merged.effect is Effect.LOGGED)),
        reports=final_reports(sheets, rows),
        changes=_changes(rows),
        conflicts=_conflicts(rows, states),
        mistakes=mistakes,
        audits=audits,
        audits_so_far={
            model: whole
            for model, whole in so_far.items()
            if model in audits and len(whole.jaccards) > len(audits[model].jaccards)
        },
        warnings=warnings_on(sheets, rows),
    )


def review(
    coded: StrPath | Sequence[StrPath],
    log: StrPath,
    *,
    reviewer: str = "",
    encoding: str | None = None,
    out: StrPath | None = None,
    terminology: StrPath | Sequence[StrPath] = (),
) -> Review:
    """Appends the decisions in coded sheets to a log, and gives each report its status and its final codes.

    A row with a mistake is held back and stays open. It is named in `mistakes`, and the other rows are logged.

    Args:
        coded: Files that `made predict` wrote, in which people have decided. Their order does not matter: where two
            people differ on a report, it is in conflict until someone settles it.
        log: The log of decisions, a CSV file. It is created if need be, and its rows are never changed.
        reviewer: Who decided, for the rows that do not say.
        encoding: That of the sheets and the log, where they were saved as text without a byte-order mark.
        out: The final table to write, if any. Its name ends in `.xlsx` or `.csv`.
        terminology: FDA's terminology, for sheets that do not list Annexes B, C, D, F and G. By default it is taken
            from `MADE_TERMINOLOGY` or the cache, and never downloaded.

    Returns:
        The final table's rows, what was appended and what was held back, the conflicts, and the result of the audit.

    Examples:
        >>> review("coded.xlsx", "decisions.csv", reviewer="QA", out="final.xlsx").statuses
    """
    paths = find_files(as_list(coded))
    log = Path(log)
    require_not_input(log, paths)
    if out is not None:
        if Path(out).resolve() == log.resolve():
            raise InputError(f"--out and --log are both {log}. Give the final table another name.")
        require_not_input(Path(out), paths)
        require_writable(Path(out))
    encoding = require_encoding(encoding)
    at_hand = cache(lambda: with_other_annexes(Taxonomy({}), as_list(terminology)).all_annexes)
    sheets = [
        find_decisions(Source(path, name=str(path), encoding=encoding), _sheet_name(path, log), at_hand)
        for path in paths
    ]
    with open_log(log, encoding) as opened:
        rows, states = _log_decisions(sheets, opened, reviewer)
    result = _result(sheets, rows, states)
    for warning in result.warnings:
        notes.warning(warning)
    if out is not None:
        write_final_table(result.reports, _all_codes(rows), Path(out), log)
    return result
