"""A Transformers model in this process."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM

from ..neural.decoding.generate import decode, end_tokens
from ..neural.launch.hardware import device_type, memory_advice, tune_cpu
from ..neural.models.pretrained import load_alone
from .answers import Reply, Token
from .prompts import Prompt
from .tokens import prompt_ids

_MEMORY_ADVICE = "Lower --shots, --max_new_tokens or --num_samples, or list fewer labels with --shortlist N."


class LocalModel:
    """Answers prompts as a `Server` does. The weights are loaded only once a reply is missing.

    Args:
        options: The run's `PromptArguments`.
        model: The model's folder, or its name on the Hub.
        tokenizer: Its tokenizer.
    """

    def __init__(self, options: Any, model: str, tokenizer: Any) -> None:
        self.options = options
        self.name = model
        self.tokenizer = tokenizer
        self.model = None
        self.stopping = threading.Event()

    def _load(self) -> Any:
        device = device_type(self.options.use_cpu)
        if device == "cpu":
            tune_cpu(self.options.cpu_threads)
        return load_alone(AutoModelForCausalLM, Path(self.name), device)

    def ask(self, idx: int, prompt: Prompt, samples: int, first_sample: int = 0) -> list[Reply]:
        """Returns the greedy reply if `samples` is 0, and else that many sampled ones, from one pass over the prompt.

        A sample depends only on the seed, the key `idx` and its own number, which starts at `first_sample`.
        """
        options = self.options
        generator = np.random.default_rng([options.seed, idx % 2**64])
        draws = generator.random((1, first_sample + samples, options.max_new_tokens))[:, first_sample:]
        with memory_advice(_MEMORY_ADVICE):
            if self.model is None:
                self.model = self._load()
            end_ids = end_tokens(self.model, self.tokenizer)
            [decoded] = decode(self.model, [prompt_ids(self.tokenizer, prompt)], draws, end_ids, options.top_logprobs)

        if samples:
            return [self._reply(sample, end_ids, []) for sample in decoded.samples]
        tokens = []
        for token_id, logprob, top in zip(decoded.tokens, decoded.logprobs, decoded.alternatives, strict=True):
            alternatives = [(self.tokenizer.decode([other_id]), value) for other_id, value in top]
            tokens.append(Token(self.tokenizer.decode([token_id]), logprob, alternatives))
        return [self._reply(decoded.tokens, end_ids, tokens)]

    def _reply(self, ids: list[int], end_ids: set[int], tokens: list[Token]) -> Reply:
        text = self.tokenizer.decode([token_id for token_id in ids if token_id not in end_ids])
        return Reply(text, tokens=tokens, cut_off=ids[-1] not in end_ids)
