"""What a generative model wrote, token by token. Every signal is computed from this, without the model."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Literal

import msgspec

from made_core.errors import InputError
from made_core.files import replacing
from made_core.stored import require_version
from made_dataset.parsing.lines import numbered_lines

FORMAT_VERSION = 2

Place = tuple[int, int]


class Generation(msgspec.Struct, omit_defaults=True, gc=False):
    """One answer of a generative model. What the model or its server does not give is empty.

    Attributes:
        idx: The report's key.
        text: The answer, without any reasoning.
        predictions: Its distinct codes, in the order written.
        tokens: The answer's tokens.
        logprobs: The log-probability of each of them.
        alternatives: At each token, the likeliest tokens with their log-probabilities. It is usually among them.
        spans: Each code's tokens, as the start and the stop of a slice of `tokens`.
        samples: The codes of each sampled answer.
        verbalized: The confidence that the model stated for each code.
        finish: `stop`, or `length` for an answer that was cut off.
        sample_logprobs: For each sampled answer, the log-probability of each token after any reasoning.
        reasoning: What the model wrote before its answer. It may quote the report.
        reasoning_tokens: The length of the reasoning, also where a server hides it. None for a model without any.
        p_true: For each code, the probability that the model answers "True" when it is asked whether the code is right.
    """

    idx: int
    text: str
    predictions: list[str]
    tokens: list[str] = []
    logprobs: list[float] = []
    alternatives: list[list[tuple[str, float]]] = []
    spans: dict[str, Place] = {}
    samples: list[list[str]] = []
    verbalized: dict[str, float] = {}
    finish: Literal["stop", "length"] = "stop"
    sample_logprobs: list[list[float]] = []
    reasoning: str = ""
    reasoning_tokens: int | None = None
    p_true: dict[str, float] = {}

    def label_logprobs(self, code: str) -> list[float]:
        """Returns the log-probability of each of the code's tokens."""
        return self.logprobs[slice(*self.spans[code])]

    def label_alternatives(self, code: str) -> list[list[float]]:
        """Returns, for each of the code's tokens, the log-probabilities of its top alternatives."""
        return [[logprob for _, logprob in token] for token in self.alternatives[slice(*self.spans[code])]]


class _Version(msgspec.Struct):
    format_version: int = 1  # which lines of the first format do not state. Later ones only add fields


def split_codes(text: str) -> dict[str, Place]:
    """The paper's reading of an answer: whatever stands between ";", "," and line ends, with its first place."""
    places: dict[str, Place] = {}
    for piece in re.finditer(r"[^;,\s](?:[^;,\n]*[^;,\s])?", text):
        places.setdefault(piece[0], piece.span())
    return places


def token_spans(tokens: Sequence[str], places: dict[str, Place]) -> dict[str, Place]:
    """For places in the joined tokens, the tokens that overlap each."""
    ends = list(accumulate(map(len, tokens)))
    return {code: (bisect_right(ends, start), bisect_left(ends, stop) + 1) for code, (start, stop) in places.items()}


def read_generation_file(path: Path) -> Iterator[Generation]:
    """Yields the generations of a JSON Lines file."""
    decoder = msgspec.json.Decoder(Generation)
    for number, line in numbered_lines(path):
        try:
            require_version(msgspec.json.decode(line, type=_Version).format_version, FORMAT_VERSION, path)
            yield decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: it is damaged ({error}). Restore it, or predict again.") from None


def write_generation_file(path: Path, generations: Iterable[Generation]) -> None:
    """Writes generations as JSON Lines, whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        for generation in generations:
            line = {"format_version": FORMAT_VERSION, **msgspec.to_builtins(generation)}
            file.write(msgspec.json.encode(line) + b"\n")
