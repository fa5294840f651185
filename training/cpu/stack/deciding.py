"""From the network's probabilities to scores, label sets and expected errors.

Validation sets the rule for reports like the training ones, and held-out device families the rule for those far from
them. A report gets a mix of the two, by how near its nearest training report is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from made_runs.decisions.calibrator import Logistic, jaccard_errors
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.model import Outputs
from made_runs.task import Task
from made_runs.thresholds import folds, for_the_tail
from made_uq_metric.signals import binary_entropy, expected_jaccard

MIN_REPORTS = 50
MAX_REPORTS = 10_000
UNLIKELY = 2e-4  # about the share of right labels among those that are no candidates
DEFAULT_FLAT_THRESHOLD = 0.4
_FLAT_THRESHOLDS = np.arange(0.25, 0.6, 0.05)
MAX_FAR_REPORTS = 1_600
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

    def first_labels(self, count: int) -> "Decisions":
        """Returns these decisions for only the first `count` labels."""
        return Decisions(self.scores[:, :count], self.chosen[:, :count], self.errors)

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


def _chosen(scores: np.ndarray, thresholds: np.ndarray | float, task: Task, hierarchy: Hierarchy) -> np.ndarray:
    chosen = scores * _threshold_divisor(scores) >= thresholds
    annexes = np.array([label[0] for label in task.labels])
    rows = np.arange(len(scores))
    for annex in np.unique(annexes):
        best = np.where(annexes == annex, scores, 0).argmax(axis=1)
        # Nearly every report has a code of each annex, so the likeliest is worth giving.
        chosen[rows, best] |= scores[rows, best] > 0.15
    return hierarchy.closed(chosen)


def _scores(probabilities: np.ndarray, curve: Logistic | None, hierarchy: Hierarchy) -> np.ndarray:
    scores = np.full(probabilities.shape, UNLIKELY, np.float32)
    is_candidate = probabilities > 0
    raw = probabilities[is_candidate]
    scores[is_candidate] = curve(_margins(raw)) if curve else raw
    return hierarchy.coherent(scores)


@dataclass
class HeldOutFamilies:
    """Training reports, each scored without its device family. The arrays are as in `Decider.fit`."""

    probabilities: np.ndarray
    nearest: np.ndarray
    gold: np.ndarray


@dataclass
class FarRule:
    """For reports far from the training ones. One threshold serves all labels, since rarity says little there."""

    threshold: float
    error: Logistic
    nearest: list[float]  # a sample of the held-out families' similarities

    @classmethod
    def fit(cls, families: HeldOutFamilies | None, task: Task) -> "FarRule | None":
        """Chooses the threshold with the best Jaccard. Returns None where there are too few reports."""
        if families is None or len(families.gold) < MIN_REPORTS:
            return None
        sample = np.linspace(0, len(families.gold) - 1, min(len(families.gold), MAX_FAR_REPORTS)).astype(int)
        gold = families.gold[sample]
        nearest = families.nearest[sample]
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        scores = _scores(families.probabilities[sample], None, hierarchy)
        errors = [jaccard_errors(_chosen(scores, flat, task, hierarchy), gold).mean() for flat in _FLAT_THRESHOLDS]
        threshold = float(_FLAT_THRESHOLDS[np.argmin(errors)])
        chosen = _chosen(scores, threshold, task, hierarchy)
        error = Logistic.fit(_error_inputs(scores, chosen, nearest), jaccard_errors(chosen, gold), 1)
        return cls(threshold, error, np.quantile(nearest, np.linspace(0.01, 0.99, 99)).tolist())

    def remoteness(self, nearest: np.ndarray) -> np.ndarray:
        """Returns, for each report, the share of the held-out families' reports that were nearer than it is."""
        return np.interp(nearest, self.nearest, np.linspace(1, 0, len(self.nearest)))


@dataclass
class Decider:
    """The calibration curve, the thresholds, and the model of a report's error."""

    thresholds: list[float]
    curve: Logistic | None = None  # later reports are harder than the folds of train were
    error: Logistic | None = None
    far: FarRule | None = None

    @classmethod
    def fit(
        cls, probabilities: np.ndarray, nearest: np.ndarray, gold: np.ndarray, task: Task, far: FarRule | None = None
    ) -> "Decider":
        """Fits all three on held-out reports. With too few of those, it has default thresholds and no curves.

        Args:
            probabilities: The network's, reports by labels; 0 for a label that is no candidate.
            nearest: Each report's similarity to its nearest training report.
            gold: Reports by labels.
            task: Has the labels, and their training counts.
            far: The rule for reports on new devices, if there is one.
        """
        counts = np.array(task.label_counts)
        is_seen = counts > 0
        # Low thresholds for rare labels serve macro-F1, in which a code outside the vocabulary has no part.
        thresholds = np.full(len(counts), far.threshold if far else DEFAULT_FLAT_THRESHOLD)
        thresholds[is_seen] = 0.55 * (counts[is_seen] / counts.max()) ** 0.15
        if len(gold) < MIN_REPORTS or not probabilities.any():
            return cls(thresholds.tolist(), far=far)

        sample = slice(None, None, len(gold) // MAX_REPORTS + 1)
        probabilities = probabilities[sample]
        nearest = nearest[sample]
        gold = gold[sample]
        is_candidate = probabilities > 0
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        curve = Logistic.fit(_margins(probabilities[is_candidate]), gold[is_candidate].astype(float), 1)
        scores = _scores(probabilities, curve, hierarchy)
        adjusted = scores * _threshold_divisor(scores)
        thresholds[is_seen] = for_the_tail(adjusted[:, is_seen], gold[:, is_seen], counts[is_seen])
        decider = cls(thresholds.tolist(), curve, far=far)
        scores, chosen = decider._decide(probabilities, nearest, task, hierarchy)
        decider.error = Logistic.fit(_error_inputs(scores, chosen, nearest), jaccard_errors(chosen, gold), 1)
        return decider

    def _decide(
        self, probabilities: np.ndarray, nearest: np.ndarray, task: Task, hierarchy: Hierarchy
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = _scores(probabilities, self.curve, hierarchy)
        thresholds = np.array(self.thresholds[: len(task.labels)])
        if self.far:
            # Squared, since rare labels on fairly new devices are still worth their low thresholds for macro-F1.
            weights = self.far.remoteness(nearest)[:, None] ** 2
            thresholds = (1 - weights) * thresholds + weights * self.far.threshold
        return scores, _chosen(scores, thresholds, task, hierarchy)

    def _errors(self, scores: np.ndarray, chosen: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        inputs = _error_inputs(scores, chosen, nearest)
        errors = self.error(inputs) if self.error else 1 - expected_jaccard(scores, chosen)
        if self.far is None:
            return errors
        weights = np.minimum(2 * self.far.remoteness(nearest), 1)  # all of it, from the median held-out report on
        return (1 - weights) * errors + weights * self.far.error(inputs)

    def __call__(self, probabilities: np.ndarray, nearest: np.ndarray, task: Task) -> Decisions:
        """Returns the decisions for new reports. The arguments are as in `fit`, for all its labels or the first."""
        decisions = Decisions.empty(probabilities.shape)
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        for start in range(0, len(nearest), _BATCH):
            batch = slice(start, start + _BATCH)
            scores, chosen = self._decide(probabilities[batch], nearest[batch], task, hierarchy)
            decisions.fill(batch, Decisions(scores, chosen, self._errors(scores, chosen, nearest[batch])))
        return decisions


def cross_fitted(
    probabilities: np.ndarray, nearest: np.ndarray, gold: np.ndarray, task: Task, far: FarRule | None = None
) -> Decisions:
    """Returns each report's decisions by a `Decider` that was fitted without it."""
    decisions = Decisions.empty(gold.shape)
    for held in folds(len(gold)):
        decider = Decider.fit(probabilities[~held], nearest[~held], gold[~held], task, far)
        decisions.fill(held, decider(probabilities[held], nearest[held], task))
    return decisions
