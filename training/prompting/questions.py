"""Turns the reports that a run asks for into prompts that fit the model's context."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from made_core.errors import InputError
from made_core.progress import log, progress
from made_dataset.vocabulary import multi_hot
from made_runs.model import text_key
from made_runs.task import Task

from ..text.neighbours import Index
from .prompts import Material, Prompt, Templates, label_line, shorten
from .shortlist import NEIGHBOURS, Shortlister
from .tokens import TokenizedPrompt, count_tokens


@dataclass
class Question:
    """A report's key and its prompt."""

    idx: int
    prompt: Callable[[], Prompt]  # made on demand: with the whole taxonomy, each is 200 kB
    sample_key: int | None = None  # seeds a local model's samples, in place of `idx`


@dataclass
class Questions:
    """The questions, with counts of those that lost examples or part of the report to the context."""

    items: list[Question]
    shortened: Counter[str] = field(default_factory=Counter)

    def seed_by_text(self, texts: Sequence[str]) -> None:
        """Makes a local model's samples depend on each report's text, and not on its key."""
        for question, text in zip(self.items, texts, strict=True):
            question.sample_key = text_key(text)


def _materials(options: Any, task: Task, release: Any, keys: Sequence[int], texts: Sequence[str]) -> list[Material]:
    limit = options.max_characters
    if not any(task.taxonomy[label].definition for label in task.labels):
        log.warning("This release has no definitions, so the prompt lists terms alone.")
    lines = [label_line(label, task.taxonomy) for label in task.labels]
    labels: list[str] = ["\n".join(lines)] * len(texts)
    examples: list[list[tuple[str, list[str]]]] = [[]] * len(texts)
    if options.shots or options.shortlist:
        train = release.table("train", ["text", "labels"]).to_pydict()
        index = Index(train["text"], options.embedder)
        count = max(options.shots, NEIGHBOURS) if options.shortlist else options.shots
        neighbours = index.nearest(texts, count)
        examples = [
            [(train["text"][row][:limit], train["labels"][row]) for row in rows[: options.shots]]
            for rows in neighbours.rows
        ]
    if options.shortlist:
        shortlister = Shortlister(task, index, train["text"], multi_hot(train["labels"], task.labels))
        shortlists = shortlister.rank(texts, neighbours)[:, : options.shortlist]
        labels = ["\n".join(lines[column] for column in sorted(shortlist)) for shortlist in shortlists]
    return [Material(idx, texts[number][:limit], labels[number], examples[number]) for number, idx in enumerate(keys)]


def few_shot_questions(
    options: Any,
    templates: Templates,
    release: Any,
    keys: Sequence[int],
    texts: Sequence[str],
    tokenizer: Any,
    context: int | None,
    task: Task | None = None,
) -> Questions:
    """Fits every prompt now, so that one that cannot fit is refused before any is paid for.

    Args:
        options: The run's `PromptArguments`.
        templates: The prompt's wording.
        release: Gives the examples and the shortlist. May be None if there are neither and `task` is given.
        keys: Each report's key.
        texts: Each report's text.
        tokenizer: Counts the tokens; if None, they are estimated.
        context: The tokens that a prompt and its answer may take, or None for no limit.
        task: The labels and the taxonomy. Default: the release's.

    Returns:
        A question for each report, in order.
    """
    if options.shortlist and not templates.has("LABELS"):
        raise InputError("--shortlist fills {LABELS}, which neither template has. Add it, or leave the option out.")
    task = task or Task.of_release(release)
    questions = Questions([])
    for whole in progress(_materials(options, task, release, keys, texts), "Writing prompts", unit="report"):
        material = whole
        if context:
            material = shorten(whole, templates, partial(count_tokens, tokenizer), context - options.max_new_tokens)
        questions.shortened["lost_examples"] += len(material.examples) < len(whole.examples)
        questions.shortened["report_cut"] += material.text != whole.text
        questions.items.append(Question(material.idx, partial(templates.fill, material)))
    return questions


def fine_tuned_questions(keys: Sequence[int], texts: Sequence[str], tokenizer: Any, max_length: int) -> Questions:
    """Returns a question for each report, with the prompt of fine-tuning, cut at `max_length` tokens as it was then."""
    from ..neural.models.label_format import LabelText

    text = LabelText(tokenizer, ["A01"], max_length)
    questions = []
    for idx, ids in zip(keys, text.prompts(texts), strict=True):
        words = tokenizer.decode(ids[len(text.start) :])
        questions.append(Question(idx, partial(TokenizedPrompt, words, ids)))
    return Questions(questions)
