"""A step changes a model's outputs, and is fitted on validation: calibration is one, a rule for label sets another.

A run lists its steps in `run.json`, and keeps each one's numbers in `model/NAME.json`. `load_model` applies them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.files import StrPath, copy_file, write_json
from made_core.stored import as_typed, naming_damage, read_versioned
from made_core.user_code import UserCode

from ..model import BatchModel, Outputs
from ..predictions import Prediction
from ..run import Run
from ..run_files import signal_code_name
from ..signals import OwnSignal
from ..task import Task
from ..thresholds import cross_fitted
from ..writer import RunOutputs, RunWriter, gold_matrix
from .calibrator import Calibrator
from .label_sets import LabelSetRule

FORMAT_VERSION = 2  # the first had neither `extra_signals` in a calibrator, nor the aim `bucket-recall`
MIN_REPORTS = 20
CALIBRATION = "calibration"
LABEL_SETS = "decision"


class Step(Protocol):
    def apply(self, outputs: Outputs, task: Task) -> Outputs:
        """Returns the changed outputs. A report's result does not depend on the other reports."""
        ...


SomeStep = TypeVar("SomeStep", bound=Step)

# Each step's dataclass, by the name that a run lists.
STEPS: dict[str, type[Step]] = {CALIBRATION: Calibrator, LABEL_SETS: LabelSetRule}


def load_step(run: Run, name: str, form: type[SomeStep]) -> SomeStep:
    """Reads one of the run's steps."""
    path = run.model_file(f"{name}.json")
    return as_typed(read_versioned(path, FORMAT_VERSION), form, path)


def require_trusted_signals(run: Run, trust_code: bool) -> None:
    """Refuses a run whose calibration would execute code that the user has not asked for."""
    if run.metadata.own_signals and not trust_code:
        files = [str(run.model_folder / signal_code_name(number)) for number in range(len(run.metadata.own_signals))]
        raise InputError(
            f"{run.folder} is calibrated with a signal of its own, so coding a report runs the code in "
            f"{' and '.join(files)}. Read that code. If you trust it, add --trust-code (trust_code=True in Python)."
        )


def _stored_signal(run: Run, number: int, name: str) -> OwnSignal:
    path = run.model_file(signal_code_name(number))
    return OwnSignal(name, UserCode(path, name.rpartition(":")[2], path.read_bytes()))


class ModelOfRun(BatchModel):
    """A model with all that its run puts on top of it: a classifier's signals, and then the run's steps."""

    def __init__(self, model: BatchModel, run: Run, trust_code: bool) -> None:
        super().__init__(model.task)
        metadata = run.metadata
        require_trusted_signals(run, trust_code)
        if unknown := set(metadata.steps) - set(STEPS):
            raise InputError(f"{run.folder} has the step {min(unknown)!r}, which this MADE lacks. Upgrade MADE.")
        self.model = model
        self.run = run
        self.steps = {name: load_step(run, name, STEPS[name]) for name in metadata.steps}
        self.own_signals = [_stored_signal(run, number, name) for number, name in enumerate(metadata.own_signals)]
        self.description = model.description
        self.batch_size = model.batch_size
        self.gives_probabilities = model.gives_probabilities or metadata.calibrated

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        outputs = self.model.outputs(keys, texts)
        if self.run.metadata.classifier_signals:
            outputs = outputs.with_classifier_signals(self.run.metadata.signal)
        for name, step in self.steps.items():
            if name == CALIBRATION:
                outputs = outputs.with_own_signals(self.own_signals)
            with naming_damage(self.run.model_folder / f"{name}.json"):
                outputs = step.apply(outputs, self.task)
        return outputs


def with_steps(model: BatchModel, run: Run, trust_code: bool = False) -> BatchModel:
    """Returns the model as its run uses it. One that has its steps already is left as it is."""
    metadata = run.metadata
    if isinstance(model, ModelOfRun) or not (metadata.steps or metadata.classifier_signals):
        return model
    return ModelOfRun(model, run, trust_code)


def stored_outputs(run: Run, labels: Sequence[str], split: str) -> tuple[Outputs, dict[int, list[str]]]:
    """Reads "validation" or "test" back as the run's model gave it, and for validation the gold labels by key."""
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


def write_with_step(
    source: Run,
    out: StrPath,
    name: str,
    fit: Callable[[Outputs, np.ndarray, Task], SomeStep],
    changes: Mapping[str, object],
    *,
    n_folds: int,
    overwrite: bool,
    for_test: Callable[[SomeStep, Outputs, Task], SomeStep] | None = None,
    own_signals: Sequence[OwnSignal] = (),
) -> Run:
    """Writes a copy of a run with one more step.

    Args:
        source: A finished run.
        out: The new run's folder.
        name: The step's row in `STEPS`.
        fit: Fits the step on some outputs, their gold labels as a matrix, and the task.
        changes: Fields of the new run's record, which also become its settings.
        n_folds: For the validation outputs, which are stored cross-fitted.
        overwrite: Replace another run in `out`.
        for_test: Takes the fitted step, the test outputs and the task, and returns the step to use and to store.
        own_signals: They are added to the rows before the step sees them, and the run keeps their files.
    """
    source.require_outside(Path(out))
    task = source.task()
    validation, references = stored_outputs(source, task.labels, "validation")
    require_validation(source.folder, len(references), f"a {name}")
    metadata = msgspec.structs.replace(source.metadata, **changes, finished=False, name=None, signal=None)
    metadata.steps = [*metadata.steps, name]
    metadata.settings = metadata.settings | dict(changes)
    if own_signals:
        metadata.own_signals = [signal.name for signal in own_signals]
        metadata.settings["own_signals"] = {signal.name: signal.code.sha256 for signal in own_signals}

    with RunWriter(out, metadata, overwrite=overwrite) as writer:
        model_files = source.model_files()  # so that damage is found before the output is touched
        gold = gold_matrix(references, task.labels)
        validation = validation.with_own_signals(own_signals)
        test = stored_outputs(source, task.labels, "test")[0].with_own_signals(own_signals)
        step = fit(validation, gold, task)
        if for_test:
            step = for_test(step, test, task)

        def out_of_fold(held: np.ndarray) -> Outputs:
            return fit(validation.take(~held), gold[~held], task).apply(validation.take(held), task)

        def save_model(folder: Path) -> None:
            for file, path in model_files.items():
                copy_file(path, folder / file)
            for number, signal in enumerate(own_signals):
                (folder / signal_code_name(number)).write_bytes(signal.code.source)
            write_json(folder / f"{name}.json", {"format_version": FORMAT_VERSION, **msgspec.to_builtins(step)})

        held_out = cross_fitted(out_of_fold, Outputs.concatenate, len(gold), n_folds)
        held_out = replace(held_out, generations=validation.generations)
        return writer.write(RunOutputs(held_out, references, step.apply(test, task)), save_model, timed_as=name)
