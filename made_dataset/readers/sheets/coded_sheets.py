"""MADE's own output, given back as input. Only what a person decided counts as codes, and never a suggestion."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from made_core.csv_cells import unguard_formula
from made_core.errors import InputError
from made_core.progress import log
from made_dataset.label_cells import AGREE
from made_dataset.parsing.sources import Source
from made_dataset.parsing.tables import Table, column_name, read_tables
from made_dataset.readers.record import Record
from made_dataset.reviews.coded_files import QUEUE_CODES, CodedRow
from made_dataset.reviews.columns import (
    FINAL_CODES,
    FINAL_RECORD,
    MARKS,
    PICKS,
    QUEUE_MARK,
    RECORD,
    SUGGESTED,
    Header,
    made_title,
    own_name,
)
from made_dataset.reviews.decided import DecidedSheet, find_decisions, split_settle, verdict_in
from made_dataset.reviews.decision import Decision, Links, label_codes
from made_dataset.reviews.final_table import is_final, status_of
from made_dataset.reviews.row_record import joined_text
from made_dataset.reviews.typed_codes import is_blank
from made_dataset.taxonomy import CODE

FORMAT = "coded-sheet"

_SUGGESTION = re.compile(
    r"annex[ae](codes|terms|fdanumbers|confidences|runnersup|words)|confidentdisagreement"
    r"|nearesttrainingreports|maderecord|madeterms|final(terms|fdanumbers)"
)
_SIGNS = {*MARKS, FINAL_CODES, "annex_a_confidences", "annex_e_confidences"} - set(SUGGESTED)


def holds_suggestions(titles: Collection[str]) -> bool:
    """Returns whether these are the columns of a coded sheet, its queue or a final table, even if some are gone."""
    if set(map(column_name, (RECORD, QUEUE_MARK, FINAL_RECORD))) & set(map(column_name, titles)):
        return True
    return any(name in titles for name in SUGGESTED) and any(name in titles for name in _SIGNS)


def is_header(names: set[str]) -> bool:
    """Returns whether a row with these column names heads a whole coded sheet."""
    return names.issuperset(map(column_name, MARKS))


def has_own_codes(title: str, titles: Collection[str]) -> bool:
    """Returns whether a column of a table that `holds_suggestions` can be read as codes that the user gave."""
    if made_title(title, titles) != title:
        return True  # the user's own column, which has one of MADE's names
    name = column_name(own_name(title))
    is_of_queue = QUEUE_MARK in titles and title in (QUEUE_CODES, "runners_up", *PICKS.values())
    is_typed = Header(list(titles)).find(FINAL_CODES) == list(titles).index(title)
    return not (is_of_queue or is_typed or _SUGGESTION.fullmatch(name))


def as_typed(cell: str) -> str:
    """Returns a cell of a coded sheet as the user's own sheet had it."""
    return unguard_formula(cell)


def refusal(source: Source) -> InputError:
    """Returns the error for a coded sheet that cannot be read as it was given."""
    return InputError(
        f"{source.name} was written by `made predict`. To learn from its decisions, log them with `made review "
        f"{source.name} --log decisions.csv`, and give that log in its place."
    )


def _without_codes(record: Record) -> None:
    record.report.problems = ()
    record.report.device_problems = ()
    record.report.patient_problems = ()


def _take_decision(record: Record, row: CodedRow, sheet: DecidedSheet) -> None:
    found = sheet.reports.get(row.text(RECORD))
    record.decision = found.decision if found else None
    # Where someone tried to correct the row's own codes, those cannot be trusted either.
    if found.is_held_back if found else not is_blank(row.text(FINAL_CODES)):
        _without_codes(record)
    elif found and label_codes(found.decision.decided_codes):
        _without_codes(record)
        record.report.problems = [("", "; ".join(found.decision.decided_codes))]


def _take_bare_decision(record: Record, row: CodedRow, sheet_name: str) -> None:
    """Without `made_record` the row itself is the report, and its cell is read once there is a terminology."""
    settles, typed = split_settle(row.text(FINAL_CODES))
    if is_blank(typed):
        return
    report = record.report
    text = joined_text(report.description_blocks)
    verdict = verdict_in(typed)
    if not verdict:
        report.decision = typed, tuple(CODE.findall(row.shown_suggestion() or ""))
    record.decision = Decision(
        text=text,
        decided_codes=() if verdict else (typed,),
        verdict=verdict,
        report_id=record.id,
        date=report.date_received,
        source=record.origin,
        links=Links(sheet=sheet_name, settles=settles),
    )


def _take_final_codes(record: Record, row: CodedRow, sheet_name: str) -> None:
    """The codes of a final table's accepted rows are the model's."""
    status = status_of(row)
    if status == "decided":
        _take_bare_decision(record, row, sheet_name)
    elif status in ("conflict", "excluded"):
        _without_codes(record)


def _warn(table: Table, mistakes: Sequence[str], decided: int, rows: int) -> None:
    if mistakes:
        log.warning(f"{len(mistakes):,} row(s) have a mistake, and give no codes. The first is at {mistakes[0]}")
    if decided == rows:
        return
    if is_final(table.titles):
        kind, advice = "is a final table", ""
    else:
        kind = "was written by `made predict`"
        advice = f" To decide a row, type {AGREE} or the right codes in a column {FINAL_CODES}."
    log.warning(
        f"{table.name} {kind}, and a person has decided {decided:,} of its {rows:,} rows. The model's suggestions do "
        f"not count as codes.{advice}"
    )


def with_decisions(records: Iterable[Record], table: Table, source: Source) -> Iterator[Record]:
    """Yields a table's records. Those that a person decided get those codes, in place of any that they had."""
    if not holds_suggestions(table.titles):
        yield from records
        return
    header = Header(table.titles)
    has_records = header.find(RECORD) is not None and header.find(FINAL_CODES) is not None
    # No log calls a file so, and so none takes the sheet for one whose decisions it may replace.
    sheet_name = f"the input {source.short_name}"
    sheet = find_decisions(source, sheet_name) if has_records else None
    rows = 0
    decided = 0
    for record in records:
        row = CodedRow(table.name, record.number, header, table.rows[record.number - 1])
        if is_final(header.titles):
            _take_final_codes(record, row, sheet_name)
        elif sheet is None:
            _take_bare_decision(record, row, sheet_name)
        else:
            _take_decision(record, row, sheet)
        rows += 1
        decided += bool(record.decision and record.decision.answer)
        yield record
    _warn(table, sheet.mistakes if sheet else (), decided, rows)


def is_coded_sheet(source: Source) -> bool:
    """Returns whether a file has a table with all the columns that mark a coded sheet."""
    return bool(read_tables(source, is_header))
