"""Where a promise holds: for rows that are like the held-out reports in length and in kind of device.

A promise is about a mean, so it carries over only if both sides have the same mix of reports. The held-out reports of
which the sheet has none are therefore left out, as are the rows of which there are too few among the held-out.
Nothing here looks at a code or an uncertainty, so the choice cannot flatter the threshold's test.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import sparse
from scipy.special import bdtrc

from made_dataset import features

from ..profiles import Profiles

OTHER_DEVICE = "No promise for this kind of device"
OTHER_LENGTH = "No promise for a text of this length"
OTHER_SHEET = "No promise for this sheet as a whole"

PEERS = 3  # held-out reports that a row must be like
MIN_NAME_COSINE = 0.3
UNUSUAL_SHARE = 0.02  # of the held-out reports
LENGTH_FACTOR = 1.4  # two texts are of a length if neither is longer than the other by more than this
MIN_COVERED = 1 / 3  # of a sheet. The rest of one that is mostly unlike is probably unlike too, in ways unseen.
MAX_COMPARED = 5_000  # reports of either side whose words are compared
_FEATURES = 40  # of a description, the rarest words count
_SIGNIFICANCE = 0.001
_FAR_MORE = 2  # times
_MOSTLY = 0.7
_SAME_LENGTH = 1.01  # as a factor, since spaces at the cut are lost
_SMALL_SHEET = 20  # rows
# A held-out report is left out if a neighbourhood that should hold 12 of the sheet's rows has 2 or fewer.
_EXPECTED_ROWS = 12
_FEW_ROWS = 2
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


def _nth_cosine(rows: sparse.csr_array, others: sparse.csr_array, n: int) -> np.ndarray:
    """Returns each row's cosine with its n-th nearest among the others, or 0 if there are fewer."""
    found = np.zeros(rows.shape[0], np.float32)
    if others.shape[0] >= n:
        columns = others.T.tocsr()
        for start in range(0, len(found), _BATCH):
            cosines = (rows[start : start + _BATCH] @ columns).toarray()
            found[start : start + _BATCH] = np.partition(cosines, -n, axis=1)[:, -n]
    return found


def _sample(size: int, most: int = MAX_COMPARED) -> np.ndarray:
    return np.linspace(0, size - 1, min(size, most)).astype(int)


def _on_the_sheet(held: sparse.csr_array, rows: sparse.csr_array) -> np.ndarray:
    """Marks the held-out reports near which the sheet has about as many rows as it should. A small one has all."""
    others = held[_sample(held.shape[0])]
    rows = rows[_sample(rows.shape[0])]
    neighbours = ceil(_EXPECTED_ROWS * others.shape[0] / rows.shape[0])
    # More neighbours than needed keep a large sheet's test from resting on a few copies of one text.
    neighbours = max(neighbours, _EXPECTED_ROWS)
    if 2 * neighbours > others.shape[0]:
        return np.ones(held.shape[0], bool)
    few = round(_FEW_ROWS / _EXPECTED_ROWS * neighbours * rows.shape[0] / others.shape[0])
    return _nth_cosine(held, rows, few + 1) >= _nth_cosine(held, others, neighbours + 1)


def _has_peers_in_words(rows: sparse.csr_array, held: sparse.csr_array) -> np.ndarray:
    """Marks the rows that have peers as near as nearly all the held-out reports have among themselves."""
    if held.shape[0] < PEERS:
        return np.zeros(rows.shape[0], bool)
    usual = _nth_cosine(held[_sample(held.shape[0], _BATCH)], held, PEERS + 1)
    cosines = _nth_cosine(rows, held, PEERS)
    # Reports on any devices share some words, so one row tells little. On a sheet where most rows are far, though, the
    # others are probably of another kind as well, and must be as near as the typical held-out report.
    far = int((cosines < np.median(usual)).sum())
    is_mostly_far = far > _MOSTLY * len(cosines) and bdtrc(far - 1, len(cosines), 0.5) < 10 * _SIGNIFICANCE
    return (cosines > 0) & (cosines >= np.quantile(usual, 0.5 if is_mostly_far else UNUSUAL_SHARE))


def _has_peers_by_name(rows: sparse.csr_array, held: sparse.csr_array) -> np.ndarray:
    """Marks the rows whose device has a name like those of some held-out reports. Without names, words must do."""
    is_named = np.diff(rows.indptr) > 0
    if np.count_nonzero(np.diff(held.indptr)) < max(held.shape[0] / 2, PEERS):
        return np.ones(len(is_named), bool)
    space = _Space(held)
    return ~is_named | (_nth_cosine(space.vectors(rows), space.vectors(held), PEERS) >= MIN_NAME_COSINE)


def _of_like_length(lengths: np.ndarray, among: np.ndarray, factor: float) -> np.ndarray:
    """Counts, for each length, those in `among` that are within a factor of it."""
    among = np.sort(among)
    return np.searchsorted(among, lengths * factor, "right") - np.searchsorted(among, lengths / factor)


def _is_far_commoner(
    lengths: np.ndarray, here: np.ndarray, there: np.ndarray, factor: float = LENGTH_FACTOR
) -> np.ndarray:
    """Marks the lengths that are clearly much more common here than there, by an exact test of the two counts."""
    count_here = _of_like_length(lengths, here, factor)
    count_there = _of_like_length(lengths, there, factor)
    is_clear = bdtrc(count_here - 1, count_here + count_there, len(here) / (len(here) + len(there))) < _SIGNIFICANCE
    return is_clear & (count_here * len(there) > _FAR_MORE * count_there * len(here))


def _has_usual_length(lengths: np.ndarray, rows: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Texts that were cut short have the length of whole short ones, and say less. Only their number shows it."""
    has_peers = _of_like_length(lengths, held, LENGTH_FACTOR) >= max(PEERS, UNUSUAL_SHARE * len(held))
    return has_peers & ~_is_far_commoner(lengths, rows, held)


def _is_cut_off(rows: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Marks a sheet's longest texts if they are far too many of one length, as where a field has a limit."""
    return (rows * _SAME_LENGTH >= rows.max()) & _is_far_commoner(rows, rows, held, _SAME_LENGTH)


@dataclass
class Scope:
    """The rows for which a promise can be made, and the held-out reports to make it on.

    Attributes:
        reasons: For each row, why no promise covers it, or "".
        like_the_sheet: Marks the held-out reports that stand for the covered rows.
    """

    reasons: list[str]
    like_the_sheet: np.ndarray

    @classmethod
    def of(cls, rows: Profiles, held: Profiles) -> "Scope":
        """Compares a sheet with the held-out reports.

        Args:
            rows: The sheet's distinct reports that no other rule sends to review.
            held: The held-out reports that no other rule would send to review.

        Returns:
            The scope. Where a side is empty, there is nothing to tell apart.
        """
        if not len(rows) or not len(held):
            return cls([""] * len(rows), np.ones(len(held), bool))
        space = _Space(held.words)
        row_words = space.vectors(rows.words)
        held_words = space.vectors(held.words)
        kept = _on_the_sheet(held_words, row_words)
        peers = np.flatnonzero(kept)
        peers = peers[_sample(len(peers))]
        by_name = _has_peers_by_name(rows.device_words, held.device_words[peers])
        of_kind = by_name & _has_peers_in_words(row_words, held_words[peers])

        # Where only few rows are left, the whole sheet tells better whether its lengths are the trouble.
        has_peers = of_kind.sum() >= len(rows) / 2
        row_lengths = rows.lengths[of_kind] if has_peers else rows.lengths
        held_lengths = held.lengths[kept] if has_peers else held.lengths
        of_length = _has_usual_length(rows.lengths, row_lengths, held_lengths)
        of_length &= ~_is_cut_off(rows.lengths, held_lengths)
        covered = of_kind & of_length
        kept &= _has_usual_length(held.lengths, row_lengths, held_lengths)
        if covered.any() and kept.any():
            kept &= ~_is_far_commoner(held.lengths, held.lengths[kept], rows.lengths[covered])

        is_mostly_unlike = len(rows) >= _SMALL_SHEET and covered.mean() < MIN_COVERED
        # A cut text also lacks words, so its length is named before those.
        reasons = np.select(
            [~by_name, ~of_length, ~of_kind],
            [OTHER_DEVICE, OTHER_LENGTH, OTHER_DEVICE],
            OTHER_SHEET if is_mostly_unlike else "",
        )
        return cls(reasons.tolist(), kept)
