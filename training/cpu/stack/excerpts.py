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


def write_excerpts(release: Release, model_folder: Path) -> None:
    """Saves the id, the codes and the beginning of each training report."""
    names = release.manifest.get("own_ids", {})
    parts = []
    for batch in release.table("train", ["idx", "text", "labels", "assigned"]).to_batches(10_000):
        rows = batch.to_pylist()
        texts = [description_of(row["text"]) for row in rows]
        columns = {
            "id": [names.get(str(row["idx"]), str(row["idx"])) for row in rows],
            "codes": [" ".join(row["assigned"] or most_specific(row["labels"], release.taxonomy)) for row in rows],
            "text": [text if len(text) <= LENGTH else f"{text[:LENGTH]}..." for text in texts],
        }
        parts.append(pa.table(columns))
    with replacing(model_folder / EXCERPTS) as temporary:
        pq.write_table(pa.concat_tables(parts), temporary, compression="zstd")


class Excerpts:
    """What `write_excerpts` saved, if the folder has it."""

    def __init__(self, model_folder: Path) -> None:
        path = model_folder / EXCERPTS
        self.table = None
        if path.exists():
            try:
                with pq.ParquetFile(path) as file:
                    self.table = file.read().select(["id", "codes", "text"])
            except (OSError, KeyError, pa.ArrowException) as error:
                raise damaged_file(path, error) from None

    def neighbours(self, rows: np.ndarray, similarities: np.ndarray) -> list[list[Neighbour]]:
        """Returns the excerpts at `rows`, which is reports by neighbours like `similarities`."""
        if self.table is None:
            return []
        # Not with `take`, which imports pandas.
        excerpts = (self.table.slice(row, 1).to_pylist()[0] for row in rows.ravel().tolist())
        neighbours: list[list[Neighbour]] = []
        for of_report in similarities.tolist():
            neighbours.append([])
            for similarity in of_report:
                row = next(excerpts)
                if similarity > 0:
                    neighbours[-1].append(Neighbour(row["id"], round(similarity, 2), row["codes"].split(), row["text"]))
        return neighbours
