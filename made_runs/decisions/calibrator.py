"""Two small logistic models, the same for every paradigm: one for all (report, label) pairs, one for reports.

The first is shared by all labels and told each one's frequency, so that a rare label borrows from those like it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logit

from made_dataset.taxonomy import level
from made_dataset.text.multi_hot import multi_hot

from ..model import Outputs
from ..predictions import Prediction
from ..signals import MUTUAL_INFORMATION, P_TRUE, is_own_signal, report_signal
from ..task import Task
from .hierarchy import Hierarchy
from .regression import Logistic, error_features, jaccard_errors

MAX_PAIRS = 1_500_000
_BATCH = 500
# Their values for a label say something that its score does not. So may those of a researcher's own signal.
_EXTRA_SIGNALS = (P_TRUE, "semantic_entropy", MUTUAL_INFORMATION)


def _label_signal(outputs: Outputs, name: str) -> np.ndarray:
    """Returns a saved signal as reports by labels, with NaN where it has no value."""
    column_of = {label: column for column, label in enumerate(outputs.labels)}
    values = np.full((len(outputs.rows), len(column_of)), np.nan)
    for number, row in enumerate(outputs.rows):
        if not row.signals or name not in row.signals:
            continue
        for code, value in row.signals[name].labels.items():
            if code in column_of:
                values[number, column_of[code]] = value
    return values


def sampled_shares(outputs: Outputs) -> np.ndarray:
    """Returns reports by labels: the share of a report's sampled answers that have the label."""
    shares = np.zeros((len(outputs.rows), len(outputs.labels)), dtype=np.float32)
    for number, samples in enumerate(outputs.samples()):
        if samples:
            shares[number] = multi_hot(samples, outputs.labels).mean(axis=0)
    return shares


def _pair_features(outputs: Outputs, extra_signals: Sequence[str], task: Task) -> np.ndarray:
    """Returns the features of every (report, label) pair, a row each, report after report."""
    scores = outputs.score_matrix()
    has_score = ~np.isnan(scores)
    score = np.nan_to_num(scores)
    predicted = outputs.chosen().astype(np.float32)
    score_logit = logit(np.clip(score, 1e-6, 1 - 1e-6)) * has_score
    frequency = logit((np.array(task.label_counts) + 0.5) / (task.n_train + 1))
    sampled = sampled_shares(outputs)
    levels = np.array([level(label) for label in task.labels])
    belief = np.maximum(np.where(has_score, score, predicted), sampled)
    hierarchy = Hierarchy(task.labels, task.taxonomy)

    # Stored weights follow this order.
    columns = [has_score, score_logit, score, predicted, np.sqrt(sampled)]
    columns += [hierarchy.of_parents(belief), hierarchy.of_children(belief)]
    columns += [column * frequency for column in columns]
    columns += [frequency, sampled, predicted * score_logit, levels == 2, levels == 3]
    columns += [np.log1p(np.fmax(_label_signal(outputs, name), 0)) for name in ("entropy", "verbalized")]
    columns.append(np.log1p(predicted.sum(axis=1, keepdims=True)))
    columns += [np.arcsinh(_label_signal(outputs, name)) for name in extra_signals]
    return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32).reshape(score.size, -1)


def _report_features(outputs: Outputs, probabilities: np.ndarray, signals: Sequence[str]) -> np.ndarray:
    """Returns the features of each report: what `probabilities` say of its set, and the saved `signals`."""
    saved = np.array([[report_signal(row, name) for name in signals] for row in outputs.rows], dtype=float)
    return error_features(probabilities, outputs.chosen().astype(np.float32), np.arcsinh(saved))


@dataclass
class Calibrator:
    """Turns what any model saved into probabilities and expected errors."""

    pairs: Logistic
    reports: Logistic
    signals: list[str]  # the saved signals that `reports` takes
    extra_signals: list[str] = field(default_factory=list)  # those that `pairs` takes beside entropy and verbalized

    @classmethod
    def fit(cls, outputs: Outputs, gold: np.ndarray, task: Task) -> "Calibrator":
        """Fits both models on held-out reports. `gold` is reports by labels, true for their real labels."""
        sample = slice(None, None, gold.size // MAX_PAIRS + 1)
        outputs = outputs.take(sample)
        gold = gold[sample]
        signals = sorted({name for row in outputs.rows for name in row.signals or ()})
        extra_signals = [name for name in signals if name in _EXTRA_SIGNALS or is_own_signal(name)]
        pair_features = _pair_features(outputs, extra_signals, task)
        pairs = Logistic.fit(pair_features, gold.ravel().astype(float), strength=1)
        report_features = _report_features(outputs, pairs(pair_features).reshape(gold.shape), signals)
        reports = Logistic.fit(report_features, jaccard_errors(outputs.chosen(), gold), strength=3)
        return cls(pairs, reports, signals, extra_signals)

    def apply(self, outputs: Outputs, task: Task) -> Outputs:
        """Returns the outputs with probabilities as scores, and as a report's uncertainty 1 - its expected Jaccard."""
        probabilities = np.empty((len(outputs.rows), len(task.labels)), dtype=np.float32)
        errors = np.empty(len(outputs.rows))
        for start in range(0, len(errors), _BATCH):
            batch = slice(start, start + _BATCH)
            part = outputs.take(batch)
            pair_features = _pair_features(part, self.extra_signals, task)
            probabilities[batch] = self.pairs(pair_features).reshape(len(part.rows), -1)
            errors[batch] = self.reports(_report_features(part, probabilities[batch], self.signals))
        rows = [
            Prediction(row.idx, row.predictions, uncertainty=error, signals=row.signals)
            for row, error in zip(outputs.rows, errors.tolist(), strict=True)
        ]
        return replace(outputs, rows=rows, dense=probabilities)
