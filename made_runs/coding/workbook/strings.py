"""A cell's text as XML. It is always an inline string, and so never a formula or a link."""

import re
from collections.abc import Iterator, Sequence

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
_LOOKS = (  # plain, blue and red
    _RUN.format("", 'theme="1"'),
    _RUN.format("<b/>", 'rgb="FF1F4E79"'),
    _RUN.format("<b/>", 'rgb="FFC00000"'),
)
_SAME_LOOK = re.compile(b"\0+|\1+|\2+")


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


def _end_of_words(words: Sequence[str], folded: str, end: int) -> int | None:
    """Returns where some words end, if they follow `end` with only spaces and punctuation before each."""
    for word in words:
        if not (gap := _GAP.match(folded, end)):
            return None
        # A word may itself begin with punctuation, as "(b)(6)" does.
        start = folded.find(word, end + 1, gap.end() + len(word))
        if start < 0:
            return None
        end = start + len(word)
    return end


def _occurrences(phrases: Sequence[str], folded: str) -> Iterator[tuple[int, int]]:
    """Yields where each phrase stands as whole words. "post mortem" also finds "post-mortem"."""
    for phrase in set(phrases):
        first, *others = _folded(phrase).split() or [""]
        start = -1
        while first and (start := folded.find(first, start + 1)) >= 0:
            end = _end_of_words(others, folded, start + len(first))
            if end and not folded[start - 1 : start].isalnum() and not folded[end : end + 1].isalnum():
                yield start, end


def marked_string(text: str, marked: Marked) -> str:
    """Returns the content of an inline string in which the words of `marked` stand out. Red goes over blue."""
    folded = _folded(text)
    looks = bytearray(len(text))  # for each character, its place in `_LOOKS`
    for look, phrases in ((b"\1", marked.words), (b"\2", marked.alarming)):
        for start, end in _occurrences(phrases, folded):
            looks[start:end] = look * (end - start)
    if looks.count(0) == len(looks):
        return plain_string(text)
    runs = []
    done = 0
    for stretch in _SAME_LOOK.finditer(looks):
        piece = text[done : stretch.end()]
        # Some programs drop a run that has only spaces, when they save the workbook.
        if not piece.isspace() or stretch.end() == len(text):
            runs.append(f"{_LOOKS[looks[stretch.start()]]}{escaped(piece)}</t></r>")
            done = stretch.end()
    return "".join(runs)
