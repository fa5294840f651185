"""Notices a server that cuts long prompts and answers all the same, as Ollama does.

A low token count alone proves nothing: our own count may be an estimate, and a server may leave cached tokens out of
its count. So a suspicious count only leads to a probe. The prompt is sent twice more, once with padding. A server that
reads whole prompts counts the padding, and one that cuts them does not.
"""

import random
import threading
from collections.abc import Callable

from made_core.errors import InputError
from made_core.progress import log

from ..prompts import Prompt
from ..tokens import as_text

# About what English has. It errs low, since a probe costs only two requests.
SUSPICIOUS_CHARACTERS_A_TOKEN = 4.2
TEMPLATE_TOKENS = 8  # by which a server's chat template may be shorter than the tokenizer's
SMALLEST_CONTEXT = 128  # a lower count is a placeholder, and not the result of a cut
PADDING_WORDS = 32


def _is_context_size(tokens: int) -> bool:
    """Contexts are round numbers. Ollama cuts to the context, or to two tokens over half of it."""
    return any(min(tokens % step, -tokens % step) <= 2 for step in (512, 1000))


def _probe_prompt(prompt: Prompt, padding_words: int) -> Prompt:
    # A new start, so that no prefix cache has it.
    start = f"{random.SystemRandom().randrange(10**5, 10**6)} " + "and " * padding_words
    if isinstance(prompt, str):
        return start + prompt
    return [prompt[0] | {"content": start + prompt[0]["content"]}, *prompt[1:]]


class TruncationCheck:
    """Checks the token count of each response.

    Args:
        probe: Sends a prompt, and returns the server's count of its tokens, or 0 if the server gives none.
        count_tokens: Counts a prompt's tokens with the model's tokenizer, if there is one.
    """

    def __init__(self, probe: Callable[[Prompt], int], count_tokens: Callable[[Prompt], int] | None) -> None:
        self._probe = probe
        self._count_tokens = count_tokens
        self._lock = threading.Lock()
        self._error: InputError | None = None
        self._has_warned = False
        # A size is in tokens with a tokenizer, and else in characters.
        self._verified_size = 0
        self._verified_tokens = 0
        self._most_tokens = 0
        self._size_of_most_tokens = 0

    def require_whole(self, prompt: Prompt, server_tokens: int) -> None:
        """Raises InputError if the server, which counted `server_tokens`, did not read all of `prompt`."""
        with self._lock:
            if not server_tokens:
                self._warn_unchecked()
                return
            size = self._count_tokens(prompt) if self._count_tokens else len(as_text(prompt))
            is_verified = size <= self._verified_size and server_tokens <= self._verified_tokens
            if not is_verified and self._is_suspicious(size, server_tokens):
                self._verify(prompt, size, server_tokens)
            if server_tokens > self._most_tokens:
                self._most_tokens = server_tokens
                self._size_of_most_tokens = size

    def _is_suspicious(self, size: int, server_tokens: int) -> bool:
        if self._count_tokens:
            is_low = server_tokens < size - TEMPLATE_TOKENS
        else:
            is_low = server_tokens * SUSPICIOUS_CHARACTERS_A_TOKEN < size
        is_at_ceiling = server_tokens == self._most_tokens and size != self._size_of_most_tokens
        return is_low or is_at_ceiling or _is_context_size(server_tokens)

    def _verify(self, prompt: Prompt, size: int, server_tokens: int) -> None:
        if self._error:
            raise self._error
        plain = self._probe(_probe_prompt(prompt, 0))
        padded = self._probe(_probe_prompt(prompt, PADDING_WORDS)) if plain >= SMALLEST_CONTEXT else 0
        if not padded:
            self._warn_unchecked()
        elif padded - plain < PADDING_WORDS // 2:
            unit = "tokens" if self._count_tokens else "characters"
            self._error = InputError(
                f"The server cuts prompts: it read {server_tokens:,} tokens of one that has {size:,} {unit}, and no "
                "more of a longer one. That answer was not stored. Give the server a longer context (for Ollama, set "
                "OLLAMA_CONTEXT_LENGTH), or give its context as --context_length, with --shortlist N if need be, so "
                "that prompts are shortened to fit. If its token counts are wrong, give --check_prompt_tokens false."
            )
            raise self._error
        self._verified_size = max(self._verified_size, size)
        self._verified_tokens = max(self._verified_tokens, server_tokens, padded)

    def _warn_unchecked(self) -> None:
        if not self._has_warned:
            log.warning("The server's token counts do not show whether it reads whole prompts. Check its context.")
        self._has_warned = True
