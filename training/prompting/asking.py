"""Gets every reply that the store lacks, a bounded number at a time, and reads the replies as generations."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from made_core.errors import InputError
from made_core.files import digest_of
from made_core.progress import log, progress
from made_runs.generations import Generation

from .answer_store import AnswerStore
from .answers import AnswerReader, probability_of_true
from .backend import Backend, InputRefusedError, Query, Reply, ReportFailedError
from .prompts import Prompt, label_line, verdict_prompt
from .questions import Prompter, Question
from .served.server import Server
from .tokens import as_text

# So many failures in a row mean that the server is down, and not that these reports are at fault.
GIVE_UP_AFTER = 25
# A reply counts as reproduced if so many of its first tokens are the same, with log-probabilities this close.
COMPARED_TOKENS = 8
LOGPROB_TOLERANCE = 0.02
VERDICT_TOKENS = 16  # for "True" or "False": the shortest answer that all servers allow


@dataclass
class Request:
    """A prompt with the keys of its replies. The server's address is not in them: it may move."""

    prompt: Callable[[], Prompt]
    max_tokens: int
    greedy: str
    sampled: str
    characters: int  # of the prompt
    samples: int = 0
    sample_key: int = 0


@dataclass
class Answer:
    """What came of one question."""

    generation: Generation  # an empty one, if the report failed
    kinds: list[str] = field(default_factory=list)  # the answer's formats, which `run.json` counts
    replies: list[Reply] = field(default_factory=list)  # the greedy one, and all others that it rests on
    failure: str | None = None
    is_refused: bool = False  # for its content, so that it is not sent again


def load_backend(prompter: Prompter) -> Backend:
    """Returns the server if the options have an address, and else the model in this process."""
    if prompter.options.base_url:
        return Server(prompter.options, prompter.tokenizer)
    from .local import LocalModel

    assert prompter.tokenizer
    return LocalModel(prompter.options, prompter.tokenizer)


class Asker:
    """Answers questions from the store, and asks the model whatever that lacks.

    `served_model` is the model that a server has answered this run with, if it has. No other one's replies are taken.
    """

    def __init__(self, prompter: Prompter, backend: Backend, store: AnswerStore, served_model: str | None) -> None:
        self.options = prompter.options
        self.task = prompter.task
        self.backend = backend
        self.store = store
        self.reader = AnswerReader.of(self.options, self.task)
        self._key_suffix = ""
        self._failures: dict[str, str] = {}  # why a request is unanswered, by its `greedy` key
        name = self.options.model
        if served_model and (stored := store.served_model(name, served_model)) != served_model:
            raise InputError(
                f"This run was answered by {served_model}, and {store.path} holds answers of {stored} under the name "
                f"{name}. Use the run's own file of answers, or start a new run."
            )

    def answers(self, questions: Sequence[Question]) -> Iterator[Answer]:
        """Asks all that is missing at once. The answers are then read one by one, since reasoning can be long."""
        self._key_suffix = self._suffix_for_weights(questions)
        requests = list(map(self._request_for, questions))
        self._ask_all(requests, "Asking")
        verdicts: list[dict[str, Request]] = [{}] * len(questions)
        if self.options.p_true:
            verdicts = list(map(self._verdict_requests, questions, requests))
            self._ask_all([verdict for by_code in verdicts for verdict in by_code.values()], "Asking about each code")
        return map(self._answer, questions, requests, verdicts)

    def _request(self, prompt: Callable[[], Prompt], max_tokens: int) -> Request:
        options = self.options
        written = prompt()
        digest = digest_of([options.model, written, max_tokens, options.extra_body])
        greedy = f"{digest}:greedy:{options.top_logprobs}{self._key_suffix}"
        sampled = f"{digest}:sampled:{options.seed}{self._key_suffix}"
        return Request(prompt, max_tokens, greedy, sampled, len(as_text(written)))

    def _request_for(self, question: Question) -> Request:
        request = self._request(question.prompt, self.options.max_new_tokens)
        request.samples = self.options.num_samples
        request.sample_key = question.sample_key
        return request

    def _verdict_requests(self, question: Question, request: Request) -> dict[str, Request]:
        """Returns, for each predicted label of the vocabulary, the request that asks whether it is right."""
        if request.greedy in self._failures:
            return {}
        generation, _ = self.reader.read(question.idx, self.store.get(request.greedy)[0], [])
        max_tokens = VERDICT_TOKENS if generation.reasoning_tokens is None else self.options.max_new_tokens
        lines = {code: label_line(code, self.task.taxonomy) for code in self.reader.labels & {*generation.predictions}}
        return {
            code: self._request(partial(verdict_prompt, question.text, lines[code]), max_tokens)
            for code in sorted(lines)
        }

    def _answer(self, question: Question, request: Request, verdicts: dict[str, Request]) -> Answer:
        for needed in (request, *verdicts.values()):
            if cause := self._failures.get(needed.greedy):
                return Answer(Generation(question.idx, "", []), failure=cause, is_refused=bool(self._refusal(needed)))
        reply = self.store.get(request.greedy)[0]
        samples = self.store.get(request.sampled)[: request.samples]
        answer = Answer(*self.reader.read(question.idx, reply, samples), [reply, *samples])
        if self.options.p_true:
            self._add_verdicts(answer, verdicts)
        return answer

    def _add_verdicts(self, answer: Answer, verdicts: dict[str, Request]) -> None:
        generation = answer.generation
        for code in generation.predictions:
            if code not in verdicts:
                generation.p_true[code] = 0  # outside the vocabulary, so it cannot be right
                continue
            reply = self.store.get(verdicts[code].greedy)[0]
            answer.replies.append(reply)
            if (chance := probability_of_true(reply, self.options.thinking)) is not None:
                generation.p_true[code] = chance
        if len(generation.p_true) < len(generation.predictions):
            answer.kinds.append("no_verdict")

    def _suffix_for_weights(self, questions: Sequence[Question]) -> str:
        """What the keys of a local model's replies end in: nothing for its first weights, later their fingerprint."""
        current = self.backend.fingerprint()
        if current is None:
            return ""
        name = self.options.model
        suffixes = self.store.key_suffixes(name)
        if current in suffixes:
            return suffixes[current]
        self._key_suffix = ""
        requests = map(self._request_for, questions)
        answered = next((request for request in requests if self.store.count(request.greedy)), None)
        if answered is None:
            is_changed = bool(suffixes)
        elif "" in suffixes.values() and Path(name).is_dir():
            is_changed = True
        else:
            # The store may have no fingerprint yet, and a new commit on the Hub may have changed only a model's card.
            is_changed = not self._reproduces(answered)
        if is_changed:
            log.info(f"{name} has changed since its stored answers were given, so they are not used.")
        suffix = f":{current}" if is_changed else ""
        self.store.add_key_suffix(name, current, suffix)
        return suffix

    def _reproduces(self, request: Request) -> bool:
        """Whether the model still gives the stored greedy reply."""
        stored = self.store.get(request.greedy)[0]
        [fresh] = self.backend.ask(Query(request.prompt(), request.max_tokens))
        if not stored.tokens:
            return stored.text == fresh.text
        return all(
            old.text == new.text and abs((old.logprob or 0) - (new.logprob or 0)) <= LOGPROB_TOLERANCE
            for old, new in zip(stored.tokens[:COMPARED_TOKENS], fresh.tokens, strict=False)
        )

    def _missing_key(self, request: Request) -> str | None:
        """Returns the key of the next reply that the store lacks, or None if it has them all."""
        if not self.store.count(request.greedy):
            return request.greedy
        return request.sampled if self.store.count(request.sampled) < request.samples else None

    def _refusal(self, request: Request) -> str | None:
        """Why the next reply that is missing was refused, or None if it was not."""
        key = self._missing_key(request)
        return key and self.store.refusal(key)

    def _keep(self, key: str, replies: Sequence[Reply]) -> None:
        """Stores replies, but stops the run where a name such as `gpt-5` has come to stand for another model."""
        name = self.options.model
        for answered in {reply.model for reply in replies} - {""}:
            earlier = self.store.served_model(name, answered)
            if earlier != answered:
                raise InputError(
                    f"The server now answers as {answered} when {name} is asked for, and the earlier answers are "
                    f"from {earlier}. A run never mixes two models, so this answer was not stored. Use a server that "
                    f"still has {earlier} under that name, or make a new run with few_shot.py, in another --output_dir "
                    "and with no --answers_file that holds the earlier answers."
                )
        self.store.add(key, replies)

    def _complete(self, request: Request) -> str | None:
        """Stores the replies that the request lacks. Returns why that failed, if it did."""
        prompt = request.prompt()
        key = request.greedy
        try:
            if not self.store.count(key):
                self._keep(key, self.backend.ask(Query(prompt, request.max_tokens))[:1])
            key = request.sampled
            while (stored := self.store.count(key)) < request.samples:
                query = Query(prompt, request.max_tokens, request.samples - stored, stored, request.sample_key)
                self._keep(key, self.backend.ask(query))
        except InputRefusedError as error:
            self.store.add_refusal(key, str(error))
            return str(error)
        except ReportFailedError as error:
            return str(error)
        except BaseException:
            self.backend.stopping.set()  # at once, before another thread sends a bad key again
            raise
        return None

    def _to_send(self, requests: Sequence[Request]) -> list[Request]:
        """Returns the requests that lack a reply and were not refused."""
        missing = {}  # by key, since two reports can have one prompt once they are cut
        for request in requests:
            if self.options.retry_refused:
                self.store.forget_refusal(request.greedy)
                self.store.forget_refusal(request.sampled)
            if cause := self._refusal(request):
                self._failures[request.greedy] = cause
            elif self._missing_key(request):
                missing[request.greedy] = request
        # The longest prompt goes first, so that a context that is too short shows at once.
        longest = max(missing.values(), key=lambda request: request.characters, default=None)
        return sorted(missing.values(), key=lambda request: request is not longest)

    def _ask_all(self, requests: Sequence[Request], title: str) -> None:
        stopping = self.backend.stopping
        stopping.clear()
        in_a_row = 0
        pool = ThreadPoolExecutor(self.options.concurrency if self.options.base_url else 1)
        try:
            futures = {pool.submit(self._complete, request): request.greedy for request in self._to_send(requests)}
            for future in progress(as_completed(futures), title, total=len(futures), unit="prompt"):
                if (cause := future.result()) is None:
                    in_a_row = 0
                elif not stopping.is_set():
                    self._failures[futures[future]] = cause
                    in_a_row += 1
                if in_a_row >= GIVE_UP_AFTER:
                    raise InputError(
                        f"{in_a_row} reports in a row failed, the last with: {cause} Check --base_url and the server, "
                        "then run this again: it goes on from here."
                    )
        finally:
            # The replies in flight are paid for, so they are waited for and stored.
            stopping.set()
            pool.shutdown(cancel_futures=True)
