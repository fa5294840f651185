"""A model behind any OpenAI-compatible server."""

import json
import os
import random
import re
import threading
from typing import Any
from urllib.parse import urlsplit

from made_dataset.errors import InputError
from made_dataset.extras import require_extra
from made_dataset.fetching.client import retry_after
from made_dataset.progress import log

from .answers import Reply, Token
from .prompts import Prompt

KEY_VARIABLE = "OPENAI_API_KEY"
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 1.0, 60, 900
# How a refusal names each parameter that can be done without, the most specific first.
_OPTIONAL = {
    "top_logprobs": r"top_logprobs",
    "logprobs": r"log[ _-]?prob",
    "temperature": r"temperature",
    "n": r"""['"`]n['"`]|\bn (must|is|should|[=>])|parameter:? n\b|n_cmpl|multiple candidates|completion choice""",
    "max_tokens": r"max_completion_tokens",  # which is then sent in its place
}
_TOO_LONG = re.compile(r"context (length|size|window)|context_length|too long|too many tokens", re.IGNORECASE)


class ReportFailedError(Exception):
    """This report got no answer, though others may."""


def without_secrets(address: str) -> str:
    """An address may hold a password or a key."""
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _token(entry: dict[str, Any]) -> Token:
    rivals = [
        (top["token"], top["logprob"]) for top in entry.get("top_logprobs") or () if top.get("logprob") is not None
    ]
    return Token(entry.get("token") or "", entry.get("logprob"), [pair for pair in rivals if pair[1] > -1e30])


def _tokens(logprobs: dict[str, Any] | None) -> list[Token]:
    if logprobs and logprobs.get("tokens"):  # the older form, of the completions endpoint
        tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
        entries = zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=True)
        listed = [
            (text, own, [{"token": t, "logprob": p} for t, p in (top or {}).items()]) for text, own, top in entries
        ]
        return [_token({"token": text, "logprob": own, "top_logprobs": top}) for text, own, top in listed]
    return [_token(entry or {}) for entry in (logprobs or {}).get("content") or ()]


def _reply(choice: dict[str, Any], left_out: list[str]) -> Reply:
    message = choice.get("message") or {"content": choice["text"]}
    content, finish = message.get("content") or "", choice.get("finish_reason")
    if finish in ("error", "abort"):
        raise ValueError(finish)
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    refused = bool(message.get("refusal")) or finish == "content_filter"
    return Reply(content, str(reasoning), _tokens(choice.get("logprobs")), finish == "length", refused, left_out)


class Server:
    def __init__(self, options: Any) -> None:
        require_extra("prompt", "Asking a server")
        import openai

        self.openai, self.options, self.key = openai, options, os.environ.get(KEY_VARIABLE, "").strip()
        # Local servers want no key, but the client does. Its own retries would not stop for a bad one.
        self.client = openai.OpenAI(
            base_url=options.base_url, api_key=self.key or "none", max_retries=0, timeout=options.timeout
        )
        self.left_out: set[str] = set()
        self.stopping = threading.Event()

    def _scrub(self, text: str) -> str:
        """Servers echo a bad key, whole or with its middle starred."""
        return re.sub(r"\S*\*{3,}\S*", "***", text.replace(self.key, "***") if self.key else text)[:400]

    def _parameters(self, prompt: Prompt, samples: int) -> dict[str, Any]:
        options = self.options
        wanted: dict[str, Any] = {"max_tokens": options.max_new_tokens, "temperature": 1 if samples else 0}
        if samples > 1:
            wanted["n"] = samples
        if not samples:
            is_chat = not isinstance(prompt, str)
            wanted |= (
                {"logprobs": True, "top_logprobs": options.top_logprobs}
                if is_chat
                else {"logprobs": options.top_logprobs}
            )
        if "max_tokens" in self.left_out:
            wanted["max_completion_tokens"] = options.max_new_tokens
        dropped = self.left_out | ({"top_logprobs"} if "logprobs" in self.left_out else set())
        return {name: value for name, value in wanted.items() if name not in dropped}

    def _send(self, prompt: Prompt, parameters: dict[str, Any]) -> list[Reply]:
        path, field = ("/completions", "prompt") if isinstance(prompt, str) else ("/chat/completions", "messages")
        body = {"model": self.options.model, field: prompt, **parameters, **(self.options.extra_body or {})}
        # As bytes: the client's typed results are slow to build, and reject what other servers send.
        choices = json.loads(self.client.post(path, body=body, cast_to=bytes))["choices"]
        return [_reply(choice, sorted(self.left_out)) for choice in choices] or [_reply({}, [])]

    def _adapt(self, error: Any, parameters: dict[str, Any]) -> bool:
        """Whether the refusal names a parameter that can be left out from now on."""
        text = f"{error.message} '{getattr(error, 'param', None)}'"
        for name, pattern in _OPTIONAL.items():
            if name in parameters and re.search(pattern, text, re.IGNORECASE):
                if name not in self.left_out:
                    log.warning(f"The model refuses `{name}`, so it is left out.")
                self.left_out.add(name)
                return True
        return False

    def _judge(self, error: Any, parameters: dict[str, Any]) -> float | None:
        """The seconds that the server asks for before a retry, or None to retry at once without a parameter."""
        status, message = error.status_code, self._scrub(error.message)
        if status in (400, 413, 422, 500) and _TOO_LONG.search(message):
            raise ReportFailedError(f"{message} Give --context_length, so that prompts are shortened to fit.")
        if status in (400, 403, 422, 500) and self._adapt(error, parameters):
            return None
        if status in (401, 403):
            raise InputError(f"The server refused the key (HTTP {status}). Put a valid one in {KEY_VARIABLE}.")
        if status in (402, 404) or "insufficient_quota" in message:
            raise InputError(
                f"The server says: {message} Check --model, --base_url (it often ends in /v1) and your credit."
            )
        if status not in (408, 409, 429) and status < 500:
            raise ReportFailedError(message)
        return retry_after(error.response.headers.get("Retry-After"))

    def ask(self, idx: int, prompt: Prompt, samples: int) -> list[Reply]:
        """The greedy reply where `samples` is 0. Else up to that many sampled ones: a server may ignore `n`."""
        failures = 0
        while not self.stopping.is_set():
            parameters, wait = self._parameters(prompt, samples), 0.0
            try:
                return self._send(prompt, parameters)
            except self.openai.APIStatusError as error:
                if (asked := self._judge(error, parameters)) is None:
                    continue
                cause, wait = self._scrub(error.message), asked
            except self.openai.APIConnectionError as error:
                cause = error.message
            except (ValueError, LookupError, TypeError, AttributeError):
                cause = "The reply is not a completion."
            failures += 1
            if wait > LONGEST_WAIT:
                raise InputError(
                    f"The server asks for a wait of {wait:,.0f} s. Run this again then: it goes on from here."
                )
            if failures > self.options.max_retries:
                raise ReportFailedError(cause)
            # Scattered, so that the requests in flight do not all come back at once.
            self.stopping.wait(
                max(wait, min(FIRST_WAIT * 2 ** (failures - 1), LONGEST_BACKOFF) * random.uniform(0.5, 1))
            )
        raise ReportFailedError("The run was stopped.")
