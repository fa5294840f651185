"""Logistic regression that is stored as plain numbers, and what it takes to predict a label set's error."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from made_uq_metric.signals import binary_entropy, expected_jaccard


@dataclass
class Logistic:
    """Logistic regression on standardized inputs. A NaN input counts as its column's mean."""

    mean: list[float]
    scale: list[float]
    weights: list[float]
    bias: float

    @classmethod
    def fit(
        cls, inputs: np.ndarray, targets: np.ndarray, strength: float, counts: np.ndarray | None = None
    ) -> "Logistic":
        """Fits the model.

        Args:
            inputs: Examples by features.
            targets: For each example 0, 1, or a fraction between them.
            strength: Of the L2 penalty.
            counts: How many examples each one stands for, if not one.
        """
        from sklearn.linear_model import LogisticRegression

        known = np.maximum((~np.isnan(inputs)).sum(axis=0), 1)
        mean = np.nansum(inputs, axis=0, dtype=float) / known
        scale = np.maximum(np.sqrt(np.nansum((inputs - mean) ** 2, axis=0) / known), 1e-3)
        model = cls(mean.tolist(), scale.tolist(), [], 0)
        # A row counts as a positive and as a negative by its target. One neutral pair keeps both kinds present.
        standardized = model._standardized(inputs)
        positives = standardized[targets > 0]
        negatives = standardized[targets < 1]
        rows = np.concatenate([positives, negatives, np.zeros((2, inputs.shape[1]))])
        classes = np.repeat([1, 0, 1, 0], [len(positives), len(negatives), 1, 1])
        counts = np.ones(len(targets)) if counts is None else counts
        weights = np.concatenate([targets * counts, (1 - targets) * counts, [0.5, 0.5]])
        fitted = LogisticRegression(C=1 / strength, solver="newton-cholesky").fit(rows, classes, weights[weights > 0])
        model.weights = fitted.coef_[0].tolist()
        model.bias = float(fitted.intercept_[0])
        return model

    def _standardized(self, inputs: np.ndarray) -> np.ndarray:
        return np.nan_to_num((inputs - np.array(self.mean)) / np.array(self.scale))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Returns a probability for each row of `inputs`."""
        return expit(self._standardized(inputs) @ np.array(self.weights) + self.bias)


def jaccard_errors(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """Returns 1 - Jaccard for each row of two boolean matrices, and 0 where both sets are empty."""
    union = (predicted | gold).sum(axis=1)
    return np.where(union > 0, 1 - (predicted & gold).sum(axis=1) / np.maximum(union, 1), 0)


def bounded_logit(shares: np.ndarray) -> np.ndarray:
    """Returns the logit of a Jaccard or an error, as if it lay between 0.01 and 0.99."""
    return logit(shares.clip(0.01, 0.99))


def error_features(probabilities: np.ndarray, chosen: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Returns reports by features: a set's expected Jaccard, its size, the labels' entropy, and then `others`.

    Stored weights follow this order.
    """
    expected = bounded_logit(expected_jaccard(probabilities, chosen))
    entropy = binary_entropy(probabilities).sum(axis=1)
    return np.column_stack([expected, np.log1p(chosen.sum(axis=1)), np.log1p(entropy), *others])
