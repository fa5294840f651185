"""Writes a calibrated copy of a run. It is fitted on validation, and changes no prediction."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from made_dataset.errors import InputError
from made_dataset.files import StrPath, write_json
from made_dataset.progress import progress
from made_dataset.stored import as_typed, read_versioned

from ..model import BatchModel, Outputs
from ..predictions import Prediction, Predictions
from ..run import Run
from ..task import Task
from ..writer import RunOutputs, finish_run, gold_matrix
from .calibrator import Calibrator, Evidence
from .thresholds import folds

FORMAT_VERSION = 1
NAME = "calibration.json"
MIN_REPORTS = 20
FOLDS = 3


def load_calibrator(run: Run) -> Calibrator:
    path = run.model_file(NAME)
    return as_typed(read_versioned(path, FORMAT_VERSION), Calibrator, path)


def _calibrated(raw: Outputs, scores: np.ndarray, errors: np.ndarray) -> Outputs:
    rows = [
        Prediction(row.idx, row.predictions, uncertainty=error, signals=row.signals)
        for row, error in zip(raw.rows, errors.tolist(), strict=True)
    ]
    return replace(raw, rows=rows, dense=scores)


class CalibratedModel(BatchModel):
    """Any model, with the calibrator of its calibrated run."""

    gives_probabilities = True

    def __init__(self, model: BatchModel, calibrator: Calibrator) -> None:
        super().__init__(model.task)
        self.model = model
        self.calibrator = calibrator
        self.description = model.description
        self.batch_size = model.batch_size

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        raw = self.model.outputs(keys, texts)
        evidence = Evidence(raw.rows, raw.for_scoring().scores.matrix, raw.samples())
        return _calibrated(raw, *self.calibrator(evidence, self.task))


def _stored(run: Run, split: str, predictions: Predictions) -> tuple[Outputs, Evidence]:
    generations = list(run.generations(split)) if run.has_generations(split) else None
    outputs = Outputs(predictions.labels, predictions.rows, generations=generations)
    return outputs, Evidence(predictions.rows, predictions.scores.matrix, outputs.samples())


def _cross_fitted(evidence: Evidence, gold: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    scores = np.empty(gold.shape, dtype=np.float32)
    errors = np.empty(len(gold))
    for held in progress(list(folds(len(gold), FOLDS)), "Calibrating", unit="fold"):
        calibrator = Calibrator.fit(evidence[~held], gold[~held], task)
        scores[held], errors[held] = calibrator(evidence[held], task)
    return scores, errors


def calibrate(source: StrPath, out: StrPath, *, overwrite: bool = False) -> Run:
    """Writes a run in which every label has a probability, and a report's uncertainty is its expected error.

    Args:
        source: A run of any kind, with 20 or more validation reports.
        out: The new run's folder.
        overwrite: Replace another run there.

    Returns:
        The new run.

    Example:
        >>> calibrate("runs/mine", "runs/mine-calibrated")
    """
    started = time.perf_counter()
    old = Run(source)
    old.require_finished()
    if old.metadata.calibrated:
        raise InputError(f"{source} is calibrated already. Calibrate the run that it was made from.")
    old.require_outside(Path(out))
    task = old.task()
    predictions, references = old.validation(task.labels)
    if len(references) < MIN_REPORTS:
        raise InputError(
            f"{source} has {len(references)} validation predictions, and calibration needs {MIN_REPORTS} or more. "
            "Predict again with a larger --max_validation_samples."
        )
    settings = old.info["settings"] | {"calibrated": True}
    info = old.info | {"finished": False, "calibrated": True, "signal": None, "settings": settings}

    with Run.reserve(out, info, overwrite=overwrite):
        old.model_files()  # so that damage is found before the output is touched
        gold = gold_matrix(references, task.labels)
        raw_validation, validation_evidence = _stored(old, "validation", predictions)
        raw_test, test_evidence = _stored(old, "test", old.predictions("test", task.labels))
        calibrator = Calibrator.fit(validation_evidence, gold, task)
        validation = _calibrated(raw_validation, *_cross_fitted(validation_evidence, gold, task))
        test = _calibrated(raw_test, *calibrator(test_evidence, task))

        run = Run.start(out, info, overwrite=True)
        run.take_model(old)
        write_json(run.model_folder / NAME, {"format_version": FORMAT_VERSION, **asdict(calibrator)})
        run.add_time("calibrate", time.perf_counter() - started)
        finish_run(run, RunOutputs(validation, references, test))
    return run
