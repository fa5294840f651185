"""The values that a coded workbook's cells hold, and their XML.

XlsxWriter keeps every cell in memory and takes longer to write a row than the model takes to code it. So it writes only
what surrounds the cells, and these are streamed. A text is always an inline string, and so never a formula or a link.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from made_dataset.parsing.tables import cell_text
from made_dataset.parsing.xlsx import NumberFormat
from made_dataset.report import well_formed
from made_runs.model import Neighbour

# Excel writes a character that XML cannot hold as _x0001_, so a text that looks like that must hide its underscore.
_UNWRITABLE = "\x00-\x08\x0b-\x1f\ufffe\uffff"
_TO_ESCAPE = re.compile(rf"[{_UNWRITABLE}]|_(?=x[0-9A-Fa-f]{{4}}[_{_UNWRITABLE}])")
_GAP = re.compile(r"\W+")
_RUN = '<r><rPr>{}<sz val="11"/><color {}/><rFont val="Calibri"/><family val="2"/></rPr><t xml:space="preserve">'
_PLAIN = _RUN.format("", 'theme="1"')
_BLUE = _RUN.format("<b/>", 'rgb="FF1F4E79"')
_RED = _RUN.format("<b/>", 'rgb="FFC00000"')


@dataclass(slots=True)
class Link:
    """A cell that shows a row's number, and leads to that row of another sheet."""

    sheet: str
    row: int

    def __str__(self) -> str:
        return str(self.row)


@dataclass(slots=True)
class Marked:
    """A text in which some words stand out: `words` in blue, and `alarming` ones in red."""

    text: str
    words: Sequence[str] = ()
    alarming: Sequence[str] = ()

    def __str__(self) -> str:
        return self.text


@dataclass(slots=True)
class Formatted:
    """A number or a date with a format of its own. `Book.formatted` makes one."""

    value: Any
    number_format: NumberFormat

    def __str__(self) -> str:
        # For the column's width, which must also hold a currency or a month's name.
        room = len(self.number_format) + 3 if isinstance(self.number_format, str) else 14
        return cell_text(self.value).ljust(min(room, 24))


def item_text(item: Any) -> str:
    """Returns the text of one item of a cell that holds a list."""
    if isinstance(item, Neighbour):
        described = f"{item.id} ({item.similarity:.0%} alike; {', '.join(item.codes)})"
        return f"{described}: {item.text}" if item.text else described
    return "-" if item is None else str(item)


def shown_text(value: Any) -> str:
    """Returns the text of any cell. A list has an item a line."""
    if isinstance(value, list):
        return "\n".join([item if isinstance(item, str) else item_text(item) for item in value])
    return cell_text(value.value if isinstance(value, Formatted) else value)


def escaped(text: str) -> str:
    """Returns a text as the content of an element."""
    if not (text.isprintable() or text.replace("\n", "").isprintable()) or ("_" in text and "_x" in text):
        text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", well_formed(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def plain_string(text: str) -> str:
    """Returns the content of an inline string."""
    return f'<t xml:space="preserve">{escaped(text)}</t>'


def _folded(text: str) -> str:
    return text.replace("İ", "i").lower()  # the one letter whose lower case is longer


def _occurrences(phrase: str, folded: str) -> Iterator[tuple[int, int]]:
    """Yields where a phrase stands as whole words. "post mortem" also finds "post-mortem"."""
    first, *others = _folded(phrase).split() or [""]
    start = -1
    while first and (start := folded.find(first, start + 1)) >= 0:
        end = start + len(first)
        for word in others:
            if not (gap := _GAP.match(folded, end)) or not folded.startswith(word, gap.end()):
                break
            end = gap.end() + len(word)
        else:
            if not folded[start - 1 : start].isalnum() and not folded[end : end + 1].isalnum():
                yield start, end


def marked_string(text: str, marked: Marked) -> str:
    """Returns the content of an inline string in which the words of `marked` stand out."""
    folded = _folded(text)
    spans = [
        (start, is_blue, -end)  # of those that start together, red goes first, and then the longest
        for is_blue, phrases in enumerate((marked.alarming, marked.words))
        for phrase in set(phrases)
        for start, end in _occurrences(phrase, folded)
    ]
    if not spans:
        return plain_string(text)
    runs = []
    done = 0
    for start, is_blue, negative_end in sorted(spans):
        if start >= done:
            runs += [(_PLAIN, text[done:start]), (_BLUE if is_blue else _RED, text[start:-negative_end])]
            done = -negative_end
    runs.append((_PLAIN, text[done:]))
    return "".join([f"{opening}{escaped(piece)}</t></r>" for opening, piece in runs if piece])


def day_number(value: date, counts_from_1904: bool) -> float | None:
    """Returns the number that Excel has for a date, or None for one before its calendar begins."""
    moment = value.replace(tzinfo=None) if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    if moment.year < (1904 if counts_from_1904 else 1900):
        return None
    if counts_from_1904:
        first = datetime(1904, 1, 1)
    else:
        first = datetime(1899, 12, 31 if moment < datetime(1900, 3, 1) else 30)  # Excel has a 29 February 1900
    return (moment - first) / timedelta(days=1)
