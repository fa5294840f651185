"""Thins a split to its size, dropping the most redundant reports first and sparing rare labels.

A group is the reports with one product code and one set of assigned codes. Reports go in this order:

1. near-copies within a group, which differ only in digits and punctuation;
2. those beyond the bounds on what is embedded;
3. members of a group's HDBSCAN clusters, the densest first;
4. any of the rest, noise included, at random.

Every draw depends on the seed and the report's key, and nothing here sees another split.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.parallel import run_all
from made_core.progress import progress

from ..report import description_of
from ..sampling import seeded_order
from ..storage.manifest import Change, Downsampling
from ..text.embedding import HASHING, Embedder, Vectors, load_embedder
from ..vocabulary import label_counts
from .selection import Rows
from .settings import SIZE_KEYS, BuildSettings, flag
from .spill import read_group, spill
from .staging import Staged

MIN_CLUSTER = 5
MAX_GROUP = 2_000  # HDBSCAN takes quadratic time and memory
# At most this many times the split's size is embedded, or `MIN_BUDGET` reports if that is more.
BUDGET_FACTOR, MIN_BUDGET = 4, 250_000
TASK_ROWS = 10_000
STEPS = ("sampled", "clustered", "beyond_bounds", "near_copies")


def rank_within(*keys: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have the same keys."""
    order = np.lexsort(keys)
    position = np.arange(len(keys[0]), dtype=np.int32)
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    rank = np.empty_like(position)
    rank[order] = position - np.maximum.accumulate(np.where(is_first, position, 0))
    return rank


def floor_reports(label_set: np.ndarray, set_codes: sparse.csr_array, floor: int, order: np.ndarray) -> np.ndarray:
    """A mask of reports that give each label min(its count, `floor`). Rare labels choose first, by `order`."""
    counts = label_counts(set_codes, label_set)
    # No label can need more than `floor` reports of any one set.
    candidates = order[rank_within(label_set[order]) < floor]
    by_label = set_codes[label_set[candidates]].tocsc()
    taken = np.zeros(len(candidates), dtype=bool)
    for label in np.argsort(counts, kind="stable"):
        own = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        taken[own[~taken[own]][: max(floor - taken[own].sum(), 0)]] = True
    mask = np.zeros(len(label_set), dtype=bool)
    mask[candidates[taken]] = True
    return mask


def _cosines(vectors: Vectors) -> np.ndarray:
    if isinstance(vectors, np.ndarray):
        return vectors.astype(float) @ vectors.astype(float).T
    # Only the columns in use, since a product over millions of them would mostly allocate.
    used, columns = np.unique(vectors.indices, return_inverse=True)
    compact = sparse.csr_array((vectors.data, columns, vectors.indptr), shape=(vectors.shape[0], len(used)))
    # Words that many reports share make a sparse product slow, and a dense one fast.
    is_common = np.bincount(columns, minlength=len(used)) > max(vectors.shape[0] // 16, 4)
    common = compact[:, is_common].toarray()
    rare = compact[:, ~is_common]
    return (common @ common.T + (rare @ rare.T).toarray()).astype(float)


def crowding(vectors: Vectors) -> np.ndarray:
    """0 for noise and for a cluster's first report. For its others, their number in it times its mean cosine.

    Dropping the highest first thus thins large, tight clusters before small or loose ones, and empties none.
    """
    from hdbscan import HDBSCAN

    # Rounded, so that the last bits of one machine's arithmetic do not decide ties.
    cosines = _cosines(vectors).round(4)
    distances = np.sqrt(np.maximum(2 - cosines - cosines.T, 0))
    np.fill_diagonal(distances, 0)
    # `min_samples` does not count the report itself. Without `allow_single_cluster`, identical reports would be noise.
    clusterer = HDBSCAN(MIN_CLUSTER, min_samples=MIN_CLUSTER - 1, metric="precomputed", allow_single_cluster=True)
    clusters = clusterer.fit_predict(distances)
    result = np.zeros(len(clusters))
    for cluster in range(clusters.max() + 1):
        members = np.flatnonzero(clusters == cluster)
        result[members] = np.arange(len(members)) * max(cosines[np.ix_(members, members)].mean(), 1e-3)
    return result


def crowding_of_groups(spilled: Path, sizes: np.ndarray, embedder: Embedder) -> np.ndarray:
    """For a spilled file whose rows are groups of these sizes, one after another."""
    vectors = embedder([description_of(text) for text in read_group(spilled)["text"].to_pylist()])
    return np.concatenate([crowding(vectors[start:stop]) for start, stop in pairwise([0, *np.cumsum(sizes)])])


def _cluster(rows: Rows, group: np.ndarray, staged: Staged, name: str, folder: Path) -> np.ndarray:
    """The crowding of rows that lie group by group."""
    require_extra("downsample", "Downsampling")
    starts, sizes = np.unique(group, return_index=True, return_counts=True)[1:]
    tasks = np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts // TASK_ROWS)) + 1)
    of_tasks = [rows[starts[own[0]] : starts[own[-1]] + sizes[own[-1]]] for own in tasks]
    spilled = spill(staged.parts, of_tasks, ["text"], folder)
    embedder = load_embedder(name)
    arguments = [(path, sizes[own], embedder) for path, own in zip(spilled, tasks, strict=True)]
    # A model uses every core, or the GPU, by itself.
    results = run_all(crowding_of_groups, arguments, staged.workers if name == HASHING else 1)
    return np.concatenate(list(progress(results, "Clustering", total=len(tasks), unit="batch")))


def downsample(
    split: str, rows: Rows, staged: Staged, set_codes: sparse.csr_array, codes: Sequence[str], settings: BuildSettings
) -> tuple[Rows, Downsampling]:
    """Returns the rows that are kept, and what was dropped. Decided reports are all kept, even beyond the size."""
    size = settings.size(split)
    shuffle = np.argsort(seeded_order(rows.idx, settings.seed))
    label_set = rows.label_set[shuffle]
    group = label_set.astype(np.int64) << 32 | (rows.product[shuffle] + 1)
    # Each report's step is its index in STEPS, and within a step those of higher `excess` go first.
    excess = rank_within(group, rows.copy_hash[shuffle]).astype(np.float32)
    step = np.where(excess > 0, STEPS.index("near_copies"), STEPS.index("beyond_bounds")).astype(np.int8)

    spared = floor_reports(label_set, set_codes, settings.label_floor, np.argsort(excess > 0, kind="stable"))
    if spared.sum() > size:
        raise InputError(
            f"{flag(SIZE_KEYS[split])} {size:,} is too small. For each label to keep {settings.label_floor} reports, "
            f"or all that it has, the minimum is {spared.sum():,}. Raise it, or lower --label-floor."
        )
    spared |= rows.is_decided[shuffle]
    size = max(size, int(spared.sum()))

    distinct = np.flatnonzero(excess == 0)
    excess[distinct] = rank_within(group[distinct])
    pool = distinct[excess[distinct] < MAX_GROUP][: max(BUDGET_FACTOR * size, MIN_BUDGET)]
    step[pool] = STEPS.index("sampled")
    excess[pool] = 0

    pool = pool[np.argsort(group[pool], kind="stable")]
    _, group_of, group_sizes = np.unique(group[pool], return_inverse=True, return_counts=True)
    # Nothing is embedded where the cheap steps already reach the size.
    is_needed = np.count_nonzero(spared | (step == STEPS.index("sampled"))) > size
    clustered = pool[(group_sizes[group_of] >= MIN_CLUSTER) & is_needed]
    if len(clustered):
        folder = staged.scratch / f"clusters-{split}"
        excess[clustered] = _cluster(rows[shuffle[clustered]], group[clustered], staged, settings.embedder, folder)
        step[clustered[excess[clustered] > 0]] = STEPS.index("clustered")

    ranking = np.lexsort((excess, step, ~spared))
    kept = rows[np.sort(shuffle[ranking[:size]])]
    before, after = (label_counts(set_codes, own.label_set).tolist() for own in (rows, kept))
    return kept, Downsampling(
        before=len(rows),
        after=len(kept),
        reached_hdbscan=len(clustered),
        dropped=dict(zip(STEPS, np.bincount(step[ranking[size:]], minlength=len(STEPS)).tolist(), strict=True)),
        labels={code: Change(old, new) for code, old, new in zip(codes, before, after, strict=True) if old},
    )
