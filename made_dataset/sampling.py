"""Seeded draws that depend on a report's key alone, not on its position or on the other reports."""

import numpy as np


def seeded_order(idx: np.ndarray, seed: int) -> np.ndarray:
    """A random number for each key (SplitMix64)."""
    mixed = idx.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % (1 << 64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def seeded_sample(idx: np.ndarray, size: int | None, seed: int = 0) -> np.ndarray:
    """The positions of `size` reports, or of all, in order. A smaller sample lies within a larger one."""
    return np.sort(np.argsort(seeded_order(idx, seed), kind="stable")[:size])
