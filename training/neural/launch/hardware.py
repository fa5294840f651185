"""The machine: its devices, their precision and memory, and where a model goes."""

import ctypes
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from made_core.errors import InputError
from made_core.parallel import cores
from made_training.options.ranks import Ranks

# Of a GPU's memory, the fraction that weights may take; activations and the cache need the rest.
WEIGHT_FRACTION = 0.7
SPREAD = "auto"  # as a `device_map`: over all of a node's GPUs
# glibc's numbers for these settings of malloc.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


@dataclass(frozen=True)
class Placement:
    """Where a process predicts, and its number among the processes that split the reports between them."""

    device_map: str
    process: int
    processes: int


def place(ranks: Ranks, device: str, model_bytes: int, device_bytes: int | None) -> Placement | None:
    """A model too large for one GPU is spread over those of its node, whose other processes then stay idle."""
    if device_bytes is None:
        return Placement(device, ranks.rank, ranks.world)
    if model_bytes <= WEIGHT_FRACTION * device_bytes:
        return Placement(f"{device}:{ranks.local_rank}", ranks.rank, ranks.world)
    if ranks.local_rank:
        return None
    return Placement(SPREAD, ranks.rank // ranks.local_world, ranks.world // ranks.local_world)


def device_type(use_cpu: bool = False) -> str:
    """Returns "cpu", or the type of the accelerator that PyTorch finds, such as "cuda"."""
    found = None if use_cpu else torch.accelerator.current_accelerator(check_available=True)
    return found.type if found else "cpu"


def has_bf16(device: str) -> bool:
    """Whether the device computes in bfloat16 natively."""
    return device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def prediction_dtype(device: str) -> torch.dtype:
    """Returns bfloat16 on a GPU that has it, and else float32."""
    return torch.bfloat16 if has_bf16(device) else torch.float32


def trainer_defaults(use_cpu: bool, fp16: bool) -> dict[str, bool]:
    """Returns the trainer's settings for this machine. Without `use_cpu`, CPU processes would each train alone."""
    device = device_type(use_cpu)
    return {
        "use_cpu": device == "cpu",
        "bf16": has_bf16(device) and not fp16,
        "dataloader_pin_memory": device == "cuda",
    }


def suited_dtype(values: Mapping[str, object], flags: Mapping[str, object]) -> dict[str, str]:
    """Returns the `dtype` to use in place of a recipe's bfloat16 on a device that would only emulate it, slowly."""
    is_native = values.get("bf16") or has_bf16(device_type(bool(values["use_cpu"])))
    if is_native or "dtype" in flags or values.get("dtype") != "bfloat16":
        return {}
    return {"dtype": "float16" if values.get("fp16") else "float32"}


def tune_cpu(threads: int | None = None) -> None:
    """Sets PyTorch's threads, by default to the cores over the node's processes, and keeps freed memory for reuse."""
    # `accelerate launch` sets OMP_NUM_THREADS=1, even for a single process.
    is_launched = "ACCELERATE_MIXED_PRECISION" in os.environ or "LOCAL_RANK" in os.environ
    if threads or (is_launched and os.environ.get("OMP_NUM_THREADS") == "1"):
        torch.set_num_threads(threads or max(cores() // Ranks.of_environment().local_world, 1))
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # By default glibc returns each large tensor to the kernel, and every step faults the pages in again.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def memory_advice(advice: str) -> Iterator[None]:
    """Turns running out of memory into an `InputError` with this advice."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(s in str(error) for s in ("out of memory", "allocate memory")):
            raise
        raise InputError(f"Out of memory. {advice} Then run the command again.") from None


def require_finite(values: torch.Tensor) -> torch.Tensor:
    """Returns the tensor, or raises `InputError` if it has a NaN or an infinity."""
    if not values.isfinite().all():
        raise InputError("The model gives NaN: its training diverged. Train again with a lower --learning_rate.")
    return values
