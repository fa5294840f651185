"""Regroups staged rows on disk, so that text of any size can be put in a new order one group at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from made_core.progress import progress

from .selection import Rows
from .staging import STAGED, Part

# One pass over the parts fills this many groups, which stays under every system's limit on open files.
_OPEN_FILES = 200


def spill(parts: Sequence[Part], groups: Sequence[Rows], columns: Sequence[str], folder: Path) -> list[Path]:
    """A file for each group, with these columns of its rows. `read_group` puts them in order."""
    folder.mkdir(parents=True)
    paths = [folder / f"{number}.arrow" for number in range(len(groups))]
    for start in range(0, len(groups), _OPEN_FILES):
        _one_pass(parts, groups[start : start + _OPEN_FILES], list(columns), paths[start : start + _OPEN_FILES])
    return paths


def _one_pass(parts: Sequence[Part], groups: Sequence[Rows], columns: list[str], paths: Sequence[Path]) -> None:
    place = np.concatenate([rows.part.astype(np.int64) << 32 | rows.position for rows in groups])
    order = np.argsort(place, kind="stable")
    place = place[order]
    group = np.repeat(np.arange(len(groups), dtype=np.int16), [len(rows) for rows in groups])[order]
    schema = pa.schema([*map(STAGED.field, columns), ("order", pa.int64())])
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with ExitStack() as stack:
        sinks = [stack.enter_context(pa.OSFile(str(path), "wb")) for path in paths]
        writers = [stack.enter_context(pa.ipc.new_stream(sink, schema, options=options)) for sink in sinks]
        for number, part in enumerate(progress(parts, "Gathering", unit="part")):
            with pq.ParquetFile(part.path) as file:
                first = number << 32
                for block in range(file.num_row_groups):
                    last = first + file.metadata.row_group(block).num_rows
                    wanted = np.arange(*np.searchsorted(place, [first, last]))
                    if len(wanted):
                        table = file.read_row_group(block, columns)
                    for target in np.unique(group[wanted]):
                        own = wanted[group[wanted] == target]
                        taken = table.take(place[own] - first)
                        writers[target].write_table(taken.append_column("order", pa.array(order[own])))
                    first = last


def read_group(path: Path) -> pa.Table:
    with pa.OSFile(str(path)) as file:
        return pa.ipc.open_stream(file).read_all().sort_by("order").drop_columns("order")
