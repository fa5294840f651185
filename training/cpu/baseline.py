"""Trains a CPU model on a release and writes its run."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, digest_of
from made_core.progress import log
from made_dataset.building.coding_release import CodingRelease
from made_dataset.phrases.book import read_phrases, save_own_phrases
from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot
from made_metric import set_jaccard
from made_runs.cross_fitted import write_cross_fitted
from made_runs.metadata import AskedSplits, RunMetadata, require_caps
from made_runs.predictions import Prediction
from made_runs.run import WORK, Run
from made_runs.task import Task
from made_runs.thresholds import fit_thresholds
from made_runs.writer import (
    RunOutputs,
    RunWriter,
    asked_keys,
    classifier_outputs,
    finish_run,
    store_model,
    validation_gold,
)

from ..options.recipe_files import CPU_MODELS, require_baseline_settings
from ..text.encoders import named_encoder
from .cross_fitting import linear_outputs, predict_history, stack_outputs, training_reports
from .excerpts import write_excerpts
from .linear import PENALTY, LinearModel, out_of_fold_margins
from .stack.label_sets import HeldOut, cross_fitted_label_sets
from .stack.model import StackModel
from .stack.storage import load_stack, save_stack
from .stack.training import StackSettings, has_dates, score_validation, train_stack

STACK = CPU_MODELS[0]
THRESHOLDS = "shared"
BENCHMARK = "benchmark"
CODING = "coding"


def _purpose(release: Release, given: str | None) -> str:
    if given not in (None, BENCHMARK, CODING):
        raise InputError(f"A model cannot be trained for {given!r}. Give --for {BENCHMARK} or --for {CODING}.")
    if given is None and (decided := len(release.metadata.decided_keys)):
        log.info(
            f"This release has {decided:,} report(s) that were decided in a review, so the model is trained for "
            f"coding, on every report. --for {BENCHMARK} holds validation and test out instead."
        )
        return CODING
    # A release from before `dates_given` was recorded has None, and its benchmark runs may be waiting to be resumed.
    if given is None and release.metadata.dates_given is False:
        log.info(
            "This release is from your own sheets, so the model is trained for coding, on every report. "
            f"--for {BENCHMARK} holds validation and test out instead."
        )
        return CODING
    return given or BENCHMARK


def _texts(run: Run, release: Release, split: str) -> list[str]:
    return run.asked(release, split)["text"].to_pylist()


def train_baseline(
    release: Release,
    out: StrPath = "runs/baseline",
    *,
    model: str = STACK,
    embedder: str | None = None,
    phrases: StrPath | None = None,
    seed: int = 0,
    max_eval_samples: int | None = None,
    max_validation_samples: int | None = None,
    overwrite: bool = False,
    purpose: str | None = None,
) -> Run:
    """Trains a CPU model: for the benchmark, where it predicts validation and test, or for coding new reports.

    Args:
        release: From `made_dataset.load`.
        out: The run's folder.
        model: "stack", or the plain "linear" one.
        embedder: A sentence-transformers model for the clause retriever, or "onnx:" and the name of its ONNX export.
        phrases: A workbook or CSV file of your own phrases for codes, with the columns Code and Phrase.
        seed: For the network, and for the folds of a release without dates.
        max_eval_samples: Predict at most so many reports of validation and of test.
        max_validation_samples: The same, for validation alone.
        overwrite: Replace another run in `out`.
        purpose: "benchmark" trains on the training split alone. "coding" trains on every report, and stores
            cross-fitted predictions for the newest as its validation rows; it has no test scores. The default is
            "coding" for a release that holds decisions from a review, or that is from your own sheets and was built
            without dates; else "benchmark".

    Returns:
        The finished run.

    Examples:
        >>> run = train_baseline(made_dataset.load("made"), "runs/baseline")
    """
    if _purpose(release, purpose) == CODING:
        require_caps(max_eval_samples, max_validation_samples)
        caps = [cap for cap in (max_eval_samples, max_validation_samples) if cap is not None]
        release = CodingRelease(release, min(caps, default=None))
    require_baseline_settings(model, embedder, seed)
    if phrases and model != STACK:
        raise InputError("The linear model takes no phrases. Leave out --phrases, or --model.")
    own_phrases = read_phrases(phrases, release.taxonomy) if phrases else None
    settings: dict[str, object] = {"penalty": PENALTY, "thresholds": THRESHOLDS}
    if model == STACK:
        settings = {"folds": "time" if has_dates(release) else "random", "embedder": embedder}
    if own_phrases:
        settings["phrases"] = digest_of(own_phrases)[:16]
    asked = AskedSplits.of_release(release, max_eval_samples, max_validation_samples)
    metadata = RunMetadata.new(release, "baseline", model, settings=settings, seed=seed, reports=asked)
    # Each starts its run only once it is trained, so that a kill before that costs no finished run.
    with RunWriter(out, metadata, overwrite=overwrite) as writer:
        if model != STACK:
            return _train_linear(release, writer)
        work = Path(out) / WORK / digest_of([release.digest, metadata.settings, seed, metadata.versions])[:16]
        if isinstance(release, CodingRelease):
            work /= f"without-{release.size('validation')}"
        encoder = named_encoder(embedder) if embedder else None
        return _train_stack(release, writer, StackSettings(seed, encoder, own_phrases, work))


def _train_stack(release: Release, writer: RunWriter, settings: StackSettings) -> Run:
    started = time.perf_counter()
    trained = train_stack(release, writer.metadata.reports, settings)
    history = predict_history(release, partial(stack_outputs, trained.model, trained.corpus, release))

    def save(folder: Path) -> None:
        save_stack(trained.model, folder)
        write_excerpts(release, folder)
        if settings.own_phrases:
            save_own_phrases(settings.own_phrases, folder)
        if history:
            write_cross_fitted(folder, history)

    run = writer.start()
    store_model(run, release, trained.model.task, save)
    run.add_time("train", time.perf_counter() - started)
    _predict_stack(run, release, trained.model, trained.validation)
    return run


def _predict_stack(run: Run, release: Release, model: StackModel, validation: HeldOut | None = None) -> None:
    started = time.perf_counter()
    if validation is None:
        validation = score_validation(model.scorer, release, run.metadata.reports)
    labels = model.task.labels
    gold = validation_gold(run, release)
    of_validation = cross_fitted_label_sets(validation, model.whole_task, model.selector.new_devices)
    of_test = model.label_sets(model.scorer(_texts(run, release, "test")))
    run.add_time("predict", time.perf_counter() - started)
    test = of_test.outputs(labels, asked_keys(run, release, "test"))
    finish_run(run, RunOutputs(of_validation.outputs(labels, list(gold)), gold, test))


def _train_linear(release: Release, writer: RunWriter) -> Run:
    started = time.perf_counter()
    texts, gold = training_reports(release)
    model = LinearModel.fit(texts, gold)
    validation = writer.metadata.reports.table(release, "validation")
    if isinstance(release, CodingRelease):
        margins = out_of_fold_margins(texts, gold, [release.validation_rows[held] for held in release.folds])
    else:
        margins = model.margins(validation["text"].to_pylist())
    targets = multi_hot(validation["labels"].to_pylist(), release.labels).astype(bool).toarray()
    scores = model.calibrate(margins, targets)
    task = Task.of_release(release)
    task.thresholds = fit_thresholds(THRESHOLDS, scores, targets, np.array(task.label_counts)).tolist()
    history = predict_history(release, partial(linear_outputs, model, task, release))

    def save(folder: Path) -> None:
        model.save(folder)
        if history:
            write_cross_fitted(folder, history)

    run = writer.start()
    store_model(run, release, task, save)
    run.add_time("train", time.perf_counter() - started)
    _predict_linear(run, release, model, scores)
    return run


def _predict_linear(run: Run, release: Release, model: LinearModel, validation: np.ndarray | None = None) -> None:
    started = time.perf_counter()
    if validation is None:
        validation = model.scores(_texts(run, release, "validation"))
    scores = {"validation": validation, "test": model.scores(_texts(run, release, "test"))}
    run.add_time("predict", time.perf_counter() - started)
    finish_run(run, classifier_outputs(run, release, Task.load(run.model_folder), scores, THRESHOLDS))


def predict_baseline(run: Run, release: Release) -> None:
    """Finishes a run whose folder already has the trained model."""
    if run.metadata.model == STACK:
        _predict_stack(run, release, load_stack(run.model_folder))
    else:
        _predict_linear(run, release, LinearModel.load(run.model_folder))


def _mean_jaccard(rows: Sequence[Prediction]) -> float:
    return fmean(set_jaccard(set(row.predictions), set(row.labels or ())) for row in rows)


def coding_summary(run: Run, release: Release) -> str:
    """Returns what a model for coding prints when it is done, in place of test scores."""
    lines = [f"It learned from all {run.task().n_train:,} reports, so it has no benchmark scores."]
    if rows := run.validation_rows():
        keys = set(release.metadata.decided_keys)
        decided = [row for row in rows if row.idx in keys]
        lines.append(
            f"Tried on {len(rows):,} of the newest reports as if it had not met them, it has a Jaccard of "
            f"{_mean_jaccard(rows):.2f}, where 1 means that every code is right."
        )
        if 0 < len(decided) < len(rows):
            lines.append(f"On the {len(decided):,} decided ones among them, it has {_mean_jaccard(decided):.2f}.")
    lines.append(f"The run is in {run.folder}.")
    lines.append(f"To code a file of reports, type: made predict {run.folder} FILE --out coded.xlsx")
    return "\n".join(lines)
