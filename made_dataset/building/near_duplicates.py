"""Finds reports that closely copy a training report: a cosine of 0.8 or more, on TF-IDF of words and word pairs.

Weighted MinHash proposes a few training reports for each, and their exact cosine decides. So a copy can be missed,
but a report that is marked is one. In a refresh, every report of an earlier release counts as a training report.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy import sparse

from made_core.parallel import Workers
from made_core.progress import progress

from ..text.features import COLUMNS, NEAR_COPY, hashed_counts, idf_of, pair_products, unit_vectors
from .spill import read_group

# A text's features are hashed into bins, and each bin keeps one. A band is a hash of four bins; it is equal for two
# texts at the threshold about one time in seven, so that forty bands seldom miss them.
BINS, BINS_A_BAND, ROUNDS = 32, 4, 5
SCANNED = 4  # training reports taken from one band's bucket
CHECKED = 12  # candidates whose cosine is computed: those that share the most bands
_BATCH = 5_000


def _count(rows: Path, counted: Path) -> tuple[int, np.ndarray, np.ndarray]:
    """Stores a file's counts. Returns its number of texts, their features, and how many texts have each."""
    table = pq.read_table(rows, columns=["text"]) if rows.suffix == ".parquet" else read_group(rows)
    counts = hashed_counts(table["text"].to_pylist())
    sparse.save_npz(counted, counts, compressed=False)
    features, texts_with = np.unique(counts.indices, return_counts=True)
    return len(table), features, texts_with


@cache
def _rounds() -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each round of hashing: every feature's bin, its exponential clock, and the factors that hash a band.

    They take 100 MiB, and are kept since drawing them takes longer than a small file's bands.
    """
    rng = np.random.default_rng(0)
    rounds = []
    for _ in range(ROUNDS):
        bin_of = rng.integers(BINS, size=COLUMNS, dtype=np.int8)
        clock = rng.standard_exponential(COLUMNS, np.float32)
        rounds.append((bin_of, clock, rng.integers(1 << 62, size=BINS_A_BAND)))
    return rounds


def bands(vectors: sparse.csr_array) -> np.ndarray:
    """Texts by bands; 0 where a band has too few features to mean anything."""
    result = []
    for bin_of, clock, factors in _rounds():
        winners = np.full(vectors.shape[0] * BINS, np.iinfo(np.int64).max)
        for start in range(0, vectors.shape[0], _BATCH):
            batch = vectors[start : start + _BATCH]
            rows = np.repeat(np.arange(start, start + batch.shape[0]), np.diff(batch.indptr))
            # The least clock / weight wins, which picks a feature in proportion to its share of the squared length.
            race = (clock[batch.indices] / batch.data**2).view(np.int32).astype(np.int64) << 32 | batch.indices
            np.minimum.at(winners, rows * BINS + bin_of[batch.indices], race)
        features = (winners & 0xFFFFFFFF).reshape(vectors.shape[0], -1, BINS_A_BAND)
        hashed = (features * factors).sum(axis=2) >> 32
        result.append(np.where((features < COLUMNS).sum(axis=2) >= 2, hashed, 0).astype(np.int32))
    return np.hstack(result)


def _weigh(counted: Path, idf: np.ndarray) -> np.ndarray:
    vectors = unit_vectors(sparse.load_npz(counted), idf)
    sparse.save_npz(counted, vectors, compressed=False)
    return bands(vectors)


def _candidates(sorted_bands: np.ndarray, order: np.ndarray, asking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a row of `asking` and a training report. The index has a sorted row for each band."""
    found = []
    for values, reports, own in zip(sorted_bands, order, asking.T, strict=True):
        places = np.minimum(np.searchsorted(values, own)[:, None] + np.arange(SCANNED), len(values) - 1)
        rows, offsets = np.nonzero((values[places] == own[:, None]) & (own != 0)[:, None])
        found.append(rows << 32 | reports[places[rows, offsets]])
    pairs, votes = np.unique(np.concatenate(found), return_counts=True)
    pairs = pairs[np.lexsort((-votes, pairs >> 32))]
    pairs = pairs[np.arange(len(pairs)) - np.searchsorted(pairs >> 32, pairs >> 32) < CHECKED]
    return pairs >> 32, pairs & 0xFFFFFFFF


def _confirm(own: Path, rows: np.ndarray, reports: np.ndarray, train: Sequence[Path], starts: np.ndarray) -> np.ndarray:
    vectors = sparse.load_npz(own)
    is_copy = np.zeros(vectors.shape[0], dtype=bool)
    shard_of = np.searchsorted(starts, reports, "right") - 1
    for shard in np.unique(shard_of):
        others = sparse.load_npz(train[shard])
        pairs = np.flatnonzero(shard_of == shard)
        for batch in np.array_split(pairs, len(pairs) // _BATCH + 1):
            batch = batch[~is_copy[rows[batch]]]
            cosines = pair_products(vectors, rows[batch], others, reports[batch] - starts[shard])
            is_copy[rows[batch][cosines >= NEAR_COPY]] = True
    return is_copy


def find_near_duplicates(
    train: Sequence[Path], others: Sequence[Path], scratch: Path, workers: int
) -> list[np.ndarray]:
    """For each of the `others`, a mask of its rows. All are spilled or Parquet files with a `text` column."""
    files = [*train, *others]
    reports_with = np.zeros(COLUMNS, dtype=np.int64)
    n_train = 0
    counted = [scratch / f"counts-{number}.npz" for number in range(len(files))]
    bar = progress(None, "Finding near-copies", total=2 * len(files) + len(others), unit="step")
    with bar, Workers(min(workers, len(files))) as pool:
        tasks_to_count = list(zip(files, counted, strict=True))
        for number, (size, features, texts_with) in enumerate(pool.run(_count, tasks_to_count)):
            if number < len(train):
                reports_with[features] += texts_with
                n_train += size
            bar.update()
        idf = idf_of(reports_with, n_train)
        banded = []
        for own in pool.run(_weigh, [(path, idf) for path in counted]):
            banded.append(own)
            bar.update()

        starts = np.cumsum([0, *map(len, banded[: len(train)])])
        index = np.concatenate(banded[: len(train)]).T.copy()
        asking = banded[len(train) :]
        del banded
        order = np.empty_like(index)
        for band, values in enumerate(index):
            order[band] = np.argsort(values, kind="stable")
            values.sort()
        tasks = [
            (path, *_candidates(index, order, own), counted[: len(train)], starts)
            for path, own in zip(counted[len(train) :], asking, strict=True)
        ]
        masks = []
        for mask in pool.run(_confirm, tasks):
            masks.append(mask)
            bar.update()
    return masks
