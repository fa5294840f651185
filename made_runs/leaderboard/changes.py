"""What a proposed board, such as that of a pull request, changes in the accepted one. It may only add entries."""

import os
from contextlib import suppress
from pathlib import Path

from made_core.errors import InputError
from made_core.progress import log

from .folder import (
    FACTS,
    GIT_FILES,
    MARKER,
    RELEASES,
    entry_files,
    predictions_file,
    read_entry,
    read_facts,
    release_folders,
)

_NOT_COMMITTED = {Path(".git"), Path(RELEASES, ".lock")}


def _files(board: Path) -> set[Path]:
    """Lists the files and links in a folder, by their paths within it. No link is followed."""
    found = set()
    for parent, folders, files in os.walk(board):
        if Path(parent) == board and ".git" in folders:
            folders.remove(".git")
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found |= {Path(parent, name).relative_to(board) for name in files + links}
    return {name for name in found if name not in _NOT_COMMITTED or (board / name).is_symlink()}


def _content(path: Path) -> bytes:
    """Returns a file's bytes, those of a text as if git had left its line ends alone."""
    data = path.read_bytes()
    return data if path.suffix == ".gz" else data.replace(b"\r\n", b"\n")


def links_in(board: Path) -> list[str]:
    """Returns a problem for each link, which could lead to any file of the machine that checks the board."""
    paths = [board] if board.is_symlink() else sorted(board / name for name in _files(board))
    return [f"{path} is a link, and a board holds none." for path in paths if path.is_symlink()]


def _files_of_entries(board: Path, entries: set[Path]) -> set[Path]:
    """Returns the files that these entries need. What is wrong with an entry is left to its verification."""
    needed = {board / MARKER, *entries}
    for name, text in GIT_FILES.items():
        path = board / RELEASES / name
        if path.is_file() and _content(path) == text.encode():
            needed.add(path)
    for path in entries:
        folder = path.parents[1]
        needed.add(folder / FACTS)
        with suppress(InputError):
            needed.add(predictions_file(folder, read_entry(path, read_facts(folder))[0]))
    return needed


def changes(board: Path, accepted: Path) -> tuple[set[Path], list[str]]:
    """Returns the files of the entries that `board` adds to `accepted`, and a problem for every other change."""
    if not accepted.is_dir():
        log.warning(f"There is no folder {accepted}, so every entry counts as new.")
    before = _files(accepted)
    after = _files(board)
    problems = [f"{board / name} has been removed." for name in sorted(before - after)]
    for name in sorted(before & after):
        if _content(board / name) != _content(accepted / name):
            problems.append(f"{board / name} differs from the accepted one. A new entry needs a name of its own.")

    added = {board / name for name in after - before}
    for path in sorted(path for path in added if path.name == FACTS):
        digest = path.parent.name.rpartition("-")[2]
        if sum(folder.name.endswith(f"-{digest}") for folder in release_folders(board)) > 1:
            problems.append(f"{path.parent} repeats a release of the board under another name. Add the entry again.")
    entries = added.intersection(path for folder in release_folders(board) for path in entry_files(folder))
    problems += [f"{path} is no part of a new entry." for path in sorted(added - _files_of_entries(board, entries))]
    return entries, problems
