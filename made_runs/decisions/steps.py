"""A step changes a model's outputs, and is fitted on validation: calibration is one, and a decision is another.

A run lists its steps in `run.json`, and keeps each one's numbers in `model/NAME.json`. `load_model` applies them.
"""

import pkgutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, write_json
from made_core.progress import progress
from made_core.stored import as_typed, naming_damage, read_versioned

from ..model import BatchModel, Outputs, WrappedModel
from ..predictions import Prediction
from ..run import Run
from ..task import Task
from ..thresholds import folds
from ..writer import RunOutputs, finish_run, gold_matrix

FORMAT_VERSION = 1
MIN_REPORTS = 20
# Each step's dataclass, by the name that a run lists.
STEPS = {
    "calibration": "made_runs.decisions.calibrator:Calibrator",
    "decision": "made_runs.decisions.label_sets:LabelSetRule",
}


class Step(Protocol):
    def apply(self, outputs: Outputs, task: Task) -> Outputs:
        """Returns the changed outputs. A report's result does not depend on the other reports."""
        ...


def load_step(run: Run, name: str) -> Any:
    """Reads one of the run's steps."""
    if name not in STEPS:
        raise InputError(f"{run.folder} has the step {name!r}, which this MADE lacks. Upgrade MADE.")
    path = run.model_file(f"{name}.json")
    return as_typed(read_versioned(path, FORMAT_VERSION), pkgutil.resolve_name(STEPS[name]), path)


class ModelOfRun(WrappedModel):
    """A model with all that its run puts on top of it: a classifier's signals, and then the run's steps."""

    def __init__(self, model: BatchModel, run: Run) -> None:
        super().__init__(model, self._finished)
        self.run = run
        self.metadata = run.metadata
        self.steps: dict[str, Step] = {name: load_step(run, name) for name in self.metadata.steps}
        self.gives_probabilities = model.gives_probabilities or self.metadata.calibrated

    def _finished(self, outputs: Outputs) -> Outputs:
        if self.metadata.classifier_signals:
            outputs = outputs.with_classifier_signals(self.metadata.signal)
        for name, step in self.steps.items():
            with naming_damage(self.run.model_folder / f"{name}.json"):
                outputs = step.apply(outputs, self.task)
        return outputs


def with_steps(model: BatchModel, run: Run) -> BatchModel:
    """Returns the model as its run uses it. One that has its steps already is left as it is."""
    metadata = run.metadata
    if isinstance(model, ModelOfRun) or not (metadata.steps or metadata.classifier_signals):
        return model
    return ModelOfRun(model, run)


def stored_outputs(run: Run, labels: Sequence[str], split: str) -> tuple[Outputs, dict[int, list[str]]]:
    """Reads one split of a run back as its model gave it.

    Args:
        run: A finished run.
        labels: Its labels.
        split: "validation" or "test".

    Returns:
        The outputs, and for validation the gold labels by key.
    """
    is_dense = run.validation_scores(len(labels)) is not None
    validation_rows = run.validation_rows()
    gold: dict[int, list[str]] = {}
    if split == "validation":
        predictions, gold = run.validation(labels)
    else:
        predictions = run.predictions(split, labels)
    rows = predictions.rows
    scores = predictions.scores.matrix
    generations = list(run.generations(split)) if run.has_generations(split) else None
    if is_dense:
        # Beside dense scores, a model's row has an uncertainty only if that is its expected error.
        has_errors = any(row.uncertainty is not None for row in validation_rows)
        rows = [
            Prediction(
                row.idx, row.predictions, uncertainty=row.uncertainty if has_errors else None, signals=row.signals
            )
            for row in rows
        ]
        outputs = Outputs(labels, rows, scores.astype(np.float32), generations)
    else:
        rows = [_with_scores(row, labels, of_row) for row, of_row in zip(rows, scores, strict=True)]
        outputs = Outputs(labels, rows, generations=generations)
    return outputs, gold


def _with_scores(row: Prediction, labels: Sequence[str], scores: np.ndarray) -> Prediction:
    by_code = {labels[column]: float(scores[column]) for column in np.flatnonzero(~np.isnan(scores)).tolist()}
    return msgspec.structs.replace(row, scores=by_code or None)


def require_validation(source: StrPath, n_reports: int, purpose: str) -> None:
    if n_reports < MIN_REPORTS:
        raise InputError(
            f"{source} has {n_reports} validation predictions, and {purpose} needs {MIN_REPORTS} or more. "
            "Predict again with a larger --max_validation_samples."
        )


def cross_fitted(predict: Callable[[np.ndarray], Outputs], n_reports: int, n_folds: int) -> Outputs:
    """Joins out-of-fold outputs.

    Args:
        predict: Takes a mask of held-out reports, fits on the others, and returns dense outputs for the held-out ones.
        n_reports: How many there are in all.
        n_folds: Each fold is a stretch of the reports.
    """
    parts = [predict(held) for held in progress(list(folds(n_reports, n_folds)), "Cross-fitting", unit="fold")]
    rows = [row for part in parts for row in part.rows]
    return Outputs(parts[0].labels, rows, np.concatenate([part.score_matrix() for part in parts]))


def write_with_step(
    source: Run,
    out: StrPath,
    name: str,
    fit: Callable[[Outputs, np.ndarray, Task], Step],
    changes: Mapping[str, Any],
    *,
    n_folds: int,
    overwrite: bool,
    for_test: Callable[[Any, Outputs, Task], Step] | None = None,
) -> Run:
    """Writes a copy of a run with one more step.

    Args:
        source: A finished run.
        out: The new run's folder.
        name: The step's row in `STEPS`.
        fit: Fits the step on some outputs, their gold labels as a matrix, and the task.
        changes: For `run.json`, and for its settings.
        n_folds: For the validation outputs, which are stored cross-fitted.
        overwrite: Replace another run in `out`.
        for_test: Takes the fitted step, the test outputs and the task, and returns the step to use and to store.
    """
    started = time.perf_counter()
    source.require_outside(Path(out))
    task = source.task()
    validation, references = stored_outputs(source, task.labels, "validation")
    require_validation(source.folder, len(references), f"a {name}")
    steps = {"steps": [*source.metadata.steps, name]}
    settings = source.info["settings"] | changes
    info = source.info | dict(changes) | steps | {"finished": False, "signal": None, "settings": settings}

    with Run.reserve(out, info, overwrite=overwrite):
        source.model_files()  # so that damage is found before the output is touched
        gold = gold_matrix(references, task.labels)
        test, _ = stored_outputs(source, task.labels, "test")
        step = fit(validation, gold, task)
        if for_test:
            step = for_test(step, test, task)

        def out_of_fold(held: np.ndarray) -> Outputs:
            return fit(validation.take(~held), gold[~held], task).apply(validation.take(held), task)

        held_out = replace(cross_fitted(out_of_fold, len(gold), n_folds), generations=validation.generations)
        test = step.apply(test, task)

        run = Run.start(out, info, overwrite=True)
        run.take_model(source)
        write_json(run.model_folder / f"{name}.json", {"format_version": FORMAT_VERSION, **msgspec.to_builtins(step)})
        run.add_time(name, time.perf_counter() - started)
        finish_run(run, RunOutputs(held_out, references, test))
    return run
