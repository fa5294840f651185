"""Adds a release to a dataset folder, whole or not at all."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import copy_file, digest_of, one_writer, replacing, sha256, write_json, write_text
from made_core.ownership import not_ours, remove_files
from made_core.progress import log

from ..taxonomy import Taxonomy
from .card import card_text, is_edited
from .layout import CARD, DEFINITIONS, FORMAT_VERSION, OTHER_ANNEXES, RELEASE_FILES, SPLITS, Listed, read_card
from .manifest import NAME as MANIFEST
from .manifest import Provenance, StoredSplit, data_file, release_digest, with_checksum
from .release import Release, releases

# After a failure, less scratch data than this is quicker to make again than to explain.
WORTH_KEEPING = 32 << 20


@dataclass
class Split:
    files: Sequence[Path]
    reports: int
    first: str | None = None
    last: str | None = None


@dataclass
class Draft:
    """A release whose rows lie in scratch files."""

    name: str
    splits: Mapping[str, Split]
    labels: list[str]
    buckets: dict[str, list[str]]
    taxonomy: Taxonomy
    provenance: Provenance
    synthetic: bool = False


def require_dataset_folder(dataset: Path) -> list[Release]:
    """The releases there, after making sure that writing to `dataset` destroys nothing of someone else's."""
    if dataset.exists() and not dataset.is_dir():
        raise InputError(f"{dataset} is a file, and a dataset is a folder. Choose another with --out.")
    for path in (dataset / name for name in (CARD, *RELEASE_FILES.subfolders)):
        if path.is_symlink() or (path.exists() and path.is_dir() == (path.name == CARD)):
            raise not_ours(path)
    existing = releases(dataset)
    names = [path.name for path in dataset.glob("*") if not path.name.startswith(".")]
    if not existing and (others := sorted(set(names) - {"data", "releases"})):
        raise InputError(f"{dataset} is not a MADE dataset, and holds {others[0]}. Choose another folder with --out.")
    return existing


@contextmanager
def workspace(dataset: Path) -> Iterator[Path]:
    """A scratch folder beside the dataset, for one writer at a time. It outlives a kill, so that work can resume."""
    resolved = dataset.resolve()
    work = resolved.with_name(f".{resolved.name}.work")
    finished = discard = False
    try:
        with one_writer(work / "lock", dataset):
            try:
                shutil.rmtree(work / "scratch", ignore_errors=True)
                (work / "scratch").mkdir()
                yield work
                finished = True
            finally:
                shutil.rmtree(work / "scratch", ignore_errors=True)
                if discard := finished or sum(path.stat().st_size for path in work.rglob("*")) < WORTH_KEEPING:
                    shutil.rmtree(work, ignore_errors=True)
    finally:
        if discard and all(path.name == "lock" for path in work.glob("*")):
            shutil.rmtree(work, ignore_errors=True)  # Windows keeps the lock file until it is released


def _move(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.move(source, temporary)


def _require_replaceable(draft: Draft, digest: str, existing: list[Release], overwrite: bool) -> None:
    for release in existing:
        if draft.synthetic and not release.synthetic:
            raise InputError(
                f"{release.dataset} holds the real release {release.name}, which the demo never replaces. "
                "Run the demo elsewhere with --out DIR."
            )
        if release.name == draft.name and release.digest != digest and not (overwrite or release.synthetic):
            raise InputError(
                f"{release.dataset} already has a release {draft.name}, with other content. "
                "Name this one with --release, or replace that one with --overwrite."
            )


def _details(draft: Draft) -> dict[str, object]:
    """Returns the content of each file of the release's own folder, but for the manifest."""
    taxonomy = draft.taxonomy
    details: dict[str, object] = {
        "labels.json": draft.labels,
        "buckets.json": draft.buckets,
        "taxonomy.json": taxonomy.with_others(None).without_definitions().to_json(),
        DEFINITIONS: {code: term.definition for code, term in taxonomy.items() if term.definition},
    }
    if taxonomy.other_annexes:
        details[OTHER_ANNEXES] = taxonomy.other_annexes.to_json()
    return details


def commit(draft: Draft, dataset: Path, scratch: Path, *, overwrite: bool = False) -> Release:
    """Makes the draft the dataset's default release."""
    details = _details(draft)
    for name, content in details.items():
        write_json(scratch / name, content)
    hashes = {path: sha256(path) for split in draft.splits.values() for path in split.files}
    stored = {path: data_file(digest) for path, digest in hashes.items()}
    splits = {}
    for name in SPLITS:
        split = draft.splits[name]
        splits[name] = StoredSplit([stored[path] for path in split.files], split.reports, split.first, split.last)
    detail_hashes = {name: sha256(scratch / name) for name in details}
    listed = Listed(draft.name, release_digest(splits, detail_hashes))

    existing = require_dataset_folder(dataset)
    _require_replaceable(draft, listed.digest, existing, overwrite)
    RELEASE_FILES.remove_leftovers(dataset, [CARD])
    for path, name in stored.items():
        # A file of this name has this content, unless it was damaged.
        if not (dataset / name).exists() or sha256(dataset / name) != hashes[path]:
            _move(path, dataset / name)
    folder = dataset / listed.folder
    # A release that is there already keeps its manifest and its definitions, and damage to its files is repaired.
    same = next((r for r in existing if r.folder == folder and r.synthetic == draft.synthetic), None)
    for name, digest in detail_hashes.items():
        is_wanted = same is None or same.metadata.outputs.get(same.detail(name)) == digest
        if is_wanted and (not (folder / name).exists() or sha256(folder / name) != digest):
            _move(scratch / name, folder / name)
    if same is None:
        outputs = {stored[path]: digest for path, digest in hashes.items()}
        outputs |= {f"{listed.folder}/{name}": digest for name, digest in detail_hashes.items()}
        header = {"format_version": FORMAT_VERSION, "name": draft.name, "digest": listed.digest}
        provenance = msgspec.to_builtins(draft.provenance)
        if draft.provenance.source == "authors":
            provenance.setdefault("is_paper_test_set", False)  # which people are told to look up
        manifest = {**header, "synthetic": draft.synthetic, "splits": splits, **provenance, "outputs": outputs}
        write_json(folder / MANIFEST, with_checksum(manifest))

    added = Release(dataset, listed)
    kept = [
        added,
        *(release for release in existing if release.name != draft.name and release.synthetic == draft.synthetic),
    ]
    card = card_text(kept)
    if existing:
        _keep_edited_card(dataset)
    write_text(dataset / CARD, card)
    remove_files(dataset, sorted(release_files(existing) - release_files(kept)))
    return added


def release_files(listed: Sequence[Release]) -> set[str]:
    """Lists what these releases consist of, as paths within their dataset."""
    return {name for release in listed for name in (*release.outputs, release.detail(MANIFEST))}


def copy_dataset(source: Path, target: Path) -> None:
    """Copies every release, and nothing else of the folder. The card comes last, as it makes the copy a dataset."""
    for release in releases(source):
        for path in (*map(release.checked, release.outputs), release.folder / MANIFEST):
            copy_file(path, target / path.relative_to(source))
    write_text(target / CARD, read_card(source))


def _keep_edited_card(dataset: Path) -> None:
    """The card is the list of releases, and so must be replaced. What someone wrote into it is kept beside it."""
    card = read_card(dataset)
    if is_edited(card):
        copy = dataset / f"README.edited-{digest_of(card)[:8]}.md"
        if not copy.exists():
            copy_file(dataset / CARD, copy)
        log.warning(f"{dataset / CARD} was edited, and is written anew. The edited one is kept as {copy.name}.")
