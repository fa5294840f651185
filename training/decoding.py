"""Batched decoding: one greedy answer with its top log-probabilities, and sampled answers, from one pass over a prompt.

`generate` would read the prompt once for each answer, go on computing for answers that have ended, and keep a whole
vocabulary of logits for each token. Here, answers that agree so far share one row of the batch.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from .batching import padded
from .hardware import require_finite


@dataclass
class Decoded:
    tokens: list[int] = field(default_factory=list)  # with the end token, if one came
    logprobs: list[float] = field(default_factory=list)
    alternatives: list[list[tuple[int, float]]] = field(default_factory=list)
    samples: list[list[int]] = field(default_factory=list)


def end_tokens(model: Any, tokenizer: Any) -> set[int]:
    """A model can have several."""
    listed = (tokenizer.eos_token_id, model.generation_config.eos_token_id, model.config.get_text_config().eos_token_id)
    return {token for ids in listed if ids is not None for token in np.atleast_1d(ids).tolist()}


class CodeGrammar:
    """Allows only: a first code, any number of later ones, and an end. A state is a dict of token to next state."""

    def __init__(self, first: Iterable[list[int]], later: Iterable[list[int]], ends: Collection[int]) -> None:
        self.start: dict[int, Any] = {}
        after_code: dict[int, Any] = {end: {} for end in ends}
        complete = []
        for root, codes in ((self.start, first), (after_code, later)):
            for tokens in codes:
                state = root
                for token in tokens:
                    state = state.setdefault(token, {})
                complete.append(state)
        # A04 is complete, and may also go on to A0401.
        for state in complete:
            state.update(after_code | state)

    @staticmethod
    def restrict(logprobs: Any, states: Sequence[dict[int, Any]]) -> Any:
        allowed = torch.zeros(logprobs.shape, dtype=torch.bool)
        for row, state in enumerate(states):
            allowed[row, list(state)] = True
        return logprobs.masked_fill(~allowed.to(logprobs.device), -torch.inf).log_softmax(-1)


def _sample(logprobs: Any, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """For each draw in [0, 1), the token at which its row's cumulative probability passes it."""
    distinct, row_of = np.unique(rows, return_inverse=True)
    cumulative = logprobs[distinct].exp().cumsum(-1).cpu().numpy()
    # A float32 just under the total, so that rounding cannot reach past the last possible token.
    points = np.minimum(draws, 1 - 1e-6).astype(np.float32) * cumulative[row_of, -1]
    return np.array([cumulative[row].searchsorted(point, "right") for row, point in zip(row_of, points, strict=True)])


@torch.inference_mode()
def decode(
    model: Any,
    prompts: Sequence[Sequence[int]],
    draws: np.ndarray,
    ends: Collection[int],
    top_k: int = 5,
    grammar: CodeGrammar | None = None,
) -> list[Decoded]:
    """`draws` holds uniform numbers, prompts by samples by new tokens. Sampling is at temperature 1.

    The log-probabilities are the model's own, also where a grammar restricts the choice.
    """
    n_prompts, n_samples, max_new_tokens = draws.shape
    results = [Decoded(samples=[[] for _ in range(n_samples)]) for _ in prompts]
    batch = padded(prompts, min(ends), "left")
    ids, mask, cache = batch["input_ids"].to(model.device), batch["attention_mask"].to(model.device), None
    # The open answers: each one's prompt, its number among the samples (-1 for greedy) and its row in the batch.
    prompt, sample = np.repeat(np.arange(n_prompts), n_samples + 1), np.tile(np.arange(-1, n_samples), n_prompts)
    row, states = prompt.copy(), [grammar.start if grammar else {}] * n_prompts

    for step in range(max_new_tokens):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        cache, logprobs = output.cache, output.logits[:, -1].float().log_softmax(-1)
        choices = grammar.restrict(logprobs, states) if grammar else logprobs

        greedy, token = sample < 0, np.empty(len(row), dtype=np.int64)
        if greedy.any():
            top = logprobs[row[greedy]].topk(min(top_k, logprobs.shape[1]))
            chosen = choices[row[greedy]].argmax(-1) if grammar else top.indices[:, 0]
            token[greedy] = chosen.cpu().numpy()
            of_chosen = require_finite(logprobs[row[greedy], chosen]).tolist()
            for i, own, rivals, values in zip(
                prompt[greedy], of_chosen, top.indices.tolist(), top.values.tolist(), strict=True
            ):
                results[i].logprobs.append(own)
                results[i].alternatives.append(list(zip(rivals, values, strict=True)))
        if not greedy.all():
            token[~greedy] = _sample(choices, row[~greedy], draws[prompt[~greedy], sample[~greedy], step])
        for i, number, new in zip(prompt.tolist(), sample.tolist(), token.tolist(), strict=True):
            (results[i].tokens if number < 0 else results[i].samples[number]).append(new)

        is_open = ~np.isin(token, list(ends))
        if not is_open.any():
            break
        prompt, sample = prompt[is_open], sample[is_open]
        branches, row = np.unique(np.stack([row[is_open], token[is_open]], axis=1), axis=0, return_inverse=True)
        if not np.array_equal(branches[:, 0], np.arange(len(mask))):
            parents = torch.as_tensor(branches[:, 0], device=mask.device)
            cache.reorder_cache(parents)
            mask = mask[parents]
        ids, mask = torch.as_tensor(branches[:, 1:], device=mask.device), torch.nn.functional.pad(mask, (0, 1), value=1)
        states = [states[parent][new] for parent, new in branches.tolist()] if grammar else states
    return results
