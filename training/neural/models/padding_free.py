"""Runs a model's body on a batch's real tokens only, laid end to end, with variable-length attention.

The padding is taken out before the first layer and put back after the last, so heads and losses see the usual batch.
"""

from typing import Any

import torch
from peft import PeftModel
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, AttentionMaskInterface, PretrainedConfig, PreTrainedModel
from transformers.utils import ModelOutput

from made_core.errors import InputError

VARLEN = "varlen"  # as a value of `attn_implementation`
# Their tokens meet only in attention, and their positions are rotary. Another model could mix up two reports.
MODEL_TYPES = ("llama", "modernbert", "modernbert-decoder")
_HALF_DTYPES = (torch.bfloat16, torch.float16)
_MAX_HEAD_SIZE = 128

_sdpa = AttentionInterface()["sdpa"]


@torch.compiler.assume_constant_result
def _has_flash_attention(device: torch.device) -> bool:
    if device.type != "cuda" or torch.version.hip or not torch.backends.cuda.is_flash_attention_available():
        return False
    return bool(torch.cuda.get_device_capability(device) >= (8, 0))


def _has_kernel(device: torch.device, dtype: torch.dtype, head_size: int, dropout: float) -> bool:
    """Whether PyTorch's own FlashAttention takes such inputs."""
    if dtype not in _HALF_DTYPES or dropout or head_size % 8 or head_size > _MAX_HEAD_SIZE:
        return False
    return _has_flash_attention(device)


def is_faster_without_padding(config: PretrainedConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """Whether one kernel attends within all of a batch's reports, for this model computing in `dtype`."""
    if config.model_type not in MODEL_TYPES:
        return False
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return _has_kernel(device, dtype, head_size, config.attention_dropout)


def require_varlen_support(config: PretrainedConfig) -> None:
    """Raises `InputError` for an architecture that cannot run without padding."""
    if config.model_type not in MODEL_TYPES:
        raise InputError(
            f"--attn_implementation {VARLEN} is for {', '.join(MODEL_TYPES)} models, and this one is "
            f"{config.model_type}. Leave it out."
        )


def _window(is_causal: bool, sliding_window: int | None) -> tuple[int, int]:
    """Returns how many tokens a token sees to its left and to its right; -1 is all."""
    reach = -1 if sliding_window is None else sliding_window - 1  # Transformers counts the token itself
    return reach, 0 if is_causal else reach


@torch.compiler.disable  # a graph would be specialized on every batch's lengths
def _attend_one_by_one(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    offsets: torch.Tensor,
    window: tuple[int, int],
    scale: float | None,
    dropout: float,
) -> torch.Tensor:
    """Does what `varlen_attn` does, on any device. The tensors are tokens by heads by head size."""
    left, right = window
    lengths = offsets.diff().tolist()
    outputs = []
    for parts in zip(query.split(lengths), key.split(lengths), value.split(lengths), strict=True):
        length = len(parts[0])
        mask = torch.ones(length, length, dtype=torch.bool, device=query.device)
        if left >= 0:
            mask = mask.triu(-left)
        if right >= 0:
            mask = mask.tril(right)
        output = torch.nn.functional.scaled_dot_product_attention(
            *(part.transpose(0, 1)[None] for part in parts), mask, dropout, scale=scale, enable_gqa=True
        )
        outputs.append(output[0].transpose(0, 1))
    return torch.cat(outputs)


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    cu_seq_lens_q: torch.Tensor | None = None,
    max_length_q: int = 0,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """An attention function of Transformers. `cu_seq_lens_q` has the offsets at which the reports start and end."""
    if cu_seq_lens_q is None:
        return _sdpa(module, query, key, value, attention_mask, **options)
    # Under autocast, the rotary embedding leaves queries and keys in float32, and a 4-bit layer the values too.
    is_autocast = value.is_cuda and torch.is_autocast_enabled("cuda")
    dtype = torch.get_autocast_dtype("cuda") if is_autocast else value.dtype
    query, key, value = (states[0].transpose(0, 1).to(dtype) for states in (query, key, value))
    window = _window(module.is_causal, options.get("sliding_window"))
    scale = options.get("scaling")
    dropout = options.get("dropout", 0.0)
    if _has_kernel(value.device, value.dtype, value.shape[-1], dropout):
        output = varlen_attn(
            query,
            key,
            value,
            cu_seq_q=cu_seq_lens_q,
            cu_seq_k=cu_seq_lens_q,
            max_q=max_length_q,
            max_k=max_length_q,
            scale=scale,
            window_size=window,
            enable_gqa=query.shape[1] != key.shape[1],
        )
    else:
        output = _attend_one_by_one(query, key, value, cu_seq_lens_q, window, scale, dropout)
    return output[None], None


AttentionInterface.register(VARLEN, _attention)
AttentionMaskInterface.register(VARLEN, AttentionMaskInterface()["sdpa"])


class _Unpadding:
    """The two hooks around a model's body."""

    def __init__(self) -> None:
        self.batch_shape = torch.Size()
        # The places of the real tokens in the flattened batch, or None if it was left padded.
        self.token_indices: torch.Tensor | None = None

    def unpad(
        self, body: PreTrainedModel, args: tuple[torch.Tensor, ...], kwargs: dict[str, torch.Tensor]
    ) -> tuple[tuple[()], dict[str, object]] | None:
        input_ids = args[0] if args else kwargs.get("input_ids")
        mask = kwargs.get("attention_mask")
        self.token_indices = None
        is_decoding = kwargs.get("use_cache") or kwargs.get("cache") is not None
        if is_decoding or input_ids is None or mask is None:
            return None
        self.batch_shape = mask.shape
        self.token_indices = mask.flatten().nonzero()[:, 0]
        offsets = torch.nn.functional.pad(mask.sum(1).cumsum(0), (1, 0))
        return (), kwargs | {
            "input_ids": input_ids.flatten()[self.token_indices][None],
            "position_ids": (mask.cumsum(1) - 1).flatten()[self.token_indices][None],
            # Transformers passes a 4D mask on as it is. Without one it would build one of all tokens by all tokens.
            "attention_mask": mask.new_ones(1, 1, 1, 1),
            "cu_seq_lens_q": offsets.int(),
            "max_length_q": mask.shape[1],
            "use_cache": False,
        }

    def pad(self, body: PreTrainedModel, args: tuple[torch.Tensor, ...], output: ModelOutput) -> None:
        if self.token_indices is None:
            return
        states = output.last_hidden_state[0]
        padded = states.new_zeros(self.batch_shape.numel(), states.shape[-1])
        padded = padded.index_copy(0, self.token_indices.to(states.device), states)
        output.last_hidden_state = padded.unflatten(0, self.batch_shape)


def remove_padding(model: PreTrainedModel | PeftModel) -> None:
    """From now on the model's layers skip the padding of every batch. `model` has a head, and may have an adapter."""
    if isinstance(model, PeftModel):
        model = model.get_base_model()
    require_varlen_support(model.config)
    if model.config._attn_implementation == VARLEN:
        return
    model.set_attn_implementation(VARLEN)
    hooks = _Unpadding()
    model.base_model.register_forward_pre_hook(hooks.unpad, with_kwargs=True)
    model.base_model.register_forward_hook(hooks.pad)
