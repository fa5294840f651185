"""What a command asks for: the paradigm's defaults, then a recipe, then the flags."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.storage.release import Release
from made_runs.metadata import RunMetadata
from made_runs.run import Run
from made_runs.run_files import INFO
from made_training.options.parser import fine_tuning_parser
from made_training.options.recipe_files import RECIPES, find_recipe

from ..launch.hardware import trainer_defaults
from ..models import tiny
from ..models.pretrained import is_available


@dataclass(frozen=True)
class Request:
    """Settings stay a dict until all are settled, since making the trainer's arguments connects the processes.

    Attributes:
        values: Every setting that was given, by its flag's name. It may be any of TRL's or of the trainer's.
        flags: Those of them that the command line gave.
    """

    paradigm: str
    values: dict[str, Any]
    flags: dict[str, Any]

    @classmethod
    def read(cls, paradigm: str, flags: dict[str, Any], recipe: str | None) -> Self:
        parser = fine_tuning_parser(paradigm)
        values = parser.file(RECIPES / paradigm / "defaults.yaml")
        name = Path(flags.get("model_name_or_path", "run")).name
        if recipe:
            path = find_recipe(paradigm, recipe)
            values |= parser.file(path)
            name = path.stem
        values = {"output_dir": f"runs/{paradigm}-{name}"} | values | flags
        if not values.get("model_name_or_path"):
            raise InputError(f"{recipe} names no model. Add model_name_or_path to it, or give --model_name_or_path.")
        if values.get("load_in_4bit") or values.get("load_in_8bit"):
            values["use_peft"] = True  # quantized weights cannot be trained themselves
        request = cls(
            paradigm, trainer_defaults(values.get("use_cpu", False), values.get("fp16", False)) | values, flags
        )
        request._require_supported()
        return request

    def _require_supported(self) -> None:
        values = self.values
        if (values.get("max_length") or 0) < 0:
            raise InputError(f"max_length is {values['max_length']}. It must be 8 or more.")
        if values.get("padding_free"):
            raise InputError("Leave out padding_free: where the GPU allows it, batches have no padding by default.")
        for key in ("packing", "auto_find_batch_size"):
            if values.get(key):
                raise InputError(
                    f"{key} is not supported: batches are grouped by length, at a fixed size. Leave it out."
                )
        if values.get("label_tokens") and values.get("use_peft"):
            raise InputError("label_tokens trains new embeddings, which LoRA leaves frozen. Give --label_tokens false.")

    def __or__(self, changes: dict[str, Any]) -> Self:
        """Returns the request with other values for some settings."""
        return replace(self, values=self.values | changes)

    @property
    def folder(self) -> Path:
        return Path(self.values["output_dir"])

    def started_run(self) -> RunMetadata | None:
        """Returns the record of the run that is in the output folder, unless it is to be replaced."""
        if self.values.get("overwrite") or not (self.folder / INFO).is_file():
            return None
        return Run(self.folder).metadata

    def as_trial(self, release: Release) -> "Request":
        """Says that this request for the `trial` recipe is one. Without the Hub, it takes a tiny random model."""
        request = self
        if not is_available(name := self.values["model_name_or_path"]):
            log.warning(f"The Hub cannot be reached for {name}: training a tiny model from scratch.")
            model = {"model_name_or_path": str(tiny.cached_model(self.paradigm, release))}
            request = self.read(self.paradigm, model | self.flags, "scratch")
        log.info(
            f"This is a small trial: {Path(request.values['model_name_or_path']).name} on at most "
            f"{request.values['max_train_samples']:,} training reports. For real work give a recipe, such as "
            "--config ettin-1b on a GPU, or --config cpu."
        )
        return request
