"""Texts as arrays of words, so that Python sees each distinct word of a batch only once."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

STEM = 6  # letters: enough to join "fracture" with "fractured", and "thrombosis" with "thrombus"
# What follows one of these in a sentence is often denied, or is the patient's past and not the event.
_DOUBTS = {"no", "not", "without", "denied", "denies", "negative", "ruled", "history", "hx", "comorbidities"}
_DOUBT_WORDS = 12
_LETTERS = bytes(byte if chr(byte) in "abcdefghijklmnopqrstuvwxyz." else 32 for byte in range(256))


@lru_cache(maxsize=1 << 18)
def stem(word: str) -> str:
    """Empty for a word that says nothing."""
    return "" if len(word) < 3 or word in ENGLISH_STOP_WORDS else re.sub("(ing|ed|es|e|s)$", "", word)[:STEM]


def spelled(text: str) -> list[str]:
    return re.findall(r"[a-z]{3,}", text.lower())


def stems(text: str) -> list[str]:
    return list(filter(None, map(stem, spelled(text))))


def numbered(words: Sequence[str] | np.ndarray) -> dict[str, int]:
    return {str(word): column for column, word in enumerate(words)}


class Words:
    def __init__(self, texts: Sequence[str]) -> None:
        plain = [f"{text.lower()}.".encode().replace(b";", b".").replace(b".", b" . ") for text in texts]
        folded = pa.array([text.translate(_LETTERS) for text in plain], pa.large_binary()).cast(pa.large_string())
        split = pc.ascii_split_whitespace(folded)
        words = pc.list_flatten(split).dictionary_encode()
        self.n_texts, self._distinct, self._ids = len(texts), words.dictionary.to_pylist(), words.indices.to_numpy()
        self.rows = pc.list_parent_indices(split).to_numpy()
        self._stems = list(map(stem, self._distinct))

    def _looked_up(self, table: Mapping[str, int], keys: Sequence[str], default: int) -> np.ndarray:
        return np.fromiter(map(table.get, keys, repeat(default)), np.int64, len(keys))[self._ids]

    def columns(self, vocabulary: Mapping[str, int], stemmed: bool = True) -> np.ndarray:
        """Each word's column, or -1."""
        return self._looked_up(vocabulary, self._stems if stemmed else self._distinct, -1)

    def meaningful(self) -> np.ndarray:
        return self._looked_up({"": 0}, self._stems, 1) > 0

    def doubted(self) -> np.ndarray:
        """Marks the words that stand soon after a denial, in its sentence."""
        place = np.arange(len(self.rows))
        marks = (self._looked_up(dict.fromkeys(own, 1), self._distinct, 0) for own in (_DOUBTS, {"."}))
        doubt, stop = (np.maximum.accumulate(own * (place + 1)) for own in marks)
        return (doubt > stop) & (place - doubt < _DOUBT_WORDS)

    def counts(self, columns: np.ndarray, width: int, rows: np.ndarray | None = None) -> sparse.csr_array:
        """Texts by `width`. Columns below 0 are left out."""
        known, rows = columns >= 0, self.rows if rows is None else rows
        places = rows[known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_array((np.ones(len(places[0]), np.float32), places), shape=(self.n_texts, width))

    def present(self, columns: np.ndarray, width: int) -> sparse.csr_array:
        return self.counts(columns, width).sign()

    def stem_counts(self) -> dict[str, int]:
        """How many of the texts have each stem."""
        vocabulary = numbered(sorted(set(self._stems) - {""}))
        found = self.present(self.columns(vocabulary), len(vocabulary)).sum(axis=0)
        return dict(zip(vocabulary, found.astype(int).tolist(), strict=True))
