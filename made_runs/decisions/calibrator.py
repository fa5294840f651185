"""Two small logistic models, the same for every paradigm: one for all (report, label) pairs, one for reports.

The first is shared by all labels and told each one's frequency, so that a rare label borrows from those like it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from made_dataset.taxonomy import level
from made_dataset.vocabulary import multi_hot

from ..model import Outputs
from ..predictions import Prediction
from ..signals import report_signal
from ..task import Task
from .hierarchy import Hierarchy
from .regression import Logistic, error_features, jaccard_errors

MAX_PAIRS = 1_500_000
_BATCH = 500


@dataclass
class Evidence:
    """What a run saved about some reports."""

    rows: Sequence[Prediction]
    scores: np.ndarray  # NaN where there is none
    samples: Sequence[Sequence[Sequence[str]]]  # for each report, the codes of each sampled answer

    @classmethod
    def of(cls, outputs: Outputs) -> "Evidence":
        return cls(outputs.rows, outputs.score_matrix(), outputs.samples())

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Evidence":
        positions = np.arange(len(self))[chosen]
        return Evidence([self.rows[i] for i in positions], self.scores[chosen], [self.samples[i] for i in positions])

    def predicted(self, task: Task) -> np.ndarray:
        """Returns reports by labels, 1 where a label is predicted."""
        return multi_hot((row.predictions for row in self.rows), task.labels).toarray().astype(np.float32)


def _label_signal(evidence: Evidence, name: str, task: Task) -> np.ndarray:
    """Returns a saved signal as reports by labels, on a log scale, and 0 where it has no value."""
    column_of = {label: column for column, label in enumerate(task.labels)}
    values = np.zeros(evidence.scores.shape)
    for number, row in enumerate(evidence.rows):
        if not row.signals or name not in row.signals:
            continue
        for code, value in row.signals[name].labels.items():
            if code in column_of:
                values[number, column_of[code]] = np.log1p(max(value, 0))
    return values


def sampled_shares(evidence: Evidence, task: Task) -> np.ndarray:
    """Returns reports by labels: the share of a report's sampled answers that have the label."""
    shares = np.zeros(evidence.scores.shape, dtype=np.float32)
    for number, samples in enumerate(evidence.samples):
        if samples:
            shares[number] = multi_hot(samples, task.labels).mean(axis=0)
    return shares


def pair_inputs(evidence: Evidence, task: Task) -> np.ndarray:
    """Returns the features of every (report, label) pair, a row each, report after report."""
    has_score = ~np.isnan(evidence.scores)
    score = np.nan_to_num(evidence.scores)
    predicted = evidence.predicted(task)
    score_logit = logit(np.clip(score, 1e-6, 1 - 1e-6)) * has_score
    frequency = logit((np.array(task.label_counts) + 0.5) / (task.n_train + 1))
    sampled = sampled_shares(evidence, task)
    levels = np.array([level(label) for label in task.labels])
    belief = np.maximum(np.where(has_score, score, predicted), sampled)
    hierarchy = Hierarchy(task.labels, task.taxonomy)

    # Stored weights follow this order.
    columns = [has_score, score_logit, score, predicted, np.sqrt(sampled)]
    columns += [hierarchy.of_parents(belief), hierarchy.of_children(belief)]
    columns += [column * frequency for column in columns]
    columns += [frequency, sampled, predicted * score_logit, levels == 2, levels == 3]
    columns += [_label_signal(evidence, name, task) for name in ("entropy", "verbalized")]
    columns.append(np.log1p(predicted.sum(axis=1, keepdims=True)))
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32).reshape(score.size, -1)


def report_inputs(evidence: Evidence, probabilities: np.ndarray, signals: Sequence[str], task: Task) -> np.ndarray:
    """Returns the features of each report: what `probabilities` say of its set, and the saved `signals`."""
    saved = np.array([[report_signal(row, name) for name in signals] for row in evidence.rows], dtype=float)
    return error_features(probabilities, evidence.predicted(task), np.arcsinh(saved))


@dataclass
class Calibrator:
    """Turns what any model saved into probabilities and expected errors."""

    pairs: Logistic
    reports: Logistic
    signals: list[str]  # the saved signals that `reports` takes

    @classmethod
    def fit(cls, evidence: Evidence, gold: np.ndarray, task: Task) -> "Calibrator":
        """Fits both models on held-out reports. `gold` is reports by labels, true for their real labels."""
        sample = slice(None, None, gold.size // MAX_PAIRS + 1)
        evidence = evidence[sample]
        gold = gold[sample]
        pair_features = pair_inputs(evidence, task)
        pairs = Logistic.fit(pair_features, gold.ravel().astype(float), strength=1)
        signals = sorted({name for row in evidence.rows for name in row.signals or ()})
        errors = jaccard_errors(evidence.predicted(task) > 0, gold)
        report_features = report_inputs(evidence, pairs(pair_features).reshape(gold.shape), signals, task)
        return cls(pairs, Logistic.fit(report_features, errors, strength=3), signals)

    def __call__(self, evidence: Evidence, task: Task) -> tuple[np.ndarray, np.ndarray]:
        """Returns each label's probability, and each report's expected error: 1 - its Jaccard."""
        probabilities = np.empty(evidence.scores.shape, dtype=np.float32)
        errors = np.empty(len(evidence))
        for start in range(0, len(evidence), _BATCH):
            batch = slice(start, start + _BATCH)
            part = evidence[batch]
            probabilities[batch] = self.pairs(pair_inputs(part, task)).reshape(part.scores.shape)
            errors[batch] = self.reports(report_inputs(part, probabilities[batch], self.signals, task))
        return probabilities, errors

    def apply(self, outputs: Outputs, task: Task) -> Outputs:
        """Returns the outputs with probabilities as scores, and expected errors as uncertainties."""
        probabilities, errors = self(Evidence.of(outputs), task)
        rows = [
            Prediction(row.idx, row.predictions, uncertainty=error, signals=row.signals)
            for row, error in zip(outputs.rows, errors.tolist(), strict=True)
        ]
        return replace(outputs, rows=rows, dense=probabilities)
