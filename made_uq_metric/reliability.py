"""Calibration over positives and negatives, which ECE+ does not see: the Brier score, and a binned error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_metric.inputs import LabelSets, bucket_columns, ratio_or_none

from .confidence import LabelValues

BINS = 15  # of equal width
PER_TRUE_LABEL = ("calibration_error", "relative_brier", "score_mass")
_BATCH = 1024


@dataclass
class Reliability:
    """Sums for each report, from which any weighting of the reports gets its calibration.

    The dicts have an array for each group of labels, by the suffix of its metrics' keys. "" is the whole vocabulary.
    """

    pairs: np.ndarray  # reports by bins, like the next two, over the whole vocabulary
    scores: np.ndarray
    positives: np.ndarray
    squared_errors: dict[str, np.ndarray]
    true_labels: dict[str, np.ndarray]
    excess: dict[str, np.ndarray]  # scores minus true labels, as reports by bins

    def binned_error(self, weights: np.ndarray, group: str = "") -> float:
        """Returns how far the scores in each bin are from its number of true labels, added up over the bins."""
        return float(np.abs(weights @ self.excess[group]).sum())

    def score_total(self, group: str = "") -> float:
        """Returns the sum of a group's scores."""
        return float(self.excess[group].sum() + self.true_labels[group].sum())

    def figures(self) -> dict[str, float | None]:
        """Returns `brier`, `ece`, and each group's `PER_TRUE_LABEL`.

        Divided by the true labels, scores of 0 give both errors as 1. Divided by all pairs, a tail's would vanish.
        """
        weights = np.ones(len(self.pairs))
        found = {
            "brier": ratio_or_none(self.squared_errors[""].sum(), self.pairs.sum()),
            "ece": ratio_or_none(self.binned_error(weights), self.pairs.sum()),
        }
        for group, true in self.true_labels.items():
            totals = (self.binned_error(weights, group), self.squared_errors[group].sum(), self.score_total(group))
            for name, total in zip(PER_TRUE_LABEL, totals, strict=True):
                found[name + group] = ratio_or_none(total, true.sum())
        return found


def _by_bin(
    places: tuple[np.ndarray, np.ndarray], values: np.ndarray, amounts: np.ndarray, n_rows: int, members: np.ndarray
) -> np.ndarray:
    """Adds up an amount for each (report, label) in `places`, as reports by the bins of their values by groups."""
    rows, columns = places
    cells = rows * BINS + np.minimum((values * BINS).astype(int), BINS - 1)
    by_label = sparse.coo_array((amounts, (cells, columns)), (n_rows * BINS, len(members)))
    return (by_label @ members).reshape(n_rows, BINS, members.shape[1])


def reliability(
    scores: LabelValues, predicted: LabelSets, gold: LabelSets, buckets: Mapping[str, Sequence[str]] | None = None
) -> Reliability:
    """An absent score is 0. A report with no scores at all counts as sure of its predictions, and is not left out."""
    groups = bucket_columns(buckets, gold)
    members = np.zeros((gold.n_labels, len(groups)))  # labels by groups, of which the first has all labels
    for number, columns in enumerate(groups.values()):
        members[columns, number] = 1

    batches = []
    for start in range(0, gold.n_reports, _BATCH):
        batch = slice(start, start + _BATCH)
        values = np.fmax(scores.matrix[batch], 0, dtype=float)
        bare = ~scores.given[batch]
        if bare.any():
            values[bare] = predicted.within[batch].toarray()[bare]
        size = len(values)

        true = gold.within[batch].nonzero()
        of_true = values[true]
        positives = _by_bin(true, of_true, np.ones(len(of_true)), size, members)

        # Nearly every pair is in the first bin, which is therefore counted as the rest.
        high = np.divmod(np.flatnonzero(values >= 1 / BINS), max(gold.n_labels, 1))
        of_high = values[high]
        pairs = _by_bin(high, of_high, np.ones(len(of_high)), size, members[:, :1])[..., 0]
        pairs[:, 0] += gold.n_labels - pairs.sum(axis=1)
        sums = _by_bin(high, of_high, of_high, size, members)
        sums[:, 0] += values @ members - sums.sum(axis=1)

        squared_error = np.square(values, out=values) @ members
        squared_error += _by_bin(true, of_true, 1 - 2 * of_true, size, members).sum(axis=1)
        batches.append((squared_error, pairs, sums, positives))

    squared_error, pairs, sums, positives = map(np.concatenate, zip(*batches, strict=True))
    return Reliability(
        pairs=pairs,
        scores=sums[..., 0].copy(),
        positives=positives[..., 0].copy(),
        squared_errors={group: squared_error[:, number].copy() for number, group in enumerate(groups)},
        true_labels={group: positives[..., number].sum(axis=1) for number, group in enumerate(groups)},
        excess={group: sums[..., number] - positives[..., number] for number, group in enumerate(groups)},
    )
