"""How common each label is across families of devices. That says more about a new device than a plain count does."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

EVENT_TYPES = ("death", "injur", "malfunction")  # parts of their words. Any other is as good as none.
_EVENT_TYPE = re.compile(r"(?:Device Information: .*\n)?Event Type: (.*)")


def event_types(texts: Sequence[str]) -> np.ndarray:
    """Returns each text's position in `EVENT_TYPES`, or -1."""
    numbers = np.full(len(texts), -1, np.int8)
    for row, text in enumerate(texts):
        if found := _EVENT_TYPE.match(text):
            numbers[row] = next((number for number, word in enumerate(EVENT_TYPES) if word in found[1]), -1)
    return numbers


@dataclass
class Groups:
    """Each training report's device family and event type."""

    families: np.ndarray
    event_types: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Groups":
        return Groups(self.families[rows], self.event_types[rows])


def _balanced_rates(gold: sparse.csr_array, families: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    """Returns each label's share of the reports, where a family weighs the square root of its size."""
    _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
    weights = sizes[family] ** -0.5
    return (weights @ gold + fallback) / (weights.sum() + 1)


class Priors:
    """Features that depend only on the label and the event type."""

    def __init__(self, gold: sparse.csr_array, groups: Groups) -> None:
        overall = _balanced_rates(gold, groups.families, 0)
        rates = []
        for number in range(len(EVENT_TYPES)):
            rows = np.flatnonzero(groups.event_types == number)
            rates.append(_balanced_rates(gold[rows], groups.families[rows], overall))
        self._rates = np.array([*rates, overall], np.float32)  # so -1 finds the overall rate

        reports, labels = gold.nonzero()
        pairs = np.unique((groups.families[reports].astype(np.int64) + 1) * gold.shape[1] + labels)
        self._family_counts = np.log1p(np.bincount(pairs % gold.shape[1], minlength=gold.shape[1]))

    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return {
            "priors.families": self._family_counts,
            "priors.rate": self._rates[-1],
            "priors.event_rate": self._rates[event_types(texts)],
        }
