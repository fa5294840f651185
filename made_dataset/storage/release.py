"""Reads a release."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from made_core.errors import InputError
from made_core.files import StrPath, digest_of, sha256
from made_core.hub import is_on_hub, locate
from made_core.stored import as_typed, damaged_file, naming_damage, read_json, read_versioned, require_file

from ..taxonomy import FORMAT_VERSION as TAXONOMY_VERSION
from ..taxonomy import Taxonomy
from .layout import DEFINITIONS, FORMAT_VERSION, OTHER_ANNEXES, SPLITS, Listed, listed_releases
from .manifest import NAME as MANIFEST
from .manifest import StoredSplit, checked_manifest

if TYPE_CHECKING:
    import datasets
    from scipy import sparse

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


def label_columns(matrix: "sparse.csr_array", labels: Sequence[str]) -> dict[str, pa.Array]:
    """`labels` and `label_ids` for each row of a multi-hot matrix."""
    starts = pa.array(matrix.indptr, pa.int32())
    ids = pa.array(matrix.indices, pa.int64())
    return {
        "labels": pa.ListArray.from_arrays(starts, pa.array(labels, pa.string()).take(ids)),
        "label_ids": pa.ListArray.from_arrays(starts, ids),
    }


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it, or build the release again.") from None


class Release:
    """One release of a dataset. Each file is checked against its hash when it is first read.

    `release["train"]` is a `datasets.Dataset`; `table` reads columns more cheaply. `load` opens a release.

    Attributes:
        name: Its name, such as "2025q2".
        digest: The hash of its rows, vocabulary, buckets and taxonomy.
        dataset: The folder of the dataset that holds it.
        address: Where it can be found again: its repository on the Hub, or its folder.
        metadata: Its manifest, which says what it consists of and how it was made.
        manifest: The same as a dict, as `manifest.json` has it.
    """

    def __init__(self, dataset: Path, listed: Listed, address: StrPath | None = None) -> None:
        self.address = str(address) if address and is_on_hub(address) else str(dataset.resolve())
        self.dataset = dataset
        self.name = listed.name
        self.digest = listed.digest
        self.folder = dataset / listed.folder
        self.manifest = read_versioned(self.folder / MANIFEST, FORMAT_VERSION)
        self.metadata = checked_manifest(self.manifest, listed, self.folder / MANIFEST)
        self._checked: set[str] = set()

    def __repr__(self) -> str:
        return f"Release({self.name!r}, {', '.join(f'{split}={self.size(split)}' for split in SPLITS)})"

    def checked(self, name: str) -> Path:
        """Returns the path of one of the manifest's outputs, after making sure that it is as it was written."""
        path = self.dataset / name
        if name not in self._checked:
            require_file(path)
            if sha256(path) != self.metadata.outputs[name]:
                raise damaged_file(path, "it does not have the hash that the manifest records")
            self._checked.add(name)
        return path

    def detail(self, name: str) -> str:
        """Returns the path within the dataset of a file in the release's own folder."""
        return f"releases/{self.folder.name}/{name}"

    @property
    def outputs(self) -> list[str]:
        """The release's files beside its manifest, as paths within the dataset."""
        return list(self.metadata.outputs)

    @property
    def synthetic(self) -> bool:
        """Whether its reports are made up, so that its scores say nothing of quality."""
        return self.metadata.synthetic

    @property
    def has_own_reports(self) -> bool:
        """Whether it was built from a user's spreadsheet, which may be confidential."""
        return self.metadata.has_own_reports

    @cached_property
    def labels(self) -> list[str]:
        """The vocabulary, in the order of `label_ids` and of every matrix of scores."""
        path = self.checked(self.detail("labels.json"))
        labels = as_typed(read_json(path), list[str], path)
        if set(labels) != set(self.metadata.train_label_counts):
            raise damaged_file(self.folder / MANIFEST, f"it counts other labels than {path.name} has")
        return labels

    @cached_property
    def buckets(self) -> dict[str, list[str]]:
        """The labels of each bucket, from the head to the extreme tail."""
        path = self.checked(self.detail("buckets.json"))
        return as_typed(read_json(path), dict[str, list[str]], path)

    def _read_taxonomy(self, name: str) -> Taxonomy:
        path = self.checked(self.detail(name))
        with naming_damage(path):
            return Taxonomy.from_json(read_versioned(path, TAXONOMY_VERSION))

    @cached_property
    def taxonomy(self) -> Taxonomy:
        """The terminology that it was built with, which also has codes outside the vocabulary."""
        taxonomy = self._read_taxonomy("taxonomy.json")
        if self.detail(DEFINITIONS) in self.outputs:
            path = self.checked(self.detail(DEFINITIONS))
            with naming_damage(path):
                for code, definition in read_json(path).items():
                    taxonomy[code].definition = definition
        if self.detail(OTHER_ANNEXES) in self.outputs:
            taxonomy.other_annexes = self._read_taxonomy(OTHER_ANNEXES)
        return taxonomy

    @cached_property
    def splits(self) -> "datasets.DatasetDict":
        """All splits, as `load_dataset` gives them."""
        import datasets

        return datasets.DatasetDict({split: self[split] for split in SPLITS})

    def __getitem__(self, split: str) -> "datasets.Dataset":
        """Builds the split from the checked files. `load_dataset` would read the folder's name as a pattern."""
        import datasets

        table = self.table(split)
        features = datasets.Features.from_arrow_schema(SCHEMA)
        features["label_ids"] = datasets.List(datasets.ClassLabel(names=self.labels))
        info = datasets.DatasetInfo(features=features, config_name=self.name)
        return datasets.Dataset(
            table, info, datasets.NamedSplit(split), fingerprint=digest_of([self.digest, split])[:16]
        )

    def for_training(self, split: str) -> "datasets.Dataset":
        """Returns a split as a multi-label `Trainer` takes it.

        Args:
            split: "train", "validation", "test" or "test_full".

        Returns:
            A `Dataset` of `text` and `labels`, and nothing else. `labels` has a float for each of `self.labels`: 1 if
            the report has it, else 0.

        Examples:
            >>> train = release.for_training("train").map(lambda rows: tokenizer(rows["text"]), batched=True)
        """
        import datasets

        table = self.table(split, ["text", "label_ids"])
        label_ids = table["label_ids"].combine_chunks()
        targets = np.zeros((len(table), len(self.labels)), dtype=np.float32)
        targets[label_ids.value_parent_indices().to_numpy(), label_ids.flatten().to_numpy()] = 1
        labels = pa.FixedSizeListArray.from_arrays(targets.ravel(), len(self.labels))
        fingerprint = digest_of([self.digest, split, "for training"])[:16]
        return datasets.Dataset(pa.table({"text": table["text"], "labels": labels}), fingerprint=fingerprint)

    def _split(self, split: str) -> StoredSplit:
        if split not in SPLITS:
            raise InputError(f"There is no split {split!r}. The splits are {', '.join(SPLITS)}.")
        return self.metadata.splits[split]

    def size(self, split: str) -> int:
        """Returns the number of reports in a split, without reading it."""
        return self._split(split).reports

    def files(self, split: str) -> list[Path]:
        """Returns a split's Parquet files, checked."""
        return [self.checked(name) for name in self._split(split).files]

    def table(self, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        """Returns a split as an Arrow table, with all columns or only those named."""
        tables = []
        for path in self.files(split):
            with _opened(path) as file:
                tables.append(file.read(columns and list(columns)))
        return pa.concat_tables(tables)

    def texts(self, split: str, batch_size: int) -> Iterator[list[str]]:
        """Yields a split's texts in lists of `batch_size`, but for each file's last, without holding them all."""
        for path in self.files(split):
            with _opened(path) as file:
                texts = file.read(["text"])["text"]
            for start in range(0, len(texts), batch_size):
                yield texts[start : start + batch_size].to_pylist()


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
    """Opens a release.

    Args:
        path: The dataset: a folder, or a Hub repository as `OWNER/NAME`.
        release: Its name, such as "2025q2". By default, the one that was added last.

    Returns:
        The release. Its splits are read when they are asked for.
    """
    folder = locate(path, "dataset")
    return Release(folder, require_listed(path, folder, release), path)
