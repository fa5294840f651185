"""The generative paradigm: its trainer, and its answers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM
from trl import SFTTrainer

from made_runs.generations import Generation, split_codes, token_spans
from made_runs.model import text_key
from made_runs.task import Task

from ..batching import IGNORED, by_length
from ..decoding.generate import CodeGrammar, Decoded, decode, end_tokens
from ..models.label_format import LabelText
from .trainer import MadeTrainer


class LabelTrainer(MadeTrainer, SFTTrainer):
    """The output layer sees only the positions that have a label, which are few beside the report's."""

    # Decodes the validation reports with the model as it is, and gives the figures to log.
    decoding_metrics: Callable[[], dict[str, float]] | None = None

    def evaluation_loop(self, *arguments: Any, metric_key_prefix: str = "eval", **options: Any) -> Any:
        output = super().evaluation_loop(*arguments, metric_key_prefix=metric_key_prefix, **options)
        if self.decoding_metrics:
            for name, value in self.decoding_metrics().items():
                output.metrics[f"{metric_key_prefix}_{name}"] = value
        return output

    def weight(self, batch: dict[str, Any]) -> Any:
        return (batch["labels"][:, 1:] != IGNORED).sum()

    def head_parameters(self) -> list[Any]:
        return list(self.model.get_output_embeddings().parameters())

    def compute_loss(
        self, model: Any, inputs: dict[str, Any], return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        if self.args.loss_type != "nll":
            return super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        targets = inputs["labels"][:, 1:]
        labelled = targets != IGNORED
        # A hook, because the call must go through whatever wraps the model for DDP, FSDP or DeepSpeed.
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, states: states[0][:, :-1][labelled][None]):
            outputs = model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"], use_cache=False)
        total = torch.nn.functional.cross_entropy(
            outputs.logits[0].float(),
            targets[labelled],
            reduction="sum",
            label_smoothing=self.args.label_smoothing_factor,
        )
        loss = self.mean_over_step(total, inputs, num_items_in_batch)
        return (loss, outputs) if return_outputs else loss


class Generator:
    """Predicts with a trained model."""

    auto_class = AutoModelForCausalLM

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        task: Task,
        *,
        max_length: int,
        batch_size: int,
        max_new_tokens: int = 100,
        top_logprobs: int = 5,
        num_samples: int = 5,
        constrained: bool = False,
        seed: int = 0,
        seed_by_text: bool = False,  # runs of version 0.1.0 are seeded by the key
        **_: Any,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.text = LabelText(tokenizer, task.labels, max_length)
        self.batch_size = batch_size
        self.max_new_tokens = max_new_tokens
        self.top_logprobs = top_logprobs
        self.num_samples = num_samples
        self.seed = seed
        self.seed_by_text = seed_by_text
        self.ends = end_tokens(model, tokenizer)
        self.grammar = None
        if constrained:
            self.grammar = CodeGrammar(self.text.first.values(), self.text.later.values(), self.ends)
        self._words: dict[int, str] = {}

    def __call__(self, keys: Sequence[int], texts: Sequence[str]) -> list[Generation]:
        """Returns a generation for each report, in order."""
        prompts = self.text.prompts(texts)
        generations = {}
        for rows in by_length(prompts, self.batch_size):
            draws = np.stack([self._draws(keys[row], texts[row]) for row in rows])
            batch = [prompts[row] for row in rows]
            decoded = decode(self.model, batch, draws, self.ends, self.top_logprobs, self.grammar)
            for row, answer in zip(rows, decoded, strict=True):
                generations[row] = self._generation(keys[row], answer)
        return [generations[row] for row in range(len(prompts))]

    def _draws(self, key: int, text: str) -> np.ndarray:
        """Seeded by the report, so that its samples do not depend on its batch, its rank or a resume."""
        report_seed = text_key(text) if self.seed_by_text else key % 2**64
        return np.random.default_rng([self.seed, report_seed]).random((self.num_samples, self.max_new_tokens))

    def _word(self, token: int) -> str:
        if token not in self._words:
            self._words[token] = self.tokenizer.decode([token])
        return self._words[token]

    def _read(self, tokens: list[int]) -> tuple[str, dict[str, tuple[int, int]]]:
        """An answer's text, and its codes with their places in it."""
        text = "".join(self._word(token) for token in tokens if token not in self.ends)
        places = split_codes(text)
        if self.grammar:  # the limit on tokens may fall within a code
            places = {code: place for code, place in places.items() if code in self.text.first}
        return text, places

    def _generation(self, key: int, decoded: Decoded) -> Generation:
        text, places = self._read(decoded.tokens)
        tokens = [self._word(token) for token in decoded.tokens]
        return Generation(
            idx=key,
            text=text,
            predictions=list(places),
            tokens=tokens,
            logprobs=decoded.logprobs,
            alternatives=[[(self._word(token), logprob) for token, logprob in top] for top in decoded.alternatives],
            spans=token_spans(tokens, places),
            samples=[list(self._read(sample)[1]) for sample in decoded.samples],
            finish="stop" if decoded.tokens[-1] in self.ends else "length",
        )
