"""Thins a split to its size, dropping the most redundant reports first and sparing rare labels.

A group is the reports with one product code and one set of assigned codes. Reports go in this order:

1. near-copies within a group, which differ only in digits and punctuation;
2. those beyond the bounds on what is embedded;
3. members of a group's HDBSCAN clusters, the densest first;
4. any of the rest, noise included, at random.

Every draw depends on the seed and the report's key, and nothing here sees another split.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.parallel import run_all
from made_core.progress import progress

from ..sampling import seeded_order
from ..text.embedding import HASHING, load_embedder
from ..vocabulary import label_counts
from .clustering import MIN_CLUSTER, crowding_of_groups
from .selection import Rows
from .settings import SIZE_KEYS, BuildSettings, flag
from .spill import spill
from .staging import Part

MAX_GROUP = 2_000  # HDBSCAN takes quadratic time and memory
# At most this many times the split's size is embedded, or `MIN_BUDGET` reports if that is more.
BUDGET_FACTOR, MIN_BUDGET = 4, 250_000
TASK_ROWS = 10_000
STEPS = ("sampled", "clustered", "beyond_bounds", "near_copies")


def rank_within(*keys: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows have the same keys."""
    order, position = np.lexsort(keys), np.arange(len(keys[0]), dtype=np.int32)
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
    by_label, taken = set_codes[label_set[candidates]].tocsc(), np.zeros(len(candidates), dtype=bool)
    for label in np.argsort(counts, kind="stable"):
        own = by_label.indices[by_label.indptr[label] : by_label.indptr[label + 1]]
        taken[own[~taken[own]][: max(floor - taken[own].sum(), 0)]] = True
    mask = np.zeros(len(label_set), dtype=bool)
    mask[candidates[taken]] = True
    return mask


def _cluster(rows: Rows, group: np.ndarray, parts: Sequence[Part], name: str, workers: int, folder: Path) -> np.ndarray:
    """The crowding of rows that lie group by group."""
    require_extra("downsample", "Downsampling")
    starts, sizes = np.unique(group, return_index=True, return_counts=True)[1:]
    tasks = np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts // TASK_ROWS)) + 1)
    spilled = spill(parts, [rows[starts[own[0]] : starts[own[-1]] + sizes[own[-1]]] for own in tasks], ["text"], folder)
    embedder = load_embedder(name)
    arguments = [(path, sizes[own], embedder) for path, own in zip(spilled, tasks, strict=True)]
    # A model uses every core, or the GPU, by itself.
    results = run_all(crowding_of_groups, arguments, workers if name == HASHING else 1)
    return np.concatenate(list(progress(results, "Clustering", total=len(tasks), unit="batch")))


def downsample(
    split: str,
    rows: Rows,
    parts: Sequence[Part],
    set_codes: sparse.csr_array,
    codes: Sequence[str],
    settings: BuildSettings,
    workers: int,
    scratch: Path,
    is_decided: np.ndarray | None = None,
) -> tuple[Rows, dict[str, Any]]:
    """The rows that are kept, and for the manifest what each step dropped and each label lost.

    The reports that `is_decided` marks are all kept, even beyond the split's size.
    """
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
    if is_decided is not None:
        spared |= is_decided[shuffle]
        size = max(size, int(spared.sum()))

    distinct = np.flatnonzero(excess == 0)
    excess[distinct] = rank_within(group[distinct])
    pool = distinct[excess[distinct] < MAX_GROUP][: max(BUDGET_FACTOR * size, MIN_BUDGET)]
    step[pool], excess[pool] = STEPS.index("sampled"), 0

    pool = pool[np.argsort(group[pool], kind="stable")]
    _, group_of, group_sizes = np.unique(group[pool], return_inverse=True, return_counts=True)
    # Nothing is embedded where the cheap steps already reach the size.
    is_needed = np.count_nonzero(spared | (step == STEPS.index("sampled"))) > size
    clustered = pool[(group_sizes[group_of] >= MIN_CLUSTER) & is_needed]
    if len(clustered):
        folder = scratch / f"clusters-{split}"
        excess[clustered] = _cluster(
            rows[shuffle[clustered]], group[clustered], parts, settings.embedder, workers, folder
        )
        step[clustered[excess[clustered] > 0]] = STEPS.index("clustered")

    ranking = np.lexsort((excess, step, ~spared))
    kept = rows[np.sort(shuffle[ranking[:size]])]
    before, after = (label_counts(set_codes, own.label_set).tolist() for own in (rows, kept))
    return kept, {
        "before": len(rows),
        "after": len(kept),
        "reached_hdbscan": len(clustered),
        "dropped": dict(zip(STEPS, np.bincount(step[ranking[size:]], minlength=len(STEPS)).tolist(), strict=True)),
        "labels": {code: {"before": b, "after": a} for code, b, a in zip(codes, before, after, strict=True) if b},
    }
