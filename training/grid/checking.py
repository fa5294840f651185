"""Refuses, before any run starts, the settings that a cell's own program would refuse."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import msgspec

from made_dataset.errors import InputError
from made_dataset.extras import MODULES
from made_runs.run import require_caps

from ..options.recipe_files import require_baseline_settings


class _BaselineFlags(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    embedder: str | None = None
    max_eval_samples: int | None = None
    max_validation_samples: int | None = None


def check_baseline(flags: dict[str, Any], seed: int) -> None:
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
    from ..options.checks import check_arguments

    check_arguments(paradigm, argv)
