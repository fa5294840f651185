"""A model behind any OpenAI-compatible server."""

import json
import os
import random
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

from made_core.errors import InputError
from made_core.extras import require_extra
from made_dataset.fetching.client import retry_after

from ..arguments import PromptArguments
from ..backend import InputRefusedError, Query, Reply, ReportFailedError, RequestRejectedError
from ..prompts import Prompt
from ..tokens import appends_end_token, count_tokens, prompt_ids
from .parameters import Parameters, RequestParameters
from .responses import NO_COMPLETION, Completion, ServerError
from .truncation import TruncationCheck

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

KEY_VARIABLE = "OPENAI_API_KEY"
# In seconds.
FIRST_WAIT = 1.0
LONGEST_BACKOFF = 60
LONGEST_WAIT = 900
SHORTEST_KEY = 8  # in an address's query, where shorter values are settings
PROBE_TOKENS = 16  # the shortest answer that all servers allow

Result = TypeVar("Result")


def without_secrets(address: str) -> str:
    """The address without its user, password and query, which may hold a key."""
    parts = urlsplit(address)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _secrets(key: str, address: str) -> list[str]:
    """The key, and what may be one in the address, the longest first."""
    parts = urlsplit(address)
    password = parts.password or parts.username or ""
    in_query = [value for _, value in parse_qsl(parts.query) if len(value) >= SHORTEST_KEY]
    return sorted({key, password, unquote(password), *in_query} - {""}, key=len, reverse=True)


class Server:
    """A `Backend` that sends prompts to `options.base_url`, from any number of threads."""

    def __init__(self, options: PromptArguments, tokenizer: "PreTrainedTokenizerBase | None" = None) -> None:
        require_extra("prompt", "Asking a server")
        import openai

        self.openai = openai
        self.options = options
        self.key = os.environ.get(KEY_VARIABLE, "").strip()
        # Local servers want no key, but the client does. Its own retries would not stop for a bad one.
        self.client = openai.OpenAI(
            base_url=options.base_url, api_key=self.key or "none", max_retries=0, timeout=options.timeout
        )
        self.stopping = threading.Event()
        self._secrets = _secrets(self.key, options.base_url or "")
        self._tokenizer = tokenizer
        self._tokenizer_lock = threading.Lock()
        # A server tokenizes plain text as the tokenizer does, and would end the prompt with that token.
        self._sends_token_ids = tokenizer is not None and appends_end_token(tokenizer)
        self._parameters = RequestParameters(options.top_logprobs)
        self._truncation = TruncationCheck(self._probe, None if tokenizer is None else self._count_tokens)

    def fingerprint(self) -> None:
        return None

    def ask(self, query: Query) -> list[Reply]:
        def read(completion: Completion) -> tuple[list[Reply], int]:
            return completion.replies(self._parameters.left_out()), completion.prompt_tokens()

        replies, prompt_tokens = self._request(query, read)
        if self.options.check_prompt_tokens:
            self._truncation.require_whole(query.prompt, prompt_tokens)
        return replies

    def _count_tokens(self, prompt: Prompt) -> int:
        with self._tokenizer_lock:
            return count_tokens(self._tokenizer, prompt)

    def _probe(self, prompt: Prompt) -> int:
        try:
            return self._request(Query(prompt, PROBE_TOKENS), Completion.prompt_tokens)
        except RequestRejectedError:
            return 0

    def _request(self, query: Query, read: Callable[[Completion], Result]) -> Result:
        """Sends the prompt until `read` can read the response, with exponential backoff."""
        failures = 0
        while not self.stopping.is_set():
            is_chat = not isinstance(query.prompt, str)
            parameters = self._parameters.build(is_chat=is_chat, samples=query.samples, max_tokens=query.max_tokens)
            wait = 0.0
            try:
                return read(self._post(query, parameters))
            except ServerError as error:
                if self._adapt_to(error, parameters, is_sampled=query.samples > 0):
                    continue
                self._require_temporary(error)
                cause = self._describe(error)
                wait = error.retry_after
            except self.openai.APIConnectionError as error:
                cause = self._describe(f"{error.message} {error.__cause__ or ''}".strip())
            except (ValueError, msgspec.ValidationError):
                cause = NO_COMPLETION
            failures += 1
            if wait > LONGEST_WAIT:
                raise InputError(
                    f"The server asks for a wait of {wait:,.0f} s ({cause}). Run this again then: it goes on from here."
                )
            if failures > self.options.max_retries:
                raise ReportFailedError(cause)
            # With jitter, so that the requests in flight do not all come back at once.
            backoff = min(FIRST_WAIT * 2 ** (failures - 1), LONGEST_BACKOFF) * random.uniform(0.5, 1)
            self.stopping.wait(max(wait, backoff))
        raise ReportFailedError("The run was stopped.")

    def _post(self, query: Query, parameters: Parameters) -> Completion:
        prompt = query.prompt
        body: dict[str, object] = {"model": self.options.model}
        path = "/completions"
        if not isinstance(prompt, str):
            path = "/chat/completions"
            body["messages"] = prompt
        elif self._tokenizer and self._sends_token_ids:
            with self._tokenizer_lock:
                body["prompt"] = prompt_ids(self._tokenizer, prompt)
        else:
            body["prompt"] = prompt
        body |= parameters
        if isinstance(self.options.extra_body, dict):
            body |= self.options.extra_body
        try:
            # As bytes: the client's typed results are slow to build, and reject what other servers send.
            response = json.loads(self.client.post(path, body=body, cast_to=bytes))
        except self.openai.APIStatusError as error:
            wait = retry_after(error.response.headers.get("Retry-After"))
            raise ServerError.of(error.body, error.status_code, wait) from None
        completion = msgspec.convert(response, Completion)
        # OpenRouter has sent status 200 by the time that the model fails.
        if completion.error:
            raise ServerError.of(completion.error)
        self._parameters.accept(parameters, is_sampled=query.samples > 0)
        return completion

    def _adapt_to(self, error: ServerError, parameters: Parameters, *, is_sampled: bool) -> bool:
        """Whether the error was about a parameter, which has now been changed."""
        if error.is_flagged or error.is_too_long or error.status not in (400, 403, 422, 500):
            return False
        if self._parameters.adapt(error.message, parameters, is_sampled=is_sampled):
            return True
        return error.status in (400, 422) and self._parameters.drop_untried(parameters, is_sampled=is_sampled)

    def _require_temporary(self, error: ServerError) -> None:
        """Fails the report, or stops the run, unless sending the same request again may help."""
        message = self._describe(error)
        if error.is_flagged:
            raise InputRefusedError(message)
        if error.is_too_long:
            raise RequestRejectedError(f"{message} Give --context_length, so that prompts are shortened to fit.")
        if error.status == 401:
            raise InputError(f"The server refused the key ({message}). Put a valid one in {KEY_VARIABLE}.")
        if error.status == 403:
            raise InputError(f"The server forbids this ({message}). Check what the key in {KEY_VARIABLE} may use.")
        if error.status in (402, 404) or "insufficient_quota" in error.message:
            raise InputError(
                f"The server says: {message} Check --model, --base_url (it often ends in /v1) and your credit."
            )
        if not error.is_temporary:
            raise RequestRejectedError(message)

    def _describe(self, error: ServerError | str) -> str:
        """The error in the server's own words. Servers echo a bad key, whole or with its middle starred."""
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return re.sub(r"\S*\*{3,}\S*", "***", text[:1000])[:400]
