"""How a fine-tuned model predicts. A run stores one of these records as `prediction` in its run.json."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TypeVar

import msgspec

from made_core.errors import InputError
from made_core.stored import as_typed
from made_runs.run import Run
from made_runs.run_files import INFO

from .arguments import DecodingArguments, DropoutArguments, FineTuneArguments, require_signal

# The flags with which predict.py changes a run's way of predicting.
PREDICTION_FLAGS = tuple(field.name for form in (DecodingArguments, DropoutArguments) for field in fields(form))


class ClassifierSettings(msgspec.Struct, kw_only=True):
    """The fields are named as the flags of disc_ft.py are."""

    max_length: int
    thresholds: str = "shared"
    signal: str = "auto"
    dropout_samples: int = DropoutArguments.dropout_samples
    dropout_samples_rate: float = DropoutArguments.dropout_samples_rate


class GeneratorSettings(msgspec.Struct, kw_only=True):
    """The fields are named as the flags of gen_ft.py are."""

    max_length: int
    seed: int = 0
    max_new_tokens: int = DecodingArguments.max_new_tokens
    top_logprobs: int = DecodingArguments.top_logprobs
    num_samples: int = DecodingArguments.num_samples
    constrained: bool = DecodingArguments.constrained
    signal: str = "auto"
    shortlist: int = DecodingArguments.shortlist
    # Samples follow from a report's text and not from its key, so that `predict(texts)` gives what the run stored.
    seed_by_text: bool = True


PredictionSettings = ClassifierSettings | GeneratorSettings
Form = TypeVar("Form", ClassifierSettings, GeneratorSettings)


def settings_of(options: FineTuneArguments, form: type[Form], **settled: int) -> Form:
    """Returns those of a script's options that are for predicting, with the values that training has `settled`."""
    return msgspec.convert(vars(options) | settled, form)


def stored_settings(run: Run) -> PredictionSettings:
    """Returns the settings of a fine-tuned run that has its model."""
    if run.metadata.kind == "generative":
        return as_typed(run.metadata.prediction, GeneratorSettings, run.folder / INFO)
    return as_typed(run.metadata.prediction, ClassifierSettings, run.folder / INFO)


def changed_prediction(run: Run, changes: Mapping[str, object]) -> dict[str, object]:
    """Returns `prediction` for a new run with the model of `run`. `changes` has some of `PREDICTION_FLAGS`."""
    prediction = run.metadata.prediction
    if prediction:
        prediction = msgspec.structs.asdict(stored_settings(run))
    if unknown := set(changes) - set(prediction):
        name = min(unknown)
        meant_for = "fine-tuned classifiers" if name in DropoutArguments.__dataclass_fields__ else "generative runs"
        raise InputError(f"--{name} is for {meant_for}, and {run.folder} is {run.metadata.paradigm}.")
    if "shortlist" in changes:
        if prediction["shortlist"]:
            raise InputError(f"{run.folder} has thresholds for its own shortlist. Give the run that wrote its labels.")
        prediction["signal"] = "auto"  # a scorer has other signals than a writer
    if "seed_by_text" in prediction:
        prediction["seed_by_text"] = True
    prediction = {**prediction, **changes}
    if prediction:
        gives_scores = run.metadata.kind == "discriminative" or bool(prediction["shortlist"])
        require_signal(
            prediction["signal"], gives_scores=gives_scores, has_dropout=bool(prediction.get("dropout_samples"))
        )
    return prediction
