"""A prompted run as a `Model`: it asks about new reports with the run's own prompt and settings."""

import shutil
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.progress import log
from made_runs.metadata import RunMetadata
from made_runs.model import BatchModel, Outputs
from made_runs.publishing.runs import prompt_digest
from made_runs.run import Run
from made_runs.signals import PAPERS

from ..models import LoadOptions
from ..privacy import server_of
from .answer_store import ANSWERS, AnswerStore
from .arguments import PromptArguments
from .asking import Asker, load_backend
from .backend import Backend, Query
from .job import PATH_OPTIONS, prompter_of
from .prompts import Templates
from .questions import Prompter


def _options_of(metadata: RunMetadata, base_url: str | None) -> PromptArguments:
    values = {name: value for name, value in metadata.settings.items() if name in PromptArguments.__dataclass_fields__}
    values |= {"model": metadata.model, "seed": metadata.seed, "base_url": base_url}
    # Paths were typed relative to where the run was started. A published run keeps no absolute path.
    for name, path in metadata.local_paths.items():
        if name in PATH_OPTIONS and Path(path).is_absolute() and Path(path).exists():
            values[name] = path
    return PromptArguments(**values)


def _templates_of(run: Run, options: PromptArguments) -> Templates:
    # A run's settings have the prompts' words in place of their files.
    if options.user_template is not None:
        return Templates.of(options, options.system_prompt or "", options.user_template, options.example_template)
    default = Templates.read(options)
    if options.trained_run:  # whose model has a prompt of its own
        return default
    withheld = run.metadata.withheld_prompt
    if withheld is None:
        log.warning(
            f"{run.folder} was published without its prompt, so the default prompt is used. If the run had its own, "
            "the answers will differ from the run's: have it published again with --with-text."
        )
    elif withheld != prompt_digest(default.system, default.user):
        raise InputError(
            f"{run.folder} was published without its prompt, which is not the default one, so it cannot code "
            "reports as it did. Use the run's own folder, or have it published again with --with-text."
        )
    return default


class _ForbiddenServer:
    """Stands for a server that the user has not allowed, so that stored answers can still be given."""

    def __init__(self, refusal: InputError) -> None:
        self.refusal = refusal
        self.stopping = threading.Event()

    def ask(self, query: Query) -> NoReturn:
        raise self.refusal

    def fingerprint(self) -> None:
        return None


class PromptedModel(BatchModel):
    """Without a file for its answers, it starts from a copy of the run's, so that none is paid for twice."""

    batch_size = 20_000  # it stores each reply itself

    def __init__(self, run: Run, options: LoadOptions) -> None:
        super().__init__(run.task())
        settings = run.metadata.settings
        require_extra("prompt" if settings["served"] else "train", f"The prompted model of {run.folder}")
        self.run = run
        self.load_options = options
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

    @cached_property
    def _prompter(self) -> Prompter:
        options = _options_of(self.run.metadata, self.base_url)
        release = self.run.release(self.load_options.dataset) if options.shots or options.shortlist else None
        prompter = prompter_of(self.run.metadata, options, _templates_of(self.run, options), self.task, release)
        prompter.held_out = self.load_options.held_out
        return prompter

    @cached_property
    def _backend(self) -> Backend:
        return self.forbidden or load_backend(self._prompter)

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        questions = self._prompter.questions(keys, texts)
        generations = []
        failures = {}
        with closing(AnswerStore(self.answers)) as store:
            asker = Asker(self._prompter, self._backend, store, self.run.metadata.served_model)
            for answer in asker.answers(questions):
                generations.append(answer.generation)
                if answer.failure:
                    note = " A refused report is not sent again." if answer.is_refused else ""
                    failures[answer.generation.idx] = answer.failure + note
        outputs = Outputs.of_generations(self.task.labels, generations, self.run.metadata.signal or PAPERS)
        outputs.failures = failures
        return outputs
