"""The review queue: the sheet of a coded workbook on which people decide."""

from collections.abc import Callable, Sequence
from math import inf

import msgspec
from xlsxwriter.utility import xl_col_to_name
from xlsxwriter.worksheet import Worksheet

from made_dataset.label_cells import AGREE
from made_dataset.reviews.columns import ALSO, COMMENT, FINAL_CODES, PICKS, QUEUE_MARK, RECORD, REVIEWER
from made_dataset.reviews.decision import DUPLICATE, NOT_A_COMPLAINT, device_text

from ..rules.coded_report import SUGGESTED_ANNEXES, CodedReport
from ..rules.fileable import EXCLUSIVE
from ..rules.filing import Code
from ..rules.reasons import alarming_words, urgency
from ..workbook.book import Book
from ..workbook.cells import Column, LazyRows, Link, Marked, Role, Value
from ..workbook.worksheets import MAX_LINES, wrapped_lines
from .table import CodedTable

AUDIT_REASON = "Audit: accepted, and drawn at random"
_GOES_ON = "The text is longer than this row. Click its cell, and read the rest in the formula bar."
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


def _text_width(waiting: Sequence[CodedReport]) -> int:
    """A wider column shows more of a long narrative, and makes the print smaller."""
    lengths = sorted(sum(map(len, report.record.report.description_blocks)) for report in waiting) or [0]
    if lengths[len(lengths) * 3 // 4] > 1_200:
        return 72
    return 54 if lengths[-1] > 200 else 40


def _reasons(report: CodedReport, text_width: int) -> list[str]:
    reasons = [str(reason) for reason in report.reasons] or [AUDIT_REASON]
    # Most texts are far too short to need the estimate.
    is_long = sum(map(len, report.record.report.description_blocks)) > text_width * MAX_LINES / 2
    if is_long and wrapped_lines(report.text, text_width) > MAX_LINES:
        reasons.append(_GOES_ON)
    return [f"• {reason}" for reason in reasons]


def _words(report: CodedReport) -> list[str]:
    return [f"{code.code}: {', '.join(code.words)}" for code in report.suggested if code.words]


def _uncertainty(report: CodedReport) -> float | None:
    return None if report.answer.uncertainty is None else round(report.answer.uncertainty, 2)


def _columns(waiting: Sequence[CodedReport]) -> dict[Column, Callable[[CodedReport], Value]]:
    """Returns the columns between the link and the record, each with what fills it."""
    text_width = _text_width(waiting)
    id_length = max([5, *(len(report.record.id) for report in waiting)])
    needed: dict[Column, Callable[[CodedReport], Value]] = {
        Column("id", Role.OWN, min(id_length + 4, 18)): lambda report: report.record.id,
        Column("text", Role.OWN, text_width): _marked_text,
        Column("review_reason", width=22): lambda report: _reasons(report, text_width),
        Column("codes", width=28): lambda report: _code_lines(report.suggested),
        Column("runners_up", width=32): _runners_up,
        Column(FINAL_CODES, Role.TYPED, 15): lambda _: "",
        **{Column(title, Role.TYPED, 22): lambda _: "" for title in PICKS.values()},
        Column(REVIEWER, Role.TYPED, 13): lambda _: "",
        Column(COMMENT, Role.TYPED, 18): lambda _: "",
    }
    optional: dict[Column, Callable[[CodedReport], Value]] = {
        Column("words", width=60): _words,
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
        "Add other annexes: ok; F26\nEnd with a full stop, and AutoComplete adds nothing.",
    }
    if rows:
        page.data_validation(1, column, rows, column, hint)


def _choices(report: CodedReport, annex: str) -> list[str]:
    """Returns what can be picked in an annex: each suggestion or runner-up alone, and each runner-up as an addition."""
    suggested = report.codes[annex]
    choices = [f"{code.code} {code.term}" for code in (*suggested, *report.runners_up[annex])]
    if suggested and not any(code.code in EXCLUSIVE for code in suggested):
        choices += [f"{ALSO}{code.code} {code.term}" for code in report.runners_up[annex] if code.code not in EXCLUSIVE]
    return choices


def _offer_choices(page: Worksheet, column: int, choices: range, rows: int) -> None:
    """Each row's list is in hidden cells of that row, since a list that belongs to a cell is not sorted with it."""
    first, last = (f"${xl_col_to_name(position)}2" for position in (choices[0], choices[-1]))
    hint = {
        "validate": "list",
        # Only the filled cells, since the list would open at the first empty one.
        "source": f"=OFFSET({first},0,0,1,MAX(1,COUNTA({first}:{last})))",
        "show_error": False,
        "input_title": "Pick from the list",
        "input_message": 'It replaces the suggestions of this annex. With "also", it is added to them.\n'
        "The other annex stays as suggested.",
    }
    page.data_validation(1, column, rows, column, hint)


def add_queue(book: Book, name: str, table: CodedTable, reports_name: str) -> None:
    """Adds the queue, on which the workbook opens unless it is empty. Each row links to the sheet `reports_name`."""
    reports = table.sheet.reports
    order = [index for index, report in enumerate(reports) if report.needs_review or report.audit]
    order.sort(key=lambda index: _place(reports[index]))
    waiting = [reports[index] for index in order]
    fills = _columns(waiting)
    columns = [Column(QUEUE_MARK, Role.OWN, 11), *fills, Column(RECORD, Role.RECORD, 16)]
    titles = [column.title for column in columns]
    choice_columns = {}
    for annex in PICKS:
        count = max((len(report.codes[annex]) + 2 * len(report.runners_up[annex]) for report in waiting), default=0)
        choice_columns[annex] = range(len(columns), len(columns) + count)
        columns += [Column(f"choice {annex}{number + 1}", Role.HIDDEN, 9) for number in range(count)]

    def row(position: int) -> list[Value]:
        index = order[position]
        report = reports[index]
        cells = [Link(reports_name, index + 2), *(fill(report) for fill in fills.values()), table.record_cell(index)]
        for annex, positions in choice_columns.items():
            cells += _choices(report, annex)
            cells += [None] * (positions.stop - len(cells))
        return cells

    # On paper, the lists are of no use, and a decision is written under `final_codes`.
    printed = titles.index(FINAL_CODES) + 1
    page = book.add_table(name, columns, LazyRows(len(order), row), most_lines=MAX_LINES, printed=printed)
    page.set_zoom(_ZOOM)
    offer_answers(page, titles.index(FINAL_CODES), len(order))
    for annex, positions in choice_columns.items():
        if positions:
            _offer_choices(page, titles.index(PICKS[annex]), positions, len(order))
    if order:
        page.activate()
