"""Scores a run or a predictions file, and enters it on a board."""

import calendar
import hashlib
import re
from datetime import date
from pathlib import Path

import msgspec

from made_core.errors import InputError
from made_core.files import StrPath, content_hash, digest_of
from made_core.hub import HUB_PREFIX
from made_core.progress import log
from made_core.stored import MIB
from made_dataset.storage.release import Release, load, releases

from ..evaluation.gold import Gold
from ..evaluation.pairing import judged_signal, open_run, pair
from ..metadata import EXTERNAL
from ..predictions import Predictions, read_predictions
from ..run import Run
from .folder import release_folder, remember_place, require_free, store_entry, writable_board
from .records import Declaration, Entry, Origin
from .rows import MAX_UNPACKED, compress, encode_rows, reduced_rows
from .scoring import EntryScorer, facts_of


def fingerprint_of(run: Run) -> str:
    """Returns a digest of a run's release and test predictions, which publishing the run does not change."""
    name = run.predictions_file("test").name
    predictions = run.inventory.files.get(name) or content_hash(run.inventory.checked(name))
    return digest_of([run.metadata.release.digest, predictions])


def _is_trained_from_nothing(run: Run) -> bool:
    """Whether the model knows only its release. Embeddings or one's own phrases may stem from later reports."""
    return all(
        held.metadata.kind in ("linear", "stack", "ensemble")
        and not any(map(held.metadata.settings.get, ("embedder", "phrases")))
        for held in run.with_members()
    )


def _as_cutoff(given: date | str | None) -> date | None:
    """Reads a day, or a month, which stands for its last day."""
    if not isinstance(given, str):
        return given
    try:
        if re.fullmatch(r"\d{4}-\d\d", given):
            first = date.fromisoformat(f"{given}-01")
            return first.replace(day=calendar.monthrange(first.year, first.month)[1])
        return date.fromisoformat(given)
    except ValueError:
        raise InputError(f"The cut-off {given!r} is no date. Write it as 2024-12-31, or as 2024-12.") from None


def _cutoff_of(run: Run | None, given: date | str | None) -> date | None:
    declared = _as_cutoff(given)
    trained_until = _as_cutoff(run.metadata.training_cutoff) if run else None
    if run and declared and trained_until and declared < trained_until:
        raise InputError(
            f"{run.folder} learned from reports up to {trained_until}, so its cut-off cannot be {declared}. Give a "
            "later one, or leave --cutoff out."
        )
    if declared is None and run and _is_trained_from_nothing(run):
        return trained_until
    return declared


def _own_name(source: StrPath, run: Run | None) -> str:
    if run is None:
        return re.sub(r"(\.(jsonl?|ndjson|txt|gz|zip))+$", "", Path(source).name, flags=re.IGNORECASE)
    if run.metadata.kind == EXTERNAL:  # named by `write_run`
        return run.metadata.model
    return str(source).partition("@")[0].rstrip("/").rpartition("/")[2] if run.is_on_hub else run.folder.resolve().name


def _origin(run: Run | None, source: StrPath, repository: str | None) -> Origin | None:
    if run is None:
        if repository:
            raise InputError(f"--repository says where a run is published, and {source} is no run. Give --link.")
        return None
    address = repository or (str(source) if run.is_on_hub else None)
    if address:
        address = HUB_PREFIX + address.removeprefix(HUB_PREFIX).strip("/")
    try:
        return msgspec.convert({"fingerprint": fingerprint_of(run), "repository": address}, Origin)
    except msgspec.ValidationError:
        raise InputError(f"{repository} is not the name of a repository. Write it as OWNER/NAME.") from None


def _release_of(run: Run, dataset: StrPath | None, name: str | None) -> Release:
    """Returns the release that the run was made on, which is the only one that it can be entered for."""
    made_on = run.metadata.release
    if name in (None, made_on.name) and dataset is None:
        return run.release()
    asked = run.release(dataset, name) if name else None
    for release in [asked] if asked else releases(load(dataset or "made").address):
        if release.digest == made_on.digest:
            return release
    other = f"release {asked.name} ({asked.digest[:12]})" if asked else f"any release of {dataset}"
    raise InputError(
        f"{run.folder} predicts release {made_on.name} ({made_on.digest[:12]}), and not {other}. Add it for its own "
        "release. `made leaderboard refresh` then scores its model on another."
    )


def _keys(release: Release, split: str) -> set[int]:
    return set(release.table(split, ["idx"])["idx"].to_pylist())


def _require_test_set(keys: set[int], release: Release, source: StrPath, run: Run | None) -> None:
    """Refuses predictions for another release, and those that leave out a report."""
    test = _keys(release, "test")
    if foreign := keys - test - _keys(release, "test_full"):
        fitting = [other.name for other in releases(release.address) if _keys(other, "test") == keys]
        advice = "Name the one that it was made for with --dataset and --release."
        if fitting:
            advice = f"It fits release {fitting[0]}: add --release {fitting[0]}."
        raise InputError(
            f"{source} was made for another release or split: {len(foreign):,} of its {len(keys):,} reports, such as "
            f"{min(foreign)}, are not in the test set of release {release.name}. {advice}"
        )
    if missing := test - keys:
        advice = 'Add a row for each, with "predictions": [] where the model gave no answer.'
        if run and run.failed("test"):
            advice = "Run its command again, to ask for those that got no answer."
        elif run:
            advice = "Make the run again without --max_eval_samples."
        raise InputError(
            f"{source} predicts too few reports: {len(test) - len(missing):,} of the {len(test):,} in the test set of "
            f"release {release.name}. An entry needs them all, and it lacks report {min(missing)}. {advice}"
        )
    if extra := keys - test:
        log.warning(f"{source}: ignored {len(extra):,} row(s) for reports that are only in test_full.")


def _warn_of_unknown_codes(predictions: Predictions, source: StrPath) -> None:
    """Terms or label numbers in place of codes are valid predictions, and would score 0 without a word."""
    codes = [code for row in predictions.rows for code in row.predictions]
    vocabulary = set(predictions.labels)
    unknown = [code for code in codes if code not in vocabulary]
    if 2 * len(unknown) > len(codes):
        log.warning(
            f"{source}: {len(unknown):,} of its {len(codes):,} predicted codes, such as {unknown[0][:40]!r}, are not "
            f"among the release's labels, and count as wrong. A code looks like {predictions.labels[0]!r}."
        )


def enter(
    board: Path,
    release: Release,
    gold: Gold,
    predictions: Predictions,
    declared: Declaration,
    origin: Origin | None = None,
    *,
    run: Run | None = None,
    overwrite: bool = False,
) -> Entry:
    """Scores predictions for all of `gold`, the test split of `release`, and stores them as an entry."""
    rows = reduced_rows(pair(predictions, gold, signal=judged_signal(run, predictions, "test")))
    lines = encode_rows(rows)
    if len(lines) > MAX_UNPACKED:
        raise InputError(
            f"The predictions of {declared.name!r} take more than the limit of {MAX_UNPACKED // MIB} MiB. Check that "
            "`predictions` has only the codes that the model chose."
        )
    packed = compress(lines)
    entry = Entry(
        declared=declared,
        release=release.digest,
        run=origin,
        predictions=hashlib.sha256(packed).hexdigest(),
        results=EntryScorer(gold).results(rows, declared.cutoff),
    )
    store_entry(board, facts_of(release, gold), entry, packed, overwrite=overwrite)
    remember_place(release.digest, release.address)
    return entry


def add_entry(
    source: StrPath,
    board: StrPath,
    *,
    name: str | None = None,
    dataset: StrPath | None = None,
    release: str | None = None,
    paradigm: str | None = None,
    size: str | None = None,
    cutoff: date | str | None = None,
    link: str | None = None,
    repository: str | None = None,
    overwrite: bool = False,
) -> Entry:
    """Scores a model's test predictions, and enters them on a board. No other entry is read.

    Args:
        source: A run's folder or Hub repository, or a predictions file in any of the authors' forms.
        board: The board's folder. It is started if need be.
        name: The model's name, which is the same in every release. By default that of the run or the file.
        dataset: Where the gold labels are. By default `made`, else where the run was made.
        release: By default the run's own, or for a file the dataset's newest.
        paradigm: The method, such as "discriminative". By default the run's.
        size: The number of parameters, such as "8B".
        cutoff: The last day, or month, from which the model may have seen reports. For the CPU models it is by
            default the last of the training split. That of any other model is known only to its author.
        link: A web page about the model.
        repository: Where on the Hub the run is published, so that others can score it on later releases.
        overwrite: Replace the release's entry of this name.

    Returns:
        The entry, with its scores in `results`.

    Examples:
        >>> add_entry("runs/baseline", "board", name="CPU model").results.scores.values["macro_f1"]
    """
    folder = writable_board(board)
    run = open_run(source)
    try:
        declared = Declaration(
            name=_own_name(source, run) if name is None else name.strip(),
            paradigm=paradigm or (run.metadata.paradigm if run else None),
            size=size or None,
            cutoff=_cutoff_of(run, cutoff),
            link=link or None,
        )
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{error}. Declare another.") from None
    origin = _origin(run, source, repository)
    scored_on = _release_of(run, dataset, release) if run else load(dataset or "made", release)
    require_free(release_folder(folder, scored_on.name, scored_on.digest), declared, scored_on.name, overwrite)

    gold = Gold.of_release(scored_on)
    predictions = run.predictions("test", gold.labels) if run else read_predictions(source, gold.labels)
    _require_test_set({row.idx for row in predictions.rows}, scored_on, source, run)
    _warn_of_unknown_codes(predictions, source)
    if run and origin and not run.is_on_hub:
        remember_place(origin.fingerprint, run.folder)
    return enter(folder, scored_on, gold, predictions, declared, origin, run=run, overwrite=overwrite)
