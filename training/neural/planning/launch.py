"""How training is spread over GPUs and nodes: as `accelerate launch` started it, or as a launch file would."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch

from made_core.errors import InputError
from made_core.stored import read_yaml
from made_training.options.ranks import Ranks
from made_training.options.recipe_files import RECIPES, find_yaml

from ..launch.distributed import is_set
from ..launch.hardware import device_type

MIB = 1 << 20
GIB = 1 << 30
LAUNCH_FILES = RECIPES.with_name("accelerate_configs")
STRATEGIES = ("one_gpu", "ddp", "fsdp", "zero3")  # each is the name of a shipped launch file
GPUS_PER_NODE = 8  # where the number of nodes is not given


@dataclass(frozen=True)
class Launch:
    """The machines that a plan is for.

    Attributes:
        strategy: `one_gpu`, `ddp`, `fsdp` or `zero3`.
        processes: The number of processes over all nodes, one for each GPU.
        nodes: The number of machines.
        gpu_memory: The bytes on each GPU. It is None where there is no GPU, or its size is unknown.
        host_memory: The bytes on each node, if known.
        is_modelled: False where the launch offloads or shards as no shipped file does. The plan then refuses nothing.
    """

    strategy: str = "one_gpu"
    processes: int = 1
    nodes: int = 1
    gpu_memory: int | None = None
    host_memory: int | None = None
    is_modelled: bool = True

    @property
    def shards(self) -> int:
        """Into how many parts weights, gradients and optimizer state are split."""
        return self.processes if self.is_sharded else 1

    @property
    def is_sharded(self) -> bool:
        return self.strategy in ("fsdp", "zero3")

    @property
    def processes_per_node(self) -> int:
        return self.processes // self.nodes

    def sharded_over(self, processes: int) -> "Launch":
        """The same kind of GPU and node, under FSDP."""
        per_node = self.processes_per_node if self.nodes > 1 else max(GPUS_PER_NODE, self.processes)
        return replace(self, strategy="fsdp", processes=processes, nodes=max(processes // per_node, 1))

    @classmethod
    def of_environment(cls, use_cpu: bool = False) -> "Launch":
        """The launch that this process is part of. All ranks on like nodes get the same one."""
        ranks = Ranks.of_environment()
        strategy = "ddp" if ranks.world > 1 else "one_gpu"
        is_modelled = True
        if is_set("ACCELERATE_USE_DEEPSPEED"):
            offloads = {
                os.environ.get(f"ACCELERATE_DEEPSPEED_OFFLOAD_{part}_DEVICE") for part in ("OPTIMIZER", "PARAM")
            }
            strategy = "zero3"
            is_modelled = os.environ.get("ACCELERATE_DEEPSPEED_ZERO_STAGE") == "3" and offloads <= {None, "none"}
        elif is_set("ACCELERATE_USE_FSDP") and not use_cpu:  # on a CPU, Accelerate falls back to DDP
            strategy = "fsdp"
            is_modelled = not is_set("FSDP_OFFLOAD_PARAMS")
        gpu_memory = None
        if device_type(use_cpu) == "cuda":
            # The node's smallest, so that its ranks choose one batch size. This starts no CUDA context.
            used = range(min(ranks.local_world, torch.cuda.device_count()))
            gpu_memory = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in used)
        nodes = max(ranks.world // ranks.local_world, 1)
        return cls(strategy, ranks.world, nodes, gpu_memory, psutil.virtual_memory().total, is_modelled)

    @classmethod
    def of_file(
        cls, name: str | Path, gpus: int | None = None, gpu_gib: float | None = None, nodes: int | None = None
    ) -> "Launch":
        """An Accelerate config, or a shipped one such as `fsdp`, on `gpus` GPUs in all, of `gpu_gib` GiB each.

        What is not given is as the file has it; more than eight GPUs are on nodes of eight.
        """
        path = find_yaml("launch file", str(name), LAUNCH_FILES)
        file = read_yaml(path)
        strategy = {"NO": "one_gpu", "MULTI_GPU": "ddp", "FSDP": "fsdp", "DEEPSPEED": "zero3"}.get(
            str(file.get("distributed_type") or "NO").upper()
        )
        if strategy is None:
            raise InputError(
                f"{path}: there is no plan for distributed_type {file['distributed_type']}. "
                f"Give one of: {', '.join(STRATEGIES)}."
            )
        file_nodes = _count(file.get("num_machines", 1), f"{path}: num_machines")
        if gpus is None:
            gpus = _count(file.get("num_processes", 1), f"{path}: num_processes")
            if nodes is not None and file_nodes == 1:
                gpus *= _count(nodes, "The number of nodes")
        _count(gpus, "The number of GPUs")
        if nodes is None:
            nodes = file_nodes if file_nodes > 1 else math.ceil(gpus / GPUS_PER_NODE)
        if gpus % _count(nodes, "The number of nodes"):
            raise InputError(f"{gpus} GPUs cannot be split evenly over {nodes} nodes. Change either number.")
        if strategy == "one_gpu" and gpus > 1:
            raise InputError(f"{path} starts one process. For {gpus} GPUs, give ddp, fsdp or zero3.")
        if gpu_gib is not None and not 0 < gpu_gib < float("inf"):
            raise InputError(f"A GPU's memory is given as {gpu_gib} GiB. It must be above 0.")

        is_modelled = True
        if strategy == "fsdp":
            is_modelled = not _section(file, "fsdp_config", path).get("fsdp_offload_params")
        elif strategy == "zero3":
            deepspeed = _section(file, "deepspeed_config", path)
            offloads = {str(deepspeed.get(f"offload_{part}_device")).lower() for part in ("optimizer", "param")}
            is_modelled = deepspeed.get("zero_stage") == 3 and offloads == {"none"}
        return cls(strategy, gpus, nodes, None if gpu_gib is None else int(gpu_gib * GIB), None, is_modelled)


def _count(value: object, what: str) -> int:
    if type(value) is not int or value < 1:
        raise InputError(f"{what} is {value}. It must be a whole number, 1 or more.")
    return value


def _section(file: Mapping[str, object], key: str, path: Path) -> dict[str, object]:
    section = file.get(key) or {}
    if not isinstance(section, dict):
        raise InputError(f"{path}: {key} must hold indented lines of `key: value`.")
    return section
