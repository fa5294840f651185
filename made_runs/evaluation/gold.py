"""The gold side of a score: from a release, or from files in the authors' layout."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath
from made_dataset.readers.authors_layout import LABELS, PATHS, SPLIT_FILES, read_paths, read_rows, read_typed
from made_dataset.storage.release import Release
from made_dataset.vocabulary import buckets_of
from made_metric.accuracy import Paths

from .near_copies import Clusters, Texts

SCORED_SPLITS = ("validation", "test")


def require_scored_split(split: str) -> None:
    if split not in SCORED_SPLITS:
        raise InputError(f"--split is {' or '.join(SCORED_SPLITS)}, not {split!r}.")


class _Row(msgspec.Struct, gc=False):
    idx: int
    labels: list[str]


class _Text(msgspec.Struct, gc=False):
    idx: int
    text: str | None = None


def _texts_in_file(path: Path) -> dict[int, str]:
    return {row.idx: row.text or "" for _, row in read_rows(path, _Text)}


def _column_of(release: Release, split: str, name: str) -> dict[int, Any]:
    table = release.table(split, ["idx", name])
    return dict(zip(table["idx"].to_pylist(), table[name].to_pylist(), strict=True))


@dataclass
class Gold:
    """The true labels of some reports, with the vocabulary that they are scored over.

    Attributes:
        references: Each report's true codes, by its key, in the split's order.
        labels: The vocabulary.
        buckets: Each frequency bucket's codes, by its name.
        release: The release that the reports are from, if they are from one.
        paths: For each code of the taxonomy, its lists of codes from a root down to it.
        size: The number of reports in the whole split, of which `only` keeps a part.
        split: "test" or "validation".
        selection: The conditions that the user asked the reports to meet, in words.
        texts: The whole split's texts, which are read only to find near-copies.
    """

    references: dict[int, list[str]]
    labels: list[str]
    buckets: dict[str, list[str]]
    release: Release | None = None
    paths: Paths | None = None
    size: int = 0
    split: str = "test"
    selection: tuple[str, ...] = ()
    texts: Texts | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.size = self.size or len(self.references)

    @classmethod
    def of_release(cls, release: Release, split: str = "test") -> "Gold":
        """Returns the gold side of one of a release's splits."""
        paths = {code: term.paths for code, term in release.taxonomy.items()}
        return cls(
            _column_of(release, split, "labels"),
            release.labels,
            release.buckets,
            release,
            paths if any(paths.values()) else None,
            split=split,
            texts=Texts(partial(_column_of, release, split, "text")),
        )

    @classmethod
    def of_files(
        cls,
        data_dir: StrPath | None = None,
        test_file: StrPath | None = None,
        labels: StrPath | None = None,
        buckets: StrPath | None = None,
        split: str = "test",
    ) -> "Gold":
        """Reads the gold side from files in the authors' layout.

        Args:
            data_dir: Where a file that is not named is looked for. Buckets can also follow from its training split.
            test_file: The gold rows, as JSON Lines.
            labels: The vocabulary, as a JSON list.
            buckets: Each bucket's codes, as a JSON object.
            split: Which of the files in `data_dir` has the gold rows.

        Examples:
            >>> score("predictions.jsonl", gold=Gold.of_files("made-export"))
        """
        require_scored_split(split)
        folder = None if data_dir is None else Path(data_dir)
        if folder:
            test_file = test_file or folder / SPLIT_FILES[split]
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
        texts = Texts(partial(_texts_in_file, Path(test_file)))
        return cls(references, vocabulary, grouped, paths=paths, split=split, texts=texts)

    def only(self, keys: Iterable[int]) -> "Gold":
        """Returns the part that has these reports."""
        keys = set(keys)
        return replace(self, references={idx: codes for idx, codes in self.references.items() if idx in keys})

    def column(self, name: str) -> dict[int, Any]:
        """Returns a column of the release, such as `product_code`, by report key. None stands for what is unknown."""
        if self.release is None:
            return dict.fromkeys(self.references)
        return _column_of(self.release, self.split, name)

    def clusters(self, keys: Sequence[int]) -> Clusters:
        """Returns these reports' clusters of near-copies. Without texts, each report is its own."""
        names = self.texts.cluster_names if self.texts else {}
        return Clusters.of_names([names.get(key, key) for key in keys], keys)

    def likeness(self, trained_on: Release | None = None) -> dict[int, float]:
        """Returns, by report key, the cosine with the nearest training text of this release, or of another."""
        trained_on = trained_on or self.release
        if trained_on is None or self.texts is None:
            raise InputError(
                "Novelty needs the training texts of a release. Make one with `made build`, and name it with --dataset."
            )
        return self.texts.likeness_to(trained_on)

    def _where(self, keys: Iterable[int], condition: str) -> "Gold":
        return replace(self.only(keys), selection=(*self.selection, condition))

    def without_near_duplicates(self) -> "Gold":
        """Returns the part without close copies of training reports."""
        marks = self.column("near_duplicate")
        if None in marks.values():
            raise InputError(
                f"This {self.split} set does not say which reports are near-copies. Only a release that is built from "
                "FDA's files, without --no-near-duplicates, does."
            )
        return self._where((idx for idx, is_copy in marks.items() if not is_copy), "without near-copies")

    def received(self, after: date | None = None, before: date | None = None) -> "Gold":
        """Returns the part that FDA received later than `after` and earlier than `before`."""
        gold = self
        if after:
            gold = gold._where((idx for idx, day in self.dates().items() if day > after), f"received after {after}")
        if before:
            gold = gold._where((idx for idx, day in self.dates().items() if day < before), f"received before {before}")
        if self.references and not gold.references:
            days = [day for idx, day in self.dates().items() if idx in self.references]
            raise InputError(
                f"No {self.split} report is left to score: they were received from {min(days)} to {max(days)}. "
                "Change --after or --before."
            )
        return gold

    def dates(self) -> dict[int, date]:
        """Returns the day on which FDA received each report, by its key."""
        dates = self.column("date_received")
        if None in dates.values():
            raise InputError(
                "This needs dates, and the authors' layout has none. Use a release built from FDA's files."
            )
        return dates
