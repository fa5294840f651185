"""The memory that a forward pass keeps for the backward pass, in bytes for each token."""

from dataclasses import dataclass

from .model_size import ModelSize
from .settings import Settings

FLOAT32 = 4


@dataclass(frozen=True)
class Precision:
    """Bytes for each number."""

    compute: int  # in matrix products and attention
    stream: int  # in the hidden states that pass from layer to layer


def _mlp_width(model: ModelSize) -> int:
    return model.projections[-1].inputs if model.projections else 4 * model.hidden


def _has_fused_qkv(model: ModelSize) -> bool:
    return any(projection.outputs == 3 * model.heads * model.head_size for projection in model.projections[:1])


def _norm_bytes(model: ModelSize, settings: Settings, precision: Precision) -> int:
    """A norm keeps its input in float32. RMSNorm also keeps the normalised states, for its weight's gradient."""
    kept = FLOAT32
    if model.has_rms_norm and not settings.model.use_peft:
        kept += precision.stream
    return model.hidden * kept


def _attention_bytes(model: ModelSize, precision: Precision, length: int) -> int:
    # Queries, keys, values and the output. Values that are a view of one fused projection keep all of that.
    tensors = 6 if _has_fused_qkv(model) else 4
    kept = tensors * model.heads * model.head_size * precision.compute
    if model.attention == "eager":
        return kept + model.heads * length * (FLOAT32 + precision.compute)
    # Fused kernels keep no scores, but PyTorch's keeps a row of the padding mask.
    return kept + model.heads * FLOAT32 + length * precision.compute


def _mlp_bytes(model: ModelSize, precision: Precision) -> int:
    """A gated MLP keeps its gate, the gate's activation and the values; a plain one, the activation's input."""
    width = _mlp_width(model)
    widened = sum(projection.outputs for projection in model.projections[-3:-1] if projection.outputs % width == 0)
    return (3 if widened >= 2 * width else 1) * width * precision.compute


def _projection_input_bytes(model: ModelSize, settings: Settings, precision: Precision) -> int:
    """Only a projection that trains keeps its input."""
    if settings.model.use_peft:
        # Each adapter has a copy of its own, and the mask of its dropout.
        each_input = precision.compute + (1 if settings.model.lora_dropout else 0)
        adapted = [projection for projection in model.projections if projection.has_adapter]
        return sum(projection.inputs * each_input + settings.model.lora_r * precision.compute for projection in adapted)
    # Two norms feed all but the two output projections. Where autocast converts, each reader gets its own copy.
    copies = 2 if precision.stream == precision.compute else max(len(model.projections) - 2, 2)
    return (copies * model.hidden + _mlp_width(model)) * precision.compute


def layer_bytes(model: ModelSize, settings: Settings, precision: Precision, length: int) -> int:
    """What one layer keeps for each token of a sequence of `length`."""
    return (
        model.norms * _norm_bytes(model, settings, precision)
        + _attention_bytes(model, precision, length)
        + _mlp_bytes(model, precision)
        + _projection_input_bytes(model, settings, precision)
    )


def kept_bytes(model: ModelSize, settings: Settings, precision: Precision, length: int, checkpointing: bool) -> int:
    """What the whole model keeps for each token. With checkpointing, a layer keeps only its input."""
    layer = model.hidden * precision.stream if checkpointing else layer_bytes(model, settings, precision, length)
    embeddings_and_final_norm = 3 * model.hidden * FLOAT32
    return model.layers * layer + embeddings_and_final_norm


def term_head_bytes(model: ModelSize) -> int:
    """What a term head holds for each token at the peak of its own backward pass, in float32."""
    # The states and their unit vectors; and for each label a cosine, its share of the attention, and three gradients.
    return (2 * model.hidden + 5 * model.outputs) * FLOAT32


def backward_bytes(model: ModelSize, settings: Settings, precision: Precision, length: int, checkpointing: bool) -> int:
    """What the backward pass adds for each token while it is within one layer."""
    # The gradients that flow through the MLP. An adapter converts its input to float32 and back.
    each_gradient = FLOAT32 if settings.model.use_peft else precision.compute
    in_flight = 2 * _mlp_width(model) * each_gradient
    return in_flight + (layer_bytes(model, settings, precision, length) if checkpointing else 0)
