"""Gets every reply that the store lacks, a bounded number at a time."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any

from made_dataset.errors import InputError
from made_dataset.files import digest_of
from made_dataset.progress import progress
from made_runs.task import Task

from .answer_store import AnswerStore
from .answers import AnswerReader, Reply
from .questions import Question
from .server import ReportFailedError, Server

# So many failures in a row mean that the server is down, and not that these reports are at fault.
GIVE_UP_AFTER = 25


@dataclass
class Request:
    """A question with the keys of its replies. The server's address is not in them: it may move."""

    question: Question
    greedy: str
    sampled: str

    @classmethod
    def of(cls, question: Question, options: Any) -> "Request":
        asked = digest_of([options.model, question.prompt(), options.max_new_tokens, options.extra_body])
        return cls(question, f"{asked}:greedy:{options.top_logprobs}", f"{asked}:sampled:{options.seed}")

    def is_answered(self, store: AnswerStore, samples: int) -> bool:
        return store.count(self.greedy) > 0 and store.count(self.sampled) >= samples

    def replies(self, store: AnswerStore, samples: int) -> tuple[Reply, list[Reply]]:
        return store.get(self.greedy)[0], store.get(self.sampled)[:samples]


def load_model(options: Any, tokenizer: Any) -> Any:
    if options.base_url:
        return Server(options)
    from .local import LocalModel

    return LocalModel(options, options.model or "", tokenizer)


def answer_reader(options: Any, task: Task) -> AnswerReader:
    flags = {name: getattr(options, name) for name in ("thinking", "verbalized", "add_ancestors")}
    return AnswerReader(task.taxonomy, frozenset(task.labels), fine_tuned=bool(options.trained_run), **flags)


def _complete(request: Request, model: Any, store: AnswerStore, samples: int) -> str | None:
    """Returns why it failed, if it did."""
    idx, prompt = request.question.idx, request.question.prompt()
    try:
        if not store.count(request.greedy):
            store.add(request.greedy, model.ask(idx, prompt, 0)[:1])
        while (missing := samples - store.count(request.sampled)) > 0:
            store.add(request.sampled, model.ask(idx, prompt, missing))
    except ReportFailedError as error:
        return str(error)
    except BaseException:
        model.stopping.set()  # at once, before another thread sends a bad key again
        raise
    return None


def ask_all(
    requests: Sequence[Request], model: Any, store: AnswerStore, samples: int, concurrency: int
) -> dict[str, str]:
    """Why each request that is still unanswered failed, by its `greedy` key."""
    # Two reports can have one prompt, once they are cut.
    missing = {request.greedy: request for request in requests if not request.is_answered(store, samples)}
    failures, in_a_row, pool = {}, 0, ThreadPoolExecutor(concurrency)
    try:
        futures = {pool.submit(_complete, request, model, store, samples): key for key, request in missing.items()}
        for future in progress(as_completed(futures), "Asking", total=len(futures), unit="report"):
            if (cause := future.result()) is None:
                in_a_row = 0
            elif not model.stopping.is_set():
                failures[futures[future]], in_a_row = cause, in_a_row + 1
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
