"""The kinds of model, a row each, and `load_model`. What needs PyTorch is imported only when such a run is loaded."""

import pkgutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import StrPath
from made_runs.decisions.steps import require_trusted_signals, with_steps
from made_runs.metadata import EXTERNAL
from made_runs.model import BatchModel, Model, as_batch_model
from made_runs.run import Run

from .options.user_code import require_trust


@dataclass(frozen=True)
class LoadOptions:
    """What a model may need from outside its run's folder."""

    dataset: StrPath | None = None  # for a prompted run's examples
    base_url: str | None = None
    allow_remote: bool = False
    answers: Path | None = None  # where a prompted model's replies are stored
    trust_code: bool = False  # a run with the user's own model class or signal holds its file
    held_out: Collection[int] = ()  # the keys of training reports that a prompted model may not learn from


@dataclass(frozen=True)
class Kind:
    """Functions are named as `module:function`."""

    load: str  # takes a `Run` and `LoadOptions`, and returns a `Model`
    extra: str | None = None  # the libraries that it needs
    # Takes a `Run` that has its model, and its `Release`, and finishes the run. `predict.py` calls it.
    finish: str | None = None
    # If so, every process calls `finish`, also with a batch size, `use_cpu`, `cpu_threads` and `trust_code`.
    # The last to end gets True.
    is_distributed: bool = False
    rerun: str = "Make a new run with the code that made this one."  # what to do where there is no `finish`


KINDS = {
    "stack": Kind("made_training.cpu.stack.storage:load", finish="made_training.cpu.baseline:predict_baseline"),
    "linear": Kind("made_training.cpu.linear:load", finish="made_training.cpu.baseline:predict_baseline"),
    "discriminative": Kind(
        "made_training.neural.predict.model:load",
        extra="train",
        finish="made_training.neural.predict.prediction:predict_run",
        is_distributed=True,
    ),
    "generative": Kind(
        "made_training.neural.predict.model:load",
        extra="train",
        finish="made_training.neural.predict.prediction:predict_run",
        is_distributed=True,
    ),
    "ensemble": Kind(
        "made_training.ensemble:EnsembleModel", rerun="Predict with each of its members, and run made ensemble again."
    ),
    "prompted": Kind(
        "made_training.prompting.model:PromptedModel",
        rerun="Run few_shot.py again, with --release and --answers_file.",
    ),
}


def kind_of(run: Run) -> Kind:
    name = run.metadata.kind
    if name == EXTERNAL:
        raise InputError(
            f"{run.folder} holds predictions, and no model that MADE can load. To code new reports, give the model "
            "itself from Python: code_reports(run, ..., model=my_model)."
        )
    if name not in KINDS:
        raise InputError(f"{run.folder} holds a model of the kind {name!r}. This MADE loads: {', '.join(KINDS)}.")
    return KINDS[name]


def as_model_of(run: Run, model: Model, trust_code: bool = False) -> BatchModel:
    """Returns `model` with the run's signal and steps, such as its calibration, unless it has them already."""
    return with_steps(model if isinstance(model, BatchModel) else as_batch_model(model, run.task()), run, trust_code)


def load_with(run: Run, options: LoadOptions) -> BatchModel:
    run.require_finished()
    kind = kind_of(run)
    require_trust(run, options.trust_code)
    require_trusted_signals(run, options.trust_code)
    if kind.extra:
        require_extra(kind.extra, f"The model of {run.folder}")
    run.model_files()  # checks them
    return as_model_of(run, pkgutil.resolve_name(kind.load)(run, options), options.trust_code)


def load_model(
    run: StrPath | Run,
    *,
    dataset: StrPath | None = None,
    base_url: str | None = None,
    allow_remote: bool = False,
    trust_code: bool = False,
) -> BatchModel:
    """Loads the model of a finished run of any kind.

    Args:
        run: Its folder, or its repository on the Hub.
        dataset: Where a prompted run's examples are, if they moved.
        base_url: A served run's server, if it moved.
        allow_remote: Allow sending texts to that server. Without it, only stored answers are given.
        trust_code: Run the code that a run of `--model_class`, or of `made calibrate --signal`, holds.

    Returns:
        A model whose `predict(texts)` gives rows as the run wrote them.

    Examples:
        >>> [row] = load_model("runs/baseline").predict(["the pump stopped, and the patient felt dizzy"])
    """
    options = LoadOptions(dataset, base_url, allow_remote, trust_code=trust_code)
    return load_with(run if isinstance(run, Run) else Run(run), options)
