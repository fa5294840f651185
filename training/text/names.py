"""The labels' names as sparse matrices, which the term matchers share."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from made_dataset.text.multi_hot import multi_hot

from .words import Words


def indicator(sets: Iterable[Iterable[str]], vocabulary: Iterable[str]) -> sparse.csr_array:
    """Returns sets by vocabulary, with 1 for a member."""
    return multi_hot(sets, list(vocabulary)).astype(np.float32)


def idf_of(present: sparse.csr_array) -> np.ndarray:
    """Returns each column's inverse document frequency, which is highest for one that no text has."""
    return np.log((2 + present.shape[0]) / (1 + present.sum(axis=0))).astype(np.float32)


def normalized(matrix: sparse.sparray, order: int = 2) -> sparse.csr_array:
    """Scales each row to an L1 or L2 norm of 1, to the same bits as scikit-learn, which takes too long to import."""
    matrix = sparse.csr_array(matrix, copy=True)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    norms = np.bincount(rows, np.abs(matrix.data) ** order, matrix.shape[0]) ** (1 / order)
    matrix.data /= np.where(norms > 0, norms, 1)[rows]
    return matrix


class Names:
    """The stems of all labels' names. A label may have several names, any of which is a full match."""

    def __init__(self, names: Sequence[Sequence[list[str]]]) -> None:
        self.stems = [name for of_label in names for name in of_label]
        self._owners = np.repeat(np.arange(len(names)), list(map(len, names)))
        self.labels = sparse.eye_array(len(names), dtype=np.float32, format="csr")[self._owners]  # names by labels

    def best(self, by_name: sparse.csr_array) -> np.ndarray:
        """Turns texts by names, which has no negative value, into texts by labels, with each label's best name."""
        found = by_name.tocoo()
        best = np.zeros((by_name.shape[0], self.labels.shape[1]), by_name.dtype)
        np.maximum.at(best.ravel(), found.row.astype(np.int64) * best.shape[1] + self._owners[found.col], found.data)
        return best


class Phrases:
    """Each name as its pairs of adjacent stems, in either order. A name of one stem has that as its only part.

    Attributes:
        shares: Names by parts. Each row sums to 1.
    """

    def __init__(self, names: Sequence[list[str]], stems: Mapping[str, int]) -> None:
        self._stems = stems
        phrases = [self._parts_of([stems[stem] for stem in name]) for name in names]
        self._parts = np.array(sorted({part for phrase in phrases for part in phrase} | {0}))
        self.shares = normalized(indicator((map(str, phrase) for phrase in phrases), map(str, self._parts)), 1)

    def _pair(self, lower: np.ndarray | int, higher: np.ndarray | int) -> np.ndarray | int:
        """Returns one number for two stems, which no single stem has."""
        return (lower + 1) * len(self._stems) + higher

    def _parts_of(self, name: list[int]) -> list[int]:
        return [int(self._pair(min(pair), max(pair))) for pair in pairwise(name)] or name

    def parts_in(self, words: Words) -> sparse.csr_array:
        """Returns texts by parts: how often each occurs, with stop words skipped."""
        kept = words.meaningful()
        single = words.columns(self._stems)[kept]
        rows = words.rows[kept]
        lower = np.minimum(single[1:], single[:-1])
        higher = np.maximum(single[1:], single[:-1])
        is_pair = (rows[1:] == rows[:-1]) & (lower >= 0)
        parts = np.concatenate([single, self._pair(lower[is_pair], higher[is_pair])])
        columns = np.searchsorted(self._parts, parts).clip(max=len(self._parts) - 1)
        columns[self._parts[columns] != parts] = -1
        return words.counts(columns, len(self._parts), np.concatenate([rows, rows[1:][is_pair]]))
