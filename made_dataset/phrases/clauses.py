"""Cuts a description into clauses, each short enough to tell of one problem."""

import re

_LONG = 12  # words, from which a sentence is cut further
_SHORT = 3  # words, below which a piece stays with its neighbour
_LONGEST = 30  # words, at which even a clause without any joint is cut

_SENTENCE_END = re.compile(r"[.;!?]+(?:\s+|$)|\n")
_JOINT = re.compile(r"(, (?:and |but )?|: | (?:and|but|however|which|because|resulting in|due to|causing) )")
_LEAD_IN = re.compile(
    r"(?:\S+ ){0,12}?(?:report(?:ed|s|ing)|stat(?:ed|es|ing)|alleg(?:ed|es|ing)|indicat(?:ed|es|ing)|to report) that,? "
)
# A list that one of these opens stays whole, or its later items would lose their negation.
_NEGATED_LIST = re.compile(r"\b(?:no|without|denie[sd])\b")
_WORD = re.compile(r"[^\W\d_]{3}")


def _pieces(sentence: str) -> list[str]:
    if sentence.count(" ") < _LONG:
        return [sentence]
    first, *rest = _JOINT.split(sentence)
    pieces = [first]
    for joint, piece in zip(rest[::2], rest[1::2], strict=True):
        is_short = min(pieces[-1].count(" "), piece.count(" ")) + 1 < _SHORT
        if is_short or (joint == ", " and _NEGATED_LIST.search(pieces[-1])):
            pieces[-1] += joint + piece
        else:
            pieces.append(piece)
    return pieces


def _within_limit(piece: str) -> list[str]:
    if piece.count(" ") < _LONGEST:
        return [piece]
    words = piece.split(" ")
    return [" ".join(words[start : start + _LONGEST]) for start in range(0, len(words), _LONGEST)]


def split_clauses(description: str, most: int) -> list[str]:
    """Returns the first `most` distinct clauses of a lower-case text, without lead-ins such as "it was reported that".

    Examples:
        >>> split_clauses("the nurse reported that the pump turned itself off. no harm.", 10)
        ['the pump turned itself off', 'no harm']
    """
    clauses: dict[str, None] = {}
    for sentence in _SENTENCE_END.split(description):
        lead_in = _LEAD_IN.match(sentence) if " that" in sentence else None
        for piece in _pieces(sentence[lead_in.end() :] if lead_in else sentence):
            clauses.update(dict.fromkeys(filter(_WORD.search, _within_limit(piece))))
        if len(clauses) >= most:
            break
    return list(clauses)[:most]
