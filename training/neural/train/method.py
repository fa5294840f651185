"""What a run records of its method, so that the same command resumes it and another does not."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.user_code import UserCode, names_code
from made_runs.run import Run
from made_runs.run_files import INFO
from made_runs.signals import PAPERS
from made_training.options.arguments import LOSSES, DiscArguments

# These change how a run is carried out and not what comes of it, so a run resumes under other values.
_INCIDENTAL = (
    *("output_dir", "overwrite", "dataset", "release", "predict", "cpu_threads", "use_cpu", "model_name_or_path"),
    *("per_device_", "gradient_accumulation_steps", "activation_", "gradient_checkpointing", "dataloader_", "ddp_"),
    *("save_", "log", "report_to", "run_name", "disable_tqdm", "push_to_hub", "hub_", "resume_from_checkpoint"),
    *("dry_run", "plan_"),
)
# Version 0.1.0 lacked these and behaved as their defaults do. A default is not recorded, so its runs stay the same.
_ADDED = ("head", "loss", "label_weighting", "term_learning_rate", "model_class", "early_stopping_patience")


@dataclass(frozen=True)
class MethodCode:
    """The user's files that the settings name."""

    loss: UserCode | None = None
    model_class: UserCode | None = None

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> "MethodCode":
        """Reads the files, and runs nothing."""
        loss = values.get("loss", DiscArguments.loss)
        model_class = values.get("model_class")
        if loss not in LOSSES and not names_code(str(loss)):
            raise InputError(f"There is no loss {loss!r}. Give {', '.join(LOSSES)}, or your own as file.py:function.")
        if model_class and values.get("head", DiscArguments.head) != DiscArguments.head:
            raise InputError("--model_class brings a head of its own. Leave it out, or give --head pooled.")
        return cls(
            loss=None if loss in LOSSES else UserCode.read(loss, "--loss"),
            model_class=UserCode.read(model_class, "--model_class") if model_class else None,
        )


def _started_without_signal(folder: Path) -> bool:
    """Whether `folder` holds a classifier of version 0.1.0, which had only the paper's signal."""
    if not (folder / INFO).is_file():
        return False
    metadata = Run(folder).metadata
    return metadata.paradigm == "discriminative" and "signal" not in metadata.settings


def recorded_settings(options: Any, values: Mapping[str, Any], code: MethodCode) -> dict[str, Any]:
    """Returns the `settings` of run.json.

    Args:
        options: The script's own arguments, which are recorded with their defaults.
        values: All that the recipe and the flags gave.
        code: Recorded by name and hash, so that an edited file makes another run.
    """
    settings = {}
    for key, value in (vars(options) | dict(values)).items():
        is_new_default = key in _ADDED and value == getattr(DiscArguments, key)
        if not (key.startswith(_INCIDENTAL) or is_new_default):
            settings[key] = value.value if isinstance(value, enum.Enum) else value
    for key, file in vars(code).items():
        if file:
            settings[key] = str(file)
            settings[f"{key}_sha256"] = file.sha256
    may_continue = isinstance(options, DiscArguments) and not options.overwrite
    if may_continue and values.get("signal", PAPERS) == PAPERS and _started_without_signal(Path(values["output_dir"])):
        del settings["signal"]
    return dict(sorted(settings.items()))
