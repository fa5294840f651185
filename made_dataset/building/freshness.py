"""What a release's test period repeats of the releases before it, which anyone may have trained on since."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from ..report import description_of
from ..storage.release import Release

KEPT = ("train", "validation")  # by a refresh
DISJOINT = (*KEPT, "test_full")


class Identities(NamedTuple):
    """What makes two reports the same: the key, or the description."""

    keys: np.ndarray
    descriptions: np.ndarray  # hashes, without case and spacing

    @classmethod
    def of(cls, files: Iterable[Path]) -> "Identities":
        """Reads those of the reports in some of a dataset's Parquet files."""
        keys = [np.empty(0, dtype=np.int64)]
        hashes = [np.empty(0, dtype=np.uint64)]
        for path in files:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(5_000, columns=["idx", "text"]):
                    keys.append(batch["idx"].to_numpy())
                    hashes.append(np.array(list(map(_description_hash, batch["text"].to_pylist())), dtype=np.uint64))
        return cls(np.concatenate(keys), np.concatenate(hashes))

    def has(self, keys: np.ndarray, descriptions: np.ndarray) -> np.ndarray:
        """Marks the given reports that are among these."""
        return np.isin(keys, self.keys) | np.isin(descriptions, self.descriptions)


def _description_hash(text: str | None) -> int:
    return xxh3_64_intdigest(" ".join(description_of(text or "").lower().split()).encode())


def files_of(releases: Iterable[Release], splits: Sequence[str] = DISJOINT, *, but: Iterable[Path] = ()) -> list[Path]:
    """Lists the releases' files of reports, each once, in an order that does not depend on theirs."""
    files = {path for release in releases for split in splits for path in release.files(split)}
    return sorted(files - set(but))


def known_files(release: Release, earlier: Sequence[Release]) -> list[Path]:
    """Lists the files whose reports' near-copies are marked: those of its train split, and all of `earlier`."""
    train = release.files("train")
    return [*train, *files_of(earlier, but=train)]


def repeated(release: Release, earlier: Sequence[Release]) -> Iterator[tuple[Release, np.ndarray]]:
    """Yields each earlier release that has reports of this one's test period, with their keys."""
    own = Identities.of(release.files("test_full"))
    shared = files_of([release], KEPT)
    for other in earlier:
        is_repeated = Identities.of(files_of([other], but=shared)).has(*own)
        if is_repeated.any():
            yield other, own.keys[is_repeated]


def unmarked_near_copies(release: Release, earlier: Sequence[Release]) -> np.ndarray:
    """Returns the keys of the test period's reports that a refresh would mark, and the release does not."""
    from .near_duplicates import find_near_duplicates

    table = release.table("test_full", ["idx", "near_duplicate"])
    if table["near_duplicate"].null_count:  # it was built without marks
        return np.empty(0, dtype=np.int64)
    with TemporaryDirectory() as scratch:
        marks = find_near_duplicates(known_files(release, earlier), release.files("test_full"), Path(scratch), 1)
    return table["idx"].to_numpy()[np.concatenate(marks) & ~table["near_duplicate"].to_numpy()]
