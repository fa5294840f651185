"""One probability for each label from the outputs of one or more models, with weights that depend on its frequency.

It is one logistic regression over all (report, label) pairs. Each input has a weight at each of a few frequencies, and
a label's weight is interpolated between them, so a model can count for common labels and not for rare ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from ..model import Outputs
from ..task import Task
from .calibrator import sampled_shares
from .hierarchy import Hierarchy
from .regression import Logistic

KNOTS = 3
MAX_REPORTS = 10_000
MAX_PAIRS = 200_000  # of those that a model finds plausible, and again a tenth as many of the rest
_PLAUSIBLE = 0.01
_BATCH = 500


def _inputs(outputs: Outputs, scores_all: bool) -> list[np.ndarray]:
    """Returns one model's inputs, each as reports by labels."""
    scores = outputs.score_matrix()
    has_score = ~np.isnan(scores)
    score_logit = logit(np.clip(np.nan_to_num(scores), 1e-5, 1 - 1e-5)) * has_score
    if scores_all:
        return [score_logit]
    return [score_logit, has_score, outputs.chosen(), np.sqrt(sampled_shares(outputs))]


def _interpolation(task: Task, n_knots: int) -> np.ndarray:
    """Returns labels by knots: how far each knot's weights count for a label. Knots are even in log frequency."""
    frequency = np.log1p(task.label_counts)
    knots = np.linspace(frequency.min(), frequency.max() + 1e-9, n_knots)
    return np.column_stack([np.interp(frequency, knots, unit) for unit in np.eye(n_knots)])


def _features(inputs: np.ndarray, interpolation: np.ndarray) -> np.ndarray:
    """From pairs by inputs and pairs by knots, returns each knot's bias and each input at each knot."""
    products = inputs[:, :, None] * interpolation[:, None, :]
    return np.column_stack([interpolation, products.reshape(len(inputs), -1)])


def _pair_inputs(members: Sequence[Outputs], scores_all: Sequence[bool]) -> np.ndarray:
    """Returns reports by labels by inputs."""
    by_member = [_inputs(outputs, is_dense) for outputs, is_dense in zip(members, scores_all, strict=True)]
    return np.stack([column for columns in by_member for column in columns], axis=-1, dtype=np.float32)


def _pair_weights(members: Sequence[Outputs], gold: np.ndarray) -> np.ndarray:
    """Samples the pairs to fit on, and returns how many pairs each stands for, or 0. Nearly all are easy negatives."""
    is_plausible = np.zeros_like(gold)
    for outputs in members:
        is_plausible |= (outputs.score_matrix() >= _PLAUSIBLE) | outputs.chosen()
    weights = gold.astype(np.float32).ravel()
    random = np.random.default_rng(0)
    for group, limit in ((is_plausible & ~gold, MAX_PAIRS), (~is_plausible & ~gold, MAX_PAIRS // 10)):
        pairs = np.flatnonzero(group)
        kept = random.choice(pairs, min(limit, len(pairs)), replace=False)
        weights[kept] = len(pairs) / max(len(kept), 1)
    return weights.reshape(gold.shape)


@dataclass
class Fusion:
    model: Logistic
    n_knots: int
    scores_all: list[bool]  # whether each model scores every label

    @classmethod
    def fit(cls, members: Sequence[Outputs], gold: np.ndarray, task: Task, n_knots: int = KNOTS) -> "Fusion":
        """Fits the weights on each model's outputs for the same held-out reports, at `n_knots` frequencies."""
        sample = slice(None, None, len(gold) // MAX_REPORTS + 1)
        members = [outputs.take(sample) for outputs in members]
        gold = gold[sample]
        scores_all = [not np.isnan(outputs.score_matrix()).any() for outputs in members]
        weights = _pair_weights(members, gold)
        rows, columns = np.nonzero(weights)
        inputs = _pair_inputs(members, scores_all)[rows, columns]
        features = _features(inputs, _interpolation(task, n_knots)[columns])
        model = Logistic.fit(features, gold[rows, columns].astype(float), 1, weights[rows, columns])
        return cls(model, n_knots, scores_all)

    def __call__(self, members: Sequence[Outputs], task: Task) -> np.ndarray:
        """Returns reports by labels. No label is less likely than one that implies it."""
        probabilities = np.empty((len(members[0].rows), len(task.labels)), np.float32)
        interpolation = _interpolation(task, self.n_knots)
        for start in range(0, len(probabilities), _BATCH):
            batch = slice(start, start + _BATCH)
            inputs = _pair_inputs([outputs.take(batch) for outputs in members], self.scores_all)
            features = _features(inputs.reshape(-1, inputs.shape[2]), np.tile(interpolation, (len(inputs), 1)))
            probabilities[batch] = self.model(features).reshape(inputs.shape[:2])
        return Hierarchy(task.labels, task.taxonomy).coherent(probabilities)
