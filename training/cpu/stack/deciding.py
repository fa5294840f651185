"""From the network's probabilities to scores, label sets and expected errors. All of this is fitted on validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from made_runs.decisions.calibrator import Logistic, expected_jaccard, jaccard_errors
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.decisions.thresholds import folds, for_the_tail
from made_runs.model import Outputs
from made_runs.task import Task
from made_uq_metric.signals import binary_entropy

MIN_REPORTS = 50
MAX_REPORTS = 10_000
UNLIKELY = 2e-4  # about the share of right labels among those that are no candidates
_BATCH = 2_000


@dataclass
class Decisions:
    """Calibrated scores, predicted labels and expected errors of some reports."""

    scores: np.ndarray  # reports by labels
    chosen: np.ndarray
    errors: np.ndarray  # 1 - the expected Jaccard

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> "Decisions":
        return cls(np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros(shape[0]))

    def outputs(self, labels: Sequence[str], keys: Sequence[int]) -> Outputs:
        return Outputs.of_scores(labels, keys, self.scores, self.chosen, self.errors)

    def fill(self, rows: np.ndarray | slice, part: "Decisions") -> None:
        """Copies `part` into these rows."""
        self.scores[rows] = part.scores
        self.chosen[rows] = part.chosen
        self.errors[rows] = part.errors


def _margins(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-6, 1 - 1e-6))[:, None]


def _threshold_divisor(scores: np.ndarray) -> np.ndarray:
    """Lowers the thresholds of a report whose expected Jaccard is low, since a wrong label costs less there."""
    return np.sqrt(0.7 / (expected_jaccard(scores, scores > 0.3) + 0.1))[:, None].astype(np.float32)


def _error_inputs(scores: np.ndarray, chosen: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    expected = logit(expected_jaccard(scores, chosen).clip(0.01, 0.99))
    return np.column_stack([expected, np.log1p(chosen.sum(axis=1)), np.log1p(binary_entropy(scores).sum(1)), nearest])


@dataclass
class Decider:
    """The calibration curve, the thresholds, and the model of a report's error."""

    thresholds: list[float]
    curve: Logistic | None = None  # later reports are harder than the folds of train were
    error: Logistic | None = None

    @classmethod
    def fit(cls, probabilities: np.ndarray, nearest: np.ndarray, gold: np.ndarray, task: Task) -> "Decider":
        """Fits all three on held-out reports. With too few of those, it has default thresholds and no curves.

        Args:
            probabilities: The network's, reports by labels; 0 for a label that is no candidate.
            nearest: Each report's similarity to its nearest training report.
            gold: Reports by labels.
            task: Has the labels, and their training counts.
        """
        counts = np.maximum(task.label_counts, 1)
        decider = cls((0.55 * (counts / counts.max()) ** 0.15).tolist())
        if len(gold) < MIN_REPORTS or not probabilities.any():
            return decider
        sample = slice(None, None, len(gold) // MAX_REPORTS + 1)
        probabilities = probabilities[sample]
        nearest = nearest[sample]
        gold = gold[sample]
        is_candidate = probabilities > 0
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        decider.curve = Logistic.fit(_margins(probabilities[is_candidate]), gold[is_candidate].astype(float), 1)
        scores = decider._scores(probabilities, hierarchy)
        decider.thresholds = for_the_tail(scores * _threshold_divisor(scores), gold, counts).tolist()
        chosen = decider._chosen(scores, task, hierarchy)
        decider.error = Logistic.fit(_error_inputs(scores, chosen, nearest), jaccard_errors(chosen, gold), 1)
        return decider

    def _scores(self, probabilities: np.ndarray, hierarchy: Hierarchy) -> np.ndarray:
        scores = np.full(probabilities.shape, UNLIKELY, np.float32)
        is_candidate = probabilities > 0
        raw = probabilities[is_candidate]
        scores[is_candidate] = self.curve(_margins(raw)) if self.curve else raw
        return hierarchy.coherent(scores)

    def _chosen(self, scores: np.ndarray, task: Task, hierarchy: Hierarchy) -> np.ndarray:
        chosen = scores * _threshold_divisor(scores) >= self.thresholds
        annexes = np.array([label[0] for label in task.labels])
        for annex in np.unique(annexes):
            best = np.where(annexes == annex, scores, 0).argmax(axis=1)
            # Nearly every report has a code of each annex, so the likeliest is worth giving.
            chosen[np.arange(len(scores)), best] |= scores[np.arange(len(scores)), best] > 0.15
        return hierarchy.closed(chosen)

    def __call__(self, probabilities: np.ndarray, nearest: np.ndarray, task: Task) -> Decisions:
        """Returns the decisions for new reports. The arguments are as in `fit`."""
        decisions = Decisions.empty(probabilities.shape)
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        for start in range(0, len(nearest), _BATCH):
            batch = slice(start, start + _BATCH)
            scores = self._scores(probabilities[batch], hierarchy)
            chosen = self._chosen(scores, task, hierarchy)
            if self.error:
                errors = self.error(_error_inputs(scores, chosen, nearest[batch]))
            else:
                errors = 1 - expected_jaccard(scores, chosen)
            decisions.fill(batch, Decisions(scores, chosen, errors))
        return decisions


def cross_fitted(probabilities: np.ndarray, nearest: np.ndarray, gold: np.ndarray, task: Task) -> Decisions:
    """Returns each report's decisions by a `Decider` that was fitted without it."""
    decisions = Decisions.empty(gold.shape)
    for held in folds(len(gold)):
        decider = Decider.fit(probabilities[~held], nearest[~held], gold[~held], task)
        decisions.fill(held, decider(probabilities[held], nearest[held], task))
    return decisions
