"""Ranks the labels for a report, so that a prompt can list the likely ones and not the whole taxonomy."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from made_runs.task import Task

from ..label_words import LabelWords
from ..neighbours import Index, Neighbours

NEIGHBOURS = 100
FIT_REPORTS = 1_000
_BATCH = 500


class Shortlister:
    """Weighs neighbours' labels against the labels' own words. The weights are fitted on training reports."""

    def __init__(self, task: Task, index: Index, texts: Sequence[str], gold: sparse.csr_array) -> None:
        self.gold, self.counts = gold.astype(np.float32), np.array(task.label_counts, dtype=np.float32)
        self.words = LabelWords(task.labels, task.taxonomy, texts[:: len(texts) // 20_000 + 1])
        rows = np.arange(0, len(texts), len(texts) // FIT_REPORTS + 1)
        own_texts, truth = [texts[row] for row in rows.tolist()], gold[rows].toarray() > 0
        # Each report is left out of its own neighbours and counts, as a new report would be.
        evidence = self._evidence(own_texts, index.nearest(own_texts, NEIGHBOURS, rows), self.counts - truth)
        self.weights = np.eye(evidence.shape[-1])[0]
        if 0 < truth.sum() < truth.size:
            fitted = LogisticRegression(solver="newton-cholesky").fit(evidence.reshape(truth.size, -1), truth.ravel())
            self.weights = fitted.coef_[0]

    def votes(self, near: Neighbours, power: int) -> np.ndarray:
        weights = np.maximum(near.similarities, 1e-3) ** power
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        starts = np.arange(len(weights) + 1) * weights.shape[1]
        spread = sparse.csr_array((weights.ravel(), near.rows.ravel(), starts), (len(weights), self.gold.shape[0]))
        return (spread @ self.gold).toarray()

    def _evidence(self, texts: Sequence[str], near: Neighbours, counts: np.ndarray) -> np.ndarray:
        """Texts by labels by kinds of evidence."""
        wide, close, words = self.votes(near, 1), self.votes(near, 4), self.words.matches(texts)
        frequency = np.broadcast_to(np.log1p(counts), wide.shape)
        kinds = [np.log(wide + 0.003), np.log(close + 0.003), close, frequency, *words.values()]
        kinds += [words["term_share"] ** 3, np.sqrt(words["term_rarity"]), words["term_share"] * frequency]
        return np.stack(kinds, axis=-1, dtype=np.float32)

    def rank(self, texts: Sequence[str], near: Neighbours) -> np.ndarray:
        """For each text, the labels' positions, the likeliest first."""
        ranked = np.empty((len(texts), len(self.counts)), dtype=np.int32)
        for start in range(0, len(texts), _BATCH):
            batch = slice(start, start + _BATCH)
            own = Neighbours(near.rows[batch, :NEIGHBOURS], near.similarities[batch, :NEIGHBOURS])
            ranked[batch] = np.argsort(-self._evidence(texts[batch], own, self.counts) @ self.weights, kind="stable")
        return ranked
