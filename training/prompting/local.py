"""A Transformers model in this process."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from ..decoding import decode, end_tokens
from ..hardware import device_type, has_bf16, memory_advice, tune_cpu
from ..pretrained import load_trained
from .answers import Reply, Token
from .prompts import Prompt
from .tokens import prompt_ids


class LocalModel:
    def __init__(self, options: Any, model: str, tokenizer: Any) -> None:
        self.options, self.name, self.tokenizer, self.model = options, model, tokenizer, None
        self.stopping = threading.Event()

    def _load(self) -> Any:
        """Only once a reply is missing."""
        device = device_type(self.options.use_cpu)
        if device == "cpu":
            tune_cpu(self.options.cpu_threads)
        dtype = torch.bfloat16 if has_bf16(device) else torch.float32
        return load_trained(AutoModelForCausalLM, Path(self.name), "auto" if device == "cuda" else device, dtype)

    def ask(self, idx: int, prompt: Prompt, samples: int, first_sample: int = 0) -> list[Reply]:
        """Returns the greedy reply if `samples` is 0, and else that many sampled ones, from one pass over the prompt.

        A sample depends only on the seed, the report's `idx` and its own number, which starts at `first_sample`.
        """
        options, tokenizer = self.options, self.tokenizer
        with memory_advice(
            "Lower --shots, --max_new_tokens or --num_samples, or list fewer labels with --shortlist N."
        ):
            self.model = self.model or self._load()
            ends, ids = end_tokens(self.model, tokenizer), prompt_ids(tokenizer, prompt)
            generator = np.random.default_rng([options.seed, idx % 2**64])
            draws = generator.random((1, first_sample + samples, options.max_new_tokens))[:, first_sample:]
            [decoded] = decode(self.model, [ids], draws, ends, options.top_logprobs)

        def reply(ids: list[int], tokens: list[Token]) -> Reply:
            return Reply(
                tokenizer.decode([i for i in ids if i not in ends]), tokens=tokens, cut_off=ids[-1] not in ends
            )

        if samples:
            return [reply(sample, []) for sample in decoded.samples]
        tokens = [
            Token(tokenizer.decode([token]), logprob, [(tokenizer.decode([rival]), value) for rival, value in top])
            for token, logprob, top in zip(decoded.tokens, decoded.logprobs, decoded.alternatives, strict=True)
        ]
        return [reply(decoded.tokens, tokens)]
