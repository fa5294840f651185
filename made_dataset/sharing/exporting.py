"""Writes a release in the layout of the paper's authors, which their scorer reads and `made build` imports."""

import re
from pathlib import Path

import msgspec
import pyarrow.parquet as pq

from made_core.errors import InputError
from made_core.files import StrPath, one_writer, replacing, write_json
from made_core.inventory import Inventory
from made_core.ownership import Layout
from made_core.progress import progress

from ..readers.authors_layout import FILES, LABELS, ORIGIN, ORIGIN_VERSION, PATHS, SPLIT_FILES, TERMS, Origin
from ..storage.release import Release

BUCKETS = "buckets.json"
EXPORT = Layout("export", [re.escape(name) for name in (*FILES, BUCKETS, ORIGIN)])


def _writable_inventory(out: Path, overwrite: bool) -> Inventory:
    # Without an inventory, only the buckets tell an export from the authors' own files.
    is_whole_export = all((out / name).is_file() for name in (*FILES, BUCKETS))
    inventory = Inventory(out, EXPORT) if is_whole_export else Inventory.empty(out, EXPORT)
    inventory.require_writable(EXPORT, overwrite=overwrite)
    if not overwrite and (present := inventory.names()):
        raise InputError(f"{out} already holds {present[0]}. Choose another folder with --out, or add --overwrite.")
    return inventory


def export(release: Release, out: StrPath, *, overwrite: bool = False) -> Path:
    """Writes a release in the layout of the paper's authors.

    `test.jsonl` is the scored subset. The layout has no place for dates, nor for the rest of `test_full`. If the
    release has the user's own reports, a further file says so, and a build from the export is as confidential.

    Args:
        release: From `load`.
        out: The folder to write.
        overwrite: Replace an earlier export there.

    Returns:
        That folder.
    """
    out = Path(out)
    for name in release.outputs:
        release.checked(name)
    _writable_inventory(out, overwrite)
    with one_writer(out / ".lock", out, keep_lock_file=False):
        inventory = _writable_inventory(out, overwrite)
        inventory.remove_leftovers()
        inventory.open()
        # Written last, so that an export that was cut short cannot be imported.
        inventory.remove([LABELS, ORIGIN])
        _write_files(release, out)
        inventory.close()
    return out


def _write_files(release: Release, out: Path) -> None:
    if release.has_own_reports:
        write_json(out / ORIGIN, Origin(ORIGIN_VERSION, has_own_reports=True))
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
