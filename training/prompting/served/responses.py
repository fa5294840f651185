"""Reads what an OpenAI-compatible server sends back: its completions, its token counts and its errors."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from ..backend import Reply, Token

NO_COMPLETION = "The reply is not a completion."
_BROKEN_OFF = ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
_CUT_OFF = ("length", "max_tokens", "model_length")
_FLAGGED = re.compile(
    r"flagged|moderation|content[ _](filter|policy|management|exists risk)|inappropriate content|prohibited_content",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"context (length|size|window)|context_length|too long|too many tokens", re.IGNORECASE)
_MINUS_INFINITY = -1e30


def _listed(reasons: object) -> str:
    return ", ".join(map(str, reasons)) if isinstance(reasons, list) and reasons else "no reason given"


def _filtered(results: object) -> list[str]:
    """The categories, such as `violence`, for which Azure's content filter stopped a request or an answer."""
    if not isinstance(results, dict):
        return []
    return [name for name, result in results.items() if isinstance(result, dict) and result.get("filtered")]


@dataclass
class ServerError(Exception):
    """An error that a server reported, whether by its HTTP status or in the body of a response with status 200."""

    status: int
    message: str
    retry_after: float = 0
    is_refusal: bool = False  # the model or a filter declined, in a response that is otherwise in order

    @classmethod
    def of(cls, body: object, status: int | None = None, retry_after: float = 0) -> "ServerError":
        """From the `error` object of a response. Without a `status`, the object's own code counts."""
        if not isinstance(body, dict):
            return cls(status or 500, str(body or ""), retry_after)
        code = str(body.get("code") or "")
        if status is None and code.isdecimal():
            status = int(code)
        elif status is None:
            status = 400 if body.get("type") == "invalid_request_error" else 500
        # OpenRouter's metadata has the provider's own error. It also quotes the flagged input, which is left out.
        metadata = body.get("metadata")
        provider_error = metadata.get("raw") if isinstance(metadata, dict) else None
        parts = [str(body.get("message") or body.get("detail") or ""), str(provider_error or "")]
        if code and not code.isdecimal():
            parts.append(f"({code})")
        if body.get("param"):
            parts.append(f"(parameter '{body['param']}')")
        if isinstance(metadata, dict) and "flagged_input" in metadata:
            parts.append(f"(flagged: {_listed(metadata.get('reasons'))})")
        inner = body.get("innererror")
        if isinstance(inner, dict) and (categories := _filtered(inner.get("content_filter_result"))):
            parts.append(f"(filtered: {_listed(categories)})")
        return cls(status, " ".join(part for part in parts if part) or json.dumps(body), retry_after)

    def __str__(self) -> str:
        return self.message if self.is_refusal else f"HTTP {self.status}: {self.message}"

    @property
    def is_flagged(self) -> bool:
        """Whether moderation refused this input, as it would again."""
        return self.is_refusal or (self.status in (400, 403, 422, 451) and bool(_FLAGGED.search(self.message)))

    @property
    def is_too_long(self) -> bool:
        if self.status == 429:
            # One request is over the account's tokens a minute, so no wait helps. Other 429s pass.
            return "request too large" in self.message.lower()
        return self.status == 413 or (self.status in (400, 422, 500) and bool(_TOO_LONG.search(self.message)))

    @property
    def is_temporary(self) -> bool:
        return self.status in (408, 409, 429) or self.status >= 500


# Servers differ, so nearly every field is optional.
class _Logprob(msgspec.Struct):
    token: str | None = None
    logprob: float | None = None
    top_logprobs: list["_Logprob"] | None = None


class _Logprobs(msgspec.Struct):
    content: list[_Logprob | None] | None = None
    # The older form, of the completions endpoint.
    tokens: list[str | None] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


class _ContentPart(msgspec.Struct):
    type: str = ""
    text: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    reasoning_content: object = None
    reasoning: object = None
    refusal: object = None


class _Choice(msgspec.Struct):
    message: _Message | None = None
    text: str | None = None
    logprobs: _Logprobs | None = None
    finish_reason: object = None
    error: object = None
    content_filter_results: object = None


def _token(text: str | None, logprob: float | None, top: Iterable[tuple[str | None, float | None]]) -> Token:
    alternatives = [(token or "", value) for token, value in top if value is not None and value > _MINUS_INFINITY]
    return Token(text or "", logprob, alternatives)


def _tokens(logprobs: _Logprobs) -> list[Token]:
    if logprobs.tokens:
        tops = logprobs.top_logprobs or [None] * len(logprobs.tokens)
        entries = zip(logprobs.tokens, logprobs.token_logprobs or (), tops, strict=True)
        return [_token(text, logprob, (top or {}).items()) for text, logprob, top in entries]
    tokens = []
    for listed in logprobs.content or ():
        entry = listed or _Logprob()
        rivals = [(other.token, other.logprob) for other in entry.top_logprobs or ()]
        tokens.append(_token(entry.token, entry.logprob, rivals))
    return tokens


def _reply(choice: _Choice) -> Reply:
    """Raises ServerError if the server broke this choice off, or refused it."""
    if choice.error:
        raise ServerError.of(choice.error)
    if choice.finish_reason in _BROKEN_OFF:
        raise ServerError(503, f"The server broke off its answer ({choice.finish_reason}).")
    if choice.finish_reason == "content_filter":
        categories = _listed(_filtered(choice.content_filter_results))
        raise ServerError(400, f"A content filter stopped the answer ({categories}).", is_refusal=True)
    if choice.message is None and choice.text is None:
        raise ServerError(502, NO_COMPLETION)
    message = choice.message or _Message(choice.text)
    if message.refusal:
        raise ServerError(400, f"The model refused: {message.refusal}", is_refusal=True)
    content = message.content or ""
    if isinstance(content, list):
        content = "".join(part.text or "" for part in content if part.type == "text")
    return Reply(
        text=content,
        reasoning=str(message.reasoning_content or message.reasoning or ""),
        tokens=_tokens(choice.logprobs or _Logprobs()),
        cut_off=choice.finish_reason in _CUT_OFF,
    )


class Completion(msgspec.Struct):
    """The body of a response with status 200."""

    choices: list[_Choice] | None = None
    model: object = None
    usage: object = None
    error: object = None

    def replies(self, left_out: list[str]) -> list[Reply]:
        """Returns the complete answers, which are paid for even if others failed. Raises ServerError for none."""
        replies = []
        error = ServerError(502, NO_COMPLETION)
        for choice in self.choices or ():
            try:
                replies.append(msgspec.structs.replace(_reply(choice), left_out=left_out, model=str(self.model or "")))
            except ServerError as failure:
                error = failure
        if not replies:
            raise error
        if len(self.choices or ()) == 1:  # the count is for all choices together
            replies[0].reasoning_tokens = self._count("completion_tokens_details", "reasoning_tokens")
        return replies

    def prompt_tokens(self) -> int:
        """How many tokens the server says that the prompt had, cached ones included. 0 if it does not say."""
        tokens = self._count("prompt_tokens")
        cached = max(
            self._count("prompt_tokens_details", "cached_tokens"),
            self._count("cache_read_input_tokens") + self._count("cache_creation_input_tokens"),
        )
        # Most servers count cached tokens among `prompt_tokens`, but some count them apart.
        return tokens + cached if cached > tokens else tokens

    def _count(self, *path: str) -> int:
        value = self.usage
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value if isinstance(value, int) else 0
