"""Everything that is settled, and can be refused, before a prompt is sent."""

import os
from dataclasses import dataclass
from pathlib import Path

from made_core.errors import InputError
from made_dataset.storage.release import Release, load
from made_runs.metadata import AskedSplits, RunMetadata
from made_runs.run import PREDICTED_SPLITS, Run
from made_runs.task import Task

from .arguments import PromptArguments
from .prompts import Templates
from .questions import Prompter, Question

# These change how a run is carried out and not what comes of it. An address may also hold a password.
_INCIDENTAL = {
    *("dataset", "release", "output_dir", "overwrite", "dry_run", "answers_file", "use_cpu", "cpu_threads"),
    *("base_url", "concurrency", "timeout", "max_retries", "model", "seed", "retry_refused", "check_prompt_tokens"),
}
# These may name a local folder.
PATH_OPTIONS = ("trained_run", "model", "tokenizer", "embedder")


@dataclass
class PromptJob:
    """A run that is checked and ready to start."""

    options: PromptArguments
    release: Release
    metadata: RunMetadata
    prompter: Prompter
    questions: list[Question]
    splits: list[str]  # of each question

    def local_paths(self) -> dict[str, str]:
        """The absolute path of each option that names a local folder, so that the run works from anywhere."""
        values = {name: getattr(self.options, name) for name in PATH_OPTIONS}
        if self.options.base_url:
            del values["model"]  # the server knows it by the name as typed
        return {name: str(Path(value).resolve()) for name, value in values.items() if value and Path(value).is_dir()}


def _metadata(options: PromptArguments, release: Release, templates: Templates) -> RunMetadata:
    paradigm = "thinking" if options.thinking else "instruct"
    if options.trained_run:
        paradigm = "served"
    settings = {key: value for key, value in vars(options).items() if key not in _INCIDENTAL}
    # The prompts' words, and not the names of their files, are what makes a run the same run.
    settings |= {
        "system_prompt": templates.system,
        "user_template": templates.user,
        "example_template": templates.example,
        "served": bool(options.base_url),
    }
    reports = AskedSplits.of_release(release, options.max_eval_samples, options.max_validation_samples)
    metadata = RunMetadata.new(release, paradigm, options.model, settings=settings, seed=options.seed, reports=reports)
    if not options.dry_run and Run.is_resumable(options.output_dir, metadata, overwrite=options.overwrite):
        metadata.prediction = Run(options.output_dir).metadata.prediction  # a run goes on as it began
    else:
        metadata.prediction = {
            "seed_by_text": not options.base_url,
            "examples_state_confidence": options.verbalized and not templates.example,
        }
    return metadata


def prompter_of(
    metadata: RunMetadata, options: PromptArguments, templates: Templates, task: Task, release: Release | None
) -> Prompter:
    """Returns what writes prompts in the form in which the run has them, so that its stored answers are found."""
    templates.examples_state_confidence = metadata.prediction["examples_state_confidence"]
    return Prompter(options, templates, task, release, seed_by_text=metadata.prediction["seed_by_text"])


def plan_job(options: PromptArguments) -> PromptJob:
    """Returns the job that `options` describe, with every prompt fitted. Nothing is sent or written."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Prompting runs as one process, which uses every GPU. Start it with python.")
    release = load(options.dataset, options.release)
    templates = Templates.read(options)
    metadata = _metadata(options, release, templates)
    prompter = prompter_of(metadata, options, templates, Task.of_release(release), release)
    keys = []
    texts = []
    splits = []
    for split in PREDICTED_SPLITS:
        for row in metadata.reports.table(release, split).to_pylist():
            keys.append(row["idx"])
            texts.append(row["text"])
            splits.append(split)
    return PromptJob(options, release, metadata, prompter, prompter.questions(keys, texts), splits)
