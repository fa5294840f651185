"""The part of both trainers that depends on the hardware: precision, sharding, compilation, and saving."""

from typing import Any

import torch
from accelerate.utils import DynamoBackend
from peft import PeftModel
from torch.utils._pytree import tree_leaves

from ..launch.distributed import shard_by_layer, transformer_layers, waiting_for_writer

MAX_GRAPHS = 64


def _cast_inputs_to_float32(module: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(tensor.float() if tensor.is_floating_point() else tensor for tensor in inputs)


def train_in_float32(model: Any, has_autocast: bool) -> None:
    """Makes all that trains beside a frozen half-precision model float32. In bfloat16, small updates round to zero."""
    for module in model.modules():
        trained = [p for p in module.parameters(recurse=False) if p.requires_grad and p.dtype != torch.float32]
        for parameter in trained:
            parameter.data = parameter.data.float()
        if trained and not has_autocast:
            module.register_forward_pre_hook(_cast_inputs_to_float32)


def compile_layers(model: Any, dynamo_plugin: Any) -> None:
    """Compiles each layer's parts, its attention and MLP, for batches of any shape, in place of the whole model.

    The layers share their compiled code, and what depends on a batch's values (its padding, and which of its positions
    have labels) stays outside of it.
    """
    layers = transformer_layers(model)
    if dynamo_plugin.backend == DynamoBackend.NO or not layers:
        return
    # There is a graph for each kind of layer, kind of mask and mode. Past the limit, layers would run uncompiled.
    torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, MAX_GRAPHS)
    backend = dynamo_plugin.backend.value.lower()
    # Not the layer itself. Its forward holds the activation checkpointing, around which nothing gets compiled.
    for part in (part for layer in layers for part in layer.children()):
        if not type(part).__module__.startswith("torch."):  # PyTorch's own are one kernel already
            part.forward = torch.compile(part.forward, backend=backend, mode=dynamo_plugin.mode, dynamic=True)
    dynamo_plugin.backend = DynamoBackend.NO


def _empty_engine(engine: Any) -> None:
    """Frees a DeepSpeed engine's tensors. Even once it is destroyed, the library's caches keep it alive."""
    zero = engine.optimizer
    shards = [getattr(parameter, "ds_tensor", None) for parameter in engine.module.parameters()]
    for held in tree_leaves([shards, list(vars(zero).values()), list(zero.state.values())]):
        if torch.is_tensor(held):
            held.data = held.new_empty(0)


class HardwareSetup:
    """Mixed into a Transformers trainer."""

    args: Any
    accelerator: Any
    model: Any
    model_wrapped: Any
    is_deepspeed_enabled: bool
    is_fsdp_enabled: bool

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        # DeepSpeed keeps float32 copies of its own, and needs one dtype throughout the model.
        if isinstance(self.model, PeftModel) and not self.is_deepspeed_enabled:
            train_in_float32(self.model, has_autocast=self.accelerator.mixed_precision != "no")
        if self.is_fsdp_enabled:
            shard_by_layer(self.accelerator.state.fsdp_plugin, self.model)
        compile_layers(self.model, self.accelerator.state.dynamo_plugin)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """`_internal_call` is true for a checkpoint."""
        if _internal_call:
            # DeepSpeed resumes from its shards, so a gathered copy would only keep all ranks waiting.
            if not self.is_deepspeed_enabled or self.args.save_only_model:
                super().save_model(output_dir, _internal_call)  # type: ignore[misc]
            return
        with waiting_for_writer():
            if self.is_fsdp_enabled:
                self._save_gathered(output_dir)
            else:
                super().save_model(output_dir)  # type: ignore[misc]

    def _save_gathered(self, output_dir: str | None) -> None:
        if not (self.accelerator.is_fsdp2 and isinstance(self.model, PeftModel)):
            self.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")
            super().save_model(output_dir)  # type: ignore[misc]
            return
        # The trainer would gather the frozen model too, only to leave it out of the file. Its state dict comes
        # first, because that shards whatever an evaluation left whole.
        state = self.model.state_dict(keep_vars=True)
        adapter = {name: shard.detach().full_tensor().cpu() for name, shard in state.items() if shard.requires_grad}
        self._save(output_dir, state_dict=adapter)  # type: ignore[attr-defined]

    def release_memory(self) -> None:
        """Lets go of what would outlive the trainer, so that prediction has the whole GPU."""
        self.accelerator.free_memory()
        if self.is_deepspeed_enabled:
            _empty_engine(self.model_wrapped)
