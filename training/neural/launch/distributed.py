"""What DDP, FSDP and DeepSpeed each need in order to load, train, save and let go of a model."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import torch
from accelerate import FullyShardedDataParallelPlugin
from transformers import TrainingArguments
from transformers.integrations import is_deepspeed_zero3_enabled
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_utils import set_zero3_state

from made_training.options.ranks import Ranks

if TYPE_CHECKING:
    from trl import ModelConfig

# "deepspeed" is any setup of DeepSpeed other than that of zero3.yaml.
Strategy = Literal["single", "ddp", "fsdp", "zero3", "deepspeed"]

# How long the other ranks wait while the first one writes a model. 70B parameters in float32 are 283 GB.
WRITING_TIMEOUT = timedelta(hours=12)
# Seconds for which a node looks for a file that another one wrote. NFS remembers for a minute that it was absent.
FILE_PATIENCE = 90
_HALF_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}


def is_set(variable: str) -> bool:
    """Whether the launcher has set this environment variable to true."""
    return os.environ.get(variable, "").lower() == "true"


def requested_strategy(settings: Mapping[str, object]) -> Strategy:
    """Returns how the launch file, or the trainer's own `settings`, ask for the model to be spread over processes."""
    if settings.get("deepspeed"):
        return "deepspeed"
    if is_set("ACCELERATE_USE_DEEPSPEED"):
        return "zero3" if os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE") == "3" else "deepspeed"
    if settings.get("fsdp") or is_set("ACCELERATE_USE_FSDP"):
        return "fsdp"
    return "ddp" if Ranks.of_environment().world > 1 else "single"


def adapt_to_launch(model_settings: "ModelConfig", training: TrainingArguments) -> None:
    """Changes how the weights are loaded and the gradients are kept, to suit the launch. The result stays the same."""
    if training.n_gpu > 1:
        # One process that sees several GPUs would use `nn.DataParallel`, which TRL refuses. Hiding the others with
        # `gpu_ids` in the launch file would override the GPU that a scheduler has assigned.
        training._n_gpu = 1
    training.logging_nan_inf_filter = False  # it hides such a loss, and waits for the GPU after every batch

    is_fsdp = requested_strategy(vars(training)) == "fsdp" and not training.use_cpu
    if is_fsdp:
        # Otherwise each rank keeps the whole model's gradients until the step's last batch.
        accumulation = training.accelerator_config.gradient_accumulation_kwargs or {}
        training.accelerator_config.gradient_accumulation_kwargs = {"sync_each_batch": True} | accumulation

    half_dtype = _HALF_DTYPES.get(training.mixed_precision)
    if model_settings.load_in_4bit and (is_fsdp or is_deepspeed_zero3_enabled()):
        # Packed weights are sharded only if they pass for floats, and a cast to another float would destroy them.
        model_settings.dtype = half_dtype or "float32"
        model_settings.bnb_4bit_quant_storage = model_settings.dtype
        # Accelerate does not broadcast a quantized model, so every rank must set its new head itself.
        os.environ["FSDP_CPU_RAM_EFFICIENT_LOADING"] = "false"
    elif is_fsdp and half_dtype and model_settings.dtype == "float32":
        # Every rank loads the whole checkpoint. In its own dtype that is a map of the files, which a node's ranks
        # share. Accelerate then makes the weights that train float32.
        model_settings.dtype = "auto"


def leave_sharded_mode() -> None:
    """Under FSDP or ZeRO-3, `from_pretrained` gives most ranks empty weights. Prediction needs whole ones."""
    unset_hf_deepspeed_config()
    for name in ("ACCELERATE_USE_FSDP", "FSDP_CPU_RAM_EFFICIENT_LOADING"):
        os.environ.pop(name, None)


def transformer_layers(model: torch.nn.Module) -> list[torch.nn.Module]:
    """Returns the model's repeated blocks, which are the units of sharding and of compilation."""
    return [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]


def shard_by_layer(fsdp_plugin: FullyShardedDataParallelPlugin, model: torch.nn.Module) -> None:
    """Has FSDP wrap only the layers. By default it wraps an encoder's embedding twice, and fails."""
    names = sorted({type(layer).__name__ for layer in transformer_layers(model)})
    if names and not fsdp_plugin.transformer_cls_names_to_wrap:
        fsdp_plugin.transformer_cls_names_to_wrap = names


@contextmanager
def without_weights() -> Iterator[None]:
    """A model that is built here has shapes and no values, also under ZeRO-3, which would try to shard it."""
    with torch.device("meta"), set_zero3_state():
        yield


def gathered(parameters: Iterable[torch.nn.Parameter]) -> AbstractContextManager[None]:
    """Makes parameters whole under ZeRO-3, and shards the first rank's values again afterwards."""
    if not is_deepspeed_zero3_enabled():
        return nullcontext()
    import deepspeed

    return deepspeed.zero.GatheredParameters(list(parameters), modifier_rank=0)


def is_distributed() -> bool:
    """Whether this process is one of several connected ranks."""
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def wait_for_all() -> None:
    """Returns once every rank has come here."""
    if is_distributed():
        torch.distributed.barrier()


@contextmanager
def waiting_for_writer() -> Iterator[None]:
    """All ranks leave this block together, even if one of them takes longer than `ddp_timeout` in it."""
    if not is_distributed():
        yield
        return
    torch.cuda.empty_cache()  # a new group takes its buffers from outside PyTorch's allocator
    group = torch.distributed.new_group(timeout=WRITING_TIMEOUT)
    # NCCL connects at a group's first use, under the usual timeout.
    torch.distributed.barrier(group)
    yield
    torch.distributed.barrier(group)
    torch.distributed.destroy_process_group(group)


def becomes_visible(path: Path) -> bool:
    """Waits for a file that another node has written, and returns whether this one sees it."""
    deadline = time.monotonic() + FILE_PATIENCE
    while True:
        # Opening a folder makes a network file system check what it remembers of it.
        for folder in (path.parent.parent, path.parent):
            with suppress(OSError):
                os.scandir(folder).close()
        if path.is_file() or time.monotonic() > deadline:
            return path.is_file()
        time.sleep(0.5)
