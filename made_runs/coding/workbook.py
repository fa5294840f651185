"""A coded sheet as an Excel workbook: every report, the queue for review, and what a reader must know."""

from collections.abc import Sequence
from datetime import date, datetime, time
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import xlsxwriter

from made_dataset.errors import InputError
from made_dataset.progress import log, progress
from made_dataset.readers.tables import cell_text
from made_dataset.report import clean

from .filing import Neighbour
from .rules import UNCERTAIN
from .sheet import ANNEXES, CodedSheet

MAX_CELL = 32_767  # characters; Excel's limit
MAX_ROWS = 1_048_576  # likewise
MAX_COLUMNS = 16_384  # likewise
_MAX_HEIGHT = 409  # points; likewise
_CUT = " [cut at Excel's limit]"
_LINE_HEIGHT = 15
_MAX_LINES = 7
_MAX_WIDTH = 70
_HEADER = {"bold": True, "text_wrap": True, "valign": "vcenter", "align": "left", "indent": 1, "font_color": "white"}
_CELL = {"valign": "top", "align": "left", "indent": 1, "text_wrap": True, "bottom": 1, "bottom_color": "#D9D9D9"}
_BOOLEAN = _CELL | {"num_format": '"TRUE";"TRUE";"FALSE"'}  # LibreOffice would show 1 and 0
_COLUMN_NOTES = {
    "needs_review": "Whether a person should check the codes; review_reason says why. The sheet 'Review queue' "
    "lists these reports.",
    "no-information codes": "Those that only say that no problem was found, too little is known, or no code fits.",
    "annex_a_..., annex_e_...": "Device problems and clinical signs: the most specific codes that can be filed, the "
    "likeliest first, a line each. Runners-up are the next likeliest.",
    "agreement": "Jaccard: the codes that the input and the model share, as a share of those that either has, counting "
    "the broader codes above them. 1 is full agreement.",
}


def item_text(item: Any) -> str:
    """Returns the text of one item of a cell that holds a list."""
    if isinstance(item, Neighbour):
        return f"{item.id} ({item.similarity:.0%} alike; {', '.join(item.codes)}): {item.text}"
    return "-" if item is None else str(item)


def _text(value: Any) -> str:
    return "\n".join(map(item_text, value)) if isinstance(value, list) else cell_text(value)


def _width(title: str, values: Sequence[Any], is_input: bool) -> int:
    lengths = sorted(len(line) for value in values[:500] for line in _text(value).split("\n"))
    # Terms must not wrap, or they would leave the line of their code.
    usual = lengths[-1 if title.endswith("_terms") else len(lengths) * 9 // 10] if lengths else 0
    if title.endswith("_terms"):
        widest = 85
    elif is_input and usual <= 150:  # of the input's columns, only narratives are worth much room
        widest = 28
    else:
        widest = _MAX_WIDTH
    return max(min(usual + 4, widest), min(len(title) + 5, 26), 9)


class _Book:
    def __init__(self, path: Path) -> None:
        # In memory, since the library's temporary files would put the reports' text elsewhere on the disk.
        self.book = xlsxwriter.Workbook(str(path), {"in_memory": True, "remove_timezone": True})
        self.cut_cells = 0
        styles = {
            "inputs": _HEADER | {"bg_color": "#595959"},
            "added": _HEADER | {"bg_color": "#1F4E79"},
            "cell": _CELL,
            "name": _CELL | {"bold": True},
            "boolean": _BOOLEAN,
            "review": _BOOLEAN | {"bold": True, "bg_color": "#FCE4D6"},
            "accepted": _BOOLEAN | {"bg_color": "#E2EFDA"},
            "date": _CELL | {"num_format": "yyyy-mm-dd"},
            "datetime": _CELL | {"num_format": "yyyy-mm-dd hh:mm"},
        }
        self.styles = {name: self.book.add_format(style) for name, style in styles.items()}

    def _write(self, page: Any, row: int, column: int, value: Any, is_flag: bool) -> None:
        if isinstance(value, bool):
            flag_style = "review" if value else "accepted"
            page.write_boolean(row, column, value, self.styles[flag_style if is_flag else "boolean"])
        elif isinstance(value, int | float) and isfinite(value):
            page.write_number(row, column, value, self.styles["cell"])
        elif isinstance(value, date) and value.year >= 1900:
            has_time = isinstance(value, datetime) and value.time() != time()
            page.write_datetime(row, column, value, self.styles["datetime" if has_time else "date"])
        elif not (text := _text(value)):
            page.write_blank(row, column, None, self.styles["cell"])
        else:
            if len(text) > MAX_CELL:
                self.cut_cells += 1
                text = text[: MAX_CELL - len(_CUT)] + _CUT
            self._write_text(page, row, column, text, "cell")

    def _write_text(self, page: Any, row: int, column: int, text: str, style: str) -> None:
        """Always as a string, so that nothing becomes a formula or a link."""
        if text.startswith("<r>"):  # which the library would take for its own XML
            page.write_rich_string(row, column, text[0], text[1], text[2:], self.styles[style])
        else:
            page.write_string(row, column, text, self.styles[style])

    def add_table(self, name: str, inputs: Sequence[str], added: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        page = self.book.add_worksheet(name)
        titles = [*inputs, *added]
        widths = [
            _width(title, [row[column] for row in rows[:500]], column < len(inputs))
            for column, title in enumerate(titles)
        ]
        for column, (title, width) in enumerate(zip(titles, widths, strict=True)):
            page.set_column(column, column, width)
            self._write_text(page, 0, column, title, "inputs" if column < len(inputs) else "added")
        for number, row in enumerate(progress(rows, f"Writing {name}", unit="row"), 1):
            lines = [
                sum(ceil(len(line) / width) for line in _text(value).split("\n"))
                for value, width in zip(row, widths, strict=True)
            ]
            # Tall enough for every code. A long text shows its beginning, and the rest when it is chosen.
            codes = max(len(value) for value in row if isinstance(value, list))
            page.set_row(number, min(_LINE_HEIGHT * max(min(max(lines), _MAX_LINES), codes, 1) + 3, _MAX_HEIGHT))
            for column, value in enumerate(row):
                self._write(page, number, column, value, titles[column] == "needs_review")
        page.set_row(0, 2 * _LINE_HEIGHT)
        page.repeat_rows(0)
        page.freeze_panes(1, int(widths[0] < 30))
        page.autofilter(0, 0, len(rows), len(titles) - 1)
        page.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        page.hide_gridlines(2)
        page.set_landscape()
        page.fit_to_pages(1, 0)

    def add_about(self, entries: Sequence[tuple[str, str]]) -> None:
        page = self.book.add_worksheet("About")
        page.set_column(0, 0, 24)
        page.set_column(1, 1, 110)
        for number, (name, text) in enumerate(entries):
            page.set_row(number, _LINE_HEIGHT * ceil(len(text) / 105) + 6)
            page.write_string(number, 0, name, self.styles["review" if name == "Warning" else "name"])
            page.write_string(number, 1, text, self.styles["cell"])
        page.hide_gridlines(2)
        page.set_landscape()
        page.fit_to_pages(1, 0)


def _queue(sheet: CodedSheet) -> list[list[Any]]:
    """First those that a rule sends whatever the model thinks, then the most uncertain."""
    waiting = [(number, report) for number, report in enumerate(sheet.reports, 2) if report.needs_review]
    waiting.sort(key=lambda pair: (pair[1].reasons == [UNCERTAIN], -(pair[1].answer.uncertainty or float("inf"))))
    return [
        [
            number,
            report.record.id,
            " ".join(dict.fromkeys(filter(None, map(clean, report.record.report.description_blocks)))),
            report.reasons,
            None if report.answer.uncertainty is None else round(report.answer.uncertainty, 2),
            [code for annex in ANNEXES for code in report.codes[annex]],
            [code for annex in ANNEXES for code in report.runners_up[annex]],
        ]
        for number, report in waiting
    ]


def write_workbook(sheet: CodedSheet, path: Path) -> None:
    """Writes the sheets Reports, Review queue and About. A table past Excel's size is refused."""
    inputs, added, rows = sheet.table()
    # The library would drop what lies beyond, without a word.
    for what, size, limit in (("rows", len(rows) + 1, MAX_ROWS), ("columns", len(inputs) + len(added), MAX_COLUMNS)):
        if size > limit:
            raise InputError(
                f"The coded sheet would have {size:,} {what}, and Excel's limit is {limit:,}. End --out with .csv or "
                f".jsonl, or give fewer {what}."
            )
    book = _Book(path)
    book.add_table("Reports", inputs, added, rows)
    warnings = list(sheet.warnings)
    if book.cut_cells:
        warnings.append(
            f"{book.cut_cells:,} cell(s) are cut at Excel's limit of {MAX_CELL:,} characters. The model got the whole "
            "text."
        )
        log.warning(warnings[-1])
    book.add_table(
        "Review queue",
        ["row in Reports", "id", "text"],
        ["review_reason", "uncertainty", "codes", "runners_up"],
        _queue(sheet),
    )
    notes = {name: text for name, text in _COLUMN_NOTES.items() if name != "agreement" or name in added}
    about = list(sheet.about.items())
    warned = [("Warning", text) for text in warnings]
    book.add_about([*about[:1], *warned, *sheet.findings().items(), *about[1:], *notes.items()])
    try:
        book.book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
