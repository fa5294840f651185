"""A release's `manifest.json`: its typed form, its checks, and the upgrade of those that earlier versions wrote."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from made_core.files import digest_of
from made_core.stored import as_typed, damaged_file

from .layout import DEFINITIONS, DETAILS, OPTIONAL_DETAILS, SPLITS, Listed

NAME = "manifest.json"
CHECKSUM = "checksum"

Count = Annotated[int, msgspec.Meta(ge=0)]


class StoredSplit(msgspec.Struct):
    """A split's Parquet files, its number of reports, and the first and last day on which one was received."""

    files: Annotated[list[str], msgspec.Meta(min_length=1)]
    reports: Count
    first: str | None
    last: str | None


class EarlierRelease(msgspec.Struct):
    """Another release of the same dataset."""

    name: str
    digest: str


class InputFile(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A file that a release was built from. FDA rewrites files under their names, so the hash tells which it was."""

    name: str
    format: str | None = None
    sha256: str
    exported: str | None = None  # the day of openFDA's export
    records: int | None = None
    malformed_rows: int | None = None  # of a pipe-delimited file
    first_malformed_line: int | None = None


class SkippedFile(msgspec.Struct, order=True):
    """A damaged input that was left out."""

    name: str
    why: str


class YearCount(msgspec.Struct):
    """A year's reports, and how many of them have a term without a code."""

    reports: int
    partly_mapped: int


class Change(msgspec.Struct):
    """A count or a share, before and after a step."""

    before: int | float
    after: int | float


class Downsampling(msgspec.Struct):
    """How a split was thinned: its reports, those that each step dropped, and each label's."""

    before: int
    after: int
    reached_hdbscan: int
    dropped: dict[str, int]
    labels: dict[str, Change]


class RefreshChanges(msgspec.Struct):
    """How a refreshed release differs from the one before it."""

    test_full_reports: Change
    new_codes: list[str]
    retired_codes: list[str]
    renamed_codes: list[str]
    moved_codes: list[str]
    outside_vocabulary: dict[str, int]
    label_shift: float  # the share of label occurrences that would have to move to make the two test periods alike
    largest_shifts: dict[str, Change]


class Provenance(msgspec.Struct, kw_only=True, omit_defaults=True):
    """How a release was made. What does not apply to it is left out of the file.

    Attributes:
        source: "fda" for a build from reports, and "authors" for an import of the authors' layout.
        settings: The fields of `BuildSettings`, with all four dates.
        inputs: The files of reports.
        skipped: The damaged files that were left out.
        terminology: The terminology's files.
        records: How many records were read.
        dropped: How many were dropped, by reason.
        train_label_counts: How many training reports have each label.
        unmapped_terms: How many records have each term that has no code.
        partly_mapped_by_year: How many of each year's reports have such a term.
        downsampling: For each split that was thinned, what was dropped.
        no_label_in_vocabulary: How many reports of each split have no label of the vocabulary.
        has_own_reports: Whether it holds the user's own reports, which may be confidential.
        own_ids: The ids of those reports, by their `idx`.
        columns: The columns that were named for the user's sheets.
        dates_given: For a release from such sheets, whether the user set a split's dates.
        decided_keys: The `idx` of each report whose codes a person decided in a review.
        conflicts: A sentence on each report whose codes were replaced.
        open_conflicts: A sentence on each report that was left out because reviewers disagree.
        splits_share_days: Whether the reports were of so few days that the splits were cut within a day.
        is_paper_test_set: Whether the test split is the paper's own, by its hash.
        paper_splits: All the splits of which that holds.
        refreshed_from: The release that a refresh carried on.
        fresh_against: The releases of which its test period repeats nothing.
        changes: What that refresh changed.
    """

    source: Literal["fda", "authors"]
    settings: dict[str, str | int | bool | None]
    inputs: list[InputFile]
    skipped: list[SkippedFile] | None = None
    terminology: list[InputFile] | None = None
    records: Count
    dropped: dict[str, int]
    unmapped_terms: dict[str, int] | None = None
    partly_mapped_by_year: dict[str, YearCount] | None = None
    downsampling: dict[str, Downsampling] | None = None
    no_label_in_vocabulary: dict[str, int] | None = None
    own_ids: dict[str, str] = {}
    has_own_reports: bool = False
    decided_keys: list[int] = []
    conflicts: list[str] = []
    open_conflicts: list[str] = []
    splits_share_days: bool = False
    train_label_counts: dict[str, Count]
    dates_given: bool | None = None
    columns: dict[str, str | list[str] | None] | None = None
    is_paper_test_set: bool = False
    paper_splits: list[str] | None = None
    refreshed_from: EarlierRelease | None = None
    fresh_against: list[EarlierRelease] | None = None
    changes: RefreshChanges | None = None


class Manifest(Provenance, kw_only=True):
    """What a release consists of, beside the fields of `Provenance`.

    Attributes:
        name: The release's name, such as "2025q2".
        digest: The hash of its rows, vocabulary, buckets and taxonomy.
        synthetic: Whether its reports are made up.
        splits: Each split's files, size and dates.
        outputs: The SHA-256 of each of its files, by its path within the dataset.
        checksum: The hash of all the other keys.
    """

    name: str
    digest: str
    synthetic: bool
    splits: dict[str, StoredSplit]
    outputs: dict[str, str]
    checksum: str | None = None


def most_common(counts: Counter[str]) -> dict[str, int]:
    """Returns the counts, the largest first, in an order that does not depend on the order of counting."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def data_file(sha256: str) -> str:
    return f"data/{sha256[:24]}.parquet"


def release_digest(splits: Mapping[str, StoredSplit], detail_hashes: Mapping[str, str]) -> str:
    """Covers the rows too, since their files are named by their content."""
    return digest_of([msgspec.to_builtins(splits), {name: detail_hashes[name] for name in DETAILS}])


def _checksum(content: Mapping[str, object]) -> str:
    return digest_of({key: value for key, value in content.items() if key != CHECKSUM})


def with_checksum(content: Mapping[str, object]) -> dict[str, object]:
    """Returns a manifest as it will read back, in plain values, and with its checksum."""
    plain = msgspec.json.decode(msgspec.json.encode(content))
    return plain | {CHECKSUM: _checksum(plain)}


def _require_consistent(manifest: Manifest, listed: Listed, path: Path) -> None:
    details = {name: f"{listed.folder}/{name}" for name in (*DETAILS, *OPTIONAL_DETAILS)}
    for name, sha256 in manifest.outputs.items():
        if name not in details.values() and not (sha256.isalnum() and name == data_file(sha256)):
            raise damaged_file(path, f"it lists {name!r}, which is no file of this release's folder")
    if set(manifest.splits) != set(SPLITS):
        raise damaged_file(path, f"its splits are not {', '.join(SPLITS)}")
    needed = [name for split in manifest.splits.values() for name in split.files] + [details[name] for name in DETAILS]
    if unhashed := [name for name in needed if name not in manifest.outputs]:
        raise damaged_file(path, f"{unhashed[0]!r} is not among the release's files")
    if release_digest(manifest.splits, {name: manifest.outputs[details[name]] for name in DETAILS}) != listed.digest:
        raise damaged_file(path, "it does not give the digest that the card records")


def _upgrade(manifest: Manifest, listed: Listed, folder: Path) -> None:
    """Brings a manifest of version 0.1.0 to today's form, in memory."""
    manifest.has_own_reports |= any(file.format == "spreadsheet" for file in manifest.inputs)
    # One without a checksum lists the definitions even where they were left unpublished.
    if manifest.checksum is None and not (folder / DEFINITIONS).exists():
        manifest.outputs.pop(f"{listed.folder}/{DEFINITIONS}", None)


def checked_manifest(content: Mapping[str, object], listed: Listed, path: Path) -> Manifest:
    """Returns the typed manifest, if its paths lie in the dataset and it is that of the release that the card lists."""
    manifest = as_typed(content, Manifest, path)
    _require_consistent(manifest, listed, path)
    if manifest.checksum not in (None, _checksum(content)):
        raise damaged_file(path, "it does not match its checksum")
    _upgrade(manifest, listed, path.parent)
    return manifest
