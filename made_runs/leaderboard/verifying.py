"""Scores a board's entries again from their stored predictions, and lists what does not agree."""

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
from . import places
from .changes import changes, links_in
from .folder import FACTS, entry_files, open_board, predictions_file, read_entry, read_facts, release_folders
from .records import Entry, ReleaseFacts, Results, Scores
from .rows import read_rows
from .scoring import facts_of, score_rows

# Machines sum in different orders, and resampled scores are stored with seven digits.
TOLERANCE = 1e-9
RESAMPLED_TOLERANCE = 1e-6


@dataclass
class Verification:
    """What `verify_board` found. The board is sound if there are no `problems`."""

    n_sound: int = 0  # entries that were scored again, with the results that they state
    problems: list[str] = field(default_factory=list)
    n_outdated: int = 0  # of the sound ones, those that an earlier version of MADE scored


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
    for signal, figures in results.signals.items():
        found |= {f"{name} of the signal {signal}": value for name, value in figures.items()}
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


def check_entry(path: Path, entry: Entry, gold: Gold | None) -> None:
    """Raises what is wrong with an entry. Without `gold`, only its hashes are checked."""
    stored = predictions_file(path.parents[1], entry)
    require_file(stored)
    if sha256(stored) != entry.predictions:
        raise InputError(f"{stored} does not have the hash that its entry records: the predictions have been edited.")
    if gold:
        scored = score_rows(read_rows(stored, gold), gold, entry.declared.cutoff, entry.format_version)
        if found := list(_differences(entry.results, scored)):
            more = f" {len(found) - 1:,} other figure(s) differ too." if found[1:] else ""
            raise InputError(f"{path}: {found[0]}.{more}")
    if entry.checksum != entry.expected_checksum():
        raise InputError(f"{path} does not match its checksum: its scores or its cut-off have been edited.")


def find_release(facts: ReleaseFacts, given: Sequence[Release]) -> Release | None:
    """Looks among the releases of the user's datasets or, without any, in `made` and where it was last seen."""
    candidates = list(given)
    for folder in [] if given else [Path("made"), *places.recall(facts.digest)]:
        try:
            candidates += releases(folder)
        except InputError as error:
            log.warning(str(error))
    return next((release for release in candidates if release.digest == facts.digest), None)


def releases_of(datasets: StrPath | Sequence[StrPath]) -> list[Release]:
    return [release for dataset in as_list(datasets) for release in releases(load(dataset).address)]


def not_at_hand(facts: ReleaseFacts, n_entries: int) -> str:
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
    release = find_release(facts, given)
    gold = Gold.of_release(release) if release else None
    if release and gold:
        found.problems += _false_facts(folder, facts, release, gold)
    else:
        found.problems.append(not_at_hand(facts, len(paths)))
    for path in progress(paths, f"Verifying {facts.name}", unit="entry"):
        try:
            entry = read_entry(path, facts)
            check_entry(path, entry, gold)
        except InputError as error:
            found.problems.append(str(error))
        else:
            found.n_sound += gold is not None
            found.n_outdated += gold is not None and entry.is_outdated


def as_one_line(problem: str) -> str:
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
        return Verification(problems=list(map(as_one_line, links)))
    folder = open_board(board)
    given = releases_of(datasets)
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
            f"An earlier version of MADE scored {found.n_outdated:,} of the new entries, with intervals that are too "
            "narrow. Install the version of this repository, and add them again."
        )
    found.problems = list(map(as_one_line, found.problems))
    return found
