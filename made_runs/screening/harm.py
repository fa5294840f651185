"""Whether a text describes a death or serious harm. It needs no model, since one may know only deaths, or none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from itertools import takewhile

from . import harm_phrases
from .harm_phrases import (
    ANY_HARM,
    CONSEQUENCES,
    HARMLESS_PREDICATES,
    PATIENTS,
    SAID_OF_THINGS,
    SLIGHT,
    THINGS,
    WELL,
)
from .passage import ENDS, Passage, stem
from .spelling import respelled

_LONGEST_PHRASE = 9  # words
_GAP = r"(?:\w+ ){0,3}?"
# What follows these is why the device was used, or what could have happened.
_NOT_THE_EVENT = re.compile(
    r"\b(history of|hx of|procedure (was )?(performed )?to treat|indicated for|prior to an?|to prevent|risk of|"
    r"(could|may|might|can) (potentially )?(cause|lead to|result in)|potential for)( (?!and |but )\w+){0,4}$"
)
# The death did happen, in "the death was not reported to the maker".
_TOLD_LATE = re.compile(r"(was|were|had|has) not (been )?reported (to|until|by)")
_NEGATIONS = frozenset({"no", "not", "never", "without"})
_CLAUSE_STARTS = ENDS | {",", "and", "but", "that", "so", "then", "when", "after", "because", "says", "said", "states"}
_AUXILIARIES = frozenset({"is", "was", "has", "had", "been", "being", "did", "does", "will", "could", "also", "then"})
_USING = frozenset({"on", "with", "using", "wearing", "of", "to", "by", "from", "used", "received", "without"})
_BETWEEN = frozenset(
    {"was", "were", "is", "are", "has", "had", "have", "went", "just", "completely", "already", "then"}
)


class Kind(IntEnum):
    """What a mention is of. A greater one is graver."""

    POSSIBLE = 1  # someone's body or care, in a text without an all-clear
    SERIOUS = 2
    DEATH = 3


@dataclass(frozen=True)
class Harm:
    """A mention of harm."""

    kind: Kind
    words: str  # as the text has them


class _Phrase:
    """Its whole expression is compiled only once a text has its first word, since all would slow the start."""

    def __init__(self, expression: str, kind: Kind) -> None:
        self.expression = expression
        self.kind = kind
        self.first_word = re.compile(expression.partition(" ")[0])

    @cached_property
    def whole(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.expression.replace('~', _GAP)})(?= |$)")


def _expanded(phrases: str) -> list[str]:
    """Returns each phrase as a plain regular expression."""
    classes = {name: f"(?:{'|'.join(words.split())})" for name, words in harm_phrases.CLASSES.items()}
    plain = re.sub("[A-Z]{2,}", lambda name: classes[name[0]], phrases.strip())
    return re.split(r"; |\n", plain)


@cache
def _phrases() -> list[_Phrase]:
    groups = (
        (Kind.DEATH, harm_phrases.DEATH),
        (Kind.SERIOUS, harm_phrases.LIFE_THREATENED),
        (Kind.SERIOUS, harm_phrases.INJURED),
        (Kind.SERIOUS, harm_phrases.TREATED),
        (Kind.POSSIBLE, harm_phrases.BODY_OR_CARE),
    )
    return [_Phrase(phrase, kind) for kind, group in groups for phrase in _expanded(group)]


@cache
def _harmless() -> re.Pattern[str]:
    return re.compile("|".join(_expanded(harm_phrases.HARMLESS)))


@lru_cache(maxsize=1 << 17)
def _phrases_from(word: str) -> tuple[_Phrase, ...]:
    """Returns the phrases that can start with a word. For most words there is none, which makes the search quick."""
    return tuple(phrase for phrase in _phrases() if phrase.first_word.fullmatch(word))


def _is_said_of_a_thing(words: list[str], position: int) -> bool:
    if words[position] not in SAID_OF_THINGS:
        return False
    is_adjective = words[position] in ("dead", "expired", "fatal", "dying")
    if is_adjective and THINGS.intersection(words[position + 1 : position + 2]):
        # In "pt expired pump alarmed", only the full stop is missing.
        return not {"patient", "pt", "he", "she", "found"}.intersection(words[max(position - 2, 0) : position])
    before = [word for word in words[max(position - 7, 0) : position] if word not in _BETWEEN]
    if not before or before[-1] not in THINGS or (before[-1] == "it" and words[position] == "fatal"):
        return False
    # In "a patient on the pump died", it is not the pump.
    return not _USING.intersection(before[-4:-1]) or THINGS.intersection(before[-5:-2]) != set()


def _is_negated(passage: Passage, start: int, end: int, phrase: _Phrase) -> bool:
    """A phrase may span a negation, as in "the patient was not burned". Others hold one, as in "not breathing"."""
    words = passage.words
    if phrase.kind is Kind.DEATH and _TOLD_LATE.match(" ".join(words[end : end + _LONGEST_PHRASE])):
        return False
    if passage.is_negated(start, end):
        return True
    if _NEGATIONS.intersection(words[start:end]):
        without_them = " ".join("_" if word in _NEGATIONS else word for word in words[start:end])
        if not phrase.whole.match(without_them):
            return False
    return any(words[position] not in ENDS and passage.is_negated(position) for position in range(start + 1, end))


def _mentions(passage: Passage) -> Iterator[Harm]:
    words = list(map(respelled, passage.words))
    for start, word in enumerate(words):
        for phrase in _phrases_from(word):
            following = " ".join(words[start : start + _LONGEST_PHRASE])
            found = phrase.whole.match(following)
            if not found or _harmless().match(following):
                continue
            end = start + found[0].count(" ") + 1
            if _is_negated(passage, start, end, phrase):
                continue
            if _is_said_of_a_thing(words, end - 1):
                continue
            before = " ".join(words[max(start - 10, 0) : start])
            if phrase.kind is Kind.DEATH or not _NOT_THE_EVENT.search(before):
                yield Harm(phrase.kind, " ".join(passage.words[start:end]).rstrip(" ."))


def _said_of_a_patient(passage: Passage) -> Harm | None:
    """Finds the first clause whose subject is a patient, and which is not known to be harmless."""
    words = passage.words
    for start, word in enumerate(words):
        if word not in PATIENTS:
            continue
        before = [other for other in words[max(start - 2, 0) : start] if other not in ("the", "a", "this")]
        if before and before[-1] not in _CLAUSE_STARTS:
            continue
        clause = list(takewhile(lambda other: other not in _CLAUSE_STARTS, words[start + 1 : start + _LONGEST_PHRASE]))
        predicate = [other for other in clause if other not in _AUXILIARIES and not other.endswith("ly")]
        if not predicate or stem(predicate[0]) in HARMLESS_PREDICATES or SLIGHT.intersection(map(stem, predicate)):
            continue
        # "She dropped the meter" is about the meter, and "he was not there" about nothing.
        is_active = clause[0] == predicate[0] and THINGS.intersection(predicate[1:4])
        if not is_active and not {"no", "not"}.intersection(clause[:3]):
            return Harm(Kind.POSSIBLE, " ".join([word, *clause]))
    return None


def _gives_all_clear(passage: Passage) -> bool:
    consequences = (position for position, word in enumerate(passage.words) if CONSEQUENCES.fullmatch(word))
    return any(map(passage.is_negated, consequences)) or bool(WELL.search(" ".join(passage.words)))


def harm_in(text: str) -> Harm | None:
    """Finds a death or serious harm that a text describes and does not negate.

    Args:
        text: A report's description, in English.

    Returns:
        The first mention of the gravest kind, or None.

    Examples:
        >>> harm_in("No alarm sounded, and the patient stopped breathing").words
        'stopped breathing'
    """
    passage = Passage(text)
    gravest = None
    for harm in _mentions(passage):
        if harm.kind is Kind.DEATH:
            return harm
        if gravest is None or harm.kind > gravest.kind:
            gravest = harm
    gravest = gravest or _said_of_a_patient(passage)
    if gravest and gravest.kind is Kind.POSSIBLE and _gives_all_clear(passage):
        return None
    return gravest


def denies_harm(passage: Passage) -> bool:
    """Tells whether a text says that nobody was harmed, and describes no serious harm either."""
    positions = [position for position, word in enumerate(passage.words) if word in ANY_HARM]
    if not positions or not all(map(passage.is_negated, positions)):
        return False
    return all(harm.kind is Kind.POSSIBLE for harm in _mentions(passage))
