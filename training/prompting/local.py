"""A Transformers model in this process."""

import threading
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerBase

from made_core.files import content_hash, digest_of
from made_core.progress import progress
from made_core.stored import read_json
from made_runs.publishing.transformers_files import ADAPTER_CONFIG, BASE_CONFIG

from ..neural.decoding.generate import decode, end_tokens
from ..neural.launch.hardware import device_type, memory_advice, tune_cpu
from ..neural.models.pretrained import commit_of, load_alone, require_model
from .arguments import PromptArguments
from .backend import Query, Reply, Token
from .tokens import prompt_ids

_MEMORY_ADVICE = "Lower --shots, --max_new_tokens or --num_samples, or list fewer labels with --shortlist N."
# The files that decide what a model answers.
_PATTERNS = ("*.safetensors", "pytorch_model*.bin", "*config.json", BASE_CONFIG, "tokenizer*", "chat_template*")


@cache
def _file_digest(path: Path, stamp: tuple[int, int, int]) -> str:
    """`stamp` keeps the cache from serving a file that has changed."""
    return content_hash(path)


def fingerprint(model: str, revision: str | None = None) -> str:
    """A digest of the files in a model's folder, or the commit of a model from the Hub that is in the cache."""
    folder = Path(model)
    if not folder.is_dir():
        return commit_of(model, revision) or model
    digests = {}
    files = sorted({path for pattern in _PATTERNS for path in folder.glob(pattern) if path.is_file()})
    for path in progress(files, "Checking the weights", unit="file"):
        status = path.stat()
        digests[path.name] = _file_digest(path.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    if ADAPTER_CONFIG in digests:
        adapter = read_json(folder / ADAPTER_CONFIG)
        base = adapter["base_model_name_or_path"]
        if Path(base).resolve() != folder.resolve():
            require_model(base, adapter.get("revision"))
            digests["base"] = fingerprint(base, adapter.get("revision"))
    return digest_of(digests)


class LocalModel:
    """A `Backend` whose weights are loaded only once a reply is missing."""

    def __init__(self, options: PromptArguments, tokenizer: PreTrainedTokenizerBase) -> None:
        self.options = options
        self.tokenizer = tokenizer
        self.stopping = threading.Event()

    @cached_property
    def model(self) -> PreTrainedModel:
        device = device_type(self.options.use_cpu)
        if device == "cpu":
            tune_cpu(self.options.cpu_threads)
        return load_alone(AutoModelForCausalLM, Path(self.options.model), device)

    def fingerprint(self) -> str:
        return fingerprint(self.options.model)

    def ask(self, query: Query) -> list[Reply]:
        """All samples come from one pass over the prompt."""
        generator = np.random.default_rng([self.options.seed, query.sample_key % 2**64])
        draws = generator.random((1, query.first_sample + query.samples, query.max_tokens))[:, query.first_sample :]
        ids = prompt_ids(self.tokenizer, query.prompt)
        with memory_advice(_MEMORY_ADVICE):
            ends = end_tokens(self.model, self.tokenizer)
            [decoded] = decode(self.model, [ids], draws, ends, self.options.top_logprobs)
        if query.samples:
            return [self._reply(*sample, ends) for sample in zip(decoded.samples, decoded.sample_logprobs, strict=True)]
        reply = self._reply(decoded.tokens, decoded.logprobs, ends)
        for token, top in zip(reply.tokens, decoded.alternatives, strict=True):
            token.alternatives = [(self.tokenizer.decode([other]), logprob) for other, logprob in top]
        return [reply]

    def _reply(self, ids: Sequence[int], logprobs: Sequence[float], ends: set[int]) -> Reply:
        tokens = [Token(self.tokenizer.decode([one]), logprob, []) for one, logprob in zip(ids, logprobs, strict=True)]
        text = self.tokenizer.decode([one for one in ids if one not in ends])
        return Reply(text, tokens=tokens, cut_off=ids[-1] not in ends)
