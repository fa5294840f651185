"""What the review queue must know about held-out reports, without their texts: lengths and hashed words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from made_dataset.report import description_of, device_of
from made_dataset.text.features import COLUMNS

from .passage import stem

_WORD = re.compile(r"[^\W\d_]{3,}")
_CHARACTERS = 3_000  # of a description, whose words are kept
# These say nothing of a device's kind.
_NAME_FILLERS = """
and for with without the non not device system unit kit set accessory type product medical unknown unk other
inc llc ltd corp corporation company gmbh limited international healthcare
"""
_FILLER_STEMS = frozenset(map(stem, _NAME_FILLERS.split()))


def _stems(text: str) -> set[str]:
    return set(map(stem, set(_WORD.findall(text))))


def _presence(indices: np.ndarray, starts: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(indices), np.float32), indices, starts), (len(starts) - 1, COLUMNS))


def _hashed(word_sets: Iterable[set[str]]) -> sparse.csr_array:
    rows = [sorted({xxh3_64_intdigest(word.encode()) % COLUMNS for word in words}) for words in word_sets]
    indices = np.array([column for row in rows for column in row], np.int32)
    return _presence(indices, np.cumsum([0, *map(len, rows)]))


@dataclass
class Profiles:
    """Some reports, as far as it takes to tell whether others are like them.

    Attributes:
        lengths: Of the descriptions, in characters.
        words: Reports by hashed stems, with 1 for each that the description has.
        device_words: Likewise for the device's name and maker. The row is empty where none is given.
    """

    lengths: np.ndarray
    words: sparse.csr_array
    device_words: sparse.csr_array

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Profiles":
        """Profiles texts that are in the template."""
        descriptions = list(map(description_of, texts))
        devices = (device_of(text).partition("operated by ")[0] for text in texts)
        return cls(
            lengths=np.array(list(map(len, descriptions)), np.int32),
            words=_hashed(_stems(description[:_CHARACTERS]) for description in descriptions),
            device_words=_hashed(_stems(device) - _FILLER_STEMS for device in devices),
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def take(self, rows: np.ndarray) -> "Profiles":
        """Returns the profiles at these positions."""
        return Profiles(self.lengths[rows], self.words[rows], self.device_words[rows])

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays that `from_arrays` takes."""
        return {
            "lengths": self.lengths,
            "words": self.words.indices.astype(np.int32),
            "word_starts": self.words.indptr,
            "device_words": self.device_words.indices.astype(np.int32),
            "device_word_starts": self.device_words.indptr,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Profiles":
        """Restores stored profiles. Raises a `ValueError` for arrays that do not fit together."""
        words = _presence(arrays["words"], arrays["word_starts"])
        device_words = _presence(arrays["device_words"], arrays["device_word_starts"])
        for matrix in (words, device_words):
            matrix.check_format()
            if arrays["lengths"].shape != matrix.shape[:1]:
                raise ValueError("its profiles differ in number")
        return cls(arrays["lengths"], words, device_words)
