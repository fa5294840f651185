"""Propagation, and the vocabulary and buckets that follow from the training split alone."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from made_core.errors import InputError

from .taxonomy import Taxonomy
from .text.multi_hot import multi_hot

# A label is in the first bucket where it has one training report in so many.
BUCKETS = {"head": 100, "medium": 1_000, "tail": 10_000, "extreme_tail": None}


def propagated(label_sets: Sequence[Sequence[str]], taxonomy: Taxonomy) -> sparse.csr_array:
    """Sets by the taxonomy's codes, after propagation."""
    codes = list(taxonomy)
    matrix = multi_hot(label_sets, codes) @ multi_hot((taxonomy.propagate([code]) for code in codes), codes)
    matrix.data[:] = 1
    matrix.sort_indices()
    return matrix


def label_counts(set_labels: sparse.csr_array, label_set: np.ndarray) -> np.ndarray:
    """How many of the reports with these label sets have each label."""
    return np.bincount(label_set, minlength=set_labels.shape[0]) @ set_labels


def vocabulary(counts: dict[str, int], min_count: int) -> list[str]:
    labels = sorted(code for code, count in counts.items() if count >= min_count)
    if not labels:
        raise InputError(
            f"No label has {min_count:,} training reports; the most frequent has {max(counts.values()):,}. "
            "Lower --min-label-count."
        )
    return labels


def buckets_of(counts: dict[str, int], n_train: int) -> dict[str, list[str]]:
    buckets: dict[str, list[str]] = {name: [] for name in BUCKETS}
    for label, count in counts.items():
        name = next(name for name, one_in in BUCKETS.items() if one_in is None or count * one_in >= n_train)
        buckets[name].append(label)
    return buckets
