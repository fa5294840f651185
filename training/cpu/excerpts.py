"""The training reports' ids, codes and beginnings, to show as evidence. A published model goes without them."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from made_core.files import replacing
from made_core.stored import damaged_file
from made_dataset.report import description_of
from made_dataset.storage.release import Release
from made_runs.coding.rules.filing import most_specific
from made_runs.model import Neighbour
from made_runs.run_files import EXCERPTS

LENGTH = 200  # characters


def excerpts_of(release: Release) -> pa.Table:
    """Returns each training report's `id`, its `codes` with spaces between them, and the beginning of its `text`."""
    own_ids = release.metadata.own_ids
    parts = []
    for batch in release.table("train", ["idx", "text", "labels", "assigned"]).to_batches(10_000):
        rows = batch.to_pylist()
        texts = [description_of(row["text"]) for row in rows]
        columns = {
            "id": [own_ids.get(str(row["idx"]), str(row["idx"])) for row in rows],
            "codes": [" ".join(row["assigned"] or most_specific(row["labels"], release.taxonomy)) for row in rows],
            "text": [text if len(text) <= LENGTH else f"{text[:LENGTH]}..." for text in texts],
        }
        parts.append(pa.table(columns))
    return pa.concat_tables(parts)


def write_excerpts(release: Release, model_folder: Path) -> None:
    with replacing(model_folder / EXCERPTS) as temporary:
        pq.write_table(excerpts_of(release), temporary, compression="zstd")


def read_excerpts(model_folder: Path) -> pa.Table | None:
    path = model_folder / EXCERPTS
    if not path.exists():
        return None
    try:
        with pq.ParquetFile(path) as file:
            return file.read().select(["id", "codes", "text"])
    except (OSError, KeyError, pa.ArrowException) as error:
        raise damaged_file(path, error) from None


def as_neighbours(excerpts: pa.Table, rows: np.ndarray, similarities: np.ndarray) -> list[Neighbour]:
    """Returns one report's nearest training reports, without those that are not like it at all."""
    neighbours = []
    for row, similarity in zip(rows.tolist(), similarities.tolist(), strict=True):
        if similarity > 0:
            # Not with `take`, which imports pandas.
            [found] = excerpts.slice(row, 1).to_pylist()
            neighbours.append(Neighbour(found["id"], round(similarity, 2), found["codes"].split(), found["text"]))
    return neighbours
