"""A cell's text as XML. It is always an inline string, and so never a formula or a link."""

import re
from collections.abc import Iterator

from made_dataset.report import well_formed
from made_dataset.reviews.columns import CUT

from .cells import Marked

MAX_CELL = 32_767  # characters; Excel's limit
SURELY_FITS = MAX_CELL // 2
# Excel writes a character that XML cannot hold as _x0001_, so a text that looks like that must hide its underscore.
_UNWRITABLE = "\x00-\x08\x0b-\x1f\ufffe\uffff"
_TO_ESCAPE = re.compile(rf"[{_UNWRITABLE}]|_(?=x[0-9A-Fa-f]{{4}}[_{_UNWRITABLE}])")
_GAP = re.compile(r"\W+")
_RUN = '<r><rPr>{}<sz val="11"/><color {}/><rFont val="Calibri"/><family val="2"/></rPr><t xml:space="preserve">'
_PLAIN = _RUN.format("", 'theme="1"')
_BLUE = _RUN.format("<b/>", 'rgb="FF1F4E79"')
_RED = _RUN.format("<b/>", 'rgb="FFC00000"')


def is_too_long(text: str) -> bool:
    """Returns whether a text does not fit a cell. Excel counts an emoji as two characters."""
    return len(text) > SURELY_FITS and len(text.encode("utf-16-le", "surrogatepass")) > 2 * MAX_CELL


def cut(text: str) -> str:
    """Returns as much of a long text as fits a cell, with a note that says so."""
    kept = text.encode("utf-16-le", "surrogatepass")[: 2 * (MAX_CELL - len(CUT))]
    return kept.decode("utf-16-le", "ignore") + CUT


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
