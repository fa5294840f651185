"""Turns texts into the vectors that ridge and the neighbour search work on. Nothing here sees a report's labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_core.parallel import in_threads
from made_core.progress import progress
from made_dataset.report import description_of, device_of
from made_dataset.text import features
from made_training.text.label_match import LabelWords
from made_training.text.words import Words, column_index

# A sample finds the frequent words as well as all reports would.
MAX_FIT_REPORTS = 30_000
MAX_WORDS = 100_000
MAX_STEMS = 20_000
MAX_DEVICE_WORDS = 20_000
# Over all training reports. Time and memory grow with it, so in a large release each keeps its weightiest features.
MAX_ENTRIES = 45_000_000
SIDE_WEIGHT = 0.45  # of the device and of the named terms, beside 1 for the words and for the stems
_BATCH = 2_000


def fitting_sample(texts: Sequence[str]) -> Sequence[str]:
    """Returns an even sample of the training texts, which tells how rare each word is."""
    return texts[:: len(texts) // MAX_FIT_REPORTS + 1]


@dataclass
class Vectors:
    """Some reports, a row each."""

    vectors: sparse.csr_array  # words and word pairs, stems, the device, named terms
    named: sparse.csr_array  # marks the labels of which the text has a whole name


def _hashed_vocabulary(texts: Sequence[str], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the columns and IDF of the most frequent hashed words, and of column 0, so that there is always one."""
    reports_with = np.bincount(features.hashed_counts(list(texts)).indices, minlength=features.COLUMNS)
    frequent = np.flatnonzero(reports_with >= (2 if len(texts) > 100 else 1))
    kept = np.union1d(frequent[np.argsort(-reports_with[frequent], kind="stable")[:limit]], [0])
    return kept, features.idf_of(reports_with[kept], len(texts))


def _hashed_vectors(texts: Sequence[str], columns: np.ndarray, idf: np.ndarray) -> sparse.csr_array:
    return features.unit_vectors(features.hashed_counts(list(texts))[:, columns], idf)


def _lengths(vectors: sparse.csr_array) -> np.ndarray:
    return np.sqrt(vectors.power(2).sum(axis=1))


@dataclass
class Vocabulary:
    """What the vectorizer learns from the training texts. The fields' names are those of the stored arrays."""

    words: np.ndarray  # the hashed columns of the frequent words and word pairs
    words_idf: np.ndarray
    device: np.ndarray  # the same for the device's name
    device_idf: np.ndarray
    stems: np.ndarray
    stems_idf: np.ndarray
    usual_length: np.ndarray  # of a report's vector of stems
    entries: np.ndarray  # how many features a report keeps

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Vocabulary":
        sample = fitting_sample(texts)
        words = Words(list(map(description_of, sample)))
        stems, counts = zip(*(Counter(words.stem_counts()).most_common(MAX_STEMS) or [("word", 0)]), strict=True)
        stems_idf = features.idf_of(np.array(counts), len(sample))
        lengths = _lengths(words.present(words.columns(column_index(stems)), len(stems)) * stems_idf)
        return cls(
            *_hashed_vocabulary(sample, MAX_WORDS),
            *_hashed_vocabulary(list(map(device_of, sample)), MAX_DEVICE_WORDS),
            stems=np.array(stems),
            stems_idf=stems_idf,
            usual_length=np.array(max(lengths.mean(), 1), np.float32),
            entries=np.array(max(MAX_ENTRIES // len(texts), 64)),
        )


class Vectorizer:
    """Gives each text its `Vectors`.

    Attributes:
        text_columns: The columns of the words, word pairs and stems.
        stem_columns: Those of the stems alone.
        device_columns: Those of the device's name.
    """

    def __init__(self, vocabulary: Vocabulary, terms: LabelWords) -> None:
        self.vocabulary = vocabulary
        self.terms = terms
        self._stems = column_index(vocabulary.stems)
        words_end = len(vocabulary.words)
        stems_end = words_end + len(vocabulary.stems)
        self.text_columns = slice(stems_end)
        self.stem_columns = slice(words_end, stems_end)
        self.device_columns = slice(stems_end, stems_end + len(vocabulary.device))

    def _stem_vectors(self, words: Words) -> sparse.csr_array:
        vectors = words.present(words.columns(self._stems), len(self._stems)) * self.vocabulary.stems_idf
        # Not quite to length 1: a symptom in a long report counts nearly as much as in a short one.
        return vectors / (np.maximum(_lengths(vectors), 1) ** 0.75 * self.vocabulary.usual_length**0.25)[:, None]

    def __call__(self, texts: Sequence[str], words: Words) -> Vectors:
        """Returns the vectors of one batch. `words` are those of the texts' descriptions."""
        vocabulary = self.vocabulary
        named = self.terms.named(words)
        blocks = [
            _hashed_vectors(texts, vocabulary.words, vocabulary.words_idf),
            self._stem_vectors(words),
            SIDE_WEIGHT * _hashed_vectors(list(map(device_of, texts)), vocabulary.device, vocabulary.device_idf),
            SIDE_WEIGHT * features.unit_vectors(named.copy()),
        ]
        vectors = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=np.float32)
        return Vectors(features.keep_largest(vectors, int(vocabulary.entries)), named)

    def in_batches(self, texts: Sequence[str]) -> Vectors:
        """Returns the vectors of any number of texts."""

        def vectorize(start: int) -> Vectors:
            batch = texts[start : start + _BATCH]
            return self(batch, Words(list(map(description_of, batch))))

        starts = range(0, len(texts), _BATCH)
        parts = list(progress(in_threads(vectorize, starts), "Reading", total=len(starts), unit="batch"))
        return Vectors(
            sparse.vstack([part.vectors for part in parts], format="csr"),
            sparse.vstack([part.named for part in parts], format="csr"),
        )
