"""Brings the entries that an earlier version of MADE scored up to date, from the predictions that they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath
from made_core.progress import progress
from made_dataset.storage.release import Release

from ..evaluation.gold import Gold
from .folder import (
    entry_files,
    open_board,
    predictions_file,
    read_entry,
    read_facts,
    release_folders,
    replace_entry,
    writable_board,
)
from .records import ENTRY_VERSION, Entry
from .rows import read_rows
from .scoring import score_rows
from .verifying import as_one_line, check_entry, find_release, not_at_hand, releases_of


@dataclass
class Rescored:
    """What `rescore_board` did. An entry that has one of the `problems` is left as it was."""

    n_rescored: int = 0
    n_current: int = 0  # entries that were up to date already
    problems: list[str] = field(default_factory=list)


def _rescore_entry(path: Path, entry: Entry, gold: Gold) -> None:
    check_entry(path, entry, gold)  # new scores would hide that its predictions had been edited
    rows = read_rows(predictions_file(path.parents[1], entry), gold)
    results = score_rows(rows, gold, entry.declared.cutoff)
    replace_entry(path, entry, msgspec.structs.replace(entry, format_version=ENTRY_VERSION, results=results))


def _rescore_release(folder: Path, given: Sequence[Release], found: Rescored) -> None:
    facts = read_facts(folder)
    outdated = {}
    for path in entry_files(folder):
        try:
            entry = read_entry(path, facts)
        except InputError as error:
            found.problems.append(str(error))
            continue
        if entry.is_outdated:
            outdated[path] = entry
        else:
            found.n_current += 1
    if not outdated:
        return
    release = find_release(facts, given)
    if release is None:
        raise InputError(not_at_hand(facts, len(outdated)))
    gold = Gold.of_release(release)
    for path in progress(list(outdated), f"Scoring {facts.name}", unit="entry"):
        try:
            _rescore_entry(path, outdated[path], gold)
        except InputError as error:
            found.problems.append(str(error))
        else:
            found.n_rescored += 1


def rescore_board(board: StrPath, datasets: StrPath | Sequence[StrPath] = ()) -> Rescored:
    """Gives each entry of an earlier format today's intervals and metrics. It needs no model.

    Declarations and predictions stay as they are. Entries are stored one by one, so after a kill this goes on.

    Args:
        board: The board's folder.
        datasets: Folders or Hub repositories that hold its releases, as for `verify_board`.

    Returns:
        How many entries were scored again, and a sentence for each that could not be.

    Examples:
        >>> rescore_board("board").problems
        []
    """
    folder = open_board(writable_board(board))
    given = releases_of(datasets)
    found = Rescored()
    for release_folder in release_folders(folder):
        try:
            _rescore_release(release_folder, given, found)
        except InputError as error:
            found.problems.append(str(error))
    found.problems = list(map(as_one_line, found.problems))
    return found
