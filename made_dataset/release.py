"""Reads a release."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from . import taxonomy
from .errors import InputError
from .files import StrPath, read_json, read_versioned
from .hub import is_on_hub, locate
from .layout import DEFINITIONS, FORMAT_VERSION, SPLITS, Listed, listed_releases

if TYPE_CHECKING:
    import datasets

_STRINGS = pa.list_(pa.string())
SCHEMA = pa.schema(
    {
        "idx": pa.int64(),
        "text": pa.string(),
        "labels": _STRINGS,
        "label_ids": pa.list_(pa.int64()),
        "assigned": _STRINGS,
        "unmapped_terms": _STRINGS,
        "date_received": pa.date32(),
        "event_type": pa.string(),
        "product_code": pa.string(),
        "near_duplicate": pa.bool_(),
    }
)


class Release:
    """One release of a dataset. `release["train"]` is a `datasets.Dataset`; `table` reads columns more cheaply."""

    def __init__(self, dataset: Path, listed: Listed, address: StrPath | None = None) -> None:
        # Where it can be found again: its repository, or its folder.
        self.address = str(address) if address and is_on_hub(address) else str(dataset.resolve())
        self.dataset, self.name, self.digest = dataset, listed.name, listed.digest
        self.folder = dataset / listed.folder
        self.manifest: dict[str, Any] = read_versioned(self.folder / "manifest.json", FORMAT_VERSION)

    def __repr__(self) -> str:
        return f"Release({self.name!r}, {', '.join(f'{split}={self.size(split)}' for split in SPLITS)})"

    @property
    def synthetic(self) -> bool:
        return bool(self.manifest["synthetic"])

    @property
    def has_own_reports(self) -> bool:
        """Whether it was built from a user's spreadsheet, which may be confidential."""
        return any(entry.get("format") == "spreadsheet" for entry in self.manifest["inputs"]) or bool(
            self.manifest.get("has_own_reports")
        )

    @cached_property
    def labels(self) -> list[str]:
        return read_json(self.folder / "labels.json")

    @cached_property
    def buckets(self) -> dict[str, list[str]]:
        return read_json(self.folder / "buckets.json")

    @cached_property
    def taxonomy(self) -> taxonomy.Taxonomy:
        content = read_versioned(self.folder / "taxonomy.json", taxonomy.FORMAT_VERSION)
        if (self.folder / DEFINITIONS).exists():
            for code, definition in read_json(self.folder / DEFINITIONS).items():
                content["terms"][code]["definition"] = definition
        return taxonomy.Taxonomy.from_json(content)

    @cached_property
    def splits(self) -> "datasets.DatasetDict":
        import datasets

        return datasets.load_dataset(str(self.dataset.resolve()), self.name)

    def __getitem__(self, split: str) -> "datasets.Dataset":
        return self.splits[split]

    def _split(self, split: str) -> dict[str, Any]:
        if split not in SPLITS:
            raise InputError(f"There is no split {split!r}. The splits are {', '.join(SPLITS)}.")
        return self.manifest["splits"][split]

    def size(self, split: str) -> int:
        return self._split(split)["reports"]

    def files(self, split: str) -> list[Path]:
        return [self.dataset / name for name in self._split(split)["files"]]

    def table(self, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        tables = []
        for path in self.files(split):
            try:
                with pq.ParquetFile(path) as file:
                    tables.append(file.read(columns and list(columns)))
            except (OSError, pa.ArrowException) as error:
                raise InputError(f"{path} cannot be read ({error}). Restore it, or build the release again.") from None
        return pa.concat_tables(tables)


def releases(path: StrPath = "made") -> list[Release]:
    """Every release of a dataset, the default first."""
    folder = locate(path, "dataset")
    return [Release(folder, listed, path) for listed in listed_releases(folder)]


def require_listed(path: StrPath, folder: Path, release: str | None) -> Listed:
    listed = listed_releases(folder)
    if not listed:
        raise InputError(
            f"There is no dataset at {path}. Make one with `made build` or `made demo`, or name one with --dataset."
        )
    chosen = next((entry for entry in listed if release in (None, entry.name)), None)
    if chosen is None:
        raise InputError(f"{path} has no release {release!r}. It has: {', '.join(entry.name for entry in listed)}.")
    return chosen


def load(path: StrPath = "made", release: str | None = None) -> Release:
    """The named release, or the default one, of the dataset in a folder or a Hub repository."""
    folder = locate(path, "dataset")
    return Release(folder, require_listed(path, folder, release), path)
