"""Finishes every run, whatever its model: fits on validation what is left to fit, and writes the predictions."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, write_array
from made_dataset.storage.release import Release
from made_dataset.vocabulary import multi_hot

from .answer_counts import count_answers
from .evaluation.gold import Gold
from .evaluation.pairing import pair
from .evaluation.scoring import scores_by_signal
from .generations import Generation, generations_file, write_generation_file
from .metadata import EXTERNAL
from .model import Outputs
from .predictions import write_predictions
from .run import Run
from .run_files import VALIDATION_SCORES
from .run_info import describe, reports_asked
from .screening.familiarity import Familiarity
from .signals import NAMES, PAPERS, VERBALIZED, require_classifier_signal, signals_of
from .task import Task
from .thresholds import RULES, cross_fitted_decisions, fit_thresholds
from .user_input import checked_rows, checked_scores, is_rows

MIN_REPORTS_TO_CHOOSE = 50


class RunOutputs(NamedTuple):
    """What a run stores. On validation, whatever was fitted there is cross-fitted."""

    validation: Outputs
    gold: Mapping[int, list[str]]  # the validation reports' labels, by key
    test: Outputs
    info: Mapping[str, Any] = {}  # for run.json


def asked_keys(run: Run, release: Release, split: str) -> list[int]:
    return run.asked(release, split, ["idx"])["idx"].to_pylist()


def validation_gold(run: Run, release: Release) -> dict[int, list[str]]:
    """Returns the labels of the validation reports that the run asked for, by key."""
    reports = run.asked(release, "validation", ["idx", "labels"]).to_pydict()
    return dict(zip(reports["idx"], reports["labels"], strict=True))


def gold_matrix(gold: Mapping[int, list[str]], labels: Sequence[str]) -> np.ndarray:
    return multi_hot(gold.values(), labels).astype(bool).toarray()


def classifier_outputs(
    run: Run, release: Release, task: Task, scores: Mapping[str, np.ndarray], rule: str, signal: str = "auto"
) -> RunOutputs:
    """Decides from a score for every label. A task without thresholds gets them from validation, and is saved.

    Args:
        scores: For "validation" and "test", the reports that the run asked for by the labels.
        rule: One of `thresholds.RULES`.
        signal: The test rows' uncertainty: one of `signals.CLASSIFIER_NAMES`, or "auto" for the best on validation.
            Every row saves them all. Validation rows keep the paper's, so that they hold nothing fitted on them.
    """
    require_classifier_signal(signal)
    gold = validation_gold(run, release)
    targets = gold_matrix(gold, task.labels)
    counts = np.array(task.label_counts)
    if task.thresholds is None:
        task.thresholds = fit_thresholds(rule, scores["validation"], targets, counts).tolist()
    task.save(run.model_folder)
    chosen = cross_fitted_decisions(rule, scores["validation"], targets, counts)
    validation = Outputs.of_scores(task.labels, list(gold), scores["validation"], chosen).with_classifier_signals(None)
    is_named = signal != "auto"
    if not is_named:
        signal = best_signal(validation, Gold(gold, task.labels, task.buckets), PAPERS)
    test = Outputs.of_classifier(task, asked_keys(run, release, "test"), scores["test"]).with_classifier_signals(signal)
    return RunOutputs(
        validation, gold, test, {"signal": signal, "signal_is_named": is_named, "classifier_signals": True}
    )


def _default_signal(generations: Sequence[Generation]) -> str:
    """Returns the first that most answers have of: the stated confidence, entropy (the paper's best), and the rest."""
    counts = Counter(name for generation in generations[:200] for name in signals_of(generation))
    return next((name for name in (VERBALIZED, *NAMES) if 2 * counts[name] > max(counts.values(), default=0)), NAMES[0])


def best_signal(validation: Outputs, gold: Gold, default: str) -> str:
    """Returns the saved signal with the best `prr_stable`, or `default` where there are too few reports to tell."""
    if len(validation.rows) < MIN_REPORTS_TO_CHOOSE:
        return default
    scores = scores_by_signal(pair(validation.for_scoring(), gold, skip_missing=True))
    merit = {name: found["prr_stable"] for name, found in scores.items() if found["prr_stable"] is not None}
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
    info = {
        "signal": signal,
        "signal_is_named": is_named,
        "answers": run.metadata.answers | count_answers(test),
        "validation_answers": count_answers(validation),
    }
    return RunOutputs(validation, gold.references, test, info)


def write_split(run: Run, split: str, outputs: Outputs, gold: Mapping[int, list[str]]) -> None:
    """Writes one split's files. Validation rows get their `gold` labels."""
    if outputs.generations is not None:
        write_generation_file(generations_file(run.folder, split), outputs.generations)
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
    run.update(finished=False, **outputs.info)
    write_split(run, "validation", outputs.validation, outputs.gold)
    write_split(run, "test", outputs.test, {})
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
    test: Any,
    validation: Any = None,
    thresholds: str = "shared",
    signal: str = "auto",
    settings: Mapping[str, Any] | None = None,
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
    asked = reports_asked(release, max_validation_samples=0 if validation is None else None)
    check = checked_rows if has_rows else checked_scores
    given: dict[str, Any] = {"validation": check([], "", [], release.labels)}
    for split, predicted in (("validation", validation), ("test", test)):
        if predicted is not None or split == "test":
            keys = release.table(split, ["idx"])["idx"].to_pylist()
            given[split] = check(predicted, f"`{split}`", keys, release.labels)

    recorded = dict(settings or {}) | ({} if has_rows else {"thresholds": thresholds})
    info = describe(release, paradigm, name, recorded, seed, asked, kind) | {"name": name}
    task = Task.of_release(release)
    with Run.reserve(folder, info, overwrite=overwrite):
        run = Run.start(folder, info, overwrite=True)
        store_model(run, release, task, save_model)
        if has_rows:
            outputs = RunOutputs(
                Outputs(task.labels, given["validation"]),
                validation_gold(run, release),
                Outputs(task.labels, given["test"]),
            )
        else:
            outputs = classifier_outputs(run, release, task, given, thresholds, signal)
        finish_run(run, outputs)
    return run
