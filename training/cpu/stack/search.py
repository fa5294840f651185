"""Finds a report's nearest training reports, in a time that does not grow with their number."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_dataset.features import keep_largest

from .features import Reader

# A search follows a report's weightiest features, each to the reports in which it weighs most.
QUERY_FEATURES, REPORTS_A_FEATURE = 48, 1_000
FOUND = 120  # which are then compared in full


@dataclass
class Found:
    """Reports by `FOUND`, the most similar text first. A place that nothing fills has no weight."""

    rows: np.ndarray
    text: np.ndarray  # cosines
    device: np.ndarray
    filled: np.ndarray


class Search:
    def __init__(self, vectors: sparse.csr_array, reader: Reader) -> None:
        self._vectors, self._postings = vectors, keep_largest(vectors.T.tocsr(), REPORTS_A_FEATURE)
        self._blocks = np.zeros((vectors.shape[1], 2), np.float32)
        self._blocks[reader.text_columns, 0] = self._blocks[reader.device_columns, 1] = 1
        self._lengths = self._block_lengths(vectors)

    def _block_lengths(self, vectors: sparse.csr_array) -> np.ndarray:
        return np.maximum(np.sqrt(vectors.power(2) @ self._blocks), 1e-6)

    def __call__(self, queries: sparse.csr_array) -> Found:
        rough = keep_largest(keep_largest(queries, QUERY_FEATURES) @ self._postings, FOUND)
        rows, products = np.zeros((queries.shape[0], FOUND), np.int64), np.zeros((queries.shape[0], FOUND, 2), "f4")
        query = np.zeros_like(self._blocks)
        for number in range(queries.shape[0]):
            near = np.sort(rough.indices[rough.indptr[number] : rough.indptr[number + 1]])
            own = slice(queries.indptr[number], queries.indptr[number + 1])
            columns = queries.indices[own]
            query[columns] = queries.data[own, None] * self._blocks[columns]
            rows[number, : len(near)], products[number, : len(near)] = near, self._vectors[near] @ query
            query[columns] = 0
        cosines = products / self._lengths[rows] / self._block_lengths(queries)[:, None]
        order = np.argsort(-cosines[..., 0], axis=1, kind="stable")
        filled = np.arange(FOUND) < np.diff(rough.indptr)[:, None]
        return Found(*(np.take_along_axis(own, order, 1) for own in (rows, cosines[..., 0], cosines[..., 1], filled)))
