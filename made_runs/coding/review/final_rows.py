"""Works out the final table: one row for each report, with its status and the codes that hold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from made_core.csv_cells import unguard_formula
from made_dataset.parsing.workbooks import Cell
from made_dataset.parsing.xlsx import NumberFormat
from made_dataset.reviews.coded_files import CodedRow
from made_dataset.reviews.columns import FINAL_CODES, RECORD
from made_dataset.reviews.decided import DecidedSheet, SheetReport
from made_dataset.reviews.decision import Decision
from made_dataset.reviews.final_table import FORMAT_VERSION, FinalRecord
from made_dataset.reviews.identity import SHORT
from made_dataset.reviews.merging import Effect
from made_dataset.reviews.states import ReportStatus
from made_dataset.reviews.typed_codes import is_blank

from .rows import ReviewedRow, copies

_QUEUE_COLUMNS = ("id", "text")  # what is left of the user's columns where a file has only the queue
_LOST = f"{RECORD} is empty or has been changed. Restore it from a copy of the coded sheet."
_MISTAKE = "The decision has a mistake, which `made review` names."
_WAITING = {"queued": "It needs review.", "audited": "It was drawn for the audit."}


@dataclass(slots=True)
class FinalReport:
    """A row of the final table.

    Attributes:
        status: `decided` by a person, `accepted` as the model suggested it, `open`, in `conflict`, or `excluded`.
        codes: The final codes, of any annex. Only a decided or an accepted report has some.
        reviewer: Who decided, or who differ. It is empty for an accepted report.
        comment: What they noted.
        note: Why the report is open, in conflict or excluded.
        cells: The row's cells in the user's own columns.
        formats: The formats of the numbers and dates among those, by their column.
        record: The report's id, day of receipt, device and event type, as far as they are known.
        origin: The file and the row that it was coded from.
        model: The model that coded it.
    """

    status: ReportStatus
    codes: tuple[str, ...] = ()
    reviewer: str = ""
    comment: str = ""
    note: str = ""
    cells: dict[str, Cell] = field(default_factory=dict)
    formats: dict[str, NumberFormat] = field(default_factory=dict)
    record: FinalRecord = field(default_factory=lambda: FinalRecord(version=FORMAT_VERSION))
    origin: str = ""
    model: str = ""

    def add_cells(self, row: CodedRow) -> None:
        """Takes a row's cells in those of the user's columns that it does not have yet."""
        for title, column in row.header.own_columns.items():
            if title not in self.cells:
                cell = row.cells[column] if column < len(row.cells) else None
                self.cells[title] = unguard_formula(cell) if row.is_csv and isinstance(cell, str) else cell
                if row.formats and column in row.formats:
                    self.formats[title] = row.formats[column]


def _joined(texts: Iterable[str]) -> str:
    return "; ".join(dict.fromkeys(filter(None, texts)))


def _signed(status: ReportStatus, decisions: Sequence[Decision], note: str = "") -> FinalReport:
    reviewers = _joined(sorted(decision.reviewer for decision in decisions))
    comments = _joined(decision.comment for decision in decisions)
    return FinalReport(status, reviewer=reviewers, comment=comments, note=note)


def _outcome(rows: Sequence[ReviewedRow], damaged: Sequence[CodedRow]) -> FinalReport:
    """Returns what holds for the copies of one row. Where someone tried to say more and failed, nothing holds yet."""
    decision = rows[0].merged.decision
    state = rows[0].merged.state
    status = rows[0].status
    typed = [row.report.decision for row in rows]
    if any(row.report.is_held_back or row.merged.effect is Effect.NOT_OWN for row in rows) or any(
        row.fault or not is_blank(row.text(FINAL_CODES)) for row in damaged
    ):
        return _signed("open", typed, _MISTAKE)
    if status == "excluded":
        verdicts = state.twin_verdicts(decision) or state.in_force
        return _signed(status, verdicts, _joined(verdict.verdict for verdict in verdicts))
    if status == "conflict":
        return _signed(status, state.in_force, " against ".join(dict.fromkeys(map(str, state.in_force))))
    if status == "decided":
        final = _signed(status, state.in_force)
        final.codes = tuple(sorted(state.codes))
        return final
    if (doubt := _joined(row.report.doubt for row in rows)) or status == "open":
        return _signed("open", typed, doubt or _WAITING[decision.status])
    comment = _joined(row.comment for row in typed)
    return FinalReport(status, tuple(sorted(decision.suggested_codes)), comment=comment)


def _fill_cells(final: FinalReport, reports: Sequence[SheetReport], damaged: Sequence[CodedRow]) -> None:
    """The first of the reports gives the cells. The others add columns that only their reviewer has."""
    first = reports[0]
    rows = [row for report in reports for row in report.rows if not row.header.is_queue] or damaged
    if not rows:
        final.cells = dict(zip(_QUEUE_COLUMNS, (first.record.id, first.decision.text), strict=True))
        final.record.text_columns = [_QUEUE_COLUMNS[1]]
        return
    for row in rows:
        final.add_cells(row)
    on_queue = (row.text_blocks(()) for row in first.rows if row.header.is_queue)
    if not first.is_cut and [first.decision.text] in on_queue and first.decision.is_text_edited:
        # It was redacted on the queue, which has all of the text in one cell.
        final.cells |= dict.fromkeys(final.record.text_columns, "")
        final.cells[final.record.text_columns[0]] = first.decision.text


def _final_report(rows: Sequence[ReviewedRow], damaged: Sequence[CodedRow]) -> FinalReport:
    final = _outcome(rows, damaged)
    reports = [row.report for row in rows]
    if len(reports) > 1:
        # An edited text goes first, since it may have been redacted.
        reports.sort(key=lambda own: (own.doubt != "", not own.decision.is_text_edited, own.decision.sheet))
    record = reports[0].record
    final.origin = record.origin
    final.model = record.model
    final.record = FinalRecord(
        version=FORMAT_VERSION,
        id=record.id,
        received=record.received,
        device=record.device,
        event_type=record.event_type,
        text_columns=record.text_columns,
    )
    _fill_cells(final, reports, damaged)
    return final


def _input_place(final: FinalReport) -> tuple[str, int]:
    table, _, number = final.origin.rpartition(", row ")
    return table, int(number) if number.isdecimal() else 0


def _one_coding(finals: Sequence[FinalReport]) -> list[FinalReport]:
    """Of a report that was coded several times, keeps one coding. It is accepted only if all of them agree."""

    def coding(final: FinalReport) -> tuple[str, str]:
        return final.model, _input_place(final)[0]

    ranked = sorted(finals, key=lambda final: (final.status != "accepted", final.status == "open", coding(final)))
    chosen = ranked[-1]
    # Rows with one id and text, in one sheet, are each a row of the user's.
    kept = {final.origin: final for final in ranked if coding(final) == coding(chosen)}
    if chosen.status == "accepted" and len({final.codes for final in finals}) > 1:
        for final in kept.values():
            final.status = "open"
            final.codes = ()
            final.note = "It was coded more than once, and accepted with different codes."
    return list(kept.values())


def _unreadable_rows(sheets: Sequence[DecidedSheet]) -> dict[str, list[CodedRow]]:
    """Returns the rows whose record is lost, by their place in the input. A queue's are also beside the reports."""
    by_origin = defaultdict(list)
    for row in (row for sheet in sheets for row in sheet.unreadable if not row.header.is_queue):
        # With a separator too many, the cells of MADE's columns stand further right.
        shifted = CodedRow(
            row.table, row.number, row.header, row.cells[max(len(row.cells) - len(row.header.titles), 0) :]
        )
        file, number = shifted.text("input_file"), shifted.text("input_row")
        by_origin[f"{file}, row {number}" if number else row.line].append(row)
    return by_origin


def final_reports(sheets: Sequence[DecidedSheet], rows: Sequence[ReviewedRow]) -> list[FinalReport]:
    """Returns a row for each report of some coded sheets, in the order of the input that was coded.

    Args:
        sheets: The coded sheets, which may be copies of each other.
        rows: Their reports, beside the log.
    """
    unreadable = _unreadable_rows(sheets)
    by_report = defaultdict(list)
    for same in copies(rows):
        record = same[0].report.record
        # Without an id, only its place tells a report from another with the same text.
        report = record.id.casefold() or record.origin, record.text_digest[:SHORT]
        by_report[report].append(_final_report(same, unreadable.pop(record.origin, ())))
    finals = [final for codings in by_report.values() for final in _one_coding(codings)]
    for origin, damaged in unreadable.items():
        finals.append(FinalReport("open", note=_MISTAKE if damaged[0].fault else _LOST, origin=origin))
        finals[-1].add_cells(damaged[0])
    return sorted(finals, key=_input_place)
