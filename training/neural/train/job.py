"""Everything that is settled, and can be refused, before a model loads."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from trl import ModelConfig

from made_core.errors import InputError
from made_core.hub import Destination
from made_core.progress import log
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release, load
from made_runs.run import Run
from made_runs.run_files import INFO
from made_runs.run_info import describe, reports_asked
from made_runs.task import Task
from made_training.options.parser import RECIPES, Parser, find_recipe
from made_training.options.ranks import Ranks

from ..launch.checks import check_launch, check_nodes
from ..launch.distributed import adapt_to_launch, is_distributed
from ..launch.hardware import suited_dtype, trainer_defaults, tune_cpu
from ..losses import user_loss
from ..models import tiny
from ..models.pretrained import commit_of, is_available
from ..planning import batch_plan
from .batch_sizes import batch_settings, planned_settings, print_plan
from .method import MethodCode, recorded_settings
from .steering import steering_settings

__all__ = ["Job", "batch_plan", "read_settings", "start_job", "wait_for_all"]

_TRIAL = (
    "This is a small trial: {model} on at most {reports:,} training reports. For real work give a recipe, such as "
    "--config ettin-1b on a GPU, or --config cpu."
)


@dataclass
class Job:
    """A fine-tuning's settings, data and run. As a context manager, it keeps other writers out of the run."""

    options: Any  # `DiscArguments` or `GenArguments`
    model: ModelConfig
    training: Any  # the trainer's arguments
    release: Release
    task: Task
    run: Run
    upload: Destination | None
    # Holds the first rank's lock on the run's folder, until it is closed.
    reservation: ExitStack = field(default_factory=ExitStack)
    code: MethodCode = field(default_factory=MethodCode)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.reservation.close()

    def datasets(self, examples: Callable[[dict[str, list[Any]]], Any]) -> dict[str, Any]:
        """Returns `train_dataset` and any `eval_dataset`. `examples` tokenizes reports, and adds the blank row."""
        table = self.release.table("train", ["idx", "text", "labels"])
        train = table.take(seeded_sample(table["idx"].to_numpy(), self.options.max_train_samples))
        datasets = {"train_dataset": examples(train.to_pydict())}
        if self.training.eval_strategy != "no":
            validation = examples(self.run.asked(self.release, "validation").to_pydict())
            datasets["eval_dataset"] = validation.select(range(len(validation) - 1))
        return datasets


def read_settings(paradigm: str, parser: Parser, flags: dict[str, Any], recipe: str | None) -> dict[str, Any]:
    """Returns the defaults, the recipe and the flags as one dict, with batch sizes that ignore the memory plan."""
    values = _given_settings(paradigm, parser, flags, recipe)
    return values | batch_settings(paradigm, values, flags, Ranks.of_environment().world)


def _given_settings(paradigm: str, parser: Parser, flags: dict[str, Any], recipe: str | None) -> dict[str, Any]:
    values = parser.file(RECIPES / paradigm / "defaults.yaml")
    name = Path(flags.get("model_name_or_path", "run")).name
    if recipe:
        path = find_recipe(paradigm, recipe)
        values |= parser.file(path)
        name = path.stem
    values = {"output_dir": f"runs/{paradigm}-{name}"} | values | flags
    if not values.get("model_name_or_path"):
        raise InputError(f"{recipe} names no model. Add model_name_or_path to it, or give --model_name_or_path.")
    if (values.get("max_length") or 0) < 0:
        raise InputError(f"max_length is {values['max_length']}. It must be 8 or more.")
    if values.get("padding_free"):
        raise InputError("Leave out padding_free: where the GPU allows it, batches have no padding by default.")
    for key in ("packing", "auto_find_batch_size"):
        if values.get(key):
            raise InputError(f"{key} is not supported: batches are grouped by length, at a fixed size. Leave it out.")
    if values.get("load_in_4bit") or values.get("load_in_8bit"):
        values["use_peft"] = True  # quantized weights cannot be trained themselves
    if values.get("label_tokens") and values.get("use_peft"):
        raise InputError("label_tokens trains new embeddings, which LoRA leaves frozen. Give --label_tokens false.")
    return trainer_defaults(values.get("use_cpu", False), values.get("fp16", False)) | values


def _trial_settings(paradigm: str, parser: Parser, flags: dict[str, Any], release: Release) -> dict[str, Any]:
    values = _given_settings(paradigm, parser, flags, "trial")
    if not is_available(values["model_name_or_path"]):
        log.warning(
            f"The Hub cannot be reached for {values['model_name_or_path']}: training a tiny model from scratch."
        )
        model = {"model_name_or_path": str(tiny.cached_model(paradigm, release))}
        values = _given_settings(paradigm, parser, model | flags, "scratch")
    log.info(_TRIAL.format(model=Path(values["model_name_or_path"]).name, reports=values["max_train_samples"]))
    return values


def _take_upload(values: dict[str, Any]) -> Destination | None:
    """Removes the upload from `values`. The trainer would upload checkpoints, and save the token with its arguments."""
    token = values.pop("hub_token", None)
    if not values.pop("push_to_hub", False):
        return None
    repo = values.get("hub_model_id") or Path(values["output_dir"]).resolve().name
    destination = Destination(repo, values.get("hub_private_repo") is not False, token=token)
    destination.require_ready()
    return destination


def _commit_started_from(values: Mapping[str, Any]) -> dict[str, str]:
    """Returns the `model_revision` of the run that these settings would resume. The Hub's model may have moved on."""
    folder = Path(values["output_dir"])
    if values.get("overwrite") or not (folder / INFO).is_file():
        return {}
    started = Run(folder).metadata
    is_same_model = started.model == values["model_name_or_path"]
    return {"model_revision": started.model_commit} if is_same_model and started.model_commit else {}


def start_job(paradigm: str, classes: Sequence[type], argv: Sequence[str] | None = None) -> Job | None:
    """Reads and checks the settings, plans the memory, and starts or resumes the run.

    Args:
        paradigm: `discriminative` or `generative`.
        classes: The dataclasses of the script's own arguments and of its trainer's.
        argv: The flags. By default, the command line's.

    Returns:
        The job, or None after --dry_run has printed its plan.
    """
    parser = Parser([classes[0], ModelConfig, classes[1]], description=sys.modules["__main__"].__doc__)
    flags = parser.flags(sys.argv[1:] if argv is None else argv)
    recipe = flags.pop("config", None)
    is_trial = not recipe and "model_name_or_path" not in flags
    values = _given_settings(paradigm, parser, flags, "trial" if is_trial else recipe)
    release = load(values.get("dataset", "made"), values.get("release"))
    if is_trial:
        values = _trial_settings(paradigm, parser, flags, release)
    code = MethodCode.read(values)
    steering = steering_settings(paradigm, values, release)
    if values.get("dry_run"):
        parser.instances(values | steering | batch_settings(paradigm, values, flags, 1) | {"push_to_hub": False})
        print_plan(paradigm, values | steering, flags, release)
        return None
    check_launch(values)
    # What follows from the machine or from an earlier start is not recorded as a setting, so it cannot bar a resume.
    derived = steering | suited_dtype(values, flags) | _commit_started_from(values)
    values |= planned_settings(paradigm, values | derived, flags, release)
    upload = _take_upload(values)
    folder = Path(values["output_dir"])
    options, model, training = parser.instances(values | derived | {"output_dir": str(folder / "checkpoints")})
    adapt_to_launch(model, training)
    if training.use_cpu:
        tune_cpu(options.cpu_threads)

    if code.loss:
        user_loss(code.loss, len(release.labels))  # before the folder is taken by a run that cannot train
    settings = recorded_settings(options, values, code)
    asked = reports_asked(release, options.max_eval_samples, options.max_validation_samples)
    info = describe(release, paradigm, model.model_name_or_path, settings, training.seed, asked)
    info["model_commit"] = commit_of(model.model_name_or_path, model.model_revision)
    Run.is_resumable(folder, info, overwrite=options.overwrite)  # so that every rank refuses another run's folder
    wait_for_all()
    reservation = ExitStack()
    if training.process_index == 0:
        reservation.enter_context(Run.reserve(folder, info, overwrite=options.overwrite))
        Run.start(folder, info, overwrite=options.overwrite)
    wait_for_all()
    check_nodes(training, folder)
    run = Run(folder)
    model.model_revision = run.metadata.model_commit or model.model_revision  # the first rank's, on every node

    if training.use_cpu and os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true":
        log.warning("FSDP needs GPUs. On a CPU, each process holds the whole model.")
    log.info(
        f"{training.world_size} process(es) on {training.device.type}, {options.global_batch_size} reports a step "
        f"in batches of {training.per_device_train_batch_size}"
        f"{' with activation checkpointing' if training.activation_checkpointing else ''}, "
        f"release {release.name}{' (synthetic)' if release.synthetic else ''}, into {folder}."
    )
    return Job(options, model, training, release, Task.of_release(release), run, upload, reservation, code)


def wait_for_all() -> None:
    """Returns once every rank has come here."""
    if is_distributed():
        torch.distributed.barrier()
