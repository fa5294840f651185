"""Checks that a dataset is what it claims to be, and names each violation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from itertools import combinations
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from made_core.errors import InputError
from made_core.files import StrPath, sha256
from made_core.hub import locate
from made_core.progress import progress

from ..storage.card import data_files, features
from ..storage.layout import CARD, SPLITS, Listed, listed_releases, read_header
from ..storage.release import SCHEMA, Release, load, require_listed
from ..vocabulary import buckets_of
from .freshness import DISJOINT, Identities, repeated, unmarked_near_copies
from .settings import PAPER_DATES, BuildSettings

_EXAMPLES = 5


class _UncheckedRelease(Release):
    """Reads changed files too, so that what is wrong with them can be named."""

    def checked(self, name: str) -> Path:
        return self.dataset / name


def _some(keys: Sequence[int] | np.ndarray) -> str:
    shown = ", ".join(map(str, keys[:_EXAMPLES]))
    return f"{len(keys):,} report(s), idx {shown}{' and more' * (len(keys) > _EXAMPLES)}"


def _batches(release: Release, split: str, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    for path in release.files(split):
        with pq.ParquetFile(path) as file:
            yield from file.iter_batches(5_000, columns=columns)


def damaged_files(release: Release) -> list[str]:
    faults = []
    for name in sorted(release.outputs):
        if not (release.dataset / name).is_file():
            faults.append(f"{name} is missing.")
        elif sha256(release.dataset / name) != release.metadata.outputs[name]:
            faults.append(f"{name} does not have the hash that the manifest records.")
    return faults


def _card(release: Release) -> Iterator[str]:
    header = read_header(release.dataset)
    for section, key, declare in (("configs", "data_files", data_files), ("dataset_info", "features", features)):
        entries = [entry.get(key) for entry in header.get(section, ()) if str(entry.get("config_name")) == release.name]
        if entries != [declare(release)]:
            yield f"{CARD} declares other {key} than the release has."


def _schema(release: Release) -> Iterator[str]:
    for split in SPLITS:
        for path in release.files(split):
            if not pq.read_schema(path).equals(SCHEMA):
                yield f"{split}: {path.name} does not have a release's columns and types."


def _order(release: Release) -> Iterator[str]:
    stored = msgspec.convert(release.metadata.settings, BuildSettings)
    days = {key: getattr(stored, key) for key in PAPER_DATES}
    gap = timedelta(0 if release.metadata.splits_share_days else 1)
    periods = {
        "train": (days["train_from"], days["validation_from"] - gap),
        "validation": (days["validation_from"], days["test_from"] - gap),
        **dict.fromkeys(("test", "test_full"), (days["test_from"], days["test_until"])),
    }
    for split, (first, last) in periods.items():
        table = release.table(split, ["idx", "date_received"])
        idx = table["idx"].to_numpy()
        received = table["date_received"].to_numpy()
        if len(outside := idx[~((received >= np.datetime64(first)) & (received <= np.datetime64(last)))]):
            yield f"{split}: {_some(outside)}: received outside its period, {first} to {last}."
        if (np.lexsort((idx, received)) != np.arange(len(idx))).any():
            yield f"{split}: its rows are not in order of date, then key."


def _overlap(release: Release) -> Iterator[str]:
    known = {split: Identities.of(release.files(split)) for split in SPLITS}
    for split, (keys, _) in known.items():
        if len(keys) != release.size(split):
            yield f"{split}: it has {len(keys):,} rows, and the manifest says {release.size(split):,}."
        distinct, counts = np.unique(keys, return_counts=True)
        if (counts > 1).any():
            yield f"{split}: {_some(distinct[counts > 1])}: there more than once."
    for earlier, later in combinations(DISJOINT, 2):
        for number, what in enumerate(("key", "description")):
            if len(shared := known[later][0][np.isin(known[later][number], known[earlier][number])]):
                yield f"{later}: {_some(shared)}: the same {what} is in {earlier}."
    test = {row["idx"]: row for row in release.table("test").to_pylist()}
    for batch in _batches(release, "test_full"):
        for row in batch.filter(np.isin(batch["idx"].to_numpy(), known["test"][0])).to_pylist():
            if test.get(row["idx"]) == row:
                del test[row["idx"]]
    if test:
        yield f"test: {_some(list(test))}: not in test_full, or not the same there."


def _labels(release: Release) -> Iterator[str]:
    index = {label: number for number, label in enumerate(release.labels)}
    counts = Counter[str]()
    for split in SPLITS:
        wrong: dict[str, list[int]] = {}
        for batch in _batches(release, split, ["idx", "labels", "label_ids", "assigned"]):
            for idx, labels, ids, assigned in zip(*batch.to_pydict().values(), strict=True):
                source = sorted(set(labels or ())) if assigned is None else release.taxonomy.propagate(assigned)
                if labels != [code for code in source if code in index]:
                    wrong.setdefault("`labels` is not `assigned`, propagated once within the vocabulary", []).append(
                        idx
                    )
                elif ids != [index[code] for code in labels]:
                    wrong.setdefault("`label_ids` does not match `labels`", []).append(idx)
                counts.update(labels if split == "train" else ())
        yield from (f"{split}: {_some(keys)}: {what}." for what, keys in wrong.items())
    in_train = {label: counts[label] for label in release.labels}
    if buckets_of(in_train, release.size("train")) != release.buckets:
        yield "buckets.json does not follow from the labels of train."
    if in_train != release.metadata.train_label_counts:
        yield "manifest.json has other label counts than train."


def _intact_others(release: Release) -> list[Release]:
    """The dataset's other releases, without the damaged ones, whose faults are listed under their own names."""
    others: list[Release] = []
    for entry in listed_releases(release.dataset):
        with suppress(InputError):
            other = _UncheckedRelease(release.dataset, entry)
            if other.name != release.name and not damaged_files(other):
                others.append(other)
    return others


def _repeats(release: Release, earlier: Sequence[Release], *, check_marks: bool) -> Iterator[str]:
    named: list[int] = []
    for other, keys in repeated(release, earlier):
        named += keys.tolist()
        yield f"test_full: {_some(keys)}: the same key or description is in the earlier release {other.name}."
    if check_marks and len(keys := np.setdiff1d(unmarked_near_copies(release, earlier), named)):
        yield f"test_full: {_some(keys)}: not marked, though a near-copy of a report in an earlier release."


def _freshness(release: Release) -> Iterator[str]:
    """Holds a refreshed release to its manifest's list of the releases that it repeats nothing of."""
    digests = {entry.digest for entry in release.metadata.fresh_against or ()}
    if digests:
        earlier = [other for other in _intact_others(release) if other.digest in digests]
        # The search can miss a copy, and with fewer releases it may find one that the refresh could not.
        yield from _repeats(release, earlier, check_marks={other.digest for other in earlier} == digests)


def violations(release: Release) -> list[str]:
    found = damaged_files(release)
    is_dated = release.metadata.source == "fda"
    for check in (_card, _schema, *[_order] * is_dated, _overlap, _labels, _freshness):
        try:
            for violation in check(release):
                found.append(violation)
        except (ValueError, OSError, LookupError, TypeError, AttributeError, pa.ArrowException) as error:
            # A damaged file, which is named above, can fail in any way.
            found += [] if found else [f"It cannot be read: {error}"]
    return found


def _listed(path: StrPath, folder: Path, release: str | None) -> list[Listed]:
    listed = listed_releases(folder)
    return listed if listed and not release else [require_listed(path, folder, release)]


def verify(path: StrPath = "made", release: str | None = None) -> dict[str, list[str]]:
    """Checks that a dataset is what it claims to be, as `made verify` does.

    Args:
        path: The dataset: a folder, or a Hub repository.
        release: The one release to check. By default, all.

    Returns:
        For each release's name, a sentence on each violation. A sound release has none.
    """
    folder = locate(path, "dataset")
    found = {}
    for entry in progress(_listed(path, folder, release), "Verifying", unit="release"):
        try:
            found[entry.name] = violations(_UncheckedRelease(folder, entry))
        except InputError as error:
            found[entry.name] = [str(error)]
    return found


def _test_from(release: Release) -> str:
    """The authors' data has no dates."""
    return str(release.metadata.settings.get("test_from", ""))


def repeats(path: StrPath, name: str) -> list[str]:
    """Says what the test period of a sound release repeats of the releases whose test periods began before it.

    That is no violation where the release was built and not refreshed, or was refreshed before refreshes left such
    reports out. Any other release repeats nothing, as `verify` checks.
    """
    release = load(path, name)
    if release.metadata.fresh_against is not None:
        return []
    if not (start := _test_from(release)):
        return []
    earlier = [other for other in _intact_others(release) if (_test_from(other) or start) < start]
    return list(_repeats(release, earlier, check_marks=True)) if earlier else []
