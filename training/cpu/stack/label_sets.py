"""From the network's probabilities to scores, label sets and expected errors.

Validation sets the rule for reports like the training ones, and held-out device families the rule for those far from
them. A report gets a mix of the two, by how near its nearest training report is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from made_core.parallel import in_threads
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.decisions.label_sets import balanced_sets, scaled_by_doubt
from made_runs.decisions.regression import Logistic, error_features, jaccard_errors
from made_runs.model import Outputs
from made_runs.task import Task
from made_runs.thresholds import cross_fitted, for_the_tail
from made_uq_metric.signals import expected_jaccard

MIN_REPORTS = 50
MAX_REPORTS = 10_000
MAX_NEW_DEVICE_REPORTS = 1_600
NO_CANDIDATE = 2e-4  # the score of a label that is no candidate: about the share of right ones among those
DEFAULT_FLAT_THRESHOLD = 0.4
_FLAT_THRESHOLDS = np.arange(0.25, 0.6, 0.05)
_BATCH = 500


@dataclass
class LabelSets:
    """Calibrated scores, predicted labels and expected errors of some reports."""

    scores: np.ndarray  # reports by labels
    chosen: np.ndarray
    errors: np.ndarray  # 1 - the expected Jaccard

    @classmethod
    def concatenate(cls, parts: Sequence["LabelSets"]) -> "LabelSets":
        return cls(
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.chosen for part in parts]),
            np.concatenate([part.errors for part in parts]),
        )

    def outputs(self, labels: Sequence[str], keys: Sequence[int]) -> Outputs:
        """Returns the outputs for `labels`, which are the first columns."""
        size = len(labels)
        return Outputs.of_scores(labels, keys, self.scores[:, :size], self.chosen[:, :size], self.errors)


@dataclass
class HeldOut:
    """What the network says about reports that it has not met, and their real labels."""

    probabilities: np.ndarray  # reports by labels; 0 for a label that is no candidate
    nearest: np.ndarray  # each report's similarity to its nearest training report
    gold: np.ndarray  # reports by labels

    def __len__(self) -> int:
        return len(self.gold)

    def __getitem__(self, rows: np.ndarray | slice) -> "HeldOut":
        return HeldOut(self.probabilities[rows], self.nearest[rows], self.gold[rows])


def _margins(probabilities: np.ndarray) -> np.ndarray:
    return logit(probabilities.clip(1e-6, 1 - 1e-6))[:, None]


def _scores(probabilities: np.ndarray, curve: Logistic | None, hierarchy: Hierarchy) -> np.ndarray:
    scores = np.full(probabilities.shape, NO_CANDIDATE, np.float32)
    is_candidate = probabilities > 0
    raw = probabilities[is_candidate]
    scores[is_candidate] = curve(_margins(raw)) if curve else raw
    return hierarchy.coherent(scores)


def _fit_error(scores: np.ndarray, chosen: np.ndarray, reports: HeldOut) -> Logistic:
    return Logistic.fit(error_features(scores, chosen, reports.nearest), jaccard_errors(chosen, reports.gold), 1)


@dataclass
class NewDeviceRule:
    """For reports far from the training ones. One threshold serves all labels, since rarity says little there."""

    threshold: float
    error: Logistic
    nearest: list[float]  # the percentiles of the held-out families' similarities

    @classmethod
    def fit(cls, families: HeldOut | None, task: Task) -> "NewDeviceRule | None":
        """Chooses the threshold with the best Jaccard on held-out families. Returns None for too few reports."""
        if families is None or len(families) < MIN_REPORTS:
            return None
        sample = families[np.linspace(0, len(families) - 1, min(len(families), MAX_NEW_DEVICE_REPORTS)).astype(int)]
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        scores = _scores(sample.probabilities, None, hierarchy)
        sets = [balanced_sets(scores, threshold, task, hierarchy) for threshold in _FLAT_THRESHOLDS]
        best = np.argmin([jaccard_errors(chosen, sample.gold).mean() for chosen in sets])
        percentiles = np.quantile(sample.nearest, np.linspace(0.01, 0.99, 99)).tolist()
        return cls(float(_FLAT_THRESHOLDS[best]), _fit_error(scores, sets[best], sample), percentiles)

    def remoteness(self, nearest: np.ndarray) -> np.ndarray:
        """Returns, for each report, the share of the held-out families' reports that were nearer than it is."""
        return np.interp(nearest, self.nearest, np.linspace(1, 0, len(self.nearest)))


@dataclass
class LabelSelector:
    """The calibration curve, the thresholds, and the model of a report's error."""

    thresholds: list[float]
    curve: Logistic | None = None  # later reports are harder than the folds of train were
    error: Logistic | None = None
    new_devices: NewDeviceRule | None = None

    @classmethod
    def fit(cls, reports: HeldOut, task: Task, new_devices: NewDeviceRule | None = None) -> "LabelSelector":
        """Fits all three on validation reports. With too few of those, it has default thresholds and no curves."""
        counts = np.array(task.label_counts)
        is_seen = counts > 0
        # Low thresholds for rare labels serve macro-F1, in which a code outside the vocabulary has no part.
        thresholds = np.full(len(counts), new_devices.threshold if new_devices else DEFAULT_FLAT_THRESHOLD)
        thresholds[is_seen] = 0.55 * (counts[is_seen] / counts.max()) ** 0.15
        if len(reports) < MIN_REPORTS or not reports.probabilities.any():
            return cls(thresholds.tolist(), new_devices=new_devices)

        sample = reports[:: len(reports) // MAX_REPORTS + 1]
        is_candidate = sample.probabilities > 0
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        curve = Logistic.fit(_margins(sample.probabilities[is_candidate]), sample.gold[is_candidate].astype(float), 1)
        scores = _scores(sample.probabilities, curve, hierarchy)
        scaled = scaled_by_doubt(scores)
        thresholds[is_seen] = for_the_tail(scaled[:, is_seen], sample.gold[:, is_seen], counts[is_seen])
        selector = cls(thresholds.tolist(), curve, new_devices=new_devices)
        chosen = balanced_sets(scores, selector._thresholds_at(sample.nearest), task, hierarchy)
        selector.error = _fit_error(scores, chosen, sample)
        return selector

    def _thresholds_at(self, nearest: np.ndarray) -> np.ndarray:
        thresholds = np.array(self.thresholds)
        if self.new_devices is None:
            return thresholds
        # Squared, since rare labels on fairly new devices are still worth their low thresholds for macro-F1.
        weights = self.new_devices.remoteness(nearest)[:, None] ** 2
        return (1 - weights) * thresholds + weights * self.new_devices.threshold

    def _errors(self, scores: np.ndarray, chosen: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        inputs = error_features(scores, chosen, nearest)
        errors = self.error(inputs) if self.error else 1 - expected_jaccard(scores, chosen)
        if self.new_devices is None:
            return errors
        # All of it, from the median held-out report on.
        weights = np.minimum(2 * self.new_devices.remoteness(nearest), 1)
        return (1 - weights) * errors + weights * self.new_devices.error(inputs)

    def __call__(self, probabilities: np.ndarray, nearest: np.ndarray, task: Task) -> LabelSets:
        """Returns the label sets of new reports. The arrays are as in `HeldOut`."""
        shape = probabilities.shape
        sets = LabelSets(np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros(shape[0]))
        hierarchy = Hierarchy(task.labels, task.taxonomy)

        def decide(start: int) -> None:
            batch = slice(start, start + _BATCH)
            scores = _scores(probabilities[batch], self.curve, hierarchy)
            chosen = balanced_sets(scores, self._thresholds_at(nearest[batch]), task, hierarchy)
            sets.scores[batch] = scores
            sets.chosen[batch] = chosen
            sets.errors[batch] = self._errors(scores, chosen, nearest[batch])

        list(in_threads(decide, range(0, len(nearest), _BATCH)))
        return sets


def cross_fitted_label_sets(reports: HeldOut, task: Task, new_devices: NewDeviceRule | None) -> LabelSets:
    """Returns each report's label set by a `LabelSelector` that was fitted without it."""

    def out_of_fold(held: np.ndarray) -> LabelSets:
        selector = LabelSelector.fit(reports[~held], task, new_devices)
        return selector(reports.probabilities[held], reports.nearest[held], task)

    return cross_fitted(out_of_fold, LabelSets.concatenate, len(reports))
