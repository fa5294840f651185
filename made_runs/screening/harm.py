"""Whether a text describes a death or serious harm. It needs no model, since one may know only deaths, or none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache

from . import harm_phrases
from .harm_phrases import ANY_HARM, SAID_OF_THINGS, THINGS
from .passage import ENDS, Passage

_LONGEST_PHRASE = 9  # words
_GAP = r"(?:\w+ ){0,3}?"
# What follows these is why the device was used, or what could have happened.
_NOT_THE_EVENT = re.compile(
    r"\b(history of|hx of|procedure (was )?(performed )?to treat|indicated for|prior to an?|to prevent|risk of|"
    r"(could|may|might|can) (potentially )?(cause|lead to|result in)|potential for)( (?!and |but )\w+){0,4}$"
)
_USING = frozenset({"on", "with", "using", "wearing", "of", "to", "by", "from", "used", "received", "without"})
_BETWEEN = frozenset(
    {"was", "were", "is", "are", "has", "had", "have", "went", "just", "completely", "already", "then"}
)


@dataclass(frozen=True)
class Harm:
    """A mention of harm."""

    is_death: bool
    words: str  # as the text has them


@dataclass(frozen=True)
class _Phrase:
    first_word: re.Pattern[str]
    whole: re.Pattern[str]
    is_death: bool


@cache
def _phrases() -> list[_Phrase]:
    phrases = []
    for group in (harm_phrases.DEATH, harm_phrases.LIFE_THREATENED, harm_phrases.INJURED, harm_phrases.TREATED):
        for phrase in re.split(r"; |\n", group.strip()):
            whole = re.compile(f"(?:{phrase.replace('~', _GAP)})(?= |$)")
            phrases.append(_Phrase(re.compile(phrase.partition(" ")[0]), whole, group is harm_phrases.DEATH))
    return phrases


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


def _mentions(passage: Passage) -> Iterator[Harm]:
    words = passage.words
    for start, word in enumerate(words):
        for phrase in _phrases_from(word):
            found = phrase.whole.match(" ".join(words[start : start + _LONGEST_PHRASE]))
            if not found:
                continue
            end = start + found[0].count(" ") + 1
            # A phrase may span a negation: "the patient was not burned". Others are one: "not breathing".
            inner = range(start + 1, end) if word not in ("no", "not", "never", "without") else ()
            if passage.is_negated(start, end) or any(words[i] not in ENDS and passage.is_negated(i) for i in inner):
                continue
            if _is_said_of_a_thing(words, end - 1):
                continue
            if phrase.is_death or not _NOT_THE_EVENT.search(" ".join(words[max(start - 10, 0) : start])):
                yield Harm(phrase.is_death, found[0].rstrip(" ."))


def harm_in(text: str) -> Harm | None:
    """Finds a death or serious harm that a text describes and does not negate.

    Args:
        text: A report's description, in English.

    Returns:
        The first mention of a death, else the first of other harm, else None.

    Examples:
        >>> harm_in("No alarm sounded, and the patient stopped breathing")
        Harm(is_death=False, words='stopped breathing')
    """
    mentions = list(_mentions(Passage(text)))
    return max(mentions, key=lambda harm: harm.is_death, default=None)


def describes_harm(text: str) -> bool:
    """Tells whether `harm_in` finds anything, and stops reading at the first mention."""
    return any(_mentions(Passage(text)))


def denies_harm(passage: Passage) -> bool:
    """Tells whether a text says that nobody was harmed, and describes no serious harm either."""
    positions = [position for position, word in enumerate(passage.words) if word in ANY_HARM]
    return bool(positions) and all(map(passage.is_negated, positions)) and not any(_mentions(passage))
