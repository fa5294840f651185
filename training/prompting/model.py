"""A prompted run as a `Model`: it asks about new reports with the run's own prompt and settings."""

import shutil
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import StrPath, digest_of
from made_core.progress import log
from made_runs.generations import Generation
from made_runs.model import BatchModel, Outputs
from made_runs.run import Run
from made_runs.task import Task

from ..models import LoadOptions
from ..options.arguments import PromptArguments
from ..privacy import server_of
from .answer_store import ANSWERS, AnswerStore
from .asking import answer_questions, answer_reader, load_model
from .prompt_job import PATH_OPTIONS, as_recorded, questions_for, tokenizer_and_context
from .prompts import Templates


def _options_of(run: Run, base_url: str | None) -> PromptArguments:
    fields = PromptArguments.__dataclass_fields__
    values = {name: value for name, value in run.info["settings"].items() if name in fields}
    values |= {"model": run.info["model"], "seed": run.info["seed"], "base_url": base_url}
    # Paths were typed relative to where the run was started. A published run keeps no absolute path.
    for name, path in run.info.get("local_paths", {}).items():
        if name in PATH_OPTIONS and Path(path).is_absolute() and Path(path).exists():
            values[name] = path
    return PromptArguments(**values)


@cache  # once, and not for each batch of reports
def _warn_of_default_prompt(folder: Path) -> None:
    log.warning(
        f"{folder} was published without its prompt, so the default prompt is used. If the run had its own, the "
        "answers will differ from the run's: have it published again with --with-text."
    )


def _templates_of(run: Run, options: PromptArguments) -> Templates:
    # A run's settings have the prompts' words in place of their files.
    if options.user_template:
        return Templates(options.system_prompt or "", options.user_template)
    default = Templates.of(None, None, verbalized=options.verbalized, shots=options.shots)
    if options.trained_run:  # whose model has a prompt of its own
        return default
    withheld = run.info.get("withheld_prompt")
    if withheld is None:
        _warn_of_default_prompt(run.folder.resolve())
    elif withheld != digest_of([default.system, default.user]):
        raise InputError(
            f"{run.folder} was published without its prompt, which is not the default one, so it cannot code "
            "reports as it did. Use the run's own folder, or have it published again with --with-text."
        )
    return default


def ask_again(
    run: Run,
    task: Task,
    keys: Sequence[int],
    texts: Sequence[str],
    dataset: StrPath | None,
    base_url: str | None,
    answers: Path,
    model: Any = None,
) -> tuple[list[Generation], dict[int, str]]:
    """Codes new reports as `run` coded its test set.

    Args:
        run: A run of `few_shot.py`.
        task: Its labels and taxonomy.
        keys: A number for each report. In a run of version 0.1.0 it also seeds a local model's samples.
        texts: The reports.
        dataset: Where the examples come from, if not from the dataset that the run names.
        base_url: The server's address, or None for a local model.
        answers: The file in which replies are stored.
        model: What is asked, in place of the run's own server or local model.

    Returns:
        A generation for each report, and by key why some are empty.
    """
    options = _options_of(run, base_url)
    templates = as_recorded(_templates_of(run, options), options, run.metadata.prediction)
    release = run.release(dataset) if options.shots or options.shortlist else None
    tokenizer, context = tokenizer_and_context(options)
    questions = questions_for(options, templates, task, release, keys, texts, tokenizer, context)
    if run.metadata.prediction.get("seed_by_text"):
        questions.seed_by_text(texts)
    reader = answer_reader(options, task)
    generations = []
    causes = {}
    with closing(AnswerStore(answers)) as store:
        model = model or load_model(options, tokenizer)
        requests, failures = answer_questions(questions.items, options, model, store, run.metadata.served_model)
        for request in requests:
            idx = request.question.idx
            if request.greedy in failures:
                generation = Generation(idx, "", [])
                causes[idx] = failures[request.greedy]
                if request.refusal(store, options.num_samples):
                    causes[idx] += " A refused report is not sent again."
            else:
                generation, _ = reader.read(idx, *request.replies(store, options.num_samples))
            generations.append(generation)
    return generations, causes


class _ForbiddenServer:
    """Stands for a server that the user has not allowed, so that stored answers can still be given."""

    def __init__(self, refusal: InputError) -> None:
        self.refusal = refusal
        self.stopping = threading.Event()

    def ask(self, *arguments: Any, **options: Any) -> NoReturn:
        raise self.refusal


class PromptedModel(BatchModel):
    """Without a file for its answers, it starts from a copy of the run's, so that none is paid for twice."""

    batch_size = 20_000  # it stores each reply itself

    def __init__(self, run: Run, options: LoadOptions) -> None:
        super().__init__(run.task())
        settings = run.metadata.settings
        require_extra("prompt" if settings["served"] else "train", f"The prompted model of {run.folder}")
        self.run = run
        self.dataset = options.dataset
        self.description = "fine-tuned generative model" if settings.get("trained_run") else "prompted model"
        if settings["served"]:
            self.description += ", behind a server,"
        self.forbidden = None
        try:
            self.base_url = server_of(run, options.base_url, options.allow_remote)[0]
        except InputError as refusal:
            if not settings["served"]:
                raise
            self.base_url = "not allowed"
            self.forbidden = _ForbiddenServer(refusal)
        self.answers = options.answers or self._copy_of_answers()

    def _copy_of_answers(self) -> Path:
        self._scratch = TemporaryDirectory()  # lasts as long as the model
        copy = Path(self._scratch.name, ANSWERS)
        if (self.run.folder / ANSWERS).is_file():
            shutil.copyfile(self.run.folder / ANSWERS, copy)
        return copy

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        generations, failures = ask_again(
            self.run, self.task, keys, texts, self.dataset, self.base_url, self.answers, self.forbidden
        )
        outputs = Outputs.of_generations(self.task.labels, generations, self.run.metadata.signal or "entropy")
        outputs.failures = failures
        return outputs
