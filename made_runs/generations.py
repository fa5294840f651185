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
from made_dataset.parsing.lines import numbered_lines

Place = tuple[int, int]


class Generation(msgspec.Struct, omit_defaults=True, gc=False):
    """One answer of a generative model."""

    idx: int
    text: str
    predictions: list[str]  # distinct, in the order written
    tokens: list[str] = []
    logprobs: list[float] = []  # of each chosen token; empty where the model gives none
    alternatives: list[list[tuple[str, float]]] = []  # each token's likeliest rivals, itself usually among them
    spans: dict[str, Place] = {}  # a code's tokens, as a slice of `tokens`
    samples: list[list[str]] = []  # the codes of each sampled answer
    verbalized: dict[str, float] = {}  # the confidence that the model stated for each code
    finish: Literal["stop", "length"] = "stop"

    def label_logprobs(self, code: str) -> list[float]:
        """Returns the log-probability of each of the code's tokens."""
        return self.logprobs[slice(*self.spans[code])]

    def label_alternatives(self, code: str) -> list[list[float]]:
        """Returns, for each of the code's tokens, the log-probabilities of its top alternatives."""
        return [[logprob for _, logprob in token] for token in self.alternatives[slice(*self.spans[code])]]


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
            yield decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: it is damaged ({error}). Restore it, or predict again.") from None


def write_generation_file(path: Path, generations: Iterable[Generation]) -> None:
    """Writes generations as JSON Lines, whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(msgspec.json.encode(generation) + b"\n" for generation in generations)
