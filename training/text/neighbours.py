"""The nearest training reports of a text, by cosine similarity."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_core.progress import progress
from made_dataset.text import features
from made_dataset.text.embedding import SentenceEmbedder

TFIDF = "tfidf"
_CELLS = 1 << 24  # similarities in memory at a time


@dataclass
class Neighbours:
    """Each array is texts by k, the nearest first."""

    rows: np.ndarray
    similarities: np.ndarray


def weighted_mean(rows: np.ndarray, weights: np.ndarray, n_known: int) -> sparse.csr_array:
    """Returns the matrix, texts by known reports, that averages each text's neighbours `rows` by their `weights`."""
    shares = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    n_texts, n_neighbours = rows.shape
    # With wider indices, SciPy would copy those of all the known reports for each product.
    starts = np.arange(n_texts + 1, dtype=np.int32) * n_neighbours
    return sparse.csr_array((shares.ravel(), rows.ravel().astype(np.int32), starts), (n_texts, n_known))


class Index:
    """An exact search over the training texts alone, so that no example can come from validation or test.

    Args:
        texts: The training texts.
        embedder: "tfidf", or a sentence-transformers model.
    """

    def __init__(self, texts: Sequence[str], embedder: str = TFIDF) -> None:
        self.model = None if embedder == TFIDF else SentenceEmbedder(embedder)
        if self.model:
            self.columns: np.ndarray | sparse.csr_array = self.model(texts).T
        else:
            counts = features.hashed_counts(list(texts))
            self.idf = features.idf_of(np.bincount(counts.indices, minlength=features.COLUMNS), len(texts))
            self.columns = features.unit_vectors(counts, self.idf).T.tocsr()
        self.size = len(texts)

    def embed(self, texts: Sequence[str]) -> np.ndarray | sparse.csr_array:
        """Returns a unit vector for each text."""
        if self.model:
            return self.model(texts)
        return features.unit_vectors(features.hashed_counts(list(texts)), self.idf)

    def nearest(self, texts: Sequence[str], k: int, own_rows: np.ndarray | None = None) -> Neighbours:
        """Returns each text's `k` nearest. Texts that are in the index give their `own_rows`, which are skipped."""
        k = min(k, self.size if own_rows is None else self.size - 1)
        found = Neighbours(np.empty((len(texts), k), dtype=np.int64), np.empty((len(texts), k), dtype=np.float32))
        step = max(_CELLS // self.size, 1)
        for start in progress(range(0, len(texts) if k else 0, step), "Finding neighbours", unit="batch"):
            batch = slice(start, start + step)
            cosines = self.embed(texts[batch]) @ self.columns
            if sparse.issparse(cosines):
                cosines = cosines.toarray()
            if own_rows is not None:
                cosines[np.arange(len(cosines)), own_rows[batch]] = -np.inf
            rows = np.sort(np.argpartition(-cosines, k - 1, axis=1)[:, :k], axis=1)
            order = np.argsort(-np.take_along_axis(cosines, rows, axis=1), axis=1, kind="stable")
            found.rows[batch] = np.take_along_axis(rows, order, axis=1)
            found.similarities[batch] = np.take_along_axis(cosines, found.rows[batch], axis=1)
        return found
