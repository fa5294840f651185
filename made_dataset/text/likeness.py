"""How alike texts are: the near-copies within a split, and each text's cosine with its nearest training text.

The cosine is that of the `near_duplicate` mark, on TF-IDF of words and word pairs. A text's weightiest features
propose a neighbour in each batch of the other texts, and the whole cosine decides. So a neighbour can be missed, but
none is made up.

The weights are whole numbers, and every tie goes by position. So all machines get the same result, which a leaderboard
needs to verify its entries.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import sparse

from made_core.parallel import streamed_in_threads
from made_core.progress import progress

from .features import COLUMNS, NEAR_COPY, document_frequencies, hashed_counts, idf_of, pair_products

# Stored leaderboards and cached results depend on everything here. A change of any result takes a new version.
VERSION = 1

_UNIT = 1 << 15  # the length of a vector, so that the product of two fits 32 bits
_MOST_REPEATS = 1 << 12  # of a word in a text, beyond which its weight no longer grows
_MIN_BATCHES = 16
_MAX_BATCH = 2_000
_MAX_PRODUCTS = 20_000_000  # texts times the other texts of a batch, which bounds the memory
# How often a text's weightiest features occur in the other texts, which bounds the time. A copy is easier to find.
MATCHES = 150_000
MATCHES_OF_COPIES = 5_000
_PROMISING = 0.8  # a proposal's share of the best so far, from which its cosine is computed
_PROMISING_COPY = 0.5  # its share of what an exact copy would have
_TRIES = 4  # copies that are tried for a text in each batch


def _whole(values: np.ndarray) -> np.ndarray:
    return np.rint(values * 64).astype(np.int16)


def _vectors(counts: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    """Turns counts into sublinear TF-IDF rows of whole numbers, each of length `_UNIT`."""
    frequencies = _whole(1 + np.log(np.arange(1, _MOST_REPEATS + 1))).astype(np.int64)
    weights = frequencies[np.minimum(counts.data, _MOST_REPEATS).astype(np.intp) - 1] * idf[counts.indices]
    lengths = np.sqrt(sparse.csr_array((weights**2, counts.indices, counts.indptr), counts.shape).sum(axis=1))
    scaled = np.rint(weights * np.repeat(_UNIT / np.maximum(lengths, 1), np.diff(counts.indptr)))
    vectors = sparse.csr_array((scaled.astype(np.int32), counts.indices, counts.indptr), counts.shape)
    vectors.eliminate_zeros()
    return vectors


def _cosines(left: sparse.csr_array, rows: np.ndarray, right: sparse.csr_array, others: np.ndarray) -> np.ndarray:
    """Returns the cosine of each of `left`'s `rows` with its counterpart among `right`'s `others`."""
    return pair_products(left, rows, right, others) / _UNIT**2


def _weightiest(vectors: sparse.csr_array, texts_with: np.ndarray, matches: int) -> sparse.csr_array:
    """Keeps each row's largest entries, until their features occur `matches` times in the other texts.

    `features.keep_largest` would break ties differently on different processors.
    """
    rows = np.repeat(np.arange(vectors.shape[0]), np.diff(vectors.indptr))
    order = np.argsort(rows * (_UNIT + 1) - vectors.data, kind="stable")
    spent = np.concatenate([[0], texts_with[vectors.indices[order]].cumsum()])
    kept = vectors.copy()
    kept.data[order[spent[:-1] - spent[vectors.indptr[rows]] >= matches]] = 0
    kept.eliminate_zeros()
    return kept


def _batch_size(n_texts: int, n_others: int) -> int:
    return max(min(_MAX_BATCH, n_others // _MIN_BATCHES, _MAX_PRODUCTS // n_texts), 1)


def _proposals(products: sparse.coo_array) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's largest product, and its row."""
    best = np.zeros(products.shape[1], np.int64)
    np.maximum.at(best, products.col, products.data.astype(np.int64) << 32 | products.row)
    return best >> 32, best & 0xFFFFFFFF


def _join(clusters: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the clusters after these pairs of texts are joined. Each is named by its first text."""
    while (clusters[first] != clusters[second]).any():
        earlier, later = np.sort([clusters[first], clusters[second]], axis=0)
        np.minimum.at(clusters, later, earlier)
        while (clusters[clusters] != clusters).any():
            clusters = clusters[clusters]
    return clusters


def near_copy_clusters(texts: Sequence[str]) -> np.ndarray:
    """Joins the texts that are near-copies of each other, directly or through others.

    Returns:
        For each text, the position of the first text of its cluster.
    """
    clusters = np.arange(len(texts))
    if not texts:
        return clusters
    counts = hashed_counts(list(texts))
    texts_with = document_frequencies(counts)
    vectors = _vectors(counts, _whole(idf_of(texts_with, len(texts))))
    weightiest = _weightiest(vectors, texts_with, MATCHES_OF_COPIES)
    of_exact_copy = weightiest.power(2).sum(axis=1)
    by_feature = weightiest.T.tocsr()

    size = _batch_size(len(texts), len(texts))
    for start in progress(range(0, len(texts), size), "Finding near-copies", unit="batch"):
        products = (vectors[start : start + size] @ by_feature).tocoo()
        products.data[products.data <= _PROMISING_COPY * of_exact_copy[products.col]] = 0
        for _ in range(_TRIES):
            products.data[clusters[start + products.row] == clusters[products.col]] = 0
            products.eliminate_zeros()
            proposal, nearest = _proposals(products)
            products.data[products.row == nearest[products.col]] = 0
            rows = np.flatnonzero(proposal)
            others = start + nearest[rows]
            is_copy = _cosines(vectors, rows, vectors, others) >= NEAR_COPY
            clusters = _join(clusters, rows[is_copy], others[is_copy])
    return clusters


def likeness_to_training(
    texts: Sequence[str], training: Callable[[int], Iterable[list[str]]], n_training: int
) -> np.ndarray:
    """Returns each text's cosine with its nearest training text, to four decimals.

    Args:
        texts: Those to judge.
        training: Yields the training texts, in batches of at most the size that it is given. It is called twice, so
            that they are never all in memory.
        n_training: Their number.
    """
    likeness = np.zeros(len(texts))
    if not texts:
        return likeness
    with progress(None, "Comparing with the training texts (two passes)", total=2 * n_training, unit="text") as bar:
        texts_with = np.zeros(COLUMNS, np.int64)
        for counts in streamed_in_threads(hashed_counts, training(_MAX_BATCH)):
            np.add.at(texts_with, counts.indices, 1)
            bar.update(counts.shape[0])
        idf = _whole(idf_of(texts_with, n_training))
        vectors = _vectors(hashed_counts(list(texts)), idf)
        by_feature = _weightiest(vectors, texts_with, MATCHES).T.tocsr()

        def propose(batch: list[str]) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
            others = _vectors(hashed_counts(batch), idf)
            return others, *_proposals((others @ by_feature).tocoo())

        best_proposal = np.ones(len(texts), np.int64)
        for others, proposal, nearest in streamed_in_threads(propose, training(_batch_size(len(texts), n_training))):
            best_proposal = np.maximum(best_proposal, proposal)
            rows = np.flatnonzero(proposal >= _PROMISING * best_proposal)
            likeness[rows] = np.maximum(likeness[rows], _cosines(vectors, rows, others, nearest[rows]))
            bar.update(others.shape[0])
    return np.minimum(likeness.round(4), 1)
