"""Refuses, before any run starts, the settings that a cell's own program would refuse."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import msgspec

from made_core.errors import InputError
from made_core.extras import MODULES
from made_runs.evaluation.metrics import METRICS
from made_runs.metadata import require_caps

from ..options.recipe_files import require_baseline_settings


class _BaselineFlags(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    embedder: str | None = None
    phrases: str | None = None
    max_eval_samples: int | None = None
    max_validation_samples: int | None = None


def check_baseline(flags: Mapping[str, object], seed: int) -> None:
    try:
        given = msgspec.convert(flags, _BaselineFlags, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. The CPU models take {', '.join(_BaselineFlags.__struct_fields__)}.") from None
    require_baseline_settings(given.model, given.embedder, seed)
    require_caps(given.max_eval_samples, given.max_validation_samples)


def check_script(paradigm: str, argv: Sequence[str]) -> None:
    """Parses a script's flags and recipe as the script will. A machine that lacks its libraries cannot tell."""
    if not all(map(find_spec, ("transformers",) if paradigm == "prompting" else MODULES["train"])):
        return
    from .script_arguments import check_arguments

    check_arguments(paradigm, argv)


def check_sweep(metric: str, swept: Mapping[str, object], settings: Mapping[str, object]) -> None:
    """Refuses a candidate that could not be judged fairly on validation, or that would show its test scores."""
    if metric not in METRICS:
        raise InputError(f"There is no metric {metric!r} to choose by. Give one of: {', '.join(METRICS)}.")
    if caps := {"max_eval_samples", "max_validation_samples"} & set(swept):
        raise InputError(f"Candidates must predict the same reports. Take {min(caps)} out of `sweep`.")
    if str(settings.get("max_validation_samples")) == "0":
        raise InputError("A sweep chooses on validation, and max_validation_samples is 0. Raise it.")
    if settings.get("push_to_hub"):
        raise InputError("push_to_hub would publish every candidate's test scores. Use `made publish` on the chosen.")
