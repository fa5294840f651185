"""A board's files.

board.json                                   the format's version
releases/RELEASE/release.json                the release's digest, and what a page says about it
releases/RELEASE/entries/NAME.json           an entry
releases/RELEASE/predictions/NAME.HASH.jsonl.gz

There is no index, and what several entries share is the same whoever writes it, so two additions never conflict in git.
JSON is checked by its content and not by its bytes, so git may convert its line ends.

A board is shared, so it names no local folder. Where this machine last saw a release or a run is noted in the cache.
"""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, cache_folder, one_writer, replacing, sha256, temporary_for, write_json, write_text
from made_core.hub import HUB_PREFIX, is_on_hub, locate
from made_core.ownership import is_behind_link, not_ours
from made_core.stored import MIB, as_typed, damaged_file, read_versioned

from .migrations import checksum_of, upgrade_entry
from .records import ENTRY_VERSION, FORMAT_VERSION, Board, BoardRelease, Declaration, Entry, ReleaseFacts

MARKER = "board.json"
RELEASES = "releases"
FACTS = "release.json"
MAX_JSON = MIB  # an entry takes about 40 KB
GIT_FILES = {".gitattributes": "*.gz binary\n", ".gitignore": ".lock\n.*.tmp\n"}  # in RELEASES

_KIND = "MADE leaderboard"
_LOCK_SECONDS = 600


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")


def entry_stem(declared: Declaration) -> str:
    """Returns a file name that every system allows, and that no other name leads to."""
    return f"{_slug(declared.key) or 'entry'}-{hashlib.sha256(declared.key.encode()).hexdigest()[:8]}"


def entry_file(release_folder: Path, declared: Declaration) -> Path:
    return release_folder / "entries" / f"{entry_stem(declared)}.json"


def predictions_file(release_folder: Path, entry: Entry) -> Path:
    """The hash is in the name, so that a replacement's predictions can be written beside the old ones."""
    return release_folder / "predictions" / f"{entry_stem(entry.declared)}.{entry.predictions[:12]}.jsonl.gz"


def _visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def release_folders(board: Path) -> list[Path]:
    """Lists the releases' folders. One that a killed addition left empty is none."""
    return [folder for folder in _visible(board / RELEASES, "*") if folder.is_dir() and _visible(folder, "*")]


def entry_files(release_folder: Path) -> list[Path]:
    return _visible(release_folder / "entries", "*.json")


def _folder_name(name: str, digest: str) -> str:
    return f"{_slug(name) or 'release'}-{digest[:12]}"


def release_folder(board: Path, name: str, digest: str) -> Path:
    """Returns where a release is or would be. It is known by its digest, under whatever name it came first."""
    present = (folder for folder in release_folders(board) if folder.name.endswith(f"-{digest[:12]}"))
    return next(present, board / RELEASES / _folder_name(name, digest))


def _read(path: Path, version: int = FORMAT_VERSION) -> dict[str, Any]:
    if path.is_file() and path.stat().st_size > MAX_JSON:
        raise damaged_file(path, f"it is over the limit of {MAX_JSON // MIB} MiB")
    return read_versioned(path, version)


def open_board(board: StrPath) -> Path:
    """Returns the folder of a board that exists. One on the Hub is downloaded."""
    folder = locate(board, "dataset")
    if not (folder / MARKER).is_file():
        raise InputError(f"There is no board at {board}. Start one with `made leaderboard add`, or check --board.")
    if _read(folder / MARKER).get("kind") != _KIND:
        raise InputError(f"{folder / MARKER} is not that of a {_KIND}. Check --board.")
    return folder


def read_facts(folder: Path) -> ReleaseFacts:
    facts = as_typed(_read(folder / FACTS), ReleaseFacts, folder / FACTS)
    if folder.name != _folder_name(facts.name, facts.digest):
        raise damaged_file(folder / FACTS, "its name and digest are not those in its folder's name")
    return facts


def facts_for(board: StrPath, entry: Entry) -> ReleaseFacts:
    """Returns what a local board records of an entry's release."""
    return read_facts(release_folder(Path(board), "", entry.release))


def read_entry(path: Path, facts: ReleaseFacts) -> tuple[Entry, bool]:
    """Reads an entry that is in its right place, and says whether it matches its checksum."""
    entry, is_unedited = upgrade_entry(_read(path, ENTRY_VERSION), path)
    if entry.release != facts.digest:
        raise damaged_file(path, f"it was scored on another release than {facts.name}")
    if path.stem != entry_stem(entry.declared):
        raise damaged_file(path, f"the name {entry.name!r} is not the one that it was added under")
    return entry, is_unedited


def _read_release(folder: Path) -> BoardRelease:
    facts = read_facts(folder)
    entries = []
    for path in entry_files(folder):
        entry, is_unedited = read_entry(path, facts)
        if not is_unedited:
            raise InputError(
                f"{path} has been edited since it was scored. `made leaderboard verify` says how. Restore it, or add "
                "the entry again with --overwrite."
            )
        entries.append(entry)
    return BoardRelease(facts, sorted(entries, key=lambda entry: entry.declared.key), folder, facts.name)


def _tell_apart(releases: list[BoardRelease]) -> None:
    """Lengthens titles that are alike: by the end of the test window, and failing that by the digest."""
    for detail in (lambda facts: facts.test_until and f"to {facts.test_until}", lambda facts: facts.digest[:8]):
        counts = Counter(release.title for release in releases)
        for release in releases:
            if counts[release.title] > 1 and detail(release.facts):
                release.title = f"{release.facts.name} ({detail(release.facts)})"


def read_board(board: StrPath) -> Board:
    """Reads a board's releases and entries. It needs no dataset, opens no predictions, and scores nothing.

    Args:
        board: Its folder, or its dataset repository on the Hub.

    Returns:
        The releases that have entries, from the earliest test window to the latest.

    Examples:
        >>> [entry.results.scores.values["macro_f1"] for entry in read_board("board").releases[-1].entries]
    """
    folder = open_board(board)
    releases = [release for release in map(_read_release, release_folders(folder)) if release.entries]
    releases.sort(key=lambda release: (release.facts.test_until or date.min, release.facts.test_from or date.min))
    _tell_apart(releases)
    return Board(folder, releases)


def writable_board(board: StrPath) -> Path:
    """Returns the folder of a local board, or one in which a board may be started. It writes nothing."""
    folder = Path(board)
    if str(board).startswith(HUB_PREFIX):
        raise InputError(f"{board} is on the Hub, and cannot be written to. Clone it, and give --board that folder.")
    # Looked at first: an addition that runs alongside writes the marker before anything else.
    is_taken = folder.is_file() or (folder / RELEASES).exists()
    if (folder / MARKER).exists():
        return open_board(folder)
    if is_taken:
        raise InputError(f"{folder} is not a board, and cannot become one. Give --board another folder.")
    return folder


def require_free(folder: Path, declared: Declaration, release_name: str, overwrite: bool) -> None:
    """Refuses a name that the release in `folder` has already."""
    if entry_file(folder, declared).exists() and not overwrite:
        raise InputError(
            f"Release {release_name} already has an entry named {declared.name!r}. Choose another --name, or replace "
            "it with --overwrite."
        )


@contextmanager
def _creating(path: Path) -> Iterator[None]:
    """Gives a file or folder, if the block creates it, the group and the rights of the folder that holds it.

    Otherwise its writer's umask would keep out the colleagues who may write to the board.
    """
    is_new = not path.exists()
    yield
    if is_new and hasattr(os, "chown"):
        parent = path.parent.stat()
        with suppress(OSError):  # the writer is not in that group, or the disk has no modes
            os.chown(path, -1, parent.st_gid)
            path.chmod(parent.st_mode & (stat.S_ISGID | 0o777 if path.is_dir() else 0o666))


def _make_folder(path: Path) -> None:
    with _creating(path):
        path.mkdir(exist_ok=True)


@contextmanager
def _writing(board: Path) -> Iterator[None]:
    """Starts the board if need be, and waits for any other writer. Each holds the lock only to write a few files."""
    if not (board / MARKER).exists():
        with _creating(board / MARKER):
            write_json(board / MARKER, {"format_version": FORMAT_VERSION, "kind": _KIND})
    if is_behind_link(board, f"{RELEASES}/.lock"):
        raise not_ours(board / RELEASES)
    _make_folder(board / RELEASES)
    with one_writer(board / RELEASES / ".lock", board, wait=_LOCK_SECONDS):
        for name, text in GIT_FILES.items():
            if not (board / RELEASES / name).exists():
                with _creating(board / RELEASES / name):
                    write_text(board / RELEASES / name, text)
        yield


def _remove_leftovers(folder: Path, entry: Entry) -> None:
    """Deletes the predictions that this entry replaces, and what a killed addition of its name left."""
    stem = entry_stem(entry.declared)
    for path in folder.glob(f"predictions/{stem}.*.jsonl.gz"):
        is_ours = path.is_file() and path.name == f"{stem}.{sha256(path)[:12]}.jsonl.gz"
        if is_ours and path != predictions_file(folder, entry):
            path.unlink()
    for path in folder.glob(f"*/.{stem}.*.tmp"):
        if temporary_for(path.name):
            path.unlink()


def store_entry(board: Path, facts: ReleaseFacts, entry: Entry, predictions: bytes, *, overwrite: bool = False) -> None:
    """Writes an entry and its compressed predictions. Until the last step, the board is as it was."""
    entry.checksum = checksum_of(msgspec.to_builtins(entry))
    with _writing(board):
        folder = release_folder(board, facts.name, facts.digest)
        require_free(folder, entry.declared, facts.name, overwrite)
        stored = predictions_file(folder, entry)
        described = entry_file(folder, entry.declared)
        for path in (folder / FACTS, stored, described):
            if is_behind_link(board, path.relative_to(board).as_posix()) or path.is_dir():
                raise not_ours(path)
        _make_folder(folder)
        if not (folder / FACTS).exists():
            with _creating(folder / FACTS):
                write_json(folder / FACTS, msgspec.to_builtins(facts))
        _make_folder(stored.parent)
        _make_folder(described.parent)
        with _creating(stored), replacing(stored) as temporary:
            temporary.write_bytes(predictions)
        with _creating(described):
            write_json(described, msgspec.to_builtins(entry))
        _remove_leftovers(folder, entry)


def replace_entry(path: Path, old: Entry, new: Entry) -> None:
    """Writes new results for the same predictions, unless someone has changed the entry since `old` was read."""
    board = path.parents[3]
    new.checksum = checksum_of(msgspec.to_builtins(new))
    with _writing(board):
        if is_behind_link(board, path.relative_to(board).as_posix()):
            raise not_ours(path)
        if upgrade_entry(_read(path, ENTRY_VERSION), path)[0] != old:
            raise InputError(f"{path} changed while it was scored. Run this again.")
        write_json(path, msgspec.to_builtins(new))


def _place_file(fingerprint: str) -> Path:
    return cache_folder() / "places" / f"{fingerprint[:32]}.json"


def remember_place(fingerprint: str, address: str | Path) -> None:
    """Notes the local folder of what has this fingerprint. An address on the Hub is not noted."""
    if not is_on_hub(address):
        with suppress(OSError):  # a cache that cannot be written must not cost the entry
            write_json(
                _place_file(fingerprint), {"format_version": FORMAT_VERSION, "folder": str(Path(address).resolve())}
            )


def recall_place(fingerprint: str) -> list[Path]:
    """Returns the folder that was noted, if there is one. What it holds may have changed since."""
    try:
        folder = Path(str(read_versioned(_place_file(fingerprint), FORMAT_VERSION).get("folder")))
    except InputError:
        return []
    return [folder] if folder.is_dir() else []
