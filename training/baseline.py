"""Trains the CPU model on a release and writes its run."""

import time

import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.files import StrPath
from made_dataset.release import Release
from made_runs.classifier import write_classifier_predictions
from made_runs.run import PREDICTED_SPLITS, Run, describe, reports_asked
from made_runs.task import Task

from .linear import PENALTY, LinearModel

THRESHOLDS = "shared"


def train_baseline(
    release: Release,
    out: StrPath = "runs/baseline",
    *,
    max_eval_samples: int | None = None,
    max_validation_samples: int | None = None,
    overwrite: bool = False,
) -> Run:
    asked = reports_asked(release, max_eval_samples, max_validation_samples)
    info = describe(release, "baseline", "linear", {"penalty": PENALTY, "thresholds": THRESHOLDS}, 0, asked)
    Run.is_resumable(out, info, overwrite=overwrite)

    started = time.perf_counter()
    task, train = Task.of_release(release), release.table("train", ["text", "labels"]).to_pydict()
    model = LinearModel.fit(train["text"], multi_hot(train["labels"], task.labels))
    # Only now, so that a kill during training costs no finished run.
    run = Run.start(out, info, overwrite=True)
    validation = run.asked(release, "validation").to_pydict()
    gold = multi_hot(validation["labels"], task.labels).astype(bool).toarray()
    validation_scores = model.calibrate(validation["text"], gold)
    model.save(run.model_folder)
    run.add_time("train", time.perf_counter() - started)
    _predict(run, release, task, model, {"validation": validation_scores})
    return run


def predict_baseline(run: Run, release: Release) -> None:
    """Finishes a run whose folder already has the trained model."""
    _predict(run, release, Task.load(run.model_folder), LinearModel.load(run.model_folder), {})


def _predict(run: Run, release: Release, task: Task, model: LinearModel, known: dict[str, np.ndarray]) -> None:
    started, missing = time.perf_counter(), set(PREDICTED_SPLITS) - set(known)
    scores = known | {split: model.scores(run.asked(release, split)["text"].to_pylist()) for split in missing}
    write_classifier_predictions(run, release, task, scores, THRESHOLDS)
    run.add_time("predict", time.perf_counter() - started)
    run.update(finished=True)
