"""The review queue: the sheet of a coded workbook on which people decide."""

from collections.abc import Callable, Sequence
from math import inf

import msgspec
from xlsxwriter.worksheet import Worksheet

from made_dataset.label_cells import AGREE
from made_dataset.reviews.columns import COMMENT, FINAL_CODES, QUEUE_MARK, RECORD, REVIEWER
from made_dataset.reviews.decision import DUPLICATE, NOT_A_COMPLAINT, device_text

from ..rules.coded_report import SUGGESTED_ANNEXES, CodedReport
from ..rules.filing import Code
from ..rules.reasons import alarming_words, urgency
from ..workbook.book import Book
from ..workbook.cells import Column, LazyRows, Link, Marked, Role, Value
from ..workbook.worksheets import MAX_LINES
from .table import CodedTable

AUDIT_REASON = "Audit: accepted, and drawn at random"
_TEXT_WIDTHS = (36, 56)  # for notes, and for narratives
_ZOOM = 85  # percent, at which all that is needed to decide fits on one screen


def _code_lines(codes: Sequence[Code]) -> Marked:
    """A line for each code. Since lines wrap, the code at the start of each stands out."""
    return Marked("\n".join(map(str, codes)), [code.code for code in codes])


def _runners_up(report: CodedReport) -> Marked:
    codes = (code for annex in SUGGESTED_ANNEXES for code in report.runners_up[annex])
    return _code_lines([msgspec.structs.replace(code, fda_number=None) for code in codes])


def _marked_text(report: CodedReport) -> Marked:
    """The words that speak for a code stand out, and so do those for which the row does not count as harmless."""
    words = [word for code in report.suggested for word in code.words]
    return Marked(report.text, words, alarming_words(report.reasons))


def _reasons(report: CodedReport) -> list[str]:
    return [f"• {reason}" for reason in report.reasons] or [f"• {AUDIT_REASON}"]


def _words(report: CodedReport) -> list[str]:
    return [f"{code.code}: {', '.join(code.words)}" for code in report.suggested if code.words]


def _uncertainty(report: CodedReport) -> float | None:
    return None if report.answer.uncertainty is None else round(report.answer.uncertainty, 2)


def _columns(waiting: Sequence[CodedReport]) -> dict[Column, Callable[[CodedReport], Value]]:
    """Returns the columns between the link and the record, each with what fills it."""
    has_narratives = any(len(report.text) > 200 for report in waiting)
    needed: dict[Column, Callable[[CodedReport], Value]] = {
        Column("id", Role.OWN): lambda report: report.record.id,
        Column("text", Role.OWN, _TEXT_WIDTHS[has_narratives]): _marked_text,
        Column("review_reason", width=24): _reasons,
        Column("codes", width=34): lambda report: _code_lines(report.suggested),
        Column("runners_up", width=42): _runners_up,
        Column(FINAL_CODES, Role.TYPED, 17): lambda _: "",
        Column(REVIEWER, Role.TYPED, 13): lambda _: "",
        Column(COMMENT, Role.TYPED, 18): lambda _: "",
    }
    optional: dict[Column, Callable[[CodedReport], Value]] = {
        Column("words", width=24): _words,
        Column("input_codes"): lambda report: report.given,
        Column("device"): lambda report: device_text(report.record.report),
        Column("event_type"): lambda report: report.record.report.event_type,
    }
    filled = {column: fill for column, fill in optional.items() if any(map(fill, waiting))}
    return needed | filled | {Column("uncertainty"): _uncertainty}


def _place(report: CodedReport) -> tuple[float, float]:
    """By the urgency of the reasons, and then the most uncertain first. The audit comes last, in the input's order."""
    if not report.needs_review:
        return inf, 0
    uncertainty = report.answer.uncertainty
    return urgency(report.reasons), -inf if uncertainty is None else -uncertainty


def offer_answers(page: Worksheet, column: int, rows: int) -> None:
    """Gives a column of `final_codes` its list and its hint. Anything else may still be typed."""
    hint = {
        "validate": "list",
        "source": [AGREE, DUPLICATE, NOT_A_COMPLAINT],
        "show_error": False,
        "input_title": "Your decision",
        "input_message": "ok to agree, or all the codes: A0401; E2330\nOr amend: ok; not A0401; A0404\n"
        "End with a full stop, and AutoComplete adds nothing.",
    }
    if rows:
        page.data_validation(1, column, rows, column, hint)


def add_queue(book: Book, name: str, table: CodedTable, reports_name: str) -> None:
    """Adds the queue. Each row links to its own on the sheet `reports_name`."""
    reports = table.sheet.reports
    order = [index for index, report in enumerate(reports) if report.needs_review or report.audit]
    order.sort(key=lambda index: _place(reports[index]))
    fills = _columns([reports[index] for index in order])

    def row(position: int) -> list[Value]:
        index = order[position]
        cells = [fill(reports[index]) for fill in fills.values()]
        return [Link(reports_name, index + 2), *cells, table.record_cell(index)]

    columns = [Column(QUEUE_MARK, Role.OWN, 11), *fills, Column(RECORD, Role.RECORD, 16)]
    page = book.add_table(name, columns, LazyRows(len(order), row), most_lines=MAX_LINES, printed=len(columns) - 1)
    page.set_zoom(_ZOOM)
    offer_answers(page, [column.title for column in columns].index(FINAL_CODES), len(order))
