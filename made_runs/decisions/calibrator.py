"""Two small logistic models, the same for every paradigm: one for all (report, label) pairs, one for reports.

The first is shared by all labels and told each one's frequency, so that a rare label borrows from those like it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from made_dataset.building.vocabulary import multi_hot
from made_dataset.taxonomy import level
from made_uq_metric.signals import binary_entropy
from made_uq_metric.signals import expected_jaccard as expected_jaccard

from ..predictions import Prediction
from ..task import Task
from .hierarchy import Hierarchy

MAX_PAIRS = 1_500_000
_BATCH = 500


@dataclass
class Evidence:
    """What a run saved about some reports."""

    rows: Sequence[Prediction]
    scores: np.ndarray  # NaN where there is none
    samples: Sequence[Sequence[Sequence[str]]]  # for each report, the codes of each sampled answer

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Evidence":
        positions = np.arange(len(self))[chosen]
        return Evidence([self.rows[i] for i in positions], self.scores[chosen], [self.samples[i] for i in positions])

    def predicted(self, task: Task) -> np.ndarray:
        return multi_hot((row.predictions for row in self.rows), task.labels).toarray().astype(np.float32)


@dataclass
class Logistic:
    """On standardized inputs, of which NaN is the mean."""

    mean: list[float]
    scale: list[float]
    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, inputs: np.ndarray, targets: np.ndarray, strength: float) -> "Logistic":
        """`targets` may be fractions."""
        from sklearn.linear_model import LogisticRegression

        known = np.maximum((~np.isnan(inputs)).sum(axis=0), 1)
        mean = np.nansum(inputs, axis=0, dtype=float) / known
        scale = np.maximum(np.sqrt(np.nansum((inputs - mean) ** 2, axis=0) / known), 1e-3)
        model = cls(mean.tolist(), scale.tolist(), [], 0)
        # A row counts as a positive and as a negative by its target. One neutral pair keeps both kinds present.
        standard, weights = model._standard(inputs), np.concatenate([targets, 1 - targets, [0.5, 0.5]])
        rows = np.concatenate([standard[targets > 0], standard[targets < 1], np.zeros((2, inputs.shape[1]))])
        classes = np.repeat([1, 0, 1, 0], [(targets > 0).sum(), (targets < 1).sum(), 1, 1])
        fitted = LogisticRegression(C=1 / strength, solver="newton-cholesky").fit(rows, classes, weights[weights > 0])
        model.weights, model.bias = fitted.coef_[0].tolist(), float(fitted.intercept_[0])
        return model

    def _standard(self, inputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num((inputs - np.array(self.mean)) / np.array(self.scale))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return expit(self._standard(inputs) @ np.array(self.weights) + self.bias)


def jaccard_errors(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    union = (predicted | gold).sum(axis=1)
    return np.where(union > 0, 1 - (predicted & gold).sum(axis=1) / np.maximum(union, 1), 0)


def _label_signal(evidence: Evidence, name: str, task: Task) -> np.ndarray:
    index, values = {label: column for column, label in enumerate(task.labels)}, np.zeros(evidence.scores.shape)
    for own, row in zip(values, evidence.rows, strict=True):
        for code, value in row.signals[name].labels.items() if row.signals and name in row.signals else ():
            if code in index:
                own[index[code]] = np.log1p(max(value, 0))
    return values


def pair_inputs(evidence: Evidence, task: Task) -> np.ndarray:
    """Pairs by inputs, report after report."""
    has_score, score, predicted = ~np.isnan(evidence.scores), np.nan_to_num(evidence.scores), evidence.predicted(task)
    margin = logit(np.clip(score, 1e-6, 1 - 1e-6)) * has_score
    frequency = logit((np.array(task.label_counts) + 0.5) / (task.n_train + 1))
    sampled = np.zeros_like(predicted)
    for own, samples in zip(sampled, evidence.samples, strict=True):
        own += multi_hot(samples, task.labels).mean(axis=0) if samples else 0
    levels = np.array([level(label) for label in task.labels])
    belief = np.maximum(np.where(has_score, score, predicted), sampled)
    hierarchy = Hierarchy(task.labels, task.taxonomy)
    columns = [has_score, margin, score, predicted, np.sqrt(sampled)]
    columns += [hierarchy.of_parents(belief), hierarchy.of_children(belief)]
    columns += [column * frequency for column in columns] + [
        frequency,
        sampled,
        predicted * margin,
        levels == 2,
        levels == 3,
    ]
    columns += [_label_signal(evidence, name, task) for name in ("entropy", "verbalized")]
    columns.append(np.log1p(predicted.sum(axis=1, keepdims=True)))
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32).reshape(score.size, -1)


def report_inputs(evidence: Evidence, probabilities: np.ndarray, signals: Sequence[str], task: Task) -> np.ndarray:
    predicted = evidence.predicted(task)
    saved = [
        [own.report if (own := (row.signals or {}).get(name)) else None for name in signals] for row in evidence.rows
    ]
    columns = [
        logit(np.clip(expected_jaccard(probabilities, predicted), 0.01, 0.99)),
        np.log1p(predicted.sum(axis=1)),
        np.log1p(binary_entropy(probabilities).sum(axis=1)),
    ]
    return np.column_stack([*columns, np.arcsinh(np.array(saved, dtype=float))])


@dataclass
class Calibrator:
    pairs: Logistic
    reports: Logistic
    signals: list[str]

    @classmethod
    def fit(cls, evidence: Evidence, gold: np.ndarray, task: Task) -> "Calibrator":
        sample = slice(None, None, gold.size // MAX_PAIRS + 1)
        evidence, gold = evidence[sample], gold[sample]
        pairs = Logistic.fit(inputs := pair_inputs(evidence, task), gold.ravel().astype(float), strength=1)
        signals = sorted({name for row in evidence.rows for name in row.signals or ()})
        error = jaccard_errors(evidence.predicted(task) > 0, gold)
        of_reports = report_inputs(evidence, pairs(inputs).reshape(gold.shape), signals, task)
        return cls(pairs, Logistic.fit(of_reports, error, strength=3), signals)

    def __call__(self, evidence: Evidence, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """Each label's probability, and each report's expected error: 1 - its Jaccard."""
        probabilities, errors = np.empty(evidence.scores.shape, dtype=np.float32), np.empty(len(evidence))
        for start in range(0, len(evidence), _BATCH):
            own = evidence[batch := slice(start, start + _BATCH)]
            probabilities[batch] = self.pairs(pair_inputs(own, task)).reshape(own.scores.shape)
            errors[batch] = self.reports(report_inputs(own, probabilities[batch], self.signals, task))
        return probabilities, errors
