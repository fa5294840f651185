"""The columns of a coded sheet, which `made predict` writes.

A table is a coded sheet if its header has all of `MARKS`, spelled exactly. Where the input has a column with one of
MADE's names, the user's keeps it, and MADE's gets `SUFFIX`. One that differs only in case or spacing, such as
"Comment", is no clash. So look MADE's columns up with `Header`.

In a workbook, the coded sheet stands beside the user's own, untouched sheets, which hold the same reports. A reader
takes only the coded one (`without_originals`). Decisions may also be typed on the review queue.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from ..parsing.tables import Table, column_name, distinct_titles
from ..taxonomy import DEVICE, PATIENT

FINAL_CODES = "final_codes"
REVIEWER = "reviewer"
COMMENT = "comment"
TYPED = (FINAL_CODES, REVIEWER, COMMENT)  # the columns that people fill in
REPORT_TEXT = "report_text"  # only where the text is no whole cell of the input
SUGGESTED = ("annex_a_codes", "annex_e_codes")
# What `made review` must know about the row, as JSON. It is the same on the queue, and in no other row.
RECORD = "made_record"
TERMS = "made_terms"  # the list of codes, only in CSV and JSON Lines
FINAL_RECORD = "made_final"  # its counterpart in a final table
MARKS = ("needs_review", "review_reason", *SUGGESTED, "input_row")
QUEUE_MARK = "row in Reports"
# On the queue, a code can be picked for each suggested annex. With `ALSO` before it, the suggestions stay beside it.
PICKS = {DEVICE: "pick device problem", PATIENT: "pick clinical sign"}
ALSO = "also "
_ONLY_IF_FILLED = ("_words", "input_codes", "agreement", "nearest_training_reports")
_BY_ANNEX = ("codes", "terms", "fda_numbers", "confidences", "runners_up", "words")
# All that MADE may add to a row, in order. A sheet has only those that some row fills.
RESULTS = (
    *("needs_review", "review_reason", "uncertainty"),
    *(f"annex_{annex}_{name}" for annex in "ae" for name in _BY_ANNEX),
    *(*TYPED, "audit", "trained_on", "input_codes", "agreement", "confident_disagreement"),
    *("nearest_training_reports", "input_file", "input_row"),
)
_ALWAYS = {name for name in RESULTS if not name.endswith(_ONLY_IF_FILLED)}
SUFFIX = " (MADE)"
CUT = " [cut at Excel's limit]"  # the end of a text that was too long for a cell


def is_coded(titles: Collection[str]) -> bool:
    """Returns whether these are the columns of a coded sheet."""
    return all(mark in titles for mark in MARKS)


def made_title(name: str, titles: Collection[str]) -> str:
    """Returns the title under which a coded sheet has MADE's column `name`."""
    return name + SUFFIX if name + SUFFIX in titles else name


def own_name(title: str) -> str:
    """Returns the name of the column of MADE's that has this title."""
    return title.removesuffix(SUFFIX)


def titles_beside(inputs: Sequence[str], names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the titles of a coded sheet's columns: those from the input, and those that MADE adds.

    Args:
        inputs: The input's titles. They stay, unless MADE itself added them when it coded these rows before.
        names: The names of the columns that MADE may add.
    """
    earlier = {made_title(name, inputs) for name in names} if RECORD in inputs else set()
    users = set(inputs) - earlier - {RECORD, TERMS}
    added = [name + SUFFIX if name in users else name for name in names]
    taken = {*added, *(name + SUFFIX for name in names)}
    free = [title for title in inputs if title not in taken]
    clashing = [title for title in inputs if title in taken]
    new_titles = distinct_titles([*taken, *free, *clashing])[len(taken) + len(free) :]
    renamed = dict(zip(clashing, new_titles, strict=True))
    return [renamed.get(title, title) for title in inputs], added


def without_originals(tables: Sequence[Table]) -> list[Table]:
    """Returns a file's coded or final tables, without any headings above their columns, or else all tables."""
    plain = (replace(table, groups={}) for table in tables)
    return [table for table in plain if is_coded(table.titles) or column_name(FINAL_RECORD) in table.columns] or list(
        tables
    )


class Header:
    """Finds a coded sheet's columns by their exact title or, failing that, whatever its case and spacing."""

    def __init__(self, titles: Sequence[str]) -> None:
        self.titles = titles
        self._exact = {title: column for column, title in enumerate(titles)}
        self._loose = {column_name(title): column for column, title in enumerate(titles)}
        self._found: dict[str, int | None] = {}
        self.is_queue = self.find(QUEUE_MARK) is not None and self.find(SUGGESTED[0]) is None

    def find_title(self, title: str) -> int | None:
        """Returns the position of the column with this title, if there is one."""
        return self._exact[title] if title in self._exact else self._loose.get(column_name(title))

    def _position(self, name: str) -> int | None:
        if (suffixed := self.find_title(name + SUFFIX)) is not None:
            return suffixed
        column = self.find_title(name)
        # A "Comment" further left is the user's own, and no part of the decision.
        if name in (REVIEWER, COMMENT) and name not in self._exact and (column or 0) < (self.find(FINAL_CODES) or 0):
            return None
        return column

    def find(self, name: str) -> int | None:
        """Returns the position of MADE's column `name`, if there is one."""
        if name not in self._found:
            self._found[name] = self._position(name)
        return self._found[name]

    @cached_property
    def own_columns(self) -> dict[str, int]:
        """The positions of a coded sheet's columns that came from the user, or that people have added since."""
        first = self.find(RESULTS[0]) or 0
        ours = set()
        for name in RESULTS:
            # Where MADE's is left out or was deleted, a column further left with such a name is the user's.
            if (column := self.find(name)) is not None and (column >= first or self.titles[column] in _ALWAYS):
                ours.add(column)
        records = tuple(map(column_name, (RECORD, TERMS, FINAL_RECORD)))
        return {
            title: column
            for column, title in enumerate(self.titles)
            if column not in ours and not column_name(title).startswith(records)
        }
