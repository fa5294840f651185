"""Terms that cannot both be true of one event, such as High Readings and Low Readings.

They are told by their words, so that a new edition of the terminology needs no new table.
"""

import re
from collections.abc import Sequence
from functools import cache

# The two ends of a scale, as terms and reports name them.
_MORE = ("high", "higher", "elevated", "increase", "increased", "excess", "excessive", "over", "hyper", "above")
_LESS = ("low", "lower", "decrease", "decreased", "reduced", "insufficient", "short", "under", "hypo", "below")
_SCALES = (
    (_MORE, _LESS),
    (("positive",), ("negative",)),
    (("fast", "tachy"), ("slow", "brady")),
    (("premature", "early"), ("delayed", "late")),
)
_WORD = re.compile(r"(?:hyper|hypo|over|under|tachy|brady)(?=[a-z]{4})|[a-z]+")
_FILLERS = frozenset({"in", "of", "or", "too"})
# As words of a report, these are mostly about something else.
_AMBIGUOUS = frozenset({"over", "under", "above", "below", "short"})


@cache
def _parts(term: str) -> tuple[tuple[int, int] | None, frozenset[str]]:
    """Returns the scale and the end that a term names, if any, and its other words."""
    words = set(_WORD.findall(term.lower())) - _FILLERS
    ends = [
        (scale, end)
        for scale, both in enumerate(_SCALES)
        for end, synonyms in enumerate(both)
        if words.intersection(synonyms)
    ]
    if len(ends) != 1:
        return None, frozenset()
    scale, end = ends[0]
    return ends[0], frozenset(words.difference(_SCALES[scale][end]))


def are_opposites(first: str, second: str) -> bool:
    """Tells whether two terms say the same but for the two ends of one scale."""
    first_end, first_words = _parts(first)
    second_end, second_words = _parts(second)
    if not first_end or not second_end or first_end[0] != second_end[0] or first_end == second_end:
        return False
    # One may have a second name, as in High Blood Pressure/Hypertension.
    return first_words <= second_words or second_words <= first_words or len(first_words & second_words) > 1


def directions(term: str) -> tuple[Sequence[str], Sequence[str]]:
    """Returns the words for a term's own end of its scale, and the clear ones for the other end.

    Only a term that names its end in a clear word of its own has any, as High Readings does and Overheating does not.
    """
    if not (found := _parts(term)[0]):
        return (), ()
    scale, end = found
    own, other = ([word for word in _SCALES[scale][side] if word not in _AMBIGUOUS] for side in (end, 1 - end))
    return (_SCALES[scale][end], other) if set(own).intersection(term.lower().split()) else ((), ())
