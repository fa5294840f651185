"""Where a promise holds: for devices that the held-out reports have, on a sheet that is like those as a whole.

A promise is about a mean, so it carries over only to a like mix of reports. The tests of a sheet go by most of its
rows, so that adding a few does not change the result of the others.
"""

import numpy as np
from scipy import sparse
from scipy.special import bdtr, bdtrc

from made_dataset.text import features
from made_runs.screening.profiles import Profiles

PEERS = 3  # held-out reports that stand for a row
MIN_NAME_COSINE = 0.3
MAX_COMPARED = 5_000  # reports of either side
MIN_ROWS = 10  # with fewer, nothing can be said about a sheet as a whole
_FEATURES = 40  # of a description, the rarest words count
_SHORTEST = 0.2  # of the held-out reports
_MOST = 0.6  # of a sheet
_MANY = 0.4  # likewise
_FAR_FEWER = 1 / 3
_SAME_LENGTH = 0.01  # as a share, since spaces at a cut are lost
_SIGNIFICANCE = 0.001
_BATCH = 500


class _Space:
    """TF-IDF vectors over the words of the held-out reports. A word that they lack counts as the rarest."""

    def __init__(self, held: sparse.csr_array) -> None:
        self._columns, counts = np.unique(held.indices, return_counts=True)
        self._idf = features.idf_of(np.append(counts, 1), held.shape[0])

    def vectors(self, words: sparse.csr_array) -> sparse.csr_array:
        """Returns rows whose product is the cosine."""
        unknown = len(self._columns)
        columns = np.searchsorted(self._columns, words.indices)
        columns[np.append(self._columns, -1)[columns] != words.indices] = unknown
        counts = sparse.csr_array((words.data.copy(), columns, words.indptr), (words.shape[0], unknown + 1))
        return features.keep_largest(features.unit_vectors(counts, self._idf), _FEATURES)[:, :unknown]


def _peers(rows: sparse.csr_array, held: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the positions of each row's nearest held-out reports, and its cosine with the farthest of those."""
    space = _Space(held)
    vectors = space.vectors(rows)
    columns = space.vectors(held).T.tocsr()
    positions = np.zeros((rows.shape[0], PEERS), int)
    farthest = np.zeros(rows.shape[0], np.float32)
    for start in range(0, rows.shape[0], _BATCH):
        batch = slice(start, start + _BATCH)
        cosines = (vectors[batch] @ columns).toarray()
        positions[batch] = np.argpartition(cosines, -PEERS, axis=1)[:, -PEERS:]
        farthest[batch] = np.take_along_axis(cosines, positions[batch], axis=1).min(axis=1)
    return positions, farthest


def spread_sample(size: int) -> np.ndarray:
    """Returns at most `MAX_COMPARED` positions, evenly spaced."""
    return np.linspace(0, size - 1, min(size, MAX_COMPARED)).astype(int)


def has_known_device(rows: Profiles, held: Profiles) -> np.ndarray:
    """Marks the rows whose device has a name like those of some held-out reports. Without names, all are marked."""
    is_named = np.diff(rows.device_words.indptr) > 0
    if np.count_nonzero(np.diff(held.device_words.indptr)) < max(len(held) / 2, PEERS) or not is_named.any():
        return np.ones(len(rows), bool)
    _, cosines = _peers(rows.device_words, held.device_words[spread_sample(len(held))])
    return ~is_named | (cosines >= MIN_NAME_COSINE)


def is_far_shorter(lengths: np.ndarray, held: np.ndarray) -> bool:
    """Tells whether most of a sheet's texts are as short as only a fifth of the held-out ones are."""
    if len(lengths) < MIN_ROWS or not len(held):
        return False
    short = int((lengths < np.quantile(held, _SHORTEST)).sum())
    return short > _MOST * len(lengths) and bdtrc(short - 1, len(lengths), _SHORTEST) < _SIGNIFICANCE


def is_far_less_sure(is_sure: np.ndarray, held_share: float) -> bool:
    """Tells whether a far smaller share of a sheet is under the threshold than of the held-out reports."""
    sure = int(is_sure.sum())
    is_far_fewer = len(is_sure) >= MIN_ROWS and sure < _FAR_FEWER * held_share * len(is_sure)
    return is_far_fewer and bdtr(sure, len(is_sure), held_share) < _SIGNIFICANCE


def is_cut_at_a_limit(lengths: np.ndarray, held: np.ndarray) -> bool:
    """Tells whether many of a sheet's texts are as long as its longest, and far fewer of the held-out ones are."""
    if len(lengths) < MIN_ROWS or not len(held):
        return False
    limit = lengths.max()
    share, held_share = (np.mean(abs(of_side - limit) <= _SAME_LENGTH * limit) for of_side in (lengths, held))
    return bool(share > _MANY and held_share < share / 2)


def score_of_peers(rows: Profiles, held: Profiles, scores: np.ndarray) -> float | None:
    """Returns the mean score of the held-out reports that are most like the rows, if there are enough of both."""
    if len(rows) < MIN_ROWS or len(held) < PEERS:
        return None
    sample = spread_sample(len(held))
    positions, _ = _peers(rows.words, held.words[sample])
    return float(scores[sample][positions].mean())
