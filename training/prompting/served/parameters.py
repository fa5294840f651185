"""The parameters of a request to a server, adapted to those that the server turns out to take."""

import re
import threading

from made_core.progress import log

# A local model samples from its whole distribution. A server would apply its own defaults, such as top_k=20.
_UNTRUNCATED_SAMPLING = {"top_p": 1, "top_k": -1, "min_p": 0}
# How an error names each parameter that can be done without, the most specific first.
_OPTIONAL = {
    "top_logprobs": r"top_logprobs",
    "logprobs": r"log[ _-]?prob",
    "top_k": r"\btop[ _-]?k\b",
    "min_p": r"\bmin[ _-]?p\b",
    "top_p": r"\btop[ _-]?p\b",
    "temperature": r"temperature",
    "n": r"""['"`]n['"`]|\bn (must|is|should|[=>])|parameter:? n\b|n_cmpl|multiple candidates|completion choice""",
    "max_tokens": r"max_completion_tokens",  # which is then sent in its place
}
_OUT_OF_RANGE = re.compile(r"(less|greater|more) than|at (most|least)|\bmax(imum)?\b|between|range|exceed|[<>]=", re.I)
_LOGPROBS_OF_SAMPLES = "logprobs of samples"

Parameters = dict[str, int]


class RequestParameters:
    """Shared by all threads, so that what one request learns of the server holds for the rest."""

    def __init__(self, top_logprobs: int) -> None:
        self._lock = threading.Lock()
        self._wanted_top_logprobs = top_logprobs
        self._top_logprobs = top_logprobs
        self._sampling = dict(_UNTRUNCATED_SAMPLING)
        self._dropped: set[str] = set()
        self._accepted: set[str] = set()

    def build(self, *, is_chat: bool, samples: int, max_tokens: int) -> Parameters:
        """The parameters for a greedy answer if `samples` is 0, and else for samples."""
        with self._lock:
            limit_name = "max_completion_tokens" if "max_tokens" in self._dropped else "max_tokens"
            parameters: Parameters = {limit_name: max_tokens, "temperature": 1 if samples else 0}
            if samples:
                parameters |= self._sampling
            # A sample needs only its own tokens' log-probabilities, but some servers give none for 0 alternatives.
            top = 1 if samples else self._top_logprobs
            if "logprobs" not in self._dropped and not (samples and _LOGPROBS_OF_SAMPLES in self._dropped):
                parameters |= {"logprobs": True, "top_logprobs": top} if is_chat else {"logprobs": top}
            if samples > 1:
                parameters["n"] = samples
            return {name: value for name, value in parameters.items() if name not in self._dropped}

    def left_out(self) -> list[str]:
        """What the server has refused so far."""
        with self._lock:
            names = set(self._dropped)
            if self._top_logprobs < self._wanted_top_logprobs and not names & {"logprobs", "top_logprobs"}:
                names.add(f"top_logprobs above {self._top_logprobs}")
            return sorted(names)

    def accept(self, sent: Parameters, *, is_sampled: bool) -> None:
        """Notes that a request with these parameters was answered."""
        with self._lock:
            self._accepted.update(sent)
            if is_sampled and "logprobs" in sent:
                self._accepted.add(_LOGPROBS_OF_SAMPLES)

    def adapt(self, message: str, sent: Parameters, *, is_sampled: bool) -> bool:
        """Changes what an error `message` objects to among the `sent` parameters. Returns whether to send again."""
        named = (name for name, pattern in _OPTIONAL.items() if name in sent and re.search(pattern, message, re.I))
        if (name := next(named, None)) is None:
            return False
        is_out_of_range = bool(_OUT_OF_RANGE.search(message))
        # In chat, `logprobs` is True; at the completions endpoint it is the number of alternatives.
        alternatives = int(sent.get("top_logprobs", sent.get("logprobs", 0)))
        with self._lock:
            if is_sampled and name in ("logprobs", "top_logprobs"):
                self._drop(_LOGPROBS_OF_SAMPLES)  # the greedy answers may still get theirs
            elif is_out_of_range and name in ("logprobs", "top_logprobs") and alternatives > 1:
                self._lower_top_logprobs(message, alternatives)
            elif is_out_of_range and name == "top_k" and sent[name] == -1:
                self._sampling[name] = 0  # the other way in which servers spell "no limit"
            else:
                self._drop(name)
        return True

    def drop_untried(self, sent: Parameters, *, is_sampled: bool) -> bool:
        """For an error that names no cause: drops what samples can do without, and never yet worked.

        That is first the parameters outside OpenAI's API, and then log-probabilities. Returns whether `sent` had any.
        """
        with self._lock:
            untried: list[str] = [name for name in ("top_k", "min_p") if name in sent and name not in self._accepted]
            if not untried and is_sampled and "logprobs" in sent and _LOGPROBS_OF_SAMPLES not in self._accepted:
                untried = [_LOGPROBS_OF_SAMPLES]
            for name in untried:
                self._drop(name)
        return bool(untried)

    def _drop(self, name: str) -> None:
        if name not in self._dropped:
            log.warning(f"The model refuses `{name}`, so it is left out.")
        self._dropped.add(name)

    def _lower_top_logprobs(self, message: str, refused: int) -> None:
        stated = [int(number) for number in re.findall(r"\b\d{1,9}\b", message)]
        limit = max((number for number in stated if 0 < number < refused), default=refused // 2)
        if limit < self._top_logprobs:
            log.warning(f"The model refuses {refused} alternatives a token, so it is asked for {limit}.")
            self._top_logprobs = limit
