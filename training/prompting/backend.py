"""What a server and a model in this process have in common: a query goes in, and replies come out."""

import threading
from typing import NamedTuple, Protocol

import msgspec

from .prompts import Prompt


class Query(NamedTuple):
    """Asks for the greedy reply if `samples` is 0, and else for that many sampled ones."""

    prompt: Prompt
    max_tokens: int
    samples: int = 0
    # A local model's sample depends only on the run's seed, this key and its own number.
    first_sample: int = 0
    sample_key: int = 0


class Token(msgspec.Struct, array_like=True, gc=False):
    """A generated token, with the likeliest tokens at its position and their log-probabilities."""

    text: str
    logprob: float | None
    alternatives: list[tuple[str, float]]


class Reply(msgspec.Struct, omit_defaults=True, gc=False):
    """What a model returned. `tokens` may cover its reasoning too."""

    text: str
    reasoning: str = ""  # where the server gives it apart
    tokens: list[Token] = []
    cut_off: bool = False
    left_out: list[str] = []  # parameters that the model does not take
    model: str = ""  # the name that a server gave in its response
    reasoning_tokens: int = 0  # as the server counted them, if it did


class ReportFailedError(Exception):
    """This report got no answer, though others may."""


class RequestRejectedError(ReportFailedError):
    """The server will not take this request as it is set up now."""


class InputRefusedError(RequestRejectedError):
    """Moderation, or the model itself, refused this report's content."""


class Backend(Protocol):
    """A model that can be asked."""

    stopping: threading.Event  # once it is set, no request is sent or repeated

    def ask(self, query: Query) -> list[Reply]:
        """Returns one or more replies. They may be fewer than the samples asked for, since a server may ignore `n`.

        Raises:
            ReportFailedError: This report got no answer.
            InputError: The run cannot go on, as with a bad key or a server that cuts prompts.
        """
        ...

    def fingerprint(self) -> str | None:
        """Returns what tells one version of a local model from another. A server's weights cannot be seen."""
        ...
