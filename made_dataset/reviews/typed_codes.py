"""Says what may have been meant, where a cell of `final_codes` cannot be read. `label_cells` does the reading."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from ..label_cells import AGREE, Entry, MistypedError, TypedCell, UnreadError, meanings, read_decision
from ..taxonomy import CODE, Taxonomy, spelling

NEAREST = 3
_SHORTEST_TERM = 4  # characters. A shorter word is like too many terms.
_LIKE = 0.6
_LOOK_ALIKES = str.maketrans("OIL", "011")
_BLANK = {"", "-", "[]", "nan", "null"}


def is_blank(typed: str) -> bool:
    """Returns whether a cell is empty, as people and programs write that."""
    return typed.strip().casefold() in _BLANK


def _named(codes: Sequence[str], taxonomy: Taxonomy) -> str:
    return "; ".join(f"{code} {taxonomy[code].term}".strip() for code in codes)


def nearest(entry: str, taxonomy: Taxonomy, preferred: Sequence[str] = ()) -> list[str]:
    """Returns the codes that an unknown entry is most like. Of equally like ones, the `preferred` come first."""
    as_code = entry.upper().replace(" ", "").translate(_LOOK_ALIKES)
    as_term = spelling(entry)
    is_code = any(character.isdecimal() for character in entry) and len(as_code) <= 10

    def likeness(code: str) -> float:
        if is_code:
            spellings = (code, str(taxonomy[code].fda_number or "")) if as_code.isdecimal() else (code,)
            ratio = max(SequenceMatcher(None, as_code, other).ratio() for other in spellings)
            # Two digits that changed places are one slip.
            return max(ratio, 0.85 if sorted(as_code) == sorted(code) else 0)
        term = spelling(taxonomy[code].term)
        return max(SequenceMatcher(None, as_term[:200], term).ratio(), 0.8 if f" {as_term}" in f" {term}" else 0)

    if not is_code and len(as_term) < _SHORTEST_TERM:
        return []
    scores = {code: likeness(code) for code in taxonomy}
    ranked = sorted(scores, key=lambda code: (-scores[code], code not in preferred, len(taxonomy[code].term)))
    return [code for code in ranked[:NEAREST] if scores[code] >= _LIKE]


def _advice(entry: Entry, taxonomy: Taxonomy, suggested: Sequence[str]) -> str:
    text = entry.text
    shown = repr(text[:80])
    words = re.findall(r"\w+", text)
    if entry.meanings:
        return f"{shown} is in more than one annex. Type its code: {_named(entry.meanings, taxonomy)}."
    if AGREE in map(str.casefold, words):
        return f"{AGREE!r} must come first, with a semicolon before anything else."
    if CODE.fullmatch(text.upper()) and text[0].upper() not in taxonomy.annexes:
        return (
            f"{shown} cannot be checked, as this file does not list Annex {text[0].upper()}. Give FDA's terminology "
            "with --terminology."
        )
    is_like_code = re.fullmatch(r"[A-G]\d\w*", text, re.IGNORECASE)
    if not is_like_code and not any(term.term for term in taxonomy.values()):
        return (
            f"{shown} cannot be looked up, as this file lacks the list of codes (the sheet Codes, or the cell "
            "made_terms). Give the whole file, or type only the IMDRF codes."
        )
    for word in words:
        if not word.isalpha() and (named_by_word := sorted(meanings(word, taxonomy))):
            if other := sorted(meanings(text.replace(word, "").strip(" ()-:"), taxonomy)):
                return (
                    f"{shown} names {_named(named_by_word, taxonomy)}, but also {_named(other, taxonomy)}. Put a "
                    "semicolon between them, or remove one."
                )
            return f"{shown} has more than codes and their terms. Put remarks under comment."
    if close := nearest(text, taxonomy, suggested):
        return f"{shown} is no code. The nearest are: {_named(close, taxonomy)}."
    return f"{shown} is no code. Begin with {AGREE} or type codes, and put remarks under comment."


def typed_codes(typed: str, suggested: Sequence[str], taxonomy: Taxonomy) -> tuple[str, ...]:
    """Returns the codes that a cell of `final_codes` stands for.

    Args:
        typed: The cell, which is not blank.
        suggested: The row's suggested codes, which `ok` stands for.
        taxonomy: The codes that there are.

    Returns:
        The distinct codes, sorted.

    Raises:
        MistypedError: If any of the cell is not understood, or it leaves no code.
    """
    try:
        return read_decision(typed, suggested, taxonomy)
    except UnreadError as error:
        raise MistypedError(_advice(error.entry, taxonomy, suggested)) from None


def completion_note(cells: Mapping[str, str]) -> str:
    """Returns a warning about decisions that a spreadsheet program may have completed, or "" if there is none.

    Excel's AutoComplete extends what is typed to the one entry of the column that begins so, and no setting of a
    workbook turns that off. So a repeated entry is suspect where no other entry has its first part.

    Args:
        cells: What was typed in one column of `final_codes`, by its place.
    """
    places = defaultdict(list)
    for place, typed in cells.items():
        places[typed.strip()].append(place)
    first_parts = {typed: re.split(r"[;,+|]", typed)[0].strip() for typed in places}
    beginnings = Counter(part.casefold().rstrip(".") for part in first_parts.values())
    # Most people give codes of both annexes, and never mean one code alone.
    types_lone_codes = any(CODE.fullmatch(typed.upper().rstrip(".")) for typed in places)
    suspects = [
        f"{typed[:80]!r} ({len(places[typed])} times, such as {places[typed][1]})"
        for typed, first in first_parts.items()
        if len(places[typed]) > 1 and first != typed and beginnings[first.casefold().rstrip(".")] == 1
        if types_lone_codes or TypedCell.of(first).agrees
    ]
    if not suspects:
        return ""
    return (
        f"Excel's AutoComplete may have added to what was typed. Check {', and '.join(suspects[:3])}. It adds nothing "
        f'to a decision that ends in a full stop, as "{AGREE}." does.'
    )
