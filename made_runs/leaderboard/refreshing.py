"""Scores the models of a board's entries on a later release. It is handed the function that loads a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, as_list
from made_core.progress import log, progress
from made_dataset.storage.release import Release

from ..evaluation.gold import Gold
from ..metadata import EXTERNAL
from ..model import BatchModel
from ..predictions import Prediction, Predictions
from ..run import Run
from ..run_files import INFO
from .adding import enter, fingerprint_of
from .folder import read_board, recall_place, writable_board
from .records import Declaration, Entry, Origin


@dataclass
class Refreshed:
    """What became of each of the board's models.

    Attributes:
        release: The release that they were scored on.
        scored: The new entries.
        present: The names of the models that had an entry for it already.
        skipped: For each other model's name, why it was not scored and what would help.
    """

    release: Release
    scored: list[Entry] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def _by_fingerprint(folders: Sequence[Path]) -> dict[str, Run]:
    found = {}
    for folder in folders:
        with suppress(InputError):  # unfinished, damaged or an ensemble's member, and so behind no entry
            run = Run(folder)
            run.require_finished()
            found[fingerprint_of(run)] = run
    return found


def _runs_within(folders: Sequence[StrPath]) -> dict[str, Run]:
    for folder in folders:
        if not Path(folder).is_dir():
            raise InputError(f"{folder} is not a folder. Give --runs a run, or a folder of runs.")
    return _by_fingerprint([path.parent for folder in folders or ["runs"] for path in sorted(Path(folder).rglob(INFO))])


def _find_run(origin: Origin, local: dict[str, Run], download: bool) -> Run:
    """Returns the run behind an entry. Only with `download` is an address used that the entry gives."""
    if run := (local | _by_fingerprint(recall_place(origin.fingerprint))).get(origin.fingerprint):
        return run
    if origin.repository is None:
        raise InputError("Its run is not on this machine, or has changed. Name the folder that holds it with --runs.")
    if not download:
        raise InputError(f"Its run is at {origin.repository}. To fetch it, and any base model, add --download.")
    run = Run(origin.repository)
    if fingerprint_of(run) != origin.fingerprint:
        raise InputError(f"{origin.repository} does not hold the run that was entered. Add it under another name.")
    return run


def _require_scorable(run: Run, release: Release, gold: Gold, allow_remote: bool) -> None:
    if run.metadata.kind == EXTERNAL:
        raise InputError("Its run holds predictions, and no model. Its author can add new predictions.")
    if run.is_served and not allow_remote:
        raise InputError("Its model is behind a server. To send the reports there, give its --name and --allow-remote.")
    trained_until = run.metadata.training_cutoff
    test_from = release.metadata.splits["test"].first
    if trained_until and test_from and trained_until >= test_from:
        raise InputError(f"It learned from reports up to {trained_until}, and this test set starts on {test_from}.")
    if run.metadata.n_rows("validation") and any(row.idx in gold.references for row in run.validation_rows()):
        raise InputError("Some of this test set is in its validation split, on which its thresholds were fitted.")


def _test_predictions(model: BatchModel, release: Release, name: str) -> Iterator[Prediction]:
    test = release.table("test", ["idx", "text"])
    with progress(None, name, total=len(test), unit="report") as bar:
        for start in range(0, len(test), model.batch_size):
            batch = test.slice(start, model.batch_size).to_pydict()
            outputs = model.outputs(batch["idx"], batch["text"])
            if outputs.failures:
                raise InputError(f"{len(outputs.failures):,} report(s) got no answer: {min(outputs.failures.values())}")
            yield from outputs.predictions()
            bar.update(len(batch["idx"]))


def _histories(board: Path, names: Sequence[str]) -> list[list[Entry]]:
    """Returns the entries of each model that is asked for, from the earliest release to the latest."""
    histories = [[entry for _, entry in history] for history in read_board(board).histories().values()]
    by_key = {history[-1].declared.key: history for history in histories}
    for name in names:
        if Declaration.key_of(name) not in by_key:
            raise InputError(f"{board} has no entry named {name!r}. Check --name.")
    return [by_key[key] for key in dict.fromkeys(map(Declaration.key_of, names))] or histories


def score_on_release(
    board: StrPath,
    release: Release,
    load: Callable[[Run], BatchModel],
    *,
    runs: StrPath | Sequence[StrPath] = (),
    names: Sequence[str] = (),
    download: bool = False,
    allow_remote: bool = False,
) -> Refreshed:
    """Gives each model that `load` can load an entry for `release`. `made_training.refresh_board` has the keywords."""
    folder = writable_board(board)
    histories = _histories(folder, names)
    local = _runs_within(as_list(runs))
    gold = Gold.of_release(release)
    refreshed = Refreshed(release)
    for history in histories:
        declared = history[-1].declared
        origin = history[-1].run  # an earlier entry's may be of the model before it was trained again
        if any(entry.release == release.digest for entry in history):
            refreshed.present.append(declared.name)
            continue
        if origin is None:
            refreshed.skipped[declared.name] = "It was added as a predictions file. Its author can add a new one."
            continue
        try:
            run = _find_run(origin, local, download)
            _require_scorable(run, release, gold, allow_remote)
            log.info(f"Scoring {declared.name} on release {release.name}.")
            predictions = Predictions.of(_test_predictions(load(run), release, declared.name), gold.labels)
        except InputError as error:
            refreshed.skipped[declared.name] = str(error)
        except Exception as error:  # a model may fail in any way, such as for memory, and the others are still scored
            refreshed.skipped[declared.name] = f"Its model failed with {type(error).__name__}: {error}"
        else:
            refreshed.scored.append(enter(folder, release, gold, predictions, declared, origin, run=run))
    return refreshed
