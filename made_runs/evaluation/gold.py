"""The gold side of a score: from a release, or from files in the authors' layout."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from made_dataset.building.vocabulary import buckets_of
from made_dataset.errors import InputError
from made_dataset.files import StrPath
from made_dataset.readers.authors_layout import LABELS, PATHS, SPLIT_FILES, read_paths, read_rows, read_typed
from made_dataset.release import Release


class _Row(msgspec.Struct, gc=False):
    idx: int
    labels: list[str]


@dataclass
class Gold:
    """The true labels of some reports, with the vocabulary that they are scored over."""

    references: dict[int, list[str]]  # by report key, in the test set's order
    labels: list[str]
    buckets: dict[str, list[str]]
    release: Release | None = None
    paths: dict[str, Any] | None = None  # of each code in the taxonomy
    size: int = 0  # of the whole test set, of which `only` keeps a part

    def __post_init__(self) -> None:
        self.size = self.size or len(self.references)

    @classmethod
    def of_release(cls, release: Release, split: str = "test") -> "Gold":
        """Returns the gold side of one of a release's splits."""
        table = release.table(split, ["idx", "labels"])
        references = dict(zip(table["idx"].to_pylist(), table["labels"].to_pylist(), strict=True))
        paths = {code: term.paths for code, term in release.taxonomy.items()}
        return cls(references, release.labels, release.buckets, release, paths if any(paths.values()) else None)

    @classmethod
    def of_files(
        cls,
        data_dir: StrPath | None = None,
        test_file: StrPath | None = None,
        labels: StrPath | None = None,
        buckets: StrPath | None = None,
    ) -> "Gold":
        """Reads the gold side from files in the authors' layout.

        Args:
            data_dir: Where a file that is not named is looked for. Buckets can also follow from its training split.
            test_file: The gold rows, as JSON Lines.
            labels: The vocabulary, as a JSON list.
            buckets: Each bucket's codes, as a JSON object.

        Example:
            >>> score("predictions.jsonl", gold=Gold.of_files("made-export"))
        """
        folder = None if data_dir is None else Path(data_dir)
        if folder:
            test_file = test_file or folder / SPLIT_FILES["test"]
            labels = labels or folder / LABELS
            buckets = buckets or next(folder.glob("buckets.json"), None)
        if not (test_file and labels):
            raise InputError("The gold side is incomplete. Give --data-dir, or --test-file together with --labels.")
        vocabulary = list(dict.fromkeys(read_typed(Path(labels), list[str], "a list of codes")))
        grouped = {}
        if buckets:
            grouped = read_typed(Path(buckets), dict[str, list[str]], "a list of codes for each bucket")
        elif folder and (folder / SPLIT_FILES["train"]).exists():
            train = [set(row.labels) for _, row in read_rows(folder / SPLIT_FILES["train"], _Row)]
            counts = Counter(code for codes in train for code in codes)
            grouped = buckets_of({label: counts[label] for label in vocabulary}, len(train))
        paths = read_paths(folder / PATHS) if folder and (folder / PATHS).exists() else None
        references = {row.idx: row.labels for _, row in read_rows(Path(test_file), _Row)}
        return cls(references, vocabulary, grouped, paths=paths)

    def only(self, keys: Iterable[int]) -> "Gold":
        """Returns the part that has these reports."""
        keys = set(keys)
        return replace(self, references={idx: codes for idx, codes in self.references.items() if idx in keys})

    def without_near_duplicates(self) -> "Gold":
        """Returns the part without close copies of training reports."""
        marks = self.release.table("test", ["idx", "near_duplicate"]) if self.release else None
        if marks is None or marks["near_duplicate"].null_count:
            raise InputError(
                "This test set does not say which reports are near-copies. Only a release that is built from FDA's "
                "files, without --no-near-duplicates, does."
            )
        return self.only(row["idx"] for row in marks.to_pylist() if not row["near_duplicate"])

    def dates(self) -> dict[int, date]:
        """Returns the day on which FDA received each report, by its key."""
        table = self.release.table("test", ["idx", "date_received"]) if self.release else None
        if table is None or table["date_received"].null_count:
            raise InputError(
                "This needs dates, and the authors' layout has none. Use a release built from FDA's files."
            )
        return dict(zip(*table.to_pydict().values(), strict=True))
