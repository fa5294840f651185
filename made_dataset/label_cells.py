"""The one parser for codes, in a sheet's cells of labels and in the decisions that people type.

Semicolons, bars and line breaks divide a cell into parts. A part is read whole, or it is reported: no code is ever
picked out from among other words. It may list several labels, and name each in several ways that agree, as
"A0401 Break (1069)" does.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from .report import clean

ANNEXES = {
    "A": "Device problem",
    "B": "Type of investigation",
    "C": "Investigation findings",
    "D": "Investigation conclusion",
    "E": "Clinical signs",
    "F": "Health impact",
    "G": "Component",
}
DEVICE = "A"
PATIENT = "E"
LABEL_ANNEXES = DEVICE + PATIENT  # the only ones that models learn and suggest
AGREE = "ok"

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST_ITEM = re.compile(rf"{_QUOTED}|[\w.]++")
# As Python, JSON, NumPy (without commas) and PostgreSQL write a list.
_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_QUOTED})[\s,]*+|[\w.]++\s*+(?:,\s*+|(?=[\])}}])))*+[\])}}]")
_PART = re.compile(r"(?:\([^()]*+\)|[^;|\r\n])++")
_NO_LABEL = {"", "-", "nan", "none", "null"}

# What a coded sheet shows after a term: "[retired]", or "(FDA 1069, retired, 85%)".
_FACT = r"FDA \d+|retired|unseen in training|no code|\d+%"
_NOTE = re.compile(rf"(?<=\S) ?[\[(](?:(?:{_FACT})(?:, )?)+[\])]", re.IGNORECASE)
# FDA's page of a report puts this before the terms, and so do sheets that were copied from there.
_HEADING = re.compile(r"(?:(?P<device>device)|patient) problem(?:s|\(s\))?:? (?P<labels>.+)", re.IGNORECASE)

# Whatever is shaped like an IMDRF code or an FDA number, so that a slip is reported by itself.
_ID = re.compile(
    r"(?:IMDRF:? ?)?(?P<code>[A-G]\d\w{1,6})|(?:FDA |(?=\d{4}))(?P<number>\d{1,4})(?:\.0+)?", re.IGNORECASE
)
_LINK = r"(?: ?[-\u2013\u2014:=] ?| )"
_TWO_NAMES = (
    re.compile(r"(?P<first>.+?) ?[(\[](?P<second>\w.*)[)\]]"),
    re.compile(r"(?P<first>.+?) ?[(\[](?P<second>[^()\[\]]+)[)\]]"),
    re.compile(rf"(?P<first>{_ID.pattern}){_LINK}(?P<second>.+)", re.IGNORECASE),
    re.compile(rf"(?P<first>.+?){_LINK}(?P<second>{_ID.pattern})", re.IGNORECASE),
)
_JOINT = re.compile(r"( ?[,+][ ,]*(?:and )?| ?[/&] ?| and | )", re.IGNORECASE)
_MOST_WORDS = 24  # in one label, with all its names
_LONGEST_LABEL = 200  # characters

_NOT = r"(?:but\s+)?(?:not|except|without)\s+"
_AGREEMENT = re.compile(
    r"\s*(?:ok|o\.k|okay|yes|correct|agreed?|accept(?:ed)?|confirm(?:ed)?|[✓✔]\ufe0f?)"
    rf"(?:\s*(?:[;,+.!\r\n]|\Z)|(?=\s+(?:{_NOT}|-?[A-G]\d)))",
    re.IGNORECASE,
)
# Some terms have these words too, as in Alarm Not Visible. So they count only at the start, or before a code.
_REMOVAL = re.compile(rf"^\s*{_NOT}|\b{_NOT}(?=[A-G]\d)|(?<![^\s,])-(?=[A-G]\d)", re.IGNORECASE)
# A doubt, a replacement or a range.
_UNCLEAR = re.compile(r"[?>→]|([A-G])\d+(?:[-\u2013]|\s+[-\u2013]\s+)\1\d", re.IGNORECASE)


class Terms(Protocol):
    """What the parser needs of a `Taxonomy`."""

    def lookup(self, term: str, annex: str) -> str | None:
        """Returns the code for a term, an FDA number or a code of one annex."""


class Entry(NamedTuple):
    """One label of a cell, or a part of the cell that could not be read."""

    text: str
    meanings: tuple[str, ...] = ()  # several for a term that several annexes have

    @property
    def code(self) -> str | None:
        """Its code, if it has exactly one."""
        return self.meanings[0] if len(self.meanings) == 1 else None


def _without_notes(text: str, taxonomy: Terms) -> str:
    """Of a note, only an FDA number is kept, since that must agree with the term before it."""

    def kept(note: re.Match[str]) -> str:
        number = re.search(r"FDA (\d+)", note[0], re.IGNORECASE)
        return f" ({number[0]})" if number and meanings(number[0], taxonomy) else ""

    return _NOTE.sub(kept, text)


def _codes_named(label: str, taxonomy: Terms, annex: str, most_names: int = 3) -> set[str]:
    """Returns the codes on which all of a label's names agree."""
    if len(label) > _LONGEST_LABEL or not most_names:
        return set()
    if found := _ID.fullmatch(label):
        label = found["code"] or found["number"]
        annex = "" if found["code"] else annex
    if exact := {code for own in annex or ANNEXES if (code := taxonomy.lookup(label, own))}:
        return exact
    for names in filter(None, (pattern.fullmatch(label) for pattern in _TWO_NAMES)):
        pair = names["first"], names["second"]
        # A code says which annex the name beside it is of.
        own = "" if any((found := _ID.fullmatch(name)) and found["code"] for name in pair) else annex
        short, long = sorted(pair, key=len)
        of_short = _codes_named(short, taxonomy, own, most_names - 1)
        if agreed := of_short and of_short & _codes_named(long, taxonomy, own, most_names - 1):
            return agreed
    return set()


def meanings(label: str, taxonomy: Terms, annex: str = "") -> set[str]:
    """Returns the codes that one label can stand for. With an `annex`, only an IMDRF code can be of another one.

    A term that Annex A or E has means that code, although another annex may have the term too.
    """
    codes = _codes_named(label, taxonomy, annex)
    of_labels = {code for code in codes if code[0] in LABEL_ANNEXES}
    # The other annexes have FDA numbers as low as 10, and such a bare number could be anything.
    is_low_number = label.isdecimal() and not _ID.fullmatch(label)
    return of_labels if of_labels or (is_low_number and not annex) else codes


def _leading_id(label: str) -> str | None:
    """Returns "code" or "number" for a label that begins with one."""
    found = _ID.match(label)
    return found and found.lastgroup


def _may_join(before: str, joint: str, after: str) -> bool:
    """Terms themselves have spaces, slashes and "and", so those join only labels that have a code or a number."""
    if "," in joint or "+" in joint:
        return True
    if joint == " ":
        return _leading_id(before) is not None and _leading_id(before) == _leading_id(after)
    return all(re.search(r"\d", label) for label in (before, after))


def _labels(part: str, taxonomy: Terms, annex: str) -> list[Entry] | None:
    """Returns the labels that make up all of a part, taking the longest first, or None if anything is left over."""
    pieces = _JOINT.split(part)  # words, with a joint between each two
    labels: list[Entry] = []
    start = 0
    while start < len(pieces):
        for end in range(min(len(pieces), start + 2 * _MOST_WORDS - 1), start, -2):
            text = re.sub(r" ?, ?", ", ", "".join(pieces[start:end]))
            if (codes := meanings(text, taxonomy, annex)) or _ID.fullmatch(text):
                break
        else:
            return None
        if labels and not _may_join(labels[-1].text, pieces[start - 1], text):
            return None
        labels.append(Entry(text, tuple(sorted(codes))))
        start = end + 1
    return labels


def _read_part(part: str, taxonomy: Terms, annex: str) -> list[Entry]:
    part = _without_notes(part, taxonomy).strip(" ,")
    if part.casefold() in _NO_LABEL:
        return []
    labels = _labels(part.removesuffix("."), taxonomy, annex)
    if labels is None and (headed := _HEADING.fullmatch(part)):
        labels = _labels(headed["labels"], taxonomy, DEVICE if headed["device"] else PATIENT)
    return labels or [Entry(part)]


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    if "\\" not in item:
        return item[1:-1]
    try:
        return ast.literal_eval(item.replace("\\/", "/"))
    except (SyntaxError, ValueError):
        return item[1:-1]


def _parts(cell: str) -> Iterator[str]:
    cell = cell.strip()
    if _LIST.fullmatch(cell):
        cell = ";".join(map(_unquoted, _LIST_ITEM.findall(cell)))
    elif cell.startswith("[") and cell.endswith("]"):  # a list without quotes
        cell = cell[1:-1]
    return map(clean, _PART.findall(cell))


def read_cell(cell: str, taxonomy: Terms, annex: str = "") -> list[Entry]:
    """Reads a cell of labels.

    Args:
        cell: Codes, FDA numbers or terms, as a person or a program lists them.
        taxonomy: The codes that there are.
        annex: The annex of the cell's column, if it is for only one. Terms and numbers are then looked up there.

    Returns:
        Its labels in order, and in their places the parts that could not be read.
    """
    return [entry for part in _parts(cell) for entry in _read_part(part, taxonomy, annex)]


class MistypedError(ValueError):
    """Its message says what is wrong with a typed decision."""


class UnreadError(MistypedError):
    """An entry of a typed decision has no code, or several."""

    def __init__(self, entry: Entry) -> None:
        super().__init__(f"{entry.text[:80]!r} is no code.")
        self.entry = entry


class TypedCell(NamedTuple):
    """A cell of `final_codes`, in its parts. Each part holds codes, FDA numbers or terms."""

    agrees: bool
    added: list[str]
    removed: list[str]

    @classmethod
    def of(cls, typed: str) -> "TypedCell":
        """Splits a cell."""
        agreement = _AGREEMENT.match(typed)
        added = []
        removed = []
        for part in _parts(typed[agreement.end() :] if agreement else typed):
            for change in part.split("+"):
                first, *others = _REMOVAL.split(change)
                added.append(first)
                removed += others
        return cls(bool(agreement), added, removed)


def _all_codes(parts: Iterable[str], taxonomy: Terms) -> Iterator[str]:
    for entry in (entry for part in parts for entry in read_cell(part, taxonomy)):
        if entry.code is None:
            raise UnreadError(entry)
        yield entry.code


def read_decision(typed: str, suggested: Iterable[str], taxonomy: Terms) -> tuple[str, ...]:
    """Reads a cell of `final_codes`: a cell of labels in which `ok` stands for the suggested codes.

    `not` takes away those that follow it before the next semicolon, as in "ok; not A0401; A0404".

    Args:
        typed: The cell, which is not blank.
        suggested: The row's suggested codes.
        taxonomy: The codes that there are.

    Returns:
        The distinct codes, sorted.

    Raises:
        MistypedError: If any of the cell is not understood, or it leaves no code.
    """
    if _UNCLEAR.search(typed):
        raise MistypedError(
            f'{typed[:80]!r} is unclear. List the codes, or replace one as in "{AGREE}; not A0401; A0404". Put doubts '
            "under comment."
        )
    cell = TypedCell.of(typed)
    codes = set(suggested) if cell.agrees else set()
    for code in _all_codes(cell.removed, taxonomy):
        if code not in codes:
            raise MistypedError(
                f"'not {code}' takes nothing away. It must follow {AGREE}, name a suggested code, and end in a "
                "semicolon if codes to add follow."
            )
        codes.remove(code)
    codes.update(_all_codes(cell.added, taxonomy))
    if not codes:
        cause = f"{AGREE!r} leaves no code here" if cell.agrees else f"{typed[:80]!r} is no code"
        raise MistypedError(f"{cause}. Type the codes: A26 and E2401 say that too little is known.")
    return tuple(sorted(codes))
