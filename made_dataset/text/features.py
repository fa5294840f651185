"""Counts of words and word pairs, hashed into columns. No vocabulary is fitted, so no text affects another's row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from xxhash import xxh3_64_intdigest

BITS = 22
COLUMNS = 1 << BITS
NEAR_COPY = 0.8  # the least cosine of two texts that are near-copies
_BATCH = 2_000
_PAIRS = 5_000  # whose products are computed at once
_MIX = np.uint64(0x9E3779B97F4A7C15)
# Lower case, and a space for each ASCII character that is not part of a word.
_FOLD = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256)).lower()


def split_words(texts: Sequence[bytes]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Splits UTF-8 texts at white space.

    Returns:
        The distinct words; and for each word of each text, its position among those and the number of its text.
    """
    # Through buffers, since `pa.array` and `to_numpy` import pandas, which takes longer than coding a report.
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    joined = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))
    split = pc.ascii_split_whitespace(joined)
    words = pc.list_flatten(split).dictionary_encode()
    return words.dictionary.to_pylist(), np.from_dlpack(words.indices), np.from_dlpack(pc.list_parent_indices(split))


def _count_batch(texts: list[str]) -> sparse.csr_array:
    distinct, ids, rows = split_words([text.encode().translate(_FOLD) for text in texts])
    # As in scikit-learn, a single character is no word.
    known = [xxh3_64_intdigest(word.encode()) if len(word) > 1 else 0 for word in distinct]
    hashes = np.array(known, dtype=np.uint64)[ids]
    rows = rows[hashes > 0]
    hashes = hashes[hashes > 0]
    is_pair = rows[1:] == rows[:-1]
    pairs = ((hashes[:-1] * _MIX + hashes[1:]) * _MIX)[is_pair]
    columns = (np.concatenate([hashes, pairs]) >> np.uint64(64 - BITS)).astype(np.int64)
    cells, counts = np.unique(np.concatenate([rows, rows[1:][is_pair]]) << BITS | columns, return_counts=True)
    starts = np.searchsorted(cells, np.arange(len(texts) + 1) << BITS).astype(np.int32)
    arrays = counts.astype(np.float32), (cells & (COLUMNS - 1)).astype(np.int32), starts
    return sparse.csr_array(arrays, shape=(len(texts), COLUMNS))


def hashed_counts(texts: list[str]) -> sparse.csr_array:
    """Returns texts by `COLUMNS`. Several times faster than scikit-learn's `HashingVectorizer`."""
    batches = [_count_batch(texts[start : start + _BATCH]) for start in range(0, len(texts), _BATCH)]
    return sparse.vstack(batches, format="csr") if batches else sparse.csr_array((0, COLUMNS), dtype=np.float32)


def document_frequencies(counts: sparse.csr_array) -> np.ndarray:
    """Returns how many of the texts have each feature."""
    return np.bincount(counts.indices, minlength=counts.shape[1])


def idf_of(reports_with: np.ndarray, n_reports: int) -> np.ndarray:
    """Returns the smoothed inverse document frequency; 0 for a feature that none of the reports has."""
    idf = np.zeros(len(reports_with), np.float32)
    present = np.flatnonzero(reports_with > 0)
    idf[present] = np.log((1 + n_reports) / (1 + reports_with[present])) + 1
    return idf


def unit_vectors(counts: sparse.csr_array, idf: np.ndarray | None = None) -> sparse.csr_array:
    """Turns counts, in place, into sublinear TF or TF-IDF rows of length 1."""
    np.log(counts.data, out=counts.data)
    counts.data += 1
    if idf is not None:
        counts.data *= idf[counts.indices]
        counts.eliminate_zeros()
    sizes = np.diff(counts.indptr)
    filled = sizes > 0
    lengths = np.sqrt(np.add.reduceat(counts.data**2, counts.indptr[:-1][filled])) if filled.any() else np.ones(0)
    counts.data /= np.repeat(lengths, sizes[filled])
    return counts


def pair_products(left: sparse.csr_array, rows: np.ndarray, right: sparse.csr_array, others: np.ndarray) -> np.ndarray:
    """Returns the dot product of each of `left`'s `rows` with its counterpart among `right`'s `others`."""
    products = [np.zeros(0)]
    for start in range(0, len(rows), _PAIRS):
        batch = slice(start, start + _PAIRS)
        products.append(left[rows[batch]].multiply(right[others[batch]]).sum(axis=1))
    return np.concatenate(products)


def keep_largest(matrix: sparse.csr_array, count: int) -> sparse.csr_array:
    """Returns a copy with only the `count` largest entries of each row."""
    sizes = np.diff(matrix.indptr)
    kept = np.ones(matrix.nnz, dtype=bool)
    for row in np.flatnonzero(sizes > count).tolist():
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        kept[entries] = False
        kept[entries][np.argpartition(matrix.data[entries], -count)[-count:]] = True
    starts = np.concatenate([[0], np.minimum(sizes, count).cumsum()]).astype(matrix.indices.dtype)
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)
