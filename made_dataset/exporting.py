"""Writes a release in the layout of the paper's authors, which their scorer reads and `made build` imports."""

from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from .errors import InputError
from .files import StrPath, replacing, write_json
from .progress import progress
from .readers.authors_layout import FILES, LABELS, PATHS, SPLIT_FILES, TERMS
from .release import Release

BUCKETS = "buckets.json"


def export(release: Release, out: StrPath, *, overwrite: bool = False) -> Path:
    """`test.jsonl` is the scored subset. The layout has no place for dates, nor for the rest of `test_full`."""
    out = Path(out)
    if not overwrite and (present := [name for name in (*FILES, BUCKETS) if (out / name).exists()]):
        raise InputError(f"{out} already holds {present[0]}. Choose another folder with --out, or add --overwrite.")
    # Written last, so that an export that was cut short cannot be imported.
    (out / LABELS).unlink(missing_ok=True)
    encoder = msgspec.json.Encoder()
    for split, name in SPLIT_FILES.items():
        with replacing(out / name) as temporary, temporary.open("wb") as file:
            for path in progress(release.files(split), f"Writing {name}", unit="file"):
                with pq.ParquetFile(path) as shard:
                    for batch in shard.iter_batches(5_000, columns=["idx", "text", "labels"]):
                        file.write(encoder.encode_lines(batch.to_pylist()))
    taxonomy = release.taxonomy
    write_json(out / TERMS, {code: {"term": t.term, "definition": t.definition} for code, t in taxonomy.items()})
    write_json(out / PATHS, {code: taxonomy.paths(code) for code in taxonomy})
    write_json(out / BUCKETS, release.buckets)
    write_json(out / LABELS, release.labels)
    return out
