"""Gets every reply that the store lacks, a bounded number at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.files import digest_of
from made_core.progress import log, progress
from made_runs.task import Task

from .answer_store import AnswerStore
from .answers import AnswerReader, Reply
from .questions import Question
from .server import InputRefusedError, ReportFailedError, Server
from .tokens import as_text
from .weights import fingerprint

# So many failures in a row mean that the server is down, and not that these reports are at fault.
GIVE_UP_AFTER = 25
# A reply counts as reproduced if so many of its first tokens are the same, with log-probabilities this close.
COMPARED_TOKENS = 8
LOGPROB_TOLERANCE = 0.02


@dataclass
class Request:
    """A question with the keys of its replies. The server's address is not in them: it may move."""

    question: Question
    greedy: str
    sampled: str
    model: str  # the name that is asked for
    characters: int = 0  # of the prompt

    @classmethod
    def of(cls, question: Question, options: Any) -> "Request":
        """The request that asks `question` with these `PromptArguments`."""
        prompt = question.prompt()
        digest = digest_of([options.model, prompt, options.max_new_tokens, options.extra_body])
        greedy = f"{digest}:greedy:{options.top_logprobs}"
        sampled = f"{digest}:sampled:{options.seed}"
        return cls(question, greedy, sampled, options.model, len(as_text(prompt)))

    def is_answered(self, store: AnswerStore, samples: int) -> bool:
        """Whether the store has the greedy reply and at least `samples` sampled ones."""
        return store.count(self.greedy) > 0 and store.count(self.sampled) >= samples

    def refusal(self, store: AnswerStore, samples: int) -> str | None:
        """Why the next reply that is missing was refused, or None if it was not."""
        if not store.count(self.greedy):
            return store.refusal(self.greedy)
        if store.count(self.sampled) < samples:
            return store.refusal(self.sampled)
        return None

    def replies(self, store: AnswerStore, samples: int) -> tuple[Reply, list[Reply]]:
        """The stored greedy reply, and the first `samples` sampled ones."""
        return store.get(self.greedy)[0], store.get(self.sampled)[:samples]


def load_model(options: Any, tokenizer: Any) -> Any:
    """A `Server` if `options` has an address, and else a `LocalModel`."""
    if options.base_url:
        return Server(options, tokenizer)
    from .local import LocalModel

    return LocalModel(options, options.model or "", tokenizer)


def answer_reader(options: Any, task: Task) -> AnswerReader:
    """The reader for replies that were asked for with these `PromptArguments`."""
    return AnswerReader(
        task.taxonomy,
        frozenset(task.labels),
        thinking=options.thinking,
        verbalized=options.verbalized,
        add_ancestors=options.add_ancestors,
        fine_tuned=bool(options.trained_run),
    )


def _reproduces(model: Any, request: Request, store: AnswerStore) -> bool:
    """Whether the model still gives the stored greedy reply."""
    stored = store.get(request.greedy)[0]
    [fresh] = model.ask(request.question.idx, request.question.prompt(), 0)
    if not stored.tokens:
        return stored.text == fresh.text
    pairs = zip(stored.tokens[:COMPARED_TOKENS], fresh.tokens, strict=False)
    return all(
        old.text == new.text and abs((old.logprob or 0) - new.logprob) <= LOGPROB_TOLERANCE for old, new in pairs
    )


def _key_suffix(requests: Sequence[Request], name: str, model: Any, store: AnswerStore) -> str:
    """What the keys of a local model's replies end in: nothing for its first weights, and later their fingerprint."""
    current = fingerprint(name)
    suffixes = store.key_suffixes(name)
    if current in suffixes:
        return suffixes[current]
    answered = next((request for request in requests if store.count(request.greedy)), None)
    if answered is None:
        is_changed = bool(suffixes)
    elif "" in suffixes.values() and Path(name).is_dir():
        is_changed = True
    else:
        # Version 0.1.0 stored no fingerprint, and a new commit on the Hub may have changed only the model's card.
        is_changed = not _reproduces(model, answered, store)
    if is_changed:
        log.info(f"{name} has changed since its stored answers were given, so they are not used.")
    suffix = f":{current}" if is_changed else ""
    store.add_key_suffix(name, current, suffix)
    return suffix


def answer_questions(
    questions: Sequence[Question], options: Any, model: Any, store: AnswerStore, served_model: str | None = None
) -> tuple[list[Request], dict[str, str]]:
    """Asks `model` whatever the store cannot answer.

    `served_model` is the model that a server has answered this run with, if it has. No other one's replies are taken.

    Returns:
        A request for each question, with which its replies are found in the store; and what `ask_all` returns.
    """
    if served_model and (stored := store.served_model(options.model, served_model)) != served_model:
        raise InputError(
            f"This run was answered by {served_model}, and {store.path} holds answers of {stored} under the name "
            f"{options.model}. Use the run's own file of answers, or start a new run."
        )
    requests = [Request.of(question, options) for question in questions]
    if not options.base_url:
        suffix = _key_suffix(requests, options.model, model, store)
        requests = [replace(old, greedy=old.greedy + suffix, sampled=old.sampled + suffix) for old in requests]
    if options.retry_refused:
        for request in requests:
            store.forget_refusal(request.greedy)
            store.forget_refusal(request.sampled)
    concurrency = options.concurrency if options.base_url else 1
    return requests, ask_all(requests, model, store, options.num_samples, concurrency)


def _require_same_model(request: Request, replies: Sequence[Reply], store: AnswerStore) -> None:
    """Stops the run where a name such as `gpt-5` has come to stand for another model."""
    for answered in {reply.model for reply in replies} - {""}:
        earlier = store.served_model(request.model, answered)
        if earlier != answered:
            raise InputError(
                f"The server now answers as {answered} when {request.model} is asked for, and the earlier answers are "
                f"from {earlier}. A run never mixes two models, so this answer was not stored. Use a server that "
                f"still has {earlier} under that name, or make a new run with few_shot.py, in another --output_dir "
                "and with no --answers_file that holds the earlier answers."
            )


def _complete(request: Request, model: Any, store: AnswerStore, samples: int) -> str | None:
    """Stores the replies that the request lacks. Returns why that failed, if it did."""
    question = request.question
    idx = question.idx if question.sample_key is None else question.sample_key
    prompt = question.prompt()
    key = request.greedy

    def keep(replies: Sequence[Reply]) -> None:
        _require_same_model(request, replies, store)
        store.add(key, replies)

    try:
        if not store.count(key):
            keep(model.ask(idx, prompt, 0)[:1])
        key = request.sampled
        if samples and not store.count(key):
            keep(model.ask(idx, prompt, samples))
        while (stored := store.count(key)) < samples:
            keep(model.ask(idx, prompt, samples - stored, first_sample=stored))
    except InputRefusedError as error:
        store.add_refusal(key, str(error))
        return str(error)
    except ReportFailedError as error:
        return str(error)
    except BaseException:
        model.stopping.set()  # at once, before another thread sends a bad key again
        raise
    return None


def ask_all(
    requests: Sequence[Request], model: Any, store: AnswerStore, samples: int, concurrency: int
) -> dict[str, str]:
    """Stores a greedy reply and `samples` sampled ones for each request, but does not repeat one that was refused.

    Returns:
        Why each request that is still unanswered failed, by its `greedy` key.
    """
    failures = {}
    missing = {}  # by key, since two reports can have one prompt once they are cut
    for request in requests:
        if cause := request.refusal(store, samples):
            failures[request.greedy] = cause
        elif not request.is_answered(store, samples):
            missing[request.greedy] = request
    # The longest prompt goes first, so that a context that is too short shows at once.
    longest = max(missing.values(), key=lambda request: request.characters, default=None)
    queue = sorted(missing.values(), key=lambda request: request is not longest)

    in_a_row = 0
    pool = ThreadPoolExecutor(concurrency)
    try:
        futures = {pool.submit(_complete, request, model, store, samples): request.greedy for request in queue}
        for future in progress(as_completed(futures), "Asking", total=len(futures), unit="report"):
            if (cause := future.result()) is None:
                in_a_row = 0
            elif not model.stopping.is_set():
                failures[futures[future]] = cause
                in_a_row += 1
            if in_a_row >= GIVE_UP_AFTER:
                raise InputError(
                    f"{in_a_row} reports in a row failed, the last with: {cause} Check --base_url and the server, "
                    "then run this again: it goes on from here."
                )
    finally:
        # The replies in flight are paid for, so they are waited for and stored.
        model.stopping.set()
        pool.shutdown(cancel_futures=True)
    return failures
