"""A coded sheet as a workbook to work in: every report, the queue for review, the codes, and the user's own sheets."""

from collections.abc import Callable, Sequence
from itertools import chain, count
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.reviews import code_list
from made_dataset.reviews.columns import COMMENT, FINAL_CODES, QUEUE_MARK, RECORD, REVIEWER, made_title
from made_dataset.reviews.decision import device_text

from ..rules.filing import Code
from ..rules.reasons import alarming_words, urgency
from ..sheet import ANNEXES, CodedReport, CodedSheet
from .cells import Link, Marked
from .own_sheets import workbook_to_keep
from .worksheets import MAX_CELL, Book, is_too_long

MAX_ROWS = 1_048_576  # Excel's limit
MAX_COLUMNS = 16_384  # likewise
AUDIT_REASON = "Audit: accepted, and drawn at random"
HOW_TO_DECIDE = (
    "In final_codes, type ok to agree with the suggested codes, or all the right ones for both annexes, as in "
    '"A0401; E2330". "ok; not A0401; A0404" replaces one. Type duplicate or not a complaint to leave a report out, '
    'withdraw to take back a decision that was logged, and "settle: " before your answer to end a conflict. Excel\'s '
    'AutoComplete may extend what you type to an earlier entry: end with a full stop, as in "ok.", and it cannot. A '
    "row whose final_codes is empty counts as undecided. Add your name under reviewer, save, and run: made review FILE "
    "--log decisions.csv"
)
_WIDTHS = {FINAL_CODES: 22, REVIEWER: 13, COMMENT: 28, RECORD: 16}
# What is needed to decide fits on one screen.
_QUEUE_WIDTHS = {
    QUEUE_MARK: 11,
    "review_reason": 24,
    "codes": 34,
    "runners_up": 42,
    FINAL_CODES: 17,
    REVIEWER: 13,
    COMMENT: 18,
    "words": 24,
    RECORD: 16,
}
# The queue has these columns only if some report fills them.
_OPTIONAL_IN_QUEUE: dict[str, Callable[[CodedReport], object]] = {
    "words": lambda report: any(code.words for code in report.suggested),
    "input_codes": lambda report: report.given,
    "device": lambda report: device_text(report.record.report),
    "event_type": lambda report: report.record.report.event_type,
}
_QUEUE_TEXT_WIDTHS = (36, 56)  # for notes, and for narratives
_QUEUE_LINES = 26  # as many as a row can be tall
_CODE_WIDTHS = {"term": 48, "status": 15, "under": 20, "definition": 80}
_COLUMN_NOTES = {
    "needs_review": "Whether a person should check the codes; review_reason says why. The review queue lists these "
    "reports, and then those of the audit.",
    "audit": "An accepted report that was drawn at random. Decide all of them, and `made review` tells you how good "
    "the accepted reports are.",
    "trained_on": "The model was trained on this report, so its codes say nothing about how good the model is.",
    "no-information codes": "Those that only say that no problem was found, too little is known, or no code fits.",
    "annex_a_..., annex_e_...": "Device problems and clinical signs: the most specific codes that can be filed, the "
    "likeliest first, a line each. Runners-up are the next likeliest. Words are those of the report that speak for a "
    "code.",
    "agreement": "Jaccard: the codes that the input and the model share, as a share of those that either has, counting "
    "the broader codes above them. 1 is full agreement.",
    RECORD: "What `made review` needs to know about the row. Leave it as it is, and sort whole rows.",
}


def _place_in_queue(report: CodedReport) -> tuple[float, float]:
    """By the urgency of the reasons, and then the most uncertain first. The audit comes last, in the input's order."""
    if not report.needs_review:
        return inf, 0
    uncertainty = report.answer.uncertainty
    return urgency(report.reasons), -inf if uncertainty is None else -uncertainty


def _code_lines(codes: Sequence[Code]) -> Marked:
    """A line for each code. Since lines wrap, the code at the start of each stands out."""
    return Marked("\n".join(map(str, codes)), [code.code for code in codes])


def _queue_cells(report: CodedReport) -> dict[str, Any]:
    """Returns the queue's cells after `text`, by their column."""
    uncertainty = report.answer.uncertainty
    runners_up = [code for annex in ANNEXES for code in report.runners_up[annex]]
    return {
        "review_reason": [f"• {reason}" for reason in report.reasons] or [f"• {AUDIT_REASON}"],
        "codes": _code_lines(report.suggested),
        "runners_up": _code_lines([msgspec.structs.replace(code, fda_number=None) for code in runners_up]),
        FINAL_CODES: "",
        REVIEWER: "",
        COMMENT: "",
        "words": [f"{code.code}: {', '.join(code.words)}" for code in report.suggested if code.words],
        "input_codes": report.given,
        "device": device_text(report.record.report),
        "event_type": report.record.report.event_type,
        "uncertainty": None if uncertainty is None else round(uncertainty, 2),
    }


def _marked_text(report: CodedReport) -> Marked:
    """The words that speak for a code stand out, and so do those for which the row does not count as harmless."""
    words = [word for code in report.suggested for word in code.words]
    return Marked(report.text, words, alarming_words(report.reasons))


class _QueueRows(Sequence[list[Any]]):
    """The queue's rows. Each is made when it is asked for, since all of them would double a large sheet's memory."""

    def __init__(self, sheet: CodedSheet, reports_name: str, records: Sequence[str]) -> None:
        self._reports = sheet.reports
        self._reports_name = reports_name
        self._records = records
        self._order = [index for index, report in enumerate(sheet.reports) if report.needs_review or report.audit]
        self._order.sort(key=lambda index: _place_in_queue(sheet.reports[index]))
        self.waiting = [sheet.reports[index] for index in self._order]
        unused = {title for title, has_value in _OPTIONAL_IN_QUEUE.items() if not any(map(has_value, self.waiting))}
        self.added = [title for title in _queue_cells(sheet.reports[0]) if title not in unused]

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, position: Any) -> Any:
        index = self._order[position]
        report = self._reports[index]
        cells = _queue_cells(report)
        link = Link(self._reports_name, index + 2)
        return [link, report.record.id, _marked_text(report), *map(cells.get, self.added), self._records[index]]


def _add_queue(book: Book, name: str, rows: _QueueRows) -> None:
    has_narratives = any(len(report.text) > 200 for report in rows.waiting)
    widths = _QUEUE_WIDTHS | {"text": _QUEUE_TEXT_WIDTHS[has_narratives]}
    book.add_table(name, [QUEUE_MARK, "id", "text"], [*rows.added, RECORD], rows, widths, _QUEUE_LINES, zoom=85)


def _about(sheet: CodedSheet, warnings: Sequence[str], added: Sequence[str]) -> list[tuple[str, str]]:
    about = list(sheet.about.items())
    where = (
        "Work down the review queue, or beside the reports. In its texts, blue words speak for a suggested code, and "
        "red ones tell of harm or are not known to be harmless. Look other codes up with the filters of the list "
        "of codes."
    )
    notes = [(name, text) for name, text in _COLUMN_NOTES.items() if name != "agreement" or name in added]
    return [
        *about[:1],
        *(("Warning", text) for text in warnings),
        ("Where to work", where),
        ("Deciding", HOW_TO_DECIDE),
        *sheet.findings().items(),
        *about[1:],
        *notes,
    ]


def _free_name(name: str, taken: Sequence[str]) -> str:
    """The user's sheets keep their names, since their formulas use them."""
    folded = {other.casefold() for other in taken}
    candidates = chain([name, f"{name} (MADE)"], (f"{name} (MADE {n})" for n in count(2)))
    return next(candidate for candidate in candidates if candidate.casefold() not in folded)


def _require_room(rows: int, columns: int) -> None:
    """The library would drop what lies beyond Excel's limits, without a word."""
    for what, size, limit in (("rows", rows, MAX_ROWS), ("columns", columns, MAX_COLUMNS)):
        if size > limit:
            raise InputError(
                f"The coded sheet would have {size:,} {what}, and Excel's limit is {limit:,}. End --out with .csv or "
                f".jsonl, or give fewer {what}."
            )


def write_workbook(sheet: CodedSheet, path: Path) -> None:
    """Writes the sheets Reports, Review queue, About and Codes, and after them those of the input's workbook.

    Args:
        sheet: The coded reports. Its notes gain one on what is kept of the input's workbook.
        path: The file to write. A table past Excel's size is refused.
    """
    inputs, added, rows = sheet.table()
    _require_room(len(rows) + 1, len(inputs) + len(added))
    own, note = workbook_to_keep(sheet)
    if note:
        sheet.notes["Your workbook"] = note
    warnings = list(sheet.warnings)
    if cut := sum(isinstance(cell, str) and is_too_long(cell) for row in rows for cell in row):
        warnings.append(
            f"{cut:,} cell(s) are cut at Excel's limit of {MAX_CELL:,} characters. The model got the whole text."
        )
        log.warning(warnings[-1])

    book = Book(path, own)
    titles = dict.fromkeys(title for report in sheet.reports for title in report.record.cells)
    columns = {title: column for column, title in enumerate(titles)}
    for row, report in zip(rows, sheet.reports, strict=True):
        for title, number_format in report.record.formats:
            row[columns[title]] = book.formatted(row[columns[title]], number_format)
    taken = own.sheet_names if own else []
    reports, queue, about, codes = (_free_name(name, taken) for name in ("Reports", "Review queue", "About", "Codes"))
    book.add_table(reports, inputs, added, rows, _WIDTHS)
    record_column = len(inputs) + added.index(made_title(RECORD, added))
    _add_queue(book, queue, _QueueRows(sheet, reports, [row[record_column] for row in rows]))
    book.add_notes(about, _about(sheet, warnings, added))
    book.add_table(codes, [], code_list.COLUMNS, code_list.code_rows(sheet.terminology()), _CODE_WIDTHS)
    book.close()
