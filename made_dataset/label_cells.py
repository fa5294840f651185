"""Splits a spreadsheet's cell of labels into its entries, however a person or a program wrote them."""

import ast
import re
from collections.abc import Callable, Iterator

from .report import clean

_MOST_COMMAS = 4  # in one term
_CODE_OR_NUMBER = re.compile(r"\b(?:[A-G]\d\d(?:\d\d){0,2}|\d{4})\b", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_ITEM = re.compile(rf"{_QUOTED}|[\w.]++")
# As Python, JSON, NumPy (without commas) and PostgreSQL write a list.
_LIST = re.compile(rf"[\[({{]\s*+(?:(?:{_QUOTED})[\s,]*+|[\w.]++\s*+(?:,\s*+|(?=[\])}}])))*+[\])}}]")
# What `made predict` writes after a term: "[retired]", "[no code]", or "(FDA 1069, retired, 85%)".
_OUR_NOTES = re.compile(r" ?\[(?:retired|no code)\]| \((?:(?:FDA \d+|retired|\d+%)(?:, )?)+\)", re.IGNORECASE)
_NO_ENTRY = {"", "-", "nan", "none", "null"}


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    if "\\" not in item:
        return item[1:-1]
    try:
        return ast.literal_eval(item.replace("\\/", "/"))
    except (SyntaxError, ValueError):
        return item[1:-1]


def _whole_or_codes(entry: str, is_known: Callable[[str], bool]) -> list[str]:
    """Returns the entry, or the codes in one such as "A0401 E2330", "A0401 - Break" or "1069/1994"."""
    if is_known(entry):
        return [entry]
    return _CODE_OR_NUMBER.findall(entry) or [entry]


def _split_at_commas(line: str, is_known: Callable[[str], bool]) -> Iterator[str]:
    """Commas part entries, but some terms have one too. Neighbouring pieces that mean nothing stay one term."""
    pieces = [piece for piece in map(clean, line.split(",")) if piece]
    unknown: list[str] = []
    start = 0
    while start < len(pieces):
        ends = range(min(len(pieces), start + _MOST_COMMAS + 1), start, -1)
        end = next((end for end in ends if is_known(", ".join(pieces[start:end]))), start + 1)
        entry = ", ".join(pieces[start:end])
        start = end
        if not (is_known(entry) or _CODE_OR_NUMBER.search(entry)):
            unknown.append(entry)
            continue
        if unknown:
            yield ", ".join(unknown)
            unknown = []
        yield from _whole_or_codes(entry, is_known)
    if unknown:
        yield ", ".join(unknown)


def entries(cell: str, is_known: Callable[[str], bool]) -> list[str]:
    """Returns the terms, codes and FDA numbers in a cell. `is_known` says whether the terminology has one."""
    cell = _OUR_NOTES.sub("", cell).strip()
    if _LIST.fullmatch(cell):
        items = (clean(_unquoted(item)) for item in _ITEM.findall(cell))
        found = [entry for item in items for entry in _whole_or_codes(item, is_known)]
    else:
        if cell.startswith("[") and cell.endswith("]"):  # a list without quotes
            cell = cell[1:-1]
        found = [entry for line in re.split(r"[;|\r\n]", cell) for entry in _split_at_commas(line, is_known)]
    return [entry for entry in found if entry.casefold() not in _NO_ENTRY]
