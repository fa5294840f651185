"""Calibration over positives and negatives, which ECE+ does not see: the Brier score, and a binned error."""

from dataclasses import dataclass

import numpy as np

from made_metric.inputs import LabelSets

from .confidence import LabelValues

BINS = 15  # of equal width
_BATCH = 1024


@dataclass
class Reliability:
    """Sums for each report, over every label of the vocabulary. All but the first are reports by bins."""

    squared_error: np.ndarray
    pairs: np.ndarray
    scores: np.ndarray
    positives: np.ndarray

    @property
    def brier(self) -> float:
        return float(self.squared_error.sum() / self.pairs.sum())

    @property
    def ece(self) -> float:
        return float(np.abs((self.scores - self.positives).sum(axis=0)).sum() / self.pairs.sum())


def _by_bin(rows: np.ndarray, values: np.ndarray, n_rows: int, weights: np.ndarray | None = None) -> np.ndarray:
    cells = rows * BINS + np.minimum((values * BINS).astype(int), BINS - 1)
    return np.bincount(cells, weights, minlength=n_rows * BINS).reshape(n_rows, BINS).astype(float)


def reliability(scores: LabelValues, predicted: LabelSets, gold: LabelSets) -> Reliability:
    """An absent score is 0. A report with no scores at all counts as sure of its predictions, and is not left out."""
    batches = []
    for start in range(0, gold.n_reports, _BATCH):
        batch = slice(start, start + _BATCH)
        values, bare = np.fmax(scores.matrix[batch], 0, dtype=float), ~scores.given[batch]
        if bare.any():
            values[bare] = predicted.within[batch].toarray()[bare]
        rows, columns = gold.within[batch].nonzero()
        of_gold = values[rows, columns]
        squared_error = np.einsum("ij,ij->i", values, values) + np.bincount(rows, 1 - 2 * of_gold, len(values))
        # Nearly every pair is in the first bin, which is therefore counted as the rest.
        high_rows, high_columns = np.divmod(np.flatnonzero(values >= 1 / BINS), max(gold.n_labels, 1))
        high = values[high_rows, high_columns]
        pairs, sums = (_by_bin(high_rows, high, len(values), weights) for weights in (None, high))
        pairs[:, 0] += gold.n_labels - pairs.sum(axis=1)
        sums[:, 0] += values.sum(axis=1) - sums.sum(axis=1)
        batches.append((squared_error, pairs, sums, _by_bin(rows, of_gold, len(values))))
    return Reliability(*map(np.concatenate, zip(*batches, strict=True)))
