"""Batched decoding: one greedy answer with its top log-probabilities, and sampled answers, from one pass over a prompt.

`generate` would read the prompt once for each answer, go on computing for answers that have ended, keep a whole
vocabulary of logits for each token, and wait for the device after each. Here, tokens are chosen and recorded on the
model's device, and the host looks only now and then at which answers have ended.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..launch.hardware import require_finite
from .batches import AnswerRows, Grouping, PromptRows, decoding_attention
from .grammar import CodeGrammar

# Tokens between two looks from the host at a GPU. More would compute further past the end of a batch's last answer.
CHECK_EVERY = 8


@dataclass
class Decoded:
    tokens: list[int] = field(default_factory=list)  # with the end token, if one came
    logprobs: list[float] = field(default_factory=list)
    alternatives: list[list[tuple[int, float]]] = field(default_factory=list)
    samples: list[list[int]] = field(default_factory=list)
    sample_logprobs: list[list[float]] = field(default_factory=list)  # of each sample's tokens


def end_tokens(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> set[int]:
    """Returns the tokens that end an answer. A model can have several."""
    listed = (tokenizer.eos_token_id, model.generation_config.eos_token_id, model.config.get_text_config().eos_token_id)
    return {token for ids in listed if ids is not None for token in np.atleast_1d(ids).tolist()}


class _Answers:
    """Chooses and records the tokens of a batch's answers, on the device.

    Answers are numbered prompt by prompt: the greedy one, and then its samples. `live` are those still in the batch.
    """

    def __init__(
        self, draws: np.ndarray, ends: Collection[int], top_k: int, grammar: CodeGrammar | None, device: torch.device
    ) -> None:
        n_prompts, n_samples, max_new_tokens = draws.shape
        self.device = device
        self.per_prompt = n_samples + 1
        self.ends = ends
        self.end_ids = self._on_device(np.array(sorted(ends)))
        self.grammar = grammar.table(device) if grammar else None
        # Just under 1, so that rounding cannot reach past the last possible token.
        self.draws = self._on_device(np.minimum(draws, 1 - 1e-6).astype(np.float32))
        self.steps = 0

        self.tokens = torch.zeros(n_prompts * self.per_prompt, max_new_tokens, dtype=torch.long, device=device)
        self.logprobs = torch.zeros(self.tokens.shape, dtype=torch.float32, device=device)
        self.top_tokens = torch.zeros(n_prompts, max_new_tokens, top_k, dtype=torch.long, device=device)
        self.top_logprobs = torch.zeros(n_prompts, max_new_tokens, top_k, dtype=torch.float32, device=device)

        # For each live answer.
        self.live = np.arange(len(self.tokens))
        self.last_tokens = torch.zeros(len(self.live), dtype=torch.long, device=device)
        self.has_ended = torch.zeros(len(self.live), dtype=torch.bool, device=device)
        self.states = torch.zeros_like(self.last_tokens)
        self._index(rows=self.live // self.per_prompt, feeders=self.live[:: self.per_prompt])

    def _on_device(self, values: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(values, device=self.device)

    def _index(self, rows: np.ndarray, feeders: np.ndarray) -> None:
        """Sends to the device all the indices that `choose` needs until the next regrouping."""
        prompts, places = np.divmod(self.live, self.per_prompt)
        greedy = np.flatnonzero(places == 0)
        sampled = np.flatnonzero(places > 0)
        sampled_rows, first, row_of_sample = np.unique(rows[sampled], return_index=True, return_inverse=True)
        self.rows = rows
        self.feeders = self._on_device(feeders)
        self.live_index = self._on_device(self.live)
        self.live_rows = self._on_device(rows)
        self.greedy = self._on_device(greedy)
        self.greedy_rows = self._on_device(rows[greedy])
        self.greedy_prompts = self._on_device(prompts[greedy])
        self.sampled = self._on_device(sampled)
        self.sampled_rows = self._on_device(sampled_rows)
        self.prompt_of_sampled_row = self._on_device(prompts[sampled][first])
        self.row_of_sample = self._on_device(row_of_sample)
        self.sample_numbers = self._on_device(places[sampled] - 1)

    def regroup(self, grouping: Grouping) -> None:
        if np.array_equal(grouping.rows, self.rows):
            return  # no answer has left the batch, or parted from another
        kept = self._on_device(grouping.kept)
        self.live = self.live[grouping.kept]
        self.last_tokens = self.last_tokens[kept]
        self.has_ended = self.has_ended[kept]
        self.states = self.states[kept]
        self._index(grouping.rows, grouping.feeders)

    def choose(self, logits: torch.Tensor) -> None:
        """Adds a token to each live answer. No shape here depends on a value, so nothing waits for the device."""
        logprobs = logits.to(self.device).float().log_softmax(-1)
        choices = self.grammar.restrict(logprobs, self.states[self.feeders]) if self.grammar else logprobs
        columns = torch.empty_like(self.last_tokens)
        if len(self.greedy):
            columns[self.greedy] = self._choose_greedily(logprobs, choices)
        if len(self.sampled):
            columns[self.sampled] = self._sample(choices)
        if self.grammar:
            self.states = self.grammar.follow(self.states, columns)
        self.last_tokens = self.grammar.tokens[columns] if self.grammar else columns
        self.tokens[self.live_index, self.steps] = self.last_tokens
        self.logprobs[self.live_index, self.steps] = logprobs[self.live_rows, self.last_tokens]
        self.has_ended |= (self.last_tokens[:, None] == self.end_ids).any(1)
        self.steps += 1

    def _choose_greedily(self, logprobs: torch.Tensor, choices: torch.Tensor) -> torch.Tensor:
        """Returns the best column of `choices` for each greedy answer, and records the likeliest tokens."""
        top = logprobs[self.greedy_rows].topk(self.top_tokens.shape[2])
        self.top_tokens[self.greedy_prompts, self.steps] = top.indices
        self.top_logprobs[self.greedy_prompts, self.steps] = top.values
        return choices[self.greedy_rows].argmax(-1) if self.grammar else top.indices[:, 0]

    def _sample(self, choices: torch.Tensor) -> torch.Tensor:
        """Returns, for each sampled answer, the column at which its row's cumulative probability passes its draw."""
        cumulative = choices[self.sampled_rows].exp().cumsum(-1)
        # Each row is searched for all the draws of its prompt, which is cheaper than a copy of it for each answer.
        points = self.draws[self.prompt_of_sampled_row, :, self.steps] * cumulative[:, -1:]
        columns = torch.searchsorted(cumulative, points.contiguous(), right=True)
        return columns[self.row_of_sample, self.sample_numbers].clamp(max=choices.shape[1] - 1)

    def _until_end(self, tokens: list[int]) -> list[int]:
        length = next((place + 1 for place, token in enumerate(tokens) if token in self.ends), len(tokens))
        return tokens[:length]

    def results(self) -> list[Decoded]:
        answers = [self._until_end(tokens) for tokens in self.tokens[:, : self.steps].tolist()]
        padded_logprobs = self.logprobs[:, : self.steps].cpu()
        logprobs = [
            require_finite(row[: len(answer)]).tolist() for row, answer in zip(padded_logprobs, answers, strict=True)
        ]
        top_tokens = self.top_tokens[:, : self.steps].tolist()
        top_logprobs = self.top_logprobs[:, : self.steps].tolist()
        results = []
        for prompt in range(len(top_tokens)):
            of_prompt = slice(prompt * self.per_prompt, (prompt + 1) * self.per_prompt)
            greedy, *samples = answers[of_prompt]
            greedy_logprobs, *sample_logprobs = logprobs[of_prompt]
            alternatives = [
                list(zip(top_tokens[prompt][step], top_logprobs[prompt][step], strict=True))
                for step in range(len(greedy))
            ]
            results.append(Decoded(greedy, greedy_logprobs, alternatives, samples, sample_logprobs))
        return results


@torch.inference_mode()
def decode(
    model: PreTrainedModel,
    prompts: Sequence[Sequence[int]],
    draws: np.ndarray,
    ends: Collection[int],
    top_k: int = 5,
    grammar: CodeGrammar | None = None,
    check_every: int | None = None,
) -> list[Decoded]:
    """`draws` holds uniform numbers, prompts by samples by new tokens. Sampling is at temperature 1.

    The log-probabilities are the model's own, also where a grammar restricts the choice.

    The host looks for ended answers after every `check_every` tokens, which changes the speed and not the result. On a
    CPU a look is free and arithmetic is dear, so the default there is 1, and answers that agree are computed once.
    """
    _, n_samples, max_new_tokens = draws.shape
    if check_every is None:
        check_every = 1 if model.device.type == "cpu" else CHECK_EVERY
    batch: AnswerRows | PromptRows
    if check_every > 1 and PromptRows.supports(model):
        batch = PromptRows(model, prompts, min(ends), answers=n_samples + 1)
    else:
        batch = AnswerRows(model, prompts, min(ends), merge=check_every == 1)

    with decoding_attention():
        logits = batch.read_prompts()
        answers = _Answers(draws, ends, min(top_k, logits.shape[1]), grammar, model.device)
        for step in range(max_new_tokens):
            answers.choose(logits)
            if step == max_new_tokens - 1:
                break
            # Always after the first token, where the answers of a prompt part.
            if step % check_every == 0:
                is_open = ~answers.has_ended.cpu().numpy()
                if not is_open.any():
                    break
                answers.regroup(batch.regroup(answers.rows, answers.last_tokens.cpu().numpy(), is_open))
            logits = batch.advance(answers.last_tokens[answers.feeders])
    return answers.results()


@torch.inference_mode()
def next_token_logprobs(model: PreTrainedModel, prompts: Sequence[Sequence[int]], tokens: Sequence[int]) -> np.ndarray:
    """Returns, as prompts by `tokens`, the log-probability that each of those tokens comes next."""
    logits = AnswerRows(model, prompts, pad_id=0, merge=True).read_prompts()
    return require_finite(logits.float().log_softmax(-1)[:, list(tokens)].cpu()).numpy()
