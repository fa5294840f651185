"""Writes a calibrated copy of a run. It is fitted on validation, and changes no prediction."""

import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.errors import InputError
from made_dataset.files import StrPath, share_or_copy, write_json
from made_dataset.progress import progress
from made_dataset.stored import as_typed, read_versioned

from ..classifier import calibrated_prediction, dense_scores, write_validation_scores
from ..generations import generations_file
from ..predictions import Prediction, Predictions, write_predictions
from ..run import PREDICTED_SPLITS, Run
from ..task import Task
from .calibrator import Calibrator, Evidence
from .thresholds import folds

FORMAT_VERSION = 1
NAME = "calibration.json"
MIN_REPORTS = 20
FOLDS = 3


def _evidence(run: Run, split: str, predictions: Predictions) -> Evidence:
    saved = run.generations(split) if run.has_generations(split) else ()
    samples = {generation.idx: generation.samples for generation in saved}
    return Evidence(predictions.rows, predictions.scores.matrix, [samples.get(row.idx, []) for row in predictions.rows])


def load_calibrator(run: Run) -> Calibrator:
    path = run.model_file(NAME)
    return as_typed(read_versioned(path, FORMAT_VERSION), Calibrator, path)


def calibrate(source: StrPath, out: StrPath, *, overwrite: bool = False) -> Run:
    """In the new run every label has a probability, and a report's uncertainty is its expected error."""
    old = Run(source)
    old.require_finished()
    if old.info.get("calibrated"):
        raise InputError(f"{source} is calibrated already. Calibrate the run that it was made from.")
    old.require_outside(Path(out))
    task = old.task()
    predictions, references = old.validation(task.labels)
    if len(references) < MIN_REPORTS:
        raise InputError(
            f"{source} has {len(references)} validation predictions, and calibration needs {MIN_REPORTS} or more. "
            "Predict again with a larger --max_validation_samples."
        )
    info = old.info | {
        "finished": False,
        "calibrated": True,
        "signal": None,
        "settings": old.info["settings"] | {"calibrated": True},
    }
    with Run.reserve(Path(out), info, overwrite=overwrite):
        return _write_calibrated(old, Path(out), info, task, predictions, references)


def _write_calibrated(
    old: Run, out: Path, info: dict, task: Task, predictions: Predictions, references: dict[int, list[str]]
) -> Run:
    started = time.perf_counter()
    old.model_files()  # so that damage is found before the output is touched
    validation, gold = (
        _evidence(old, "validation", predictions),
        multi_hot(references.values(), task.labels).toarray() > 0,
    )
    held_scores, held_errors = np.empty(gold.shape, dtype=np.float32), np.empty(len(gold))
    for held in progress(list(folds(len(gold), FOLDS)), "Calibrating", unit="fold"):
        held_scores[held], held_errors[held] = Calibrator.fit(validation[~held], gold[~held], task)(
            validation[held], task
        )
    calibrator = Calibrator.fit(validation, gold, task)
    test = _evidence(old, "test", old.predictions("test", task.labels))
    scores, errors = calibrator(test, task)

    run = Run.start(out, info, overwrite=True)
    run.take_model(old)
    write_json(run.model_folder / NAME, {"format_version": FORMAT_VERSION, **asdict(calibrator)})
    for split in filter(old.has_generations, PREDICTED_SPLITS):
        generations_file(run.folder, split).parent.mkdir(exist_ok=True)
        share_or_copy(generations_file(old.folder, split), generations_file(run.folder, split))
    write_validation_scores(run, held_scores)
    rows = (
        Prediction(row.idx, row.predictions, uncertainty=error, signals=row.signals, labels=references[row.idx])
        for row, error in zip(validation.rows, held_errors.tolist(), strict=True)
    )
    write_predictions(run.predictions_file("validation"), rows)
    dense = (dense_scores(task.labels, own) for own in scores)
    write_predictions(run.predictions_file("test"), map(calibrated_prediction, test.rows, dense, errors.tolist()))
    run.add_time("calibrate", time.perf_counter() - started)
    run.update(finished=True)
    return run
