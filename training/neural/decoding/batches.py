"""Two ways to lay a batch's answers out for the model while they are decoded.

Both read each prompt once. Between two calls of `regroup`, neither moves a value between the host and the device.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import Cache, DynamicCache, PreTrainedModel

from ..batching import padded

# Their tokens meet only in attention, which takes any mask and any positions. Each is tested.
SHARES_PROMPTS = ("gpt2", "llama", "mistral", "modernbert-decoder", "qwen2", "qwen3")


def decoding_attention() -> AbstractContextManager[None]:
    """Allows every kernel but cuDNN's, which builds a new plan for each length of the cache, and so for each token."""
    return sdpa_kernel(
        [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH, SDPBackend.OVERRIDEABLE]
    )


class Grouping(NamedTuple):
    kept: np.ndarray  # the positions, among the answers so far, of those that stay in the batch
    rows: np.ndarray  # for each of those, its row of the next logits
    feeders: np.ndarray  # for each row, the position among the kept answers of one whose token it reads


class _Batch:
    def __init__(
        self, model: PreTrainedModel, prompts: Sequence[Sequence[int]], pad_id: int, cache: Cache | None = None
    ) -> None:
        batch = padded(prompts, pad_id, "left")
        self.model = model
        self.prompt_ids = batch["input_ids"].to(model.device)
        self.mask = batch["attention_mask"].to(model.device)
        self.cache: Cache = cache

    def read_prompts(self) -> torch.Tensor:
        """Returns the logits of each prompt's first new token."""
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)
        return self._forward(self.prompt_ids, self.mask, positions, kept=1)

    def _forward(self, ids: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, kept: int) -> torch.Tensor:
        output = self.model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
            logits_to_keep=kept,
        )
        self.cache = output.cache
        return output.logits[:, -kept:].flatten(0, 1)

    def select(self, rows: np.ndarray) -> None:
        """Keeps these rows, in this order. A row may be named several times."""
        if not np.array_equal(rows, np.arange(len(self.mask))):
            index = torch.as_tensor(rows, device=self.mask.device)
            self.cache.reorder_cache(index)
            self.mask = self.mask[index]


class AnswerRows(_Batch):
    """Each answer is a row of the batch, with its own copy of the prompt's cache. It suits any model.

    With `merge`, answers that agree so far share a row, which is right only if they are regrouped after every token.
    """

    def __init__(self, model: PreTrainedModel, prompts: Sequence[Sequence[int]], pad_id: int, merge: bool) -> None:
        super().__init__(model, prompts, pad_id)
        self.merge = merge

    def read_prompts(self) -> torch.Tensor:
        logits = super().read_prompts()
        if not self.merge:
            # Transformers otherwise asks the device, at each token, whether it could do without the mask.
            for layer in self.cache.layers:
                layer.is_compileable = True
        return logits

    def regroup(self, rows: np.ndarray, tokens: np.ndarray, is_open: np.ndarray) -> Grouping:
        """Drops the answers that have ended. The arguments give each answer's row, last token and state."""
        kept = np.flatnonzero(is_open)
        feeders = new_rows = np.arange(len(kept))
        if self.merge:
            branches = np.stack([rows[kept], tokens[kept]], axis=1)
            _, feeders, new_rows = np.unique(branches, axis=0, return_index=True, return_inverse=True)
        self.select(rows[kept][feeders])
        return Grouping(kept, new_rows, feeders)

    def advance(self, tokens: torch.Tensor) -> torch.Tensor:
        """Reads a token for each row, and returns the logits of the next."""
        positions = self.mask.sum(1, keepdim=True)
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=1)
        return self._forward(tokens[:, None], self.mask, positions, kept=1)


class PromptRows(_Batch):
    """Each prompt is one row, which grows by a token of each of its answers at a time.

    The mask lets a token see the prompt and its own answer. The prompt's cache, which is most of the memory, is thus
    held once and not once for each answer.
    """

    def __init__(self, model: PreTrainedModel, prompts: Sequence[Sequence[int]], pad_id: int, answers: int) -> None:
        # Without a config the cache keeps every token. A sliding one would count other answers' tokens in its window.
        super().__init__(model, prompts, pad_id, DynamicCache())
        self.answers = answers
        self.steps = 0

    @staticmethod
    def supports(model: PreTrainedModel) -> bool:
        return model.config.model_type in SHARES_PROMPTS and model.config._attn_implementation in ("sdpa", "eager")

    def regroup(self, rows: np.ndarray, tokens: np.ndarray, is_open: np.ndarray) -> Grouping:
        """Drops the prompts whose answers have all ended."""
        has_open = is_open.reshape(-1, self.answers).any(1)
        self.select(np.flatnonzero(has_open))
        kept = np.flatnonzero(np.repeat(has_open, self.answers))
        return Grouping(kept, np.arange(len(kept)), np.arange(len(kept)))

    def advance(self, tokens: torch.Tensor) -> torch.Tensor:
        """Reads a token for each answer, and returns the logits of the next."""
        positions = (self.mask.sum(1, keepdim=True) + self.steps).expand(-1, self.answers)
        self.steps += 1
        return self._forward(tokens.view(-1, self.answers), self._masks(), positions, kept=self.answers)

    def _masks(self) -> torch.Tensor | dict[str, torch.Tensor]:
        """One mask, or one for each type of layer where the model has several."""
        config = self.model.config
        window = getattr(config, "sliding_window", None)
        layer_types = getattr(config, "layer_types", None)
        if layer_types is None:
            return self._mask(window)
        return {kind: self._mask(window if kind == "sliding_attention" else None) for kind in set(layer_types)}

    def _mask(self, window: int | None) -> torch.Tensor:
        """An additive mask, of prompts by 1 by answers by cached tokens. `window` counts the token itself."""
        n_prompts, width = self.mask.shape
        device = self.mask.device
        answer = torch.arange(self.answers, device=device)
        written = torch.arange(self.steps * self.answers, device=device)
        sees_prompt = self.mask.bool()[:, None].expand(-1, self.answers, -1)
        sees_written = (written % self.answers == answer[:, None]).expand(n_prompts, -1, -1)
        sees = torch.cat([sees_prompt, sees_written], dim=2)
        if window is not None:
            place = torch.cat([torch.arange(width, device=device), width + written // self.answers])
            sees = sees & (place >= width + self.steps - window)
        dtype = self.cache.layers[0].keys.dtype
        return torch.zeros(sees.shape, dtype=dtype, device=device).masked_fill(~sees, torch.finfo(dtype).min)[:, None]
