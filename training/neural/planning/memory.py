"""What training holds on each GPU, in each node's memory and on disk."""

from dataclasses import astuple, dataclass

import torch

from .activations import FLOAT32, Precision, backward_bytes, kept_bytes, term_head_bytes
from .launch import GIB, Launch
from .model_size import ModelSize
from .settings import Settings

HALF = 2  # bytes of a bfloat16 or a float16
# At the peak of cross-entropy's backward pass: the log-probabilities, their gradient and the logits', in float32.
LOGIT_BYTES = 3 * FLOAT32
# DeepSpeed's defaults, in parameters: gathered at once, in a bucket of gradients, and in one update.
ZERO_LIVE_PARAMETERS = 10**9
ZERO_BUCKET = 5 * 10**8
ZERO_SUBGROUP = 10**9
# An allowance for each process: Python, PyTorch, CUDA's libraries and the tokenized reports.
PROCESS_BYTES = 4 * GIB


@dataclass(frozen=True)
class GpuMemory:
    """Bytes on each GPU at the peak of a step."""

    weights: int
    gradients: int
    optimizer: int
    activations: int
    logits: int
    buffers: int  # passing copies of weights and gradients: for autocast, dequantizing and communication

    @property
    def total(self) -> int:
        return sum(astuple(self))


@dataclass(frozen=True)
class Footprint:
    """The sizes that follow from a model, its settings and a launch."""

    model: ModelSize
    settings: Settings
    launch: Launch
    length: int  # tokens of the longest training example

    @property
    def loaded_dtype(self) -> torch.dtype:
        """The dtype in which the checkpoint is read, and in which frozen weights stay."""
        dtype = self.settings.model.dtype or "auto"
        if self.launch.is_sharded and self.settings.has_autocast:
            if self.launch.strategy == "zero3" or self.settings.is_quantized:
                return torch.float16 if self.settings.fp16 else torch.bfloat16
            if dtype == "float32":
                dtype = "auto"  # under FSDP, only the shards of what trains are made float32
        if dtype == "auto":
            dtype = self.model.stored_dtype
        return getattr(torch, dtype) if isinstance(dtype, str) else dtype

    @property
    def precision(self) -> Precision:
        weights = self.loaded_dtype.itemsize if self.settings.model.use_peft else FLOAT32
        if self.launch.is_sharded and self.settings.has_autocast:
            weights = HALF  # as they are gathered
        if not self.settings.has_autocast:
            return Precision(compute=weights, stream=weights)
        # CUDA's autocast runs LayerNorm in float32, and the hidden states follow. RMSNorm is left as it is.
        return Precision(compute=HALF, stream=weights if self.model.has_rms_norm else FLOAT32)

    @property
    def frozen_bytes(self) -> int:
        """Of the whole model, before sharding."""
        settings = self.settings.model
        if not self.settings.is_quantized:
            return self.model.frozen * self.loaded_dtype.itemsize
        quantized = self.model.projection_weights
        packed = quantized if settings.load_in_8bit else quantized // 2
        return packed + self.scale_bytes + (self.model.frozen - quantized) * self.loaded_dtype.itemsize

    @property
    def scale_bytes(self) -> int:
        """A block of 64 4-bit weights has one scale: a float32 or, where the scales are quantized too, a byte."""
        settings = self.settings.model
        if not settings.load_in_4bit:
            return 0
        return self.model.projection_weights // 64 * (1 if settings.use_bnb_nested_quant else FLOAT32)

    def gpu(self, batch_size: int, checkpointing: bool) -> GpuMemory:
        model = self.model
        shards = self.launch.shards
        # DeepSpeed keeps a half-precision model, and its gradients, beside the float32 master weights.
        has_half_model = self.launch.strategy == "zero3" and self.settings.has_autocast
        weight_bytes = FLOAT32 + HALF if has_half_model else FLOAT32
        gradient_bytes = HALF if has_half_model else FLOAT32
        positions = min(self.settings.max_new_tokens, self.length) if self.settings.is_generative else 1
        logits = positions * model.outputs * LOGIT_BYTES
        if self.settings.head == "terms":
            logits += self.length * term_head_bytes(model)
        kept = self.length * kept_bytes(model, self.settings, self.precision, self.length, checkpointing)
        backward = self.length * backward_bytes(model, self.settings, self.precision, self.length, checkpointing)
        # The scales are no parameters, so every rank keeps them all.
        sharded_weights = model.trained * weight_bytes + self.frozen_bytes - self.scale_bytes
        return GpuMemory(
            weights=sharded_weights // shards + self.scale_bytes,
            gradients=model.trained * gradient_bytes // shards,
            optimizer=model.trained * self.settings.optimizer_bytes // shards,
            # The logits are freed before the backward pass reaches a layer, which then takes their room.
            activations=batch_size * (kept + max(backward - logits, 0)),
            logits=batch_size * logits,
            buffers=self._weight_copies() + self._communication_buffers() + self._passing_gradients(),
        )

    def loading(self) -> int:
        """Bytes on each GPU before a quantized model is sharded: every rank quantizes the whole of it."""
        return self.frozen_bytes if self.settings.is_quantized and self.launch.is_sharded else 0

    def _weight_copies(self) -> int:
        """Autocast keeps a half-precision copy of each float32 matrix, and 4-bit ones are unpacked one at a time."""
        model = self.model
        copies = 0
        if self.settings.is_quantized:
            copies += max((each.inputs * each.outputs for each in model.projections), default=0) * FLOAT32
        if self.settings.has_autocast and not self.launch.is_sharded:
            in_float32 = model.trained
            if self.loaded_dtype == torch.float32 and not self.settings.is_quantized:
                in_float32 += model.frozen
            if not self.settings.is_generative and in_float32 >= model.parameters:
                in_float32 -= model.embeddings  # which are looked up, and never multiplied
            copies += in_float32 * HALF
        return copies

    def _passing_gradients(self) -> int:
        """The embeddings' gradient is made whole before it is added to that of the step's earlier batches."""
        if self.settings.model.use_peft or self.launch.is_sharded:
            return 0
        return self.model.embeddings * FLOAT32

    def _communication_buffers(self) -> int:
        model = self.model
        compute = self.precision.compute
        if self.launch.strategy == "ddp":
            return model.trained * FLOAT32  # the buckets in which gradients are averaged
        if self.launch.strategy == "zero3":
            gathered = min(ZERO_LIVE_PARAMETERS, model.parameters) * compute
            update = min(ZERO_SUBGROUP, model.trained // self.launch.shards) * FLOAT32
            return gathered + ZERO_BUCKET * compute + update
        if self.launch.strategy == "fsdp":
            # The embeddings and the head, the layer in use, the next one, and the buffer that it arrives in.
            gathered = (model.outside_layers + 3 * model.layer_parameters) * compute
            if self.settings.model.use_peft:
                return gathered
            # The largest part's whole gradient, and its copy for the reduction.
            return gathered + max(model.embeddings, model.layer_parameters) * (compute + FLOAT32)
        return 0

    def host(self) -> int:
        """Bytes on each node at the peak, which comes while the model is loaded or saved."""
        model = self.model
        processes = self.launch.processes_per_node
        loaded = model.parameters * self.loaded_dtype.itemsize
        # Processes share a checkpoint that they map as it is stored. One that they convert is each one's own.
        is_converted = self.loaded_dtype != model.stored_dtype and not self.settings.is_quantized
        if self.launch.strategy == "zero3":
            weights = loaded  # sharded as it loads, and gathered by one process to be saved
        elif self.launch.strategy == "fsdp":
            weights = loaded * (processes if is_converted else 1) + model.trained * FLOAT32
        elif self.settings.is_quantized:
            weights = model.embeddings * FLOAT32 * processes  # a matrix at a time, on its way to the GPU
        elif self.settings.model.use_peft:
            weights = loaded * (processes if is_converted else 1) + model.trained * FLOAT32 * processes
        else:
            weights = model.trained * FLOAT32 * processes
        return weights + processes * PROCESS_BYTES

    def saved_model(self) -> int:
        is_half = self.launch.strategy == "zero3" and self.settings.has_autocast
        return self.model.trained * (HALF if is_half else FLOAT32)

    def checkpoint(self) -> int:
        if self.settings.save_only_model:
            return self.saved_model()
        return self.model.trained * (FLOAT32 + self.settings.optimizer_bytes)
