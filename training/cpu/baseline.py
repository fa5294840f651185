"""Trains a CPU model on a release and writes its run."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, digest_of
from made_core.progress import log
from made_dataset.building.coding_release import CodingRelease
from made_dataset.storage.release import Release
from made_dataset.text.embedding import SentenceEmbedder
from made_dataset.vocabulary import multi_hot
from made_runs.run import PREDICTED_SPLITS, WORK, Run
from made_runs.run_info import asked_rows, describe, reports_asked, require_caps
from made_runs.task import Task
from made_runs.writer import (
    RunOutputs,
    asked_keys,
    classifier_outputs,
    finish_run,
    gold_matrix,
    store_model,
    validation_gold,
)

from ..options.recipe_files import CPU_MODELS, require_baseline_settings
from .cross_fitting import linear_margins, refit_stack
from .linear import PENALTY, LinearModel
from .stack.deciding import Decider, FarRule, cross_fitted
from .stack.excerpts import write_excerpts
from .stack.families import device_families
from .stack.folds import held_out_families, out_of_fold_features, training_examples
from .stack.model import RawScores, StackModel
from .stack.network import Network
from .stack.terminology import unseen_codes, whole_gold, with_codes

STACK = CPU_MODELS[0]
THRESHOLDS = "shared"
BENCHMARK = "benchmark"
CODING = "coding"


def has_dates(release: Release) -> bool:
    """Tells whether the training reports have dates, and so are in order of time."""
    return release.manifest["splits"]["train"]["last"] is not None


def _settings(release: Release, model: str, embedder: str | None, seed: int) -> dict[str, Any]:
    require_baseline_settings(model, embedder, seed)
    if model == STACK:
        return {"folds": "time" if has_dates(release) else "random", "embedder": embedder}
    return {"penalty": PENALTY, "thresholds": THRESHOLDS}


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


def _validation_gold(run: Run, release: Release) -> np.ndarray:
    return gold_matrix(validation_gold(run, release), release.labels)


def _texts(run: Run, release: Release, split: str) -> list[str]:
    return run.asked(release, split)["text"].to_pylist()


def train_baseline(
    release: Release,
    out: StrPath = "runs/baseline",
    *,
    model: str = STACK,
    embedder: str | None = None,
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
        embedder: A sentence-transformers model, as a further input.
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
    asked = reports_asked(release, max_eval_samples, max_validation_samples)
    info = describe(release, "baseline", model, _settings(release, model, embedder, seed), seed, asked)
    with Run.reserve(Path(out), info, overwrite=overwrite):
        # Each starts its run only once it is trained, so that a kill before that costs no finished run.
        train = _train_stack if model == STACK else _train_linear
        return train(release, Path(out), info)


def _training_reports(release: Release) -> tuple[list[str], Any]:
    train = release.table("train", ["text", "labels"])
    return train["text"].to_pylist(), multi_hot(train["labels"].to_pylist(), release.labels)


def _whole_validation_gold(run: Run, release: Release, model: StackModel) -> np.ndarray:
    reports = run.asked(release, "validation", ["idx", "labels", "assigned"])
    return whole_gold(reports, model.extractor.task).toarray() > 0


def _fit_stack(release: Release, seed: int, embedder: Any, work: Path) -> tuple[StackModel, FarRule | None]:
    """Fits all that needs no validation reports."""
    task = Task.of_release(release)
    whole = with_codes(task, unseen_codes(task))
    order = np.arange(task.n_train)
    if not has_dates(release):
        log.info("This release has no dates, so the folds are random. Scores may be surer than later reports warrant.")
        order = np.random.default_rng(seed).permutation(order)
    train = release.table("train", ["text", "labels", "assigned", "product_code"])
    texts = train["text"].to_pylist()
    families = device_families(texts, train["product_code"].to_pylist())
    features = out_of_fold_features(whole, texts, whole_gold(train, whole), order, families, seed, embedder, work)
    network = Network.fit(training_examples(features.in_time + features.of_families, seed), seed)
    far = FarRule.fit(held_out_families(features.of_families, network), whole)
    return StackModel(task, features.extractor, network), far


def _train_stack(release: Release, out: Path, info: dict[str, Any]) -> Run:
    started = time.perf_counter()
    seed = info["seed"]
    settings = info["settings"]
    embedder = SentenceEmbedder(settings["embedder"]) if settings["embedder"] else None
    work = out / WORK / digest_of([release.digest, settings, seed, info["versions"]])[:16]
    if isinstance(release, CodingRelease):
        work /= f"without-{release.size('validation')}"
        # The network knows no label by name, and so serves any extractor. It never meets the held-out reports.
        model, far = _fit_stack(release.without(), seed, embedder, work)
        network = model.network
        del model
        model, validation = refit_stack(release, network, embedder, work / "refit")
    else:
        model, far = _fit_stack(release, seed, embedder, work)
        validation = model.raw_scores(asked_rows(release, "validation", info["reports"])["text"].to_pylist())

    run = Run.start(out, info, overwrite=True)
    gold = _whole_validation_gold(run, release, model)
    model.decider = Decider.fit(
        validation.probabilities, validation.similarities[:, 0], gold, model.extractor.task, far
    )

    def save(folder: Path) -> None:
        model.save(folder)
        write_excerpts(release, folder)

    store_model(run, release, model.task, save)
    run.add_time("train", time.perf_counter() - started)
    _predict_stack(run, release, model, validation)
    return run


def _predict_stack(run: Run, release: Release, model: StackModel, validation: RawScores | None = None) -> None:
    started = time.perf_counter()
    validation = validation or model.raw_scores(_texts(run, release, "validation"))
    assert model.decider
    labels = model.task.labels
    held = cross_fitted(
        validation.probabilities,
        validation.similarities[:, 0],
        _whole_validation_gold(run, release, model),
        model.extractor.task,
        model.decider.far,
    ).first_labels(len(labels))
    gold = validation_gold(run, release)
    test = model.predict(_texts(run, release, "test")).outputs(labels, asked_keys(run, release, "test"))
    run.add_time("predict", time.perf_counter() - started)
    finish_run(run, RunOutputs(held.outputs(labels, list(gold)), gold, test))


def _train_linear(release: Release, out: Path, info: dict[str, Any]) -> Run:
    started = time.perf_counter()
    texts, gold = _training_reports(release)
    model = LinearModel.fit(texts, gold)
    if isinstance(release, CodingRelease):
        margins = linear_margins(release, texts, gold)
    else:
        margins = model.margins(asked_rows(release, "validation", info["reports"])["text"].to_pylist())
    run = Run.start(out, info, overwrite=True)
    validation = model.calibrate_margins(margins, _validation_gold(run, release))
    task = Task.of_release(release)
    store_model(run, release, task, model.save)
    run.add_time("train", time.perf_counter() - started)
    _predict_linear(run, release, task, model, {"validation": validation})
    return run


def _predict_linear(run: Run, release: Release, task: Task, model: LinearModel, known: dict[str, np.ndarray]) -> None:
    started = time.perf_counter()
    missing = set(PREDICTED_SPLITS) - set(known)
    scores = known | {split: model.scores(_texts(run, release, split)) for split in missing}
    run.add_time("predict", time.perf_counter() - started)
    finish_run(run, classifier_outputs(run, release, task, scores, THRESHOLDS))


def predict_baseline(run: Run, release: Release) -> None:
    """Finishes a run whose folder already has the trained model."""
    if run.info["model"] == STACK:
        _predict_stack(run, release, StackModel.load(run.model_folder))
    else:
        _predict_linear(run, release, Task.load(run.model_folder), LinearModel.load(run.model_folder), {})
