"""Finds a report's nearest training reports, in a time that does not grow with their number."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_dataset.text.features import keep_largest

from .vectors import Vectorizer

# A search follows a report's weightiest features, each to the reports in which it weighs most.
QUERY_FEATURES = 48
REPORTS_A_FEATURE = 1_000
FOUND = 120  # reports, which are then compared in full
_QUERIES = 16  # at a time, so that their matches stay in the processor's cache


@dataclass
class NearestReports:
    """Each array is reports by `FOUND`, the most similar text first."""

    rows: np.ndarray  # among the training reports
    text: np.ndarray  # cosines of the texts
    device: np.ndarray  # cosines of the devices' names
    filled: np.ndarray  # False for padding, where fewer were found


class Search:
    """An inverted index over the training reports' vectors."""

    def __init__(self, vectors: sparse.csr_array, vectorizer: Vectorizer) -> None:
        self._vectors = vectors
        self._postings = keep_largest(vectors.T.tocsr(), REPORTS_A_FEATURE)
        self._blocks = np.zeros((2, vectors.shape[1]), np.float32)
        self._blocks[0, vectorizer.text_columns] = 1
        self._blocks[1, vectorizer.device_columns] = 1
        self._lengths = self._block_lengths(vectors)

    def _block_lengths(self, vectors: sparse.csr_array) -> np.ndarray:
        return np.maximum(np.sqrt(vectors.power(2) @ self._blocks.T), 1e-6)

    def _shortlists(self, queries: sparse.csr_array) -> sparse.csr_array:
        weightiest = keep_largest(queries, QUERY_FEATURES)
        # With indices of another type, SciPy would copy all those of the postings for each batch.
        index_type = self._postings.indices.dtype
        weightiest.indices = weightiest.indices.astype(index_type)
        weightiest.indptr = weightiest.indptr.astype(index_type)
        parts = (weightiest[start : start + _QUERIES] for start in range(0, queries.shape[0], _QUERIES))
        return sparse.vstack([keep_largest(part @ self._postings, FOUND) for part in parts], format="csr")

    def __call__(self, queries: sparse.csr_array) -> NearestReports:
        """Returns the nearest training reports of each row of `queries`."""
        shortlists = self._shortlists(queries)
        rows = np.zeros((queries.shape[0], FOUND), np.int64)
        products = np.zeros((queries.shape[0], FOUND, 2), np.float32)
        query = np.zeros_like(self._blocks)
        for number in range(queries.shape[0]):
            shortlist = np.sort(shortlists.indices[shortlists.indptr[number] : shortlists.indptr[number + 1]])
            entries = slice(queries.indptr[number], queries.indptr[number + 1])
            columns = queries.indices[entries]
            query[:, columns] = queries.data[entries] * self._blocks[:, columns]
            rows[number, : len(shortlist)] = shortlist
            candidates = self._vectors[shortlist]
            for block, of_block in enumerate(query):  # quicker than one product with both
                products[number, : len(shortlist), block] = candidates @ of_block
            query[:, columns] = 0
        cosines = products / self._lengths[rows] / self._block_lengths(queries)[:, None]
        order = np.argsort(-cosines[..., 0], axis=1, kind="stable")
        filled = np.arange(FOUND) < np.diff(shortlists.indptr)[:, None]
        arrays = rows, cosines[..., 0], cosines[..., 1], filled
        return NearestReports(*(np.take_along_axis(array, order, 1) for array in arrays))
