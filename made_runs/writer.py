"""Writes every run, whatever its model: fits on validation what is left to fit, and stores the predictions."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from made_core.errors import InputError
from made_core.files import StrPath, write_array
from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot

from .evaluation import Gold, pair, signal_values
from .generations import Generation, write_generation_file
from .metadata import EXTERNAL, AskedSplits, RunMetadata
from .model import Outputs
from .predictions import Prediction, write_predictions
from .run import Run
from .run_files import VALIDATION_SCORES, generations_name
from .screening.familiarity import Familiarity
from .signals import (
    CLASSIFIER_NAMES,
    MUTUAL_INFORMATION,
    NAMES,
    PAPERS,
    VERBALIZED,
    require_classifier_signal,
    signals_of,
)
from .task import Task
from .thresholds import RULES, cross_fitted_sets, fit_thresholds
from .user_input import checked_rows, checked_scores, is_rows

MIN_REPORTS_TO_CHOOSE = 50


class RunOutputs(NamedTuple):
    """What a run stores. On validation, whatever was fitted there is cross-fitted."""

    validation: Outputs
    gold: Mapping[int, list[str]]  # the validation reports' labels, by key
    test: Outputs
    signal: str | None = None  # the saved signal that is the test rows' uncertainty, if one is
    signal_is_named: bool = False


class RunWriter:
    """The one writer of a run's folder, as a context manager.

    Entering it refuses a folder that holds anything else, and keeps other writers out. The folder changes only with
    `write`, `start` or `resume`, so work that is killed before then costs no finished run.

    Examples:
        >>> with RunWriter("runs/mine", metadata) as writer:
        ...     run = writer.write(outputs, save_model, timed_as="train")
    """

    def __init__(self, folder: StrPath, metadata: RunMetadata, *, overwrite: bool = False) -> None:
        self.folder = Path(folder)
        self.metadata = metadata
        self.overwrite = overwrite
        self._lock = ExitStack()
        self._created = time.perf_counter()

    def __enter__(self) -> Self:
        self._lock.enter_context(Run.reserve(self.folder, self.metadata, overwrite=self.overwrite))
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.close()

    def resume(self) -> Run:
        """Returns the run as it stands, if the folder holds this same one. Otherwise it starts the run."""
        return Run.start(self.folder, self.metadata, overwrite=self.overwrite)

    def start(self) -> Run:
        """Returns a new, unfinished run in place of any that was there. `finish_run` ends it."""
        return Run.start(self.folder, self.metadata, overwrite=True)

    def write(self, outputs: RunOutputs, save_model: Callable[[Path], None], *, timed_as: str) -> Run:
        """Writes the whole run: what `save_model` puts into a folder, the time taken so far, and the predictions."""
        run = self.start()
        save_model(run.new_model_draft())
        run.add_model()
        run.add_time(timed_as, time.perf_counter() - self._created)
        finish_run(run, outputs)
        return run


def asked_keys(run: Run, release: Release, split: str) -> list[int]:
    return run.asked(release, split, ["idx"])["idx"].to_pylist()


def validation_gold(run: Run, release: Release) -> dict[int, list[str]]:
    """Returns the labels of the validation reports that the run asked for, by key."""
    reports = run.asked(release, "validation", ["idx", "labels"]).to_pydict()
    return dict(zip(reports["idx"], reports["labels"], strict=True))


def gold_matrix(gold: Mapping[int, list[str]], labels: Sequence[str]) -> np.ndarray:
    return multi_hot(gold.values(), labels).astype(bool).toarray()


def classifier_outputs(
    run: Run,
    release: Release,
    task: Task,
    scores: Mapping[str, np.ndarray],
    rule: str,
    signal: str = "auto",
    information: Mapping[str, np.ndarray] | None = None,
) -> RunOutputs:
    """Decides from a score for every label. A task without thresholds gets them from validation, and is saved.

    Args:
        scores: For "validation" and "test", the reports that the run asked for by the labels.
        rule: One of `thresholds.RULES`.
        signal: The test rows' uncertainty: one of `signals.CLASSIFIER_NAMES`, or "auto" for the best on validation.
            Every row saves them all. Validation rows keep the paper's, so that they hold nothing fitted on them.
        information: Like `scores`, each label's mutual information. It is then one more signal.
    """
    require_classifier_signal(signal, (*CLASSIFIER_NAMES, MUTUAL_INFORMATION) if information else CLASSIFIER_NAMES)
    gold = validation_gold(run, release)
    targets = gold_matrix(gold, task.labels)
    counts = np.array(task.label_counts)
    if task.thresholds is None:
        task.thresholds = fit_thresholds(rule, scores["validation"], targets, counts).tolist()
    task.save(run.model_folder)
    chosen = cross_fitted_sets(rule, scores["validation"], targets, counts)
    validation = Outputs.of_scores(task.labels, list(gold), scores["validation"], chosen).with_classifier_signals(None)
    test = Outputs.of_classifier(task, asked_keys(run, release, "test"), scores["test"]).with_classifier_signals(None)
    if information:
        validation = validation.with_mutual_information(information["validation"])
        test = test.with_mutual_information(information["test"])
    is_named = signal != "auto"
    if not is_named:
        signal = best_signal(validation, Gold(gold, task.labels, task.buckets), PAPERS)
    test.signal = signal
    return RunOutputs(validation, gold, test, signal, is_named)


def _default_signal(generations: Sequence[Generation]) -> str:
    """Returns the first that most answers have of: the stated confidence, entropy (the paper's best), and the rest."""
    counts = Counter(name for generation in generations[:200] for name in signals_of(generation))
    return next((name for name in (VERBALIZED, *NAMES) if 2 * counts[name] > max(counts.values(), default=0)), NAMES[0])


def best_signal(validation: Outputs, gold: Gold, default: str) -> str:
    """Returns the saved signal with the best `prr_stable`, or `default` where there are too few reports to tell."""
    if len(validation.rows) < MIN_REPORTS_TO_CHOOSE:
        return default
    merit = signal_values(pair(validation.for_scoring(), gold, skip_missing=True), "prr_stable")
    return max(merit, key=merit.__getitem__, default=default)


def generative_outputs(
    run: Run, release: Release, labels: Sequence[str], generations: Mapping[str, Sequence[Generation]], signal: str
) -> RunOutputs:
    """Takes the predictions from what a model wrote for "validation" and "test".

    With `signal="auto"`, the test rows get the best one on validation. Validation rows then keep the default signal,
    so that they hold nothing that was fitted on them.
    """
    gold = Gold.of_release(release, "validation")
    is_named = signal != "auto"
    if not is_named:
        signal = _default_signal(generations["validation"] or generations["test"])
    validation = Outputs.of_generations(labels, generations["validation"], signal)
    if not is_named:
        signal = best_signal(validation, gold, signal)
    test = Outputs.of_generations(labels, generations["test"], signal)
    return RunOutputs(validation, gold.references, test, signal, is_named)


def _count_answers(outputs: Outputs) -> dict[str, int]:
    """Counts a generative model's answers of each kind, since scores do not show them. One can be of several."""
    generations = outputs.generations or ()
    known = set(outputs.labels)
    return {
        "cut_off": sum(generation.finish == "length" for generation in generations),
        "empty": sum(not generation.predictions for generation in generations),
        "no_code": sum(known.isdisjoint(generation.predictions) for generation in generations),
        "outside_vocabulary": sum(not known.issuperset(generation.predictions) for generation in generations),
        "no_confidence": sum(row.uncertainty is None for row in outputs.rows),
        "stated_confidence": sum(bool(generation.verbalized) for generation in generations),
    }


def _write_split(run: Run, split: str, outputs: Outputs, gold: Mapping[int, list[str]]) -> None:
    """Writes one split's files. Validation rows get their `gold` labels."""
    if outputs.generations is not None:
        write_generation_file(run.folder / generations_name(split), outputs.generations)
    if split == "test":
        write_predictions(run.predictions_file(split), outputs.predictions())
        return
    rows = (msgspec.structs.replace(row, labels=gold[row.idx]) for row in outputs.rows)
    write_predictions(run.predictions_file(split), rows)
    if outputs.dense is not None:
        # In binary: as JSON, those of the paper's validation split would be 2.7 GB.
        write_array(run.folder / VALIDATION_SCORES, outputs.dense.astype(np.float32, copy=False))


def finish_run(run: Run, outputs: RunOutputs) -> None:
    """Writes the predictions, and records the run as finished if it has any for test, or is to have none."""
    changes: dict[str, object] = {}
    if outputs.signal:
        changes = {"signal": outputs.signal, "signal_is_named": outputs.signal_is_named}
        if outputs.test.dense is not None:
            changes["classifier_signals"] = True
        if outputs.test.generations is not None:
            changes["answers"] = run.metadata.answers | _count_answers(outputs.test)
            changes["validation_answers"] = _count_answers(outputs.validation)
    run.update(finished=False, **changes)
    _write_split(run, "validation", outputs.validation, outputs.gold)
    _write_split(run, "test", outputs.test, {})
    run.update(finished=bool(outputs.test.rows) or run.metadata.for_coding)


def store_model(run: Run, release: Release, task: Task, save: Callable[[Path], None] | None = None) -> None:
    """Gives the run its model: what `save` writes into a folder, the task, and the summary of the training texts."""
    run.new_model_draft()
    if save:
        save(run.model_draft)
    Familiarity.of_release(release).save(run.model_draft)
    task.save(run.model_draft)
    run.add_model()


def write_run(
    folder: StrPath,
    release: Release,
    *,
    name: str,
    test: ArrayLike | Sequence[Prediction | Mapping[str, object] | Sequence[str]],
    validation: ArrayLike | Sequence[Prediction | Mapping[str, object] | Sequence[str]] | None = None,
    thresholds: str = "shared",
    signal: str = "auto",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    paradigm: str = "custom",
    kind: str = EXTERNAL,
    save_model: Callable[[Path], None] | None = None,
    overwrite: bool = False,
) -> Run:
    """Writes your own model's predictions as a run, which every command then takes.

    Args:
        folder: Where the run goes. An earlier one with the same name, settings and seed is replaced.
        release: The release whose splits were predicted.
        name: What tables call the model.
        test: For the test split, in its order: either scores from 0 to 1, reports by `release.labels`; or a row for
            each report, as a `Prediction`, a dict with its fields, or a list of codes.
        validation: The same for validation, in the same form. Without it, thresholds are 0.5, and the run can be
            neither calibrated nor given a review threshold.
        thresholds: How scores become label sets: `shared`, `per_label` or `fixed`. They are fitted on validation.
        signal: The uncertainty that scores give: `entropy` (the paper's), `mean_doubt`, `expected_jaccard` or `margin`.
            By default it is the best on validation. All four are saved.
        settings: Anything to record about the model.
        seed: Likewise.
        paradigm: The group that tables put it in.
        kind: Its row in `made_training.models.KINDS`, if `load_model` can load it.
        save_model: Writes the model's own files into the folder that it is given.
        overwrite: Replace another run in `folder` too.

    Returns:
        The finished run.

    Examples:
        >>> write_run("runs/mine", release, name="my-knn", validation=validation_scores, test=test_scores)
    """
    if thresholds not in RULES:
        raise InputError(f"There are no thresholds {thresholds!r}. Give one of: {', '.join(RULES)}.")
    require_classifier_signal(signal)
    has_rows = is_rows(test)
    if validation is not None and is_rows(validation) != has_rows:
        raise InputError("One of `validation` and `test` has scores, and the other rows. Give both in one form.")
    given = {"test": test} if validation is None else {"validation": validation, "test": test}
    labels = release.labels
    rows: dict[str, list[Prediction]] = {"validation": []}
    scores = {"validation": np.empty((0, len(labels)), np.float32)}
    for split, predicted in given.items():
        keys = release.table(split, ["idx"])["idx"].to_pylist()
        if has_rows:
            rows[split] = checked_rows(predicted, f"`{split}`", keys, labels)
        else:
            scores[split] = checked_scores(predicted, f"`{split}`", keys, labels)

    recorded = dict(settings or {}) | ({} if has_rows else {"thresholds": thresholds})
    reports = AskedSplits.of_release(release, max_validation_samples=0 if validation is None else None)
    metadata = RunMetadata.new(release, paradigm, name, settings=recorded, seed=seed, reports=reports, kind=kind)
    metadata.name = name
    task = Task.of_release(release)
    with RunWriter(folder, metadata, overwrite=overwrite) as writer:
        run = writer.start()
        store_model(run, release, task, save_model)
        if has_rows:
            gold = validation_gold(run, release)
            outputs = RunOutputs(Outputs(labels, rows["validation"]), gold, Outputs(labels, rows["test"]))
        else:
            outputs = classifier_outputs(run, release, task, scores, thresholds, signal)
        finish_run(run, outputs)
    return run
