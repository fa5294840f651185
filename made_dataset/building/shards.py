"""The last stage: writes each split's rows as Parquet files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from made_core.progress import progress

from ..storage.release import SCHEMA
from ..storage.store import Split
from .near_duplicates import find_near_duplicates
from .selection import Rows
from .spill import read_group, spill
from .staging import Staged

SHARD_ROWS = 25_000
_STAGED_COLUMNS = ("text", "unmapped_terms", "event_type", "product_code")


def write_shard(columns: Mapping[str, pa.Array | pa.ChunkedArray], path: Path) -> Path:
    """A column that is left out is null."""
    size = len(columns["idx"])
    table = pa.table({field.name: columns.get(field.name, pa.nulls(size, field.type)) for field in SCHEMA}, SCHEMA)
    # In one piece, since the file's bytes would otherwise depend on how the input was divided.
    repetitive = ["labels", "label_ids", "assigned", "unmapped_terms"]
    dictionary = ["event_type", "product_code", *(f"{name}.list.element" for name in repetitive)]
    pq.write_table(table.combine_chunks(), path, 5_000, compression="zstd", use_dictionary=dictionary)
    return path


def write_splits(
    staged: Staged, splits: Mapping[str, Rows], by_set: Mapping[str, pa.Array], published: Sequence[Path] | None
) -> dict[str, Split]:
    """Writes the splits. `by_set` holds the columns that follow from a report's label set.

    Near-copies of training reports, and of those in the `published` files, are marked unless that is None.
    """
    shards = [
        (name, rows[start : start + SHARD_ROWS])
        for name, rows in splits.items()
        for start in range(0, len(rows), SHARD_ROWS)
    ]
    names = np.array([name for name, _ in shards])
    spilled = np.array(spill(staged.parts, [rows for _, rows in shards], _STAGED_COLUMNS, staged.scratch / "shards"))
    copies = None
    if published is not None:
        # `test` lies within `test_full`, and takes its marks from there.
        judged = [name for name in ("validation", "test_full") if name in splits]
        others = [path for name in judged for path in spilled[names == name]]
        marks = find_near_duplicates([*published, *spilled[names == "train"]], others, staged.scratch, staged.workers)
        copies = np.concatenate([splits[name].idx for name in judged])[np.concatenate(marks)]

    def write(shard: tuple[str, Rows], path: Path) -> Path:
        split, rows = shard
        table = read_group(path)
        path.unlink()
        columns = {name: table[name] for name in _STAGED_COLUMNS}
        # A person's codes stand in place of all the report's terms.
        no_terms = pa.scalar([], columns["unmapped_terms"].type)
        columns["unmapped_terms"] = pc.if_else(rows.is_decided, no_terms, columns["unmapped_terms"])
        columns |= {name: column.take(rows.label_set) for name, column in by_set.items()}
        columns |= {"idx": pa.array(rows.idx), "date_received": pa.array(rows.date_received)}
        if copies is not None and split != "train":
            columns["near_duplicate"] = pa.array(np.isin(rows.idx, copies))
        return write_shard(columns, path.with_suffix(".parquet"))

    with ThreadPoolExecutor(2) as pool:
        written = pool.map(write, shards, spilled)
        files = np.array(list(progress(written, "Writing", total=len(shards), unit="file")))
    return {
        name: Split(list(files[names == name]), len(rows), str(rows.day(0)), str(rows.day(-1)))
        for name, rows in splits.items()
    }
