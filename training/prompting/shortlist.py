"""Ranks the labels for a report, so that a prompt can list the likely ones and not the whole taxonomy."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from made_runs.task import Task

from ..text.label_match import LabelWords
from ..text.neighbours import Index, Neighbours, weighted_mean

NEIGHBOURS = 100
FIT_REPORTS = 1_000
_BATCH = 500


class Shortlister:
    """Scores each (report, label) pair by logistic regression on kNN votes and on matches with the label's words.

    Args:
        task: The labels, with their taxonomy.
        index: Finds a text's nearest training reports.
        texts: The training reports, on a sample of which the regression is fitted.
        gold: Their labels, as a multi-hot matrix.
    """

    def __init__(self, task: Task, index: Index, texts: Sequence[str], gold: sparse.csr_array) -> None:
        self.gold = gold.astype(np.float32)
        self.counts = self.gold.sum(axis=0)
        self.words = LabelWords(task.labels, task.taxonomy, texts[:: len(texts) // 20_000 + 1])

        rows = np.arange(0, len(texts), len(texts) // FIT_REPORTS + 1)
        sample = [texts[row] for row in rows.tolist()]
        targets = gold[rows].toarray() > 0
        # Leave-one-out: a report is not among its neighbours or in the counts, as a new report would not be.
        neighbours = index.nearest(sample, NEIGHBOURS, rows)
        features = self._features(sample, neighbours, self.counts - targets)
        self.weights = np.eye(features.shape[-1])[0]  # the votes alone, if there is nothing to fit
        if 0 < targets.sum() < targets.size:
            regression = LogisticRegression(solver="newton-cholesky")
            regression.fit(features.reshape(targets.size, -1), targets.ravel())
            self.weights = regression.coef_[0]

    def votes(self, near: Neighbours, power: int) -> np.ndarray:
        """Returns, as texts by labels, the share of neighbours with the label, weighted by similarity ** `power`."""
        weights = np.maximum(near.similarities, 1e-3) ** power
        return (weighted_mean(near.rows, weights, self.gold.shape[0]) @ self.gold).toarray()

    def _features(self, texts: Sequence[str], near: Neighbours, counts: np.ndarray) -> np.ndarray:
        """Texts by labels by features."""
        broad_votes = self.votes(near, 1)
        close_votes = self.votes(near, 4)
        matches = self.words.matches(texts)
        log_counts = np.broadcast_to(np.log1p(counts), broad_votes.shape)
        features = [
            np.log(broad_votes + 0.003),
            np.log(close_votes + 0.003),
            close_votes,
            log_counts,
            *matches.values(),
            matches["term_share"] ** 3,
            np.sqrt(matches["term_rarity"]),
            matches["term_share"] * log_counts,
        ]
        return np.stack(features, axis=-1, dtype=np.float32)

    def rank(self, texts: Sequence[str], near: Neighbours) -> np.ndarray:
        """Returns, for each text with its neighbours in `near`, the labels' positions, the likeliest first."""
        ranked = np.empty((len(texts), len(self.counts)), dtype=np.int32)
        for start in range(0, len(texts), _BATCH):
            batch = slice(start, start + _BATCH)
            neighbours = Neighbours(near.rows[batch, :NEIGHBOURS], near.similarities[batch, :NEIGHBOURS])
            features = self._features(texts[batch], neighbours, self.counts)
            ranked[batch] = np.argsort(-features @ self.weights, kind="stable")
        return ranked
