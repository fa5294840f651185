"""Scores a report's clauses by their meaning: the cosine of their embeddings with a trained query for each code."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from made_core.progress import progress
from made_dataset.phrases.book import Entry
from made_dataset.taxonomy import NO_INFORMATION
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task
from made_training.text.encoders import Encoder
from made_training.text.words import Words

from .clause_features import ClauseFeatures, Clauses
from .features import Features, Matcher
from .retriever_training import SCALE, Lessons, Weights, telling_reports, train, unit

EMBEDDED_CLAUSES = 10  # of a report. Each costs a pass through the encoder.
MAX_SAMPLE = 500  # training reports, which show what is usual
_BATCH = 1_000  # texts between two signs of progress


def _sharpened(cosines: np.ndarray) -> np.ndarray:
    """Even unrelated texts have some cosine. Its square sets the close ones apart."""
    return cosines.clip(0) ** 2


def _embedded(texts: Sequence[str], encoder: Encoder) -> np.ndarray:
    starts = progress(range(0, len(texts), _BATCH), "Embedding", unit="batch", leave=False)
    return np.concatenate([encoder(texts[start : start + _BATCH]) for start in starts])


class ClauseRetriever(Matcher):
    """The clause retriever. It gives features only once it is trained.

    Its `arrays` are what every training starts from: the embeddings of the terms and phrases, their labels, and the
    codes' usage. Training adds the queries, the projection and the codes' usual scores.
    """

    def __init__(self, task: Task, arrays: Mapping[str, np.ndarray], encoder: Encoder) -> None:
        self.task = task
        self.arrays = dict(arrays)
        self.encoder = encoder
        self._features = ClauseFeatures("retriever", task)

    @classmethod
    def untrained(cls, task: Task, entries: Sequence[Entry], encoder: Encoder) -> "ClauseRetriever":
        """Embeds each label's term and phrases."""
        terms = (task.taxonomy[label].term.lower() for label in task.labels)
        described = [[term, *entry.phrases] for term, entry in zip(terms, entries, strict=True)]
        arrays: dict[str, np.ndarray] = {
            "phrases": _embedded([text for of_label in described for text in of_label], encoder).astype(np.float16),
            "labels": np.repeat(np.arange(len(described)), list(map(len, described))),
            "usage": np.array([entry.usage for entry in entries], np.float32),
        }
        return cls(task, arrays, encoder)

    def _lessons(self, texts: Sequence[str], gold: sparse.csr_array) -> Lessons:
        labels = self.task.labels
        # No clause speaks for a code that stands for a lack of information.
        leaves = Hierarchy(labels, self.task.taxonomy).leaves(gold) * ~np.isin(labels, list(NO_INFORMATION))
        leaves = sparse.csr_array(leaves)
        leaves.eliminate_zeros()
        rows = telling_reports(leaves, self._features.is_patient)
        if not rows:
            return Lessons([], leaves[rows])
        clauses = Clauses([texts[row] for row in rows], EMBEDDED_CLAUSES)
        embeddings = list(clauses.by_report(_embedded(clauses.texts, self.encoder)))
        return Lessons(embeddings, leaves[rows], self.arrays["usage"])

    def trained_on(self, texts: Sequence[str], gold: sparse.csr_array) -> "ClauseRetriever":
        """Starts afresh, with each query at the mean of its phrases, and so keeps nothing of other reports."""
        phrases = self.arrays["phrases"].astype(np.float32)
        of_phrases = sparse.eye_array(len(self.task.labels), dtype=np.float32, format="csr")[self.arrays["labels"]]
        start = Weights(unit(of_phrases.T @ phrases), np.eye(phrases.shape[1], dtype=np.float32))
        book = Lessons(list(phrases[:, None]), of_phrases)
        weights = train(start, book, self._lessons(texts, gold), self._features.is_patient)
        sample = Clauses(texts[:: len(texts) // MAX_SAMPLE + 1], EMBEDDED_CLAUSES)
        cosines = unit(_embedded(sample.texts, self.encoder) @ weights.projection) @ weights.queries.T
        arrays = self.arrays | weights._asdict() | {"usual": sample.usual(_sharpened(cosines))}
        return ClauseRetriever(self.task, arrays, self.encoder)

    def features(self, texts: Sequence[str], words: Words) -> Features:
        clauses = Clauses(texts, EMBEDDED_CLAUSES)
        embeddings = unit(self.encoder(clauses.texts) @ self.arrays["projection"])
        queries = self.arrays["queries"].T
        by_clause = _sharpened(embeddings @ queries) * clauses.weights[:, None]
        whole = _sharpened(unit(clauses.summing() @ embeddings) @ queries)
        features = self._features(clauses.by_report(by_clause), whole, self.arrays["usual"])
        return features | self._features.chances(SCALE * np.sqrt(features["retriever.clause"]) + self.arrays["usage"])
