"""The codes that a person may decide on, in the forms in which a coded sheet carries them.

A workbook has them on a sheet. CSV and JSON Lines have them packed into a cell of the first row. Since rows get
deleted, every row also carries the bare codes of Annexes A and E, which take some 350 characters.
"""

import base64
import lzma
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec

from made_core.stored import MIB

from ..parsing.tables import cell_text
from ..parsing.workbooks import Cell
from ..taxonomy import ANNEXES, CODE, DEVICE, LABEL_ANNEXES, PATIENT, Taxonomy, Term

COLUMNS = ("code", "term", "FDA number", "status", "under", "annex", "definition")
RETIRED = "retired"
NOT_SELECTABLE = "not selectable"
DAMAGE = (ValueError, zlib.error, lzma.LZMAError)  # what unpacking raises
_FOR_TEXT = {"id": lzma.FILTER_LZMA2, "preset": 6, "dict_size": MIB, "pb": 0}
# With a digit for its annex, a code is a number.
_ANNEX_DIGITS = str.maketrans({DEVICE: "1", PATIENT: "2"})
_ANNEX_LETTERS = {"1": DEVICE, "2": PATIENT}


def _status(term: Term) -> str:
    if term.retired:
        return RETIRED
    return "" if term.selectable else NOT_SELECTABLE


def code_rows(taxonomy: Taxonomy) -> list[list[Cell]]:
    """Returns a row of `COLUMNS` for each code."""
    rows: list[list[Cell]] = []
    for code, term in taxonomy.items():
        broader = ", ".join(other for other in taxonomy.propagate([code]) if other != code)
        annex = f"{code[0]}: {ANNEXES[code[0]]}" if code[0] in ANNEXES else ""
        rows.append([code, term.term, term.fda_number, _status(term), broader, annex, term.definition])
    return rows


def taxonomy_of(rows: Iterable[Mapping[str, Cell]]) -> Taxonomy:
    """Returns the terminology in rows of `COLUMNS`. All that is above a code counts as one path."""
    terms = {}
    for row in rows:
        code, term, number, status, broader = (cell_text(row.get(name)).strip() for name in COLUMNS[:5])
        if CODE.fullmatch(code):
            terms[code] = Term(
                term,
                definition=cell_text(row.get("definition")),
                paths=((*CODE.findall(broader), code),),
                fda_number=int(number) if number.isdecimal() else None,
                selectable=status != NOT_SELECTABLE,
                retired=status == RETIRED,
            )
    return Taxonomy(terms)


def pack_terms(taxonomy: Taxonomy) -> str:
    """Returns the list, without its definitions, as a text that fits a cell."""
    columns = list(zip(*code_rows(taxonomy), strict=True))[:5]
    # This begins with "/Td6", which no spreadsheet program takes for a formula.
    return base64.b64encode(lzma.compress(msgspec.json.encode(columns), filters=[_FOR_TEXT])).decode()


def unpack_terms(packed: str) -> Taxonomy:
    """Returns the terminology that `pack_terms` packed."""
    text = lzma.LZMADecompressor(memlimit=64 * MIB).decompress(base64.b64decode(packed), 4 * MIB)
    columns = msgspec.json.decode(text, type=list[list[str | int | None]])
    return taxonomy_of(dict(zip(COLUMNS, row, strict=False)) for row in zip(*columns, strict=True))


def first_intact(cells: Iterable[str]) -> Taxonomy | None:
    """Returns the terminology in the first of some cells of `made_terms` that is neither empty nor damaged."""
    for packed in filter(None, cells):
        with suppress(*DAMAGE):
            return unpack_terms(packed)
    return None


def _on_level(digits: str, length: int) -> int:
    return int(digits[:length].ljust(length, "0"))


def pack_codes(codes: Iterable[str]) -> str:
    """Returns the codes of A and E as a short text. Each is its length and its step from the one before, mostly 1."""
    steps = []
    previous = ""
    for digits in sorted(
        code.translate(_ANNEX_DIGITS) for code in codes if CODE.fullmatch(code) and code[0] in LABEL_ANNEXES
    ):
        steps.append((len(digits), int(digits) - _on_level(previous, len(digits))))
        previous = digits
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(steps), 9)).decode()


def unpack_codes(packed: str) -> Taxonomy:
    """Returns the codes that `pack_codes` packed. They have no terms, and only the parents that their digits name."""
    steps = zlib.decompressobj().decompress(base64.b64decode(packed), MIB)
    terms = {}
    digits = ""
    for length, step in msgspec.msgpack.decode(steps, type=list[tuple[int, int]]):
        digits = str(_on_level(digits, min(length, 7)) + step)
        code = _ANNEX_LETTERS.get(digits[0], "") + digits[1:]
        terms[code] = Term("", paths=(tuple(code[:end] for end in range(3, len(code) + 1, 2)),))
    return Taxonomy(terms)
