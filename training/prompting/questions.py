"""Turns reports into prompts that fit the model's context."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.progress import log, progress
from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot
from made_runs.model import text_key
from made_runs.run import Run
from made_runs.task import Task

from ..text.neighbours import Index
from .arguments import PromptArguments
from .prompts import Example, Material, Prompt, Templates, label_line, shorten
from .shortlist import NEIGHBOURS, Shortlister
from .tokens import TokenizedPrompt, count_tokens

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Question(NamedTuple):
    """A report and its prompt."""

    idx: int
    text: str  # as far as the prompt has it
    prompt: Callable[[], Prompt]  # made on demand: with the whole taxonomy, each is 200 kB
    sample_key: int  # seeds a local model's samples


def _tokenizer_and_context(options: PromptArguments) -> tuple["PreTrainedTokenizerBase | None", int | None]:
    """Returns the model's tokenizer and its context length in tokens. For a served model, either may be None."""
    name = options.tokenizer or (None if options.base_url else options.model)
    if not name:
        return None, options.context_length
    require_extra("train", "A model or tokenizer in this process")
    from ..neural.models import pretrained

    pretrained.require_model(name)
    tokenizer = pretrained.load_tokenizer(name)
    if options.base_url:
        return tokenizer, options.context_length
    model_context = pretrained.context_of(pretrained.load_config(name, tokenizer), tokenizer)
    return tokenizer, min(model_context, options.context_length or model_context)


@dataclass
class Prompter:
    """Writes a run's prompts, for its own reports and later for new ones."""

    options: PromptArguments
    templates: Templates
    task: Task
    release: Release | None  # gives the examples and the shortlist, if there are any
    seed_by_text: bool  # a local model's samples depend on a report's text, and not on its key
    held_out: Collection[int] = ()  # training reports that are neither examples nor a source of the shortlist
    shortened: Counter[str] = field(default_factory=Counter)  # how many prompts lost something to the context

    def __post_init__(self) -> None:
        if self.options.shortlist and not self.templates.has("LABELS"):
            raise InputError("--shortlist fills {LABELS}, which neither template has. Add it, or leave the option out.")
        self.tokenizer, self.context = _tokenizer_and_context(self.options)

    def questions(self, keys: Sequence[int], texts: Sequence[str]) -> list[Question]:
        """Fits every prompt now, so that one that cannot fit is refused before any is paid for."""
        sample_keys = list(map(text_key, texts)) if self.seed_by_text else keys
        if self.options.trained_run:
            prompts = self._fine_tuned_prompts(Run(self.options.trained_run), texts)
            return list(map(Question, keys, texts, prompts, sample_keys))
        materials = progress(self._materials(keys, texts), "Writing prompts", unit="report")
        return [
            Question(material.idx, material.text, partial(self.templates.fill, material), sample_key)
            for material, sample_key in zip(map(self._fitted, materials), sample_keys, strict=True)
        ]

    def _fine_tuned_prompts(self, trained: Run, texts: Sequence[str]) -> list[Callable[[], Prompt]]:
        """Returns the prompts of fine-tuning, cut as they were then."""
        from ..neural.models.label_format import LabelText

        assert self.tokenizer
        label_text = LabelText(self.tokenizer, ["A01"], trained.metadata.prediction["max_length"])
        start = len(label_text.start)
        return [partial(TokenizedPrompt, self.tokenizer.decode(ids[start:]), ids) for ids in label_text.prompts(texts)]

    def _fitted(self, whole: Material) -> Material:
        material = whole
        if self.context:
            room = self.context - self.options.max_new_tokens
            material = shorten(whole, self.templates, partial(count_tokens, self.tokenizer), room)
        self.shortened["lost_examples"] += len(material.examples) < len(whole.examples)
        self.shortened["report_cut"] += material.text != whole.text
        return material

    def _training_reports(self) -> tuple[list[str], list[list[str]]]:
        assert self.release
        train = self.release.table("train", ["idx", "text", "labels"])
        train = train.filter(~np.isin(train["idx"].to_numpy(), list(self.held_out)))
        return train["text"].to_pylist(), train["labels"].to_pylist()

    def _materials(self, keys: Sequence[int], texts: Sequence[str]) -> list[Material]:
        options = self.options
        task = self.task
        limit = options.max_characters
        if not any(task.taxonomy[label].definition for label in task.labels):
            log.warning("This release has no definitions, so the prompt lists terms alone.")
        lines = [label_line(label, task.taxonomy) for label in task.labels]
        labels = ["\n".join(lines)] * len(texts)
        examples: list[list[Example]] = [[]] * len(texts)
        if options.shots or options.shortlist:
            train_texts, train_labels = self._training_reports()
            index = Index(train_texts, options.embedder)
            neighbours = index.nearest(texts, max(options.shots, NEIGHBOURS) if options.shortlist else options.shots)
            examples = [
                [Example(train_texts[row][:limit], train_labels[row]) for row in rows[: options.shots]]
                for rows in neighbours.rows
            ]
        if options.shortlist:
            shortlister = Shortlister(task, index, train_texts, multi_hot(train_labels, task.labels))
            shortlists = shortlister.rank(texts, neighbours)[:, : options.shortlist]
            labels = ["\n".join(lines[column] for column in sorted(shortlist)) for shortlist in shortlists]
        return list(map(Material, keys, [text[:limit] for text in texts], labels, examples))
