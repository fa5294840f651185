"""Refuses a launch that cannot work, before anything is loaded, and names one that can."""

import os
from collections.abc import Mapping
from pathlib import Path

import torch
from accelerate.utils import gather
from transformers import Trainer, TrainingArguments

from made_core.errors import InputError
from made_runs.run_files import INFO
from made_training.options.ranks import Ranks

from .distributed import becomes_visible, is_distributed, requested_strategy
from .hardware import device_type, has_bf16

_DEEPSPEED = ("zero3", "deepspeed")
_LAUNCHES = {"fsdp": "fsdp.yaml", "deepspeed": "zero3.yaml", "whole": "one_gpu.yaml or ddp.yaml"}


def _check_gpus(settings: Mapping[str, object]) -> None:
    ranks = Ranks.of_environment()
    found = torch.cuda.device_count()
    if ranks.local_world > found:
        nodes = ranks.world // ranks.local_world
        raise InputError(
            f"{ranks.local_world} processes were started on a machine with {found} GPU(s). "
            f"Give accelerate launch --num_processes {found * nodes}."
        )
    wants_bf16 = settings.get("bf16") or os.environ.get("ACCELERATE_MIXED_PRECISION") == "bf16"
    if wants_bf16 and not settings.get("fp16") and not has_bf16("cuda"):
        raise InputError("This launch computes in bf16, which these GPUs lack. Give --fp16 and --bf16 false.")


def check_sharding(settings: Mapping[str, object], strategy: str) -> None:
    """Raises `InputError` for what the libraries cannot do under this strategy."""
    if strategy in _DEEPSPEED and settings["use_cpu"]:
        raise InputError("DeepSpeed needs GPUs, and this run is on a CPU. Launch it without zero3.yaml.")
    if settings["use_cpu"]:
        return
    if strategy in ("fsdp", "zero3") and settings.get("load_in_8bit"):
        raise InputError("8-bit weights cannot be sharded. Give --load_in_4bit instead, or launch with ddp.yaml.")
    if settings.get("save_only_model") and os.environ.get("FSDP_STATE_DICT_TYPE") == "SHARDED_STATE_DICT":
        raise InputError("FSDP's sharded checkpoints always hold the optimizer. Leave out --save_only_model.")
    if strategy != "zero3":
        return
    if settings.get("head") == "terms":
        raise InputError("--head terms runs the model before training, which ZeRO-3 cannot do. Launch with fsdp.yaml.")
    if settings.get("head_init") == "terms":
        raise InputError(
            "--head_init terms runs the model before training, which ZeRO-3 cannot do. "
            "Give --head_init frequency, or launch with fsdp.yaml."
        )
    if any(settings.get(key) for key in ("torch_compile", "torch_compile_backend", "torch_compile_mode")):
        raise InputError(
            "ZeRO-3 gathers each weight in Python as it is used, which leaves torch_compile nothing to compile. "
            "Leave out --torch_compile, or launch with fsdp.yaml."
        )


def check_launch(settings: Mapping[str, object]) -> None:
    """Raises `InputError` if the settings, the launch file and the machine do not go together."""
    if device_type(bool(settings["use_cpu"])) == "cuda":
        _check_gpus(settings)
    check_sharding(settings, requested_strategy(settings))


def check_nodes(training: TrainingArguments, folder: Path) -> None:
    """Raises `InputError` on all ranks if they do not see the same run, or would not keep in step."""
    if not is_distributed():
        return
    state = [
        becomes_visible(folder / INFO),
        training.per_device_train_batch_size,
        training.gradient_accumulation_steps,
        training.activation_checkpointing,
    ]
    states = gather(torch.tensor([state], device=training.device))
    if not states[:, 0].all():
        raise InputError(f"Not every node sees {folder}. Give an --output_dir on a file system that they share.")
    if (states != states[0]).any():
        raise InputError(
            "The nodes' memory differs, and so do their plans. Give the --per_device_train_batch_size and "
            "--activation_checkpointing that suit the smallest."
        )


def check_checkpoint(checkpoint: Path, trainer: Trainer) -> None:
    """Raises `InputError` if the checkpoint is laid out for another launch than the trainer's."""
    optimizer_shards = len(list(checkpoint.glob("global_step*/*optim_states.pt")))
    written_by = "whole"
    if optimizer_shards:
        written_by = "deepspeed"
    elif any(checkpoint.glob("pytorch_model_fsdp*")):
        written_by = "fsdp"
    read_by = "whole"
    if trainer.is_deepspeed_enabled:
        read_by = "deepspeed"
    elif trainer.is_fsdp_enabled:
        read_by = "fsdp"

    launch = _LAUNCHES[written_by]
    if optimizer_shards:
        launch += f" and {optimizer_shards} processes"
    if written_by != read_by or optimizer_shards not in (0, trainer.args.world_size):
        raise InputError(
            f"{checkpoint} can only be resumed as it was written, with {launch}. "
            "Launch it so, or start again with --overwrite."
        )
