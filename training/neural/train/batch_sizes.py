"""Settles a step's size, and from the memory plan each device's batch and activation checkpointing."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

from transformers import PretrainedConfig

from made_core.errors import InputError
from made_core.progress import log
from made_dataset.storage.release import Release
from made_runs.task import NAME as TASK
from made_training.options.ranks import Ranks

from ..launch.checks import check_sharding
from ..launch.distributed import is_set
from ..launch.hardware import suited_dtype
from ..models.pretrained import read_config, require_model
from ..planning import PAPER_MODELS, Launch, Plan, batch_plan, paper_config, plan_training
from .request import Request

BATCH_SIZE = "per_device_train_batch_size"
ACCUMULATION = "gradient_accumulation_steps"
# Reports a step for each device where no global batch size is set, and a device's batch where it is not a GPU.
DEFAULT_BATCH_SIZES = {"discriminative": 16, "generative": 8}
# Set where a launch file has FSDP do the checkpointing, in which case the trainer refuses to do it too.
_FSDP_CHECKPOINTING = "FSDP_ACTIVATION_CHECKPOINTING"


def batch_settings(request: Request, world: int) -> dict[str, int]:
    """Returns the global batch size, and a batch size and accumulation that make it up, whatever the memory."""
    values = request.values
    given = values.get(BATCH_SIZE)
    largest = DEFAULT_BATCH_SIZES[request.paradigm] if given is None else given
    steps = values.get(ACCUMULATION, 1)
    global_size = values.get("global_batch_size")
    if min(largest, steps, values["per_device_eval_batch_size"], 1 if global_size is None else global_size) < 1:
        raise InputError("Batch sizes and gradient_accumulation_steps must be 1 or more.")

    if global_size is None:
        global_size = largest * steps * world
    elif ACCUMULATION not in request.flags:
        largest, steps = batch_plan(global_size, largest, world)
    elif given is None:
        largest = math.ceil(global_size / (steps * world))
    else:
        global_size = largest * steps * world
        if request.flags.get("global_batch_size", global_size) != global_size:
            raise InputError("--global_batch_size sets --gradient_accumulation_steps. Give only one of them.")
    return {"global_batch_size": global_size, BATCH_SIZE: largest, ACCUMULATION: steps}


def _model_config(request: Request) -> PretrainedConfig:
    name = request.values["model_name_or_path"]
    revision = request.values.get("model_revision")
    try:
        require_model(name, revision)
    except InputError as error:
        if not (request.values.get("dry_run") and name in PAPER_MODELS):
            raise
        log.warning(f"{error} This plan is from the model's published dimensions.")
        return paper_config(name)
    return read_config(name, revision)


def _make_plan(request: Request, release: Release, launch: Launch) -> Plan:
    """Plans the run from the model's config. What the request gives stays as it is."""
    planned = (request | batch_settings(request, launch.processes) | suited_dtype(request.values, request.flags)).values
    if launch.gpu_memory is not None:
        if request.values.get(BATCH_SIZE) is None and ACCUMULATION not in request.flags:
            planned[BATCH_SIZE] = None
    elif launch.host_memory is not None:
        # A larger batch gains a CPU nothing, so the plan only decides whether its memory needs checkpointing.
        launch = replace(launch, gpu_memory=launch.host_memory // launch.processes_per_node)
    if is_set(_FSDP_CHECKPOINTING):
        planned["activation_checkpointing"] = True
    config = _model_config(request)
    reports = release.size("train")
    return plan_training(request.paradigm, planned, config, reports=reports, labels=len(release.labels), launch=launch)


def _free_disk(folder: Path) -> int | None:
    """Returns the bytes that are free for a run, or None where that does not say whether it fits."""
    # A resumed run already takes up part of what it needs, and later ranks could see this one being written.
    if Ranks.of_environment().rank or any(folder.glob("checkpoints/checkpoint-*")):
        return None
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    return shutil.disk_usage(existing).free


def _machine_flags(request: Request) -> list[str]:
    return [name for name in ("plan_launch", "plan_gpus", "plan_gpu_gib") if request.values.get(name) is not None]


def planned_settings(request: Request, release: Release) -> dict[str, int]:
    """Returns the batch sizes and activation checkpointing of a real launch. Raises `InputError` if it cannot fit."""
    if described := _machine_flags(request):
        raise InputError(f"--{described[0]} describes a machine for --dry_run. Add --dry_run, or leave it out.")
    launch = Launch.of_environment(request.values["use_cpu"])
    if (request.folder / "model" / TASK).exists() and not request.values.get("overwrite"):
        # Only prediction is left, which may run on a smaller machine and without the pretrained model.
        return batch_settings(request, launch.processes) | {"activation_checkpointing": False}
    plan = _make_plan(request, release, launch)
    if launch.gpu_memory is not None:
        plan.require_fit(_free_disk(request.folder))
    if is_set(_FSDP_CHECKPOINTING):
        return plan.settings | {"activation_checkpointing": False}
    return plan.settings


def print_plan(request: Request, release: Release) -> None:
    """Prints the plan for this launch, or for the one that the flags describe. Then refuses as that launch would."""
    values = request.values
    launch = Launch.of_environment(values["use_cpu"])
    if _machine_flags(request):
        gpus = values.get("plan_gpus")
        launch_file = values.get("plan_launch") or ("one_gpu" if gpus in (None, 1) else "ddp")
        described = Launch.of_file(launch_file, gpus, values.get("plan_gpu_gib"))
        launch = replace(described, gpu_memory=described.gpu_memory or launch.gpu_memory)
        request = request | {"use_cpu": False, "bf16": request.flags.get("bf16", not values.get("fp16"))}
    elif launch.gpu_memory is None:
        log.info("This plan is for the CPU. To plan for GPUs, add --plan_launch, --plan_gpus and --plan_gpu_gib.")
    check_sharding(request.values, launch.strategy)
    plan = _make_plan(request, release, launch)
    if Ranks.of_environment().rank == 0:
        print(plan, flush=True)
    if launch.gpu_memory is not None:
        plan.require_fit()
