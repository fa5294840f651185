"""Asks a prompted run's model about new reports, with the run's own prompt and settings."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from made_dataset.files import StrPath
from made_runs.generations import Generation
from made_runs.run import Run
from made_runs.task import Task

from ..arguments import PromptArguments
from .answer_store import AnswerStore
from .asking import Request, answer_reader, ask_all, load_model
from .prompt_job import questions_for, tokenizer_and_context
from .prompts import Templates


def ask_again(
    run: Run,
    task: Task,
    keys: Sequence[int],
    texts: Sequence[str],
    dataset: StrPath | None,
    base_url: str | None,
    answers: Path,
) -> tuple[list[Generation], dict[int, str]]:
    """A generation for each report, and by key why some are empty."""
    settings = {
        key: value for key, value in run.info["settings"].items() if key in PromptArguments.__dataclass_fields__
    }
    options = PromptArguments(**settings, model=run.info["model"], seed=run.info["seed"], base_url=base_url)
    # The run has the prompts' words in place of their files. A published one may have neither.
    templates = Templates.of(None, None, verbalized=options.verbalized, shots=options.shots)
    if options.user_template:
        templates = Templates(options.system_prompt or "", options.user_template)
    release = run.release(dataset) if options.shots or options.shortlist else None
    tokenizer, context = tokenizer_and_context(options)
    questions = questions_for(options, templates, task, release, keys, texts, tokenizer, context)
    requests, reader = [Request.of(question, options) for question in questions.items], answer_reader(options, task)
    with closing(AnswerStore(answers)) as store:
        failures = ask_all(
            requests, load_model(options, tokenizer), store, options.num_samples, options.concurrency if base_url else 1
        )
        generations = [
            Generation(own.question.idx, "", [])
            if own.greedy in failures
            else reader.read(own.question.idx, *own.replies(store, options.num_samples))[0]
            for own in requests
        ]
    return generations, {own.question.idx: failures[own.greedy] for own in requests if own.greedy in failures}
