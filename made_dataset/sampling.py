"""Seeded samples of reports. A report's place in the draw depends on its key alone, and not on its position."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse


def seeded_order(idx: np.ndarray, seed: int) -> np.ndarray:
    """A random number for each key (SplitMix64)."""
    mixed = idx.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % (1 << 64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def seeded_sample(idx: np.ndarray, size: int | None, seed: int = 0) -> np.ndarray:
    """The positions of `size` reports, or of all, in order. A smaller sample lies within a larger one."""
    return np.sort(np.argsort(seeded_order(idx, seed), kind="stable")[:size])


def stratified_subset(labels: "sparse.csr_array", idx: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The positions of `size` reports, in order: stratified over labels, and with every label that occurs.

    Labels take turns, the rarest first. Each settles its undecided reports, taking as many as its share still lacks.
    """
    if len(idx) <= size:
        return np.arange(len(idx))
    shuffled = np.argsort(seeded_order(idx, seed), kind="stable")
    by_label = labels[shuffled].tocsc()
    counts = np.diff(by_label.indptr)
    share = size / len(idx)
    chosen, decided, needed = (np.zeros(len(idx), dtype=bool) for _ in range(3))
    for label in np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]:
        rows = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        undecided = rows[~decided[rows]]
        chosen[undecided[: max(round(len(rows) * share) - chosen[rows].sum(), 0)]] = True
        decided[rows] = True
        if not needed[rows].any() and needed.sum() < size:
            witness = rows[chosen[rows].argmax()]
            chosen[witness] = needed[witness] = True
    unlabelled = np.flatnonzero(~decided)
    chosen[unlabelled[: round(len(unlabelled) * share)]] = True
    # Rounding leaves the count a little off. It is put right at random, sparing each label's last report.
    preference = np.lexsort((np.random.default_rng(seed).random(len(idx)), ~chosen, ~needed))
    return np.sort(shuffled[preference[:size]])
