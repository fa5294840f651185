"""A release's `manifest.json`: its typed form, and the checks that need no other file."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from made_core.files import digest_of
from made_core.stored import as_typed, damaged_file

from .layout import DEFINITIONS, DETAILS, SPLITS, Listed, release_digest

NAME = "manifest.json"
CHECKSUM = "checksum"

Count = Annotated[int, msgspec.Meta(ge=0)]


class StoredSplit(msgspec.Struct):
    files: Annotated[list[str], msgspec.Meta(min_length=1)]
    reports: Count
    first: str | None
    last: str | None


class EarlierRelease(msgspec.Struct):
    name: str
    digest: str


class Manifest(msgspec.Struct):
    """The keys that MADE relies on. The others only tell how the release was made."""

    name: str
    digest: str
    synthetic: bool
    source: Literal["fda", "authors"]
    splits: dict[str, StoredSplit]
    outputs: dict[str, str]  # each file's path within the dataset, and its SHA-256
    settings: dict[str, Any]
    inputs: list[dict[str, Any]]
    records: Count
    dropped: dict[str, int]
    train_label_counts: dict[str, Count]
    own_ids: dict[str, str] = {}
    has_own_reports: bool = False
    decided_keys: list[int] = []  # of the reports whose codes a person decided in a review
    is_paper_test_set: bool = False
    refreshed_from: EarlierRelease | None = None
    fresh_against: list[EarlierRelease] | None = None  # the releases that its test period is to repeat nothing of
    dates_given: bool | None = None  # of a release from the user's own sheets: whether they set a split's dates
    columns: dict[str, Any] | None = None  # of those sheets
    checksum: str | None = None  # of all the other keys


def data_file(sha256: str) -> str:
    return f"data/{sha256[:24]}.parquet"


def with_checksum(content: dict[str, Any]) -> dict[str, Any]:
    others = {key: value for key, value in content.items() if key != CHECKSUM}
    # As it will read back: JSON has no tuples, and only text for keys.
    return others | {CHECKSUM: digest_of(msgspec.json.decode(msgspec.json.encode(others, enc_hook=str)))}


def checked_manifest(content: dict[str, Any], listed: Listed, path: Path) -> Manifest:
    """Returns the typed manifest, if its paths lie in the dataset and it is that of the release that the card lists."""
    manifest = as_typed(content, Manifest, path)
    details = {name: f"{listed.folder}/{name}" for name in (*DETAILS, DEFINITIONS)}
    for name, sha256 in manifest.outputs.items():
        if name not in details.values() and not (sha256.isalnum() and name == data_file(sha256)):
            raise damaged_file(path, f"it lists {name!r}, which is no file of this release's folder")
    if set(manifest.splits) != set(SPLITS):
        raise damaged_file(path, f"its splits are not {', '.join(SPLITS)}")
    needed = [name for split in manifest.splits.values() for name in split.files] + [details[name] for name in DETAILS]
    if unhashed := [name for name in needed if name not in manifest.outputs]:
        raise damaged_file(path, f"{unhashed[0]!r} is not among the release's files")
    if release_digest(content["splits"], {name: manifest.outputs[details[name]] for name in DETAILS}) != listed.digest:
        raise damaged_file(path, "it does not give the digest that the card records")
    if manifest.checksum not in (None, digest_of({key: content[key] for key in content if key != CHECKSUM})):
        raise damaged_file(path, "it does not match its checksum")
    return manifest
