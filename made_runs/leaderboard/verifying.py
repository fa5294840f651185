"""Scores a board's entries again from their stored predictions, to list what does not agree or to update them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, as_list, sha256
from made_core.progress import log, progress
from made_core.stored import require_file
from made_dataset.storage.release import Release, load, releases

from ..evaluation.gold import Gold
from ..evaluation.results import Scores
from .changes import changes, links_in
from .folder import (
    FACTS,
    entry_files,
    open_board,
    predictions_file,
    read_entry,
    read_facts,
    recall_place,
    release_folders,
    replace_entry,
    writable_board,
)
from .migrations import scorer_of
from .records import ENTRY_VERSION, Entry, ReleaseFacts, Results
from .rows import read_rows
from .scoring import EntryScorer, added_metrics, facts_of

# Machines sum in different orders, and resampled scores are stored with seven digits.
TOLERANCE = 1e-9
RESAMPLED_TOLERANCE = 1e-6


@dataclass
class Verification:
    """What `verify_board` found.

    Attributes:
        n_sound: How many entries were scored again, with the results that they state.
        problems: A sentence for each thing that is wrong. The board is sound if there is none.
        n_outdated: How many of the sound entries lack something that an entry gets today.
    """

    n_sound: int = 0
    problems: list[str] = field(default_factory=list)
    n_outdated: int = 0


@dataclass
class Rescored:
    """What `rescore_board` did.

    Attributes:
        n_rescored: How many entries were brought up to date.
        n_current: How many were up to date already.
        problems: A sentence for each entry or release that was left as it was.
    """

    n_rescored: int = 0
    n_current: int = 0
    problems: list[str] = field(default_factory=list)


def _figures(scores: Scores | None, part: str) -> dict[str, float]:
    if scores is None:
        return {}
    found = {f"the number of reports{part}": float(scores.n_reports)}
    found |= {f"{name}{part}": value for name, value in scores.values.items()}
    for name, (lowest, highest) in scores.intervals.items():
        found[f"the lower end for {name}{part}"] = lowest
        found[f"the upper end for {name}{part}"] = highest
    return found


def _all_figures(results: Results) -> dict[str, float]:
    found = _figures(results.scores, "")
    found |= _figures(results.after_cutoff, " after the cut-off")
    found |= _figures(results.before_cutoff, " before the cut-off")
    for group, scores in results.novelty.items():
        found |= _figures(scores, f" at a likeness of {group}")
    for signal, scores in results.signals.items():
        found |= _figures(scores, f" of the signal {signal}")
    return found


def _differences(stated: Results, scored: Results) -> Iterator[str]:
    stated_figures = _all_figures(stated)
    scored_figures = _all_figures(scored)
    for name in stated_figures | scored_figures:
        first = stated_figures.get(name)
        second = scored_figures.get(name)
        if first is None or second is None or not abs(first - second) <= TOLERANCE:
            shown = ["none" if value is None else f"{value:.10g}" for value in (first, second)]
            yield f"it states {shown[0]} as {name}, and its predictions give {shown[1]}"
    for name in stated.resampled | scored.resampled:
        arrays = [np.frombuffer(results.resampled.get(name, b""), "<f4") for results in (stated, scored)]
        if len(arrays[0]) != len(arrays[1]) or not np.allclose(
            arrays[0], arrays[1], rtol=RESAMPLED_TOLERANCE, atol=TOLERANCE, equal_nan=True
        ):
            yield f"its resampled {name}, from which ties follow, is not what its predictions give"
    if stated.warnings != scored.warnings:
        yield "its warnings are not those that its predictions give"


def _missing_metrics(entry: Entry) -> list[str]:
    """Returns the metrics that were added after an entry was scored, or that are undefined for it."""
    return [key for key in added_metrics() if key not in entry.results.scores.values]


def _check_entry(path: Path, facts: ReleaseFacts, gold: Gold | None) -> tuple[Entry, bool]:
    """Returns an entry and whether it is outdated, or raises what is wrong. Without `gold`, only hashes are checked."""
    entry, is_unedited = read_entry(path, facts)
    is_outdated = entry.is_outdated
    stored = predictions_file(path.parents[1], entry)
    require_file(stored)
    if sha256(stored) != entry.predictions:
        raise InputError(f"{stored} does not have the hash that its entry records: the predictions have been edited.")
    if gold:
        scored = scorer_of(entry, gold).results(read_rows(stored, gold), entry.declared.cutoff)
        for key in _missing_metrics(entry):
            is_outdated |= scored.scores.values.pop(key, None) is not None
            scored.scores.intervals.pop(key, None)
            scored.resampled.pop(key, None)
        if found := list(_differences(entry.results, scored)):
            more = f" {len(found) - 1:,} other figure(s) differ too." if found[1:] else ""
            raise InputError(f"{path}: {found[0]}.{more}")
    if not is_unedited:
        raise InputError(f"{path} does not match its checksum: its scores or its cut-off have been edited.")
    return entry, is_outdated


def _find_release(facts: ReleaseFacts, given: Sequence[Release]) -> Release | None:
    """Looks among the releases of the user's datasets or, without any, in `made` and where it was last seen."""
    candidates = list(given)
    for folder in [] if given else [Path("made"), *recall_place(facts.digest)]:
        try:
            candidates += releases(folder)
        except InputError as error:
            log.warning(str(error))
    return next((release for release in candidates if release.digest == facts.digest), None)


def _releases_of(datasets: StrPath | Sequence[StrPath]) -> list[Release]:
    return [release for dataset in as_list(datasets) for release in releases(load(dataset).address)]


def _not_at_hand(facts: ReleaseFacts, n_entries: int) -> str:
    return (
        f"Release {facts.name} ({facts.digest[:12]}) is not at hand, so {n_entries:,} of the entries could not be "
        "scored again. Name its dataset with --dataset."
    )


def _false_facts(folder: Path, facts: ReleaseFacts, release: Release, gold: Gold) -> list[str]:
    stated = msgspec.structs.asdict(facts)
    del stated["name"]  # a copy of the release may go by another
    true = msgspec.structs.asdict(facts_of(release, gold))
    return [
        f"{folder / FACTS} states {stated[key]} as {key}, and the release has {true[key]}."
        for key in stated
        if stated[key] != true[key]
    ]


def _verify_release(folder: Path, paths: list[Path], given: Sequence[Release], found: Verification) -> None:
    facts = read_facts(folder)
    release = _find_release(facts, given)
    gold = Gold.of_release(release) if release else None
    if release and gold:
        found.problems += _false_facts(folder, facts, release, gold)
    else:
        found.problems.append(_not_at_hand(facts, len(paths)))
    for path in progress(paths, f"Verifying {facts.name}", unit="entry"):
        try:
            _, is_outdated = _check_entry(path, facts, gold)
        except InputError as error:
            found.problems.append(str(error))
        else:
            found.n_sound += gold is not None
            found.n_outdated += gold is not None and is_outdated


def _as_one_line(problem: str) -> str:
    """A problem quotes a stranger's files, which must not steer the terminal or the log that shows it."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in problem)


def verify_board(
    board: StrPath, datasets: StrPath | Sequence[StrPath] = (), *, against: StrPath | None = None
) -> Verification:
    """Scores a board's entries again. Nothing that an entry names is run, opened or contacted.

    Args:
        board: Its folder, or its dataset repository on the Hub.
        datasets: Folders or Hub repositories that hold its releases. By default `made`, and the folders from which
            entries were added on this machine.
        against: The folder of the board as it was accepted, before a pull request. Only the new entries are then
            scored, and any other change is a problem.

    Returns:
        How many entries are sound, and a sentence for each problem. A release that cannot be found is one.

    Examples:
        >>> verify_board("board", "made").problems
        []
    """
    if against is not None and (links := links_in(Path(board))):
        return Verification(problems=list(map(_as_one_line, links)))
    folder = open_board(board)
    given = _releases_of(datasets)
    found = Verification()
    new = None
    if against is not None:
        new, found.problems = changes(folder, Path(against))
    for release_folder in release_folders(folder):
        paths = [path for path in entry_files(release_folder) if new is None or path in new]
        try:
            if paths:
                _verify_release(release_folder, paths, given, found)
        except InputError as error:
            found.problems.append(str(error))
    if against is not None and found.n_outdated:
        found.problems.append(
            f"An earlier version of MADE scored {found.n_outdated:,} of the new entries. Install the version of this "
            "repository, and add them again."
        )
    found.problems = list(map(_as_one_line, found.problems))
    return found


def _rescore_entry(path: Path, facts: ReleaseFacts, gold: Gold) -> bool:
    """Returns whether the entry was outdated. It is verified first, or new scores would hide an edit."""
    entry, is_outdated = _check_entry(path, facts, gold)
    if is_outdated:
        rows = read_rows(predictions_file(path.parents[1], entry), gold)
        results = EntryScorer(gold).results(rows, entry.declared.cutoff)
        replace_entry(path, entry, msgspec.structs.replace(entry, format_version=ENTRY_VERSION, results=results))
    return is_outdated


def _rescore_release(folder: Path, given: Sequence[Release], found: Rescored) -> None:
    facts = read_facts(folder)
    doubtful = []
    for path in entry_files(folder):
        try:
            entry, _ = read_entry(path, facts)
        except InputError as error:
            found.problems.append(str(error))
            continue
        if entry.is_outdated or _missing_metrics(entry):
            doubtful.append(path)
        else:
            found.n_current += 1
    if not doubtful:
        return
    release = _find_release(facts, given)
    if release is None:
        raise InputError(_not_at_hand(facts, len(doubtful)))
    gold = Gold.of_release(release)
    for path in progress(doubtful, f"Scoring {facts.name}", unit="entry"):
        try:
            was_outdated = _rescore_entry(path, facts, gold)
        except InputError as error:
            found.problems.append(str(error))
        else:
            found.n_rescored += was_outdated
            found.n_current += not was_outdated


def rescore_board(board: StrPath, datasets: StrPath | Sequence[StrPath] = ()) -> Rescored:
    """Gives each outdated entry today's intervals and metrics. It needs no model.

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
    given = _releases_of(datasets)
    found = Rescored()
    for release_folder in release_folders(folder):
        try:
            _rescore_release(release_folder, given, found)
        except InputError as error:
            found.problems.append(str(error))
    found.problems = list(map(_as_one_line, found.problems))
    return found
