"""Turns a classifier's scores into label sets, by a rule fitted on validation, and cross-fits any such rule."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from made_core.progress import progress

DEFAULT = 0.5
FOLDS = 5
# What a label's own threshold must reach on validation. Stricter limits stray from the paper's rule on large splits.
MIN_HITS = 3
MIN_PRECISION = 0.05
_BASES = np.arange(0.1, 0.75, 0.05)
_POWERS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3)

Result = TypeVar("Result")


def _candidates(
    scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray, powers: Sequence[float], macro_weight: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the thresholds for each power and base, and as powers by bases their weighted macro-F1 plus Jaccard."""
    rarity = np.maximum(label_counts, 1) / max(label_counts.max(), 1)
    candidates = [base * rarity**power for power, base in product(powers, _BASES)]
    n_reports, n_labels = gold.shape
    # Only the pairs that some candidate would choose matter.
    rows, columns = np.nonzero(scores >= np.min(candidates, axis=0))
    values = scores[rows, columns]
    correct = gold[rows, columns]
    gold_by_label = gold.sum(axis=0)
    gold_by_report = gold.sum(axis=1)

    def objective(thresholds: np.ndarray) -> float:
        chosen = values >= thresholds[columns]
        hits_by_label = np.bincount(columns[chosen & correct], minlength=n_labels)
        predicted_by_label = np.bincount(columns[chosen], minlength=n_labels)
        macro_f1 = np.mean(2 * hits_by_label / np.maximum(predicted_by_label + gold_by_label, 1))
        hits_by_report = np.bincount(rows[chosen & correct], minlength=n_reports)
        wrong_by_report = np.bincount(rows[chosen & ~correct], minlength=n_reports)
        jaccard = np.mean(hits_by_report / np.maximum(gold_by_report + wrong_by_report, 1))
        return float(macro_weight * macro_f1 + jaccard)

    return candidates, np.array([objective(thresholds) for thresholds in candidates]).reshape(len(powers), -1)


def shared(scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """base * (count / largest count) ** power, with the two numbers chosen for macro-F1 + Jaccard.

    A label with three examples cannot fit a threshold of its own, but all rare labels together can fit two numbers.
    """
    candidates, objectives = _candidates(scores, gold, label_counts, _POWERS, 1)
    return candidates[objectives.argmax()]


def for_the_tail(scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """`shared`, with macro-F1 counted twice. One lucky hit moves that, so nearby objectives are averaged."""
    from scipy.ndimage import uniform_filter

    candidates, objectives = _candidates(scores, gold, label_counts, np.arange(0, 0.4, 0.05).tolist(), 2)
    return candidates[uniform_filter(objectives, 3).argmax()]


class BestF1(NamedTuple):
    """Each label's threshold with the best F1 on some reports, and what it does there."""

    thresholds: np.ndarray
    predicted: np.ndarray  # how many reports get the label
    hits: np.ndarray  # how many of those have it


def best_f1(scores: np.ndarray, gold: np.ndarray) -> BestF1:
    """The paper's rule, unguarded. A label without positives keeps 0.5, and counts no reports."""
    n_labels = scores.shape[1]
    best = BestF1(np.full(n_labels, DEFAULT), np.zeros(n_labels), np.zeros(n_labels))
    for label in np.flatnonzero(gold.any(axis=0)):
        values, group, sizes = np.unique(-scores[:, label], return_inverse=True, return_counts=True)
        hits = np.cumsum(np.bincount(group, gold[:, label]))
        predicted = np.cumsum(sizes)
        cut = np.argmax(hits / (predicted + hits[-1]))
        best.thresholds[label] = -values[cut]
        best.predicted[label] = predicted[cut]
        best.hits[label] = hits[cut]
    return best


def per_label(scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """The paper's rule for each label whose reports can support it, and `shared` for the others.

    Where the model misses a label's few positives, the best F1 is that of giving it to most reports. A few dozen such
    labels outnumber a report's right ones. So a threshold must rest on several hits, and must not flood.
    """
    own = best_f1(scores, gold)
    is_supported = (own.hits >= MIN_HITS) & (own.hits >= MIN_PRECISION * own.predicted)
    return np.where(is_supported, own.thresholds, shared(scores, gold, label_counts))


def fixed(scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """0.5 for every label."""
    return np.full(scores.shape[1], DEFAULT)


RULES: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]] = {
    "shared": shared,
    "per_label": per_label,
    "fixed": fixed,
}


def fit_thresholds(rule: str, scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """Fits thresholds on held-out reports.

    Args:
        rule: One of `RULES`.
        scores: Reports by labels.
        gold: Reports by labels, true for their real labels.
        label_counts: How many training reports have each label.

    Returns:
        A threshold for each label; 0.5 where there are no reports.
    """
    return RULES[rule if len(scores) else "fixed"](scores, gold, np.asarray(label_counts))


def folds(n_reports: int, count: int = FOLDS) -> Iterator[np.ndarray]:
    """Masks of the held-out reports. Reports come in order of date, so each fold is a stretch of time."""
    fold = np.arange(n_reports) * count // max(n_reports, 1)
    return (fold == number for number in np.unique(fold))


def cross_fitted(
    predict: Callable[[np.ndarray], Result],
    join: Callable[[list[Result]], Result],
    n_reports: int,
    n_folds: int = FOLDS,
) -> Result:
    """Gives each report the result of a fit that left out its fold, so that later steps can use validation honestly.

    Args:
        predict: Takes a mask of held-out reports, fits on the others, and returns the result for the held-out ones.
        join: Puts the folds' results end to end, as `np.concatenate` and `Outputs.concatenate` do.
        n_reports: How many there are in all.
        n_folds: Each fold is a stretch of the reports.
    """
    masks = list(folds(n_reports, n_folds)) or [np.zeros(0, dtype=bool)]
    return join([predict(held) for held in progress(masks, "Cross-fitting", unit="fold")])


def cross_fitted_sets(rule: str, scores: np.ndarray, gold: np.ndarray, label_counts: np.ndarray) -> np.ndarray:
    """Returns each report's label set, as a mask, under thresholds that were fitted without it."""

    def out_of_fold(held: np.ndarray) -> np.ndarray:
        return scores[held] >= fit_thresholds(rule, scores[~held], gold[~held], label_counts)

    return cross_fitted(out_of_fold, np.concatenate, len(scores))
