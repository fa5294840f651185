"""Macro-F1 and Jaccard as the MADE paper defines them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .inputs import LabelSets, align, bucket_columns

BUCKETS = ("head", "medium", "tail", "extreme_tail")


def mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def label_f1(predicted: LabelSets, gold: LabelSets) -> np.ndarray:
    """F1 of each label of the vocabulary; 0 for a label with no positives and no predictions."""
    hits = predicted.within.multiply(gold.within).sum(axis=0)
    return 2 * hits / np.maximum(predicted.within.sum(axis=0) + gold.within.sum(axis=0), 1)


def report_jaccard(predicted: LabelSets, gold: LabelSets, *, within: bool = False, empty: float = 0.0) -> np.ndarray:
    """Jaccard of each report, `empty` for an empty union. `within` leaves out codes outside the vocabulary."""
    left, right = (predicted.within, gold.within) if within else (predicted.matrix, gold.matrix)
    shared = left.multiply(right).sum(axis=1)
    union = left.sum(axis=1) + right.sum(axis=1) - shared
    return np.where(union > 0, shared / np.maximum(union, 1), empty)


def accuracy_scores(
    predictions: Any,
    references: Any,
    labels: Sequence[str] | None = None,
    buckets: dict[str, Sequence[str]] | None = None,
) -> dict[str, Any]:
    """`macro_f1`, `macro_f1_BUCKET`, `jaccard` and counts. A bucket with no labels scores None."""
    predicted, gold = align(predictions, references, labels)
    f1 = label_f1(predicted, gold)
    columns = {name: list[int]() for name in BUCKETS} | bucket_columns(buckets or {}, gold)
    return {
        "macro_f1": mean_or_none(f1),
        **{f"macro_f1_{name}": mean_or_none(f1[members]) for name, members in columns.items()},
        "jaccard": float(report_jaccard(predicted, gold).mean()),
        "n_reports": gold.n_reports,
        "n_labels": gold.n_labels,
    }
