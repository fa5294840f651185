"""Draws the scored test subset: stratified over labels, and with every label that the test period has."""

import numpy as np
from scipy import sparse

from ..sampling import seeded_order


def stratified_subset(labels: sparse.csr_array, idx: np.ndarray, size: int, seed: int) -> np.ndarray:
    """The positions of `size` reports, in order.

    Labels take turns, the rarest first. Each settles its undecided reports, taking as many as its share still lacks.
    """
    if len(idx) <= size:
        return np.arange(len(idx))
    shuffled = np.argsort(seeded_order(idx, seed), kind="stable")
    by_label = labels[shuffled].tocsc()
    counts, share = np.diff(by_label.indptr), size / len(idx)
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
    # Rounding leaves the count a little off. It is mended at random, sparing each label's last report.
    preference = np.lexsort((np.random.default_rng(seed).random(len(idx)), ~chosen, ~needed))
    return np.sort(shuffled[preference[:size]])
