"""Turns texts into the vectors that ridge and the neighbour search work on. Nothing here sees a report's labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from made_core.parallel import in_threads
from made_core.progress import progress
from made_dataset.report import description_of, device_of
from made_dataset.text import features
from made_runs.task import Task
from made_training.text.label_match import LabelWords
from made_training.text.strict_match import StrictTerms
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


@dataclass
class Vectors:
    """Some reports, a row each."""

    vectors: sparse.csr_array  # words and word pairs, stems, the device, named terms
    named: sparse.csr_array  # marks the labels of which the text has a whole name
    embeddings: np.ndarray  # no columns, without an embedder

    def __len__(self) -> int:
        return self.vectors.shape[0]

    def __getitem__(self, rows: np.ndarray) -> "Vectors":
        return Vectors(self.vectors[rows], self.named[rows], self.embeddings[rows])


def _most_frequent(reports_with: np.ndarray, n_reports: int, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions and IDF of the most frequent features, and of the first, so that there is always one."""
    frequent = np.flatnonzero(reports_with >= (2 if n_reports > 100 else 1))
    kept = np.union1d(frequent[np.argsort(-reports_with[frequent], kind="stable")[:limit]], [0])
    return kept, features.idf_of(reports_with[kept], n_reports)


def _hashed_vocabulary(texts: Sequence[str], limit: int) -> tuple[np.ndarray, np.ndarray]:
    reports_with = np.bincount(features.hashed_counts(list(texts)).indices, minlength=features.COLUMNS)
    return _most_frequent(reports_with, len(texts), limit)


def _lengths(vectors: sparse.csr_array) -> np.ndarray:
    return np.sqrt(vectors.power(2).sum(axis=1))


class Reader:
    """The fitted vectorizer. Its `arrays` are the vocabularies and their IDF."""

    def __init__(
        self,
        arrays: Mapping[str, np.ndarray],
        terms: LabelWords,
        embedder: Any = None,
        strict_terms: StrictTerms | None = None,
    ) -> None:
        self.arrays = dict(arrays)
        self.terms = terms
        self.embedder = embedder
        self.strict_terms = strict_terms  # a model of the first format has none
        self._stems = column_index(arrays["stems"])
        words_end = len(arrays["words"])
        stems_end = words_end + len(arrays["stems"])
        self.text_columns = slice(stems_end)
        self.stem_columns = slice(words_end, stems_end)
        self.device_columns = slice(stems_end, stems_end + len(arrays["device"]))

    @classmethod
    def fit(cls, texts: Sequence[str], task: Task, embedder: Any = None) -> "Reader":
        """Learns the vocabularies from an even sample of the training texts."""
        sample = texts[:: len(texts) // MAX_FIT_REPORTS + 1]
        arrays: dict[str, Any] = {"entries": np.array(max(MAX_ENTRIES // len(texts), 64))}
        arrays["words"], arrays["words_idf"] = _hashed_vocabulary(sample, MAX_WORDS)
        arrays["device"], arrays["device_idf"] = _hashed_vocabulary(list(map(device_of, sample)), MAX_DEVICE_WORDS)
        words = Words(list(map(description_of, sample)))
        names, counts = zip(*(Counter(words.stem_counts()).most_common(MAX_STEMS) or [("word", 0)]), strict=True)
        arrays["stems"] = np.array(names)
        arrays["stems_idf"] = features.idf_of(np.array(counts), len(sample))
        lengths = _lengths(words.present(words.columns(column_index(names)), len(names)) * arrays["stems_idf"])
        arrays["usual_length"] = np.array(max(lengths.mean(), 1), np.float32)
        terms = LabelWords(task.labels, task.taxonomy, sample)
        return cls(arrays, terms, embedder, StrictTerms(task.labels, task.taxonomy, sample))

    def _hashed(self, texts: Sequence[str], block: str) -> sparse.csr_array:
        counts = features.hashed_counts(list(texts))[:, self.arrays[block]]
        return features.unit_vectors(counts, self.arrays[f"{block}_idf"])

    def _stem_vectors(self, words: Words) -> sparse.csr_array:
        vectors = words.present(words.columns(self._stems), len(self._stems)) * self.arrays["stems_idf"]
        # Not quite to length 1: a symptom in a long report counts nearly as much as in a short one.
        return vectors / (np.maximum(_lengths(vectors), 1) ** 0.75 * self.arrays["usual_length"] ** 0.25)[:, None]

    def read(self, texts: Sequence[str], words: Words) -> Vectors:
        """Returns the vectors of one batch. `words` are those of the texts' descriptions."""
        named = self.terms.named(words)
        device = self._hashed(list(map(device_of, texts)), "device")
        blocks = [self._hashed(texts, "words"), self._stem_vectors(words)]
        blocks += [SIDE_WEIGHT * device, SIDE_WEIGHT * features.unit_vectors(named.copy())]
        vectors = sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr", dtype=np.float32)
        embeddings = self.embedder(texts) if self.embedder else np.empty((len(texts), 0), np.float32)
        return Vectors(features.keep_largest(vectors, int(self.arrays["entries"])), named, embeddings)

    def read_all(self, texts: Sequence[str]) -> Vectors:
        """Returns the vectors of any number of texts."""

        def read(start: int) -> Vectors:
            batch = texts[start : start + _BATCH]
            return self.read(batch, Words(list(map(description_of, batch))))

        starts = range(0, len(texts), _BATCH)
        parts = list(progress(in_threads(read, starts), "Reading", total=len(starts), unit="batch"))
        return Vectors(
            sparse.vstack([part.vectors for part in parts], format="csr"),
            sparse.vstack([part.named for part in parts], format="csr"),
            np.concatenate([part.embeddings for part in parts]),
        )
