"""Texts as arrays of words, so that Python sees each distinct word of a batch only once."""

import copy
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
from scipy import sparse

from made_dataset.text.features import split_words

from .stop_words import STOP_WORDS

STEM = 6  # letters: enough to join "fracture" with "fractured", and "thrombosis" with "thrombus"
LONG_STEM = 9  # letters
_SUFFIX = re.compile(r"(?<=...)(at(ions?|ing|ed|es|e)|ions?|ure[sd]?|ing|ed|ies|y|es|e|s)$")
_FILLERS = {"the", "and", "for", "with", "from", "was", "were", "been", "being", "problem", "unspecified"}
# One stem for all of these, so that "would not deploy" matches Failure to Deploy.
_NEGATIONS = {"no", "not", "cannot", "unable", "inability", "fail", "fails", "failed", "failing", "failure"}
# What follows one of these in a sentence is often negated, or is the patient's past and not the event.
_DOUBT_CUES = {"no", "not", "without", "denied", "denies", "negative", "ruled", "history", "hx", "comorbidities"}
_SCOPE_WORDS = 12
# "Not" governs a verb and its object, where "no" and "denies" often govern a list.
_NOT_SCOPE_WORDS = 4
_SCOPE_ENDS = {".", "but", "however", "although", "though", "except", "which", "because", "due", "when", "after"}
# After "not" or "ruled", these negate the words before: "a leak was not observed".
_FINDINGS = {"observed", "noted", "reported", "found", "seen", "detected", "present", "identified", "alleged", "out"}
_LETTERS = bytes(byte if chr(byte) in "abcdefghijklmnopqrstuvwxyz." else 32 for byte in range(256))


@lru_cache(maxsize=1 << 18)
def stem(word: str) -> str:
    """Returns a lower-case word's stem, which is empty for a stop word."""
    if len(word) < 3 or word in STOP_WORDS:
        return ""
    return re.sub("(ing|ed|es|e|s)$", "", word)[:STEM]


@lru_cache(maxsize=1 << 18)
def long_stem(word: str) -> str:
    """Returns a longer stem, which tells "oversensing" from "oversedation". Only a few fillers have an empty one."""
    if word in _NEGATIONS:
        return "not"
    if len(word) < 3 or word in _FILLERS:
        return ""
    return _SUFFIX.sub("", word)[:LONG_STEM]


def tokens(text: str) -> list[str]:
    """Returns the text's words of three or more letters, in lower case."""
    return re.findall(r"[a-z]{3,}", text.lower())


def stems(text: str) -> list[str]:
    """Returns the stems of the text's words, in order and without stop words."""
    return list(filter(None, map(stem, tokens(text))))


def column_index(words: Sequence[str] | np.ndarray) -> dict[str, int]:
    """Returns each word's position."""
    return {str(word): column for column, word in enumerate(words)}


class _LookUp(NamedTuple):
    vocabulary: Mapping[str, int]
    keys: Sequence[str]
    columns: np.ndarray  # of each key


class Words:
    """All the words of a batch of texts, in one flat array. A full stop counts as a word.

    Attributes:
        rows: For each word, the number of its text.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        plain = [f"{text.lower()}.".encode().replace(b";", b".").replace(b".", b" . ") for text in texts]
        self.n_texts = len(texts)
        self._distinct, self._ids, self.rows = split_words([text.translate(_LETTERS) for text in plain])
        self._last: _LookUp | None = None
        self._positions = dict(zip(self._distinct, count()))

    @cached_property
    def _stems(self) -> list[str]:
        return list(map(stem, self._distinct))

    def columns(self, vocabulary: Mapping[str, int], stemmed: bool = True) -> np.ndarray:
        """Returns each word's column in `vocabulary`, or -1."""
        keys = self._stems if stemmed else self._distinct
        # The matchers ask for one vocabulary many times in a row.
        if self._last is None or self._last.vocabulary is not vocabulary or self._last.keys is not keys:
            found = np.fromiter(map(vocabulary.get, keys, repeat(-1)), np.int64, len(keys))
            self._last = _LookUp(vocabulary, keys, found)
        return self._last.columns[self._ids]

    def mapped(self, function: Callable[[str], tuple[int, ...]], dtype: type[np.integer]) -> np.ndarray:
        """Returns, for each word, a row with what `function` gives for it."""
        return np.array(list(map(function, self._distinct)), dtype)[self._ids]

    def meaningful(self) -> np.ndarray:
        """Marks the words that are no stop words."""
        return np.fromiter(map(bool, self._stems), bool, len(self._stems))[self._ids]

    def _latest(self, wanted: Collection[str]) -> np.ndarray:
        """Returns, at each word, the position of the latest of `wanted`, counted from 1; 0 before the first."""
        is_wanted = np.zeros(len(self._distinct), bool)
        is_wanted[[self._positions[word] for word in wanted if word in self._positions]] = True
        return np.maximum.accumulate(is_wanted[self._ids] * np.arange(1, len(self.rows) + 1))

    def doubted(self) -> np.ndarray:
        """Marks the words that soon follow a negation or a mention of history, in its sentence."""
        cue = self._latest(_DOUBT_CUES)
        return (cue > self._latest({"."})) & (np.arange(len(self.rows)) - cue < _SCOPE_WORDS)

    def negated(self) -> np.ndarray:
        """Marks the words that are negated, or told as history. The scopes are closer than those of `doubted`."""
        positions = np.arange(len(self.rows))
        scope_start = self._latest(_SCOPE_ENDS)
        negated = np.zeros(len(positions), bool)
        for cues, scope in ((_DOUBT_CUES - {"not"}, _SCOPE_WORDS), ({"not"}, _NOT_SCOPE_WORDS)):
            cue = self._latest(cues)
            negated |= (cue > scope_start) & (positions - cue < scope)
        follows_cue = (self._latest({"not", "ruled"}) == positions) & (positions > 0)
        for finding in np.flatnonzero(follows_cue & (self._latest(_FINDINGS) == positions + 1)).tolist():
            negated[max(finding - 1 - _NOT_SCOPE_WORDS, scope_start[finding]) : finding] = True
        return negated

    def restemmed(self, stemmer: Callable[[str], str]) -> "Words":
        """Returns the same texts with another stemmer, which gives "" for a stop word."""
        other = copy.copy(self)
        other._stems = list(map(stemmer, self._distinct))
        return other

    def without(self, dropped: np.ndarray) -> "Words":
        """Returns the same texts, less the marked words."""
        kept = copy.copy(self)
        kept.rows = self.rows[~dropped]
        kept._ids = self._ids[~dropped]
        return kept

    def counts(self, columns: np.ndarray, width: int, rows: np.ndarray | None = None) -> sparse.csr_array:
        """Counts `columns` into a matrix of texts by `width`. Columns below 0 are left out."""
        if rows is None:
            rows = self.rows
        known = columns >= 0
        cells = rows[known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape=(self.n_texts, width))

    def present(self, columns: np.ndarray, width: int) -> sparse.csr_array:
        """Like `counts`, with 1 for any count."""
        return self.counts(columns, width).sign()

    def stem_counts(self) -> dict[str, int]:
        """Returns how many of the texts have each stem."""
        vocabulary = column_index(sorted(set(self._stems) - {""}))
        counts = self.present(self.columns(vocabulary), len(vocabulary)).sum(axis=0)
        return dict(zip(vocabulary, counts.astype(int).tolist(), strict=True))
