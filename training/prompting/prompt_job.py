"""Everything that is settled, and can be refused, before a prompt is sent."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.extras import require_extra
from made_core.files import one_writer
from made_dataset.storage.release import Release, load
from made_runs.run import PREDICTED_SPLITS, Run
from made_runs.run_info import asked_rows, describe, reports_asked
from made_runs.task import Task

from ..models import SEED_BY_TEXT
from ..options.arguments import PromptArguments
from ..options.parser import Parser, find_recipe
from .asking import load_model
from .prompts import Templates
from .questions import Questions, few_shot_questions, fine_tuned_questions

# These change how a run is carried out and not what comes of it. An address may also hold a password.
_INCIDENTAL = {
    *("dataset", "release", "output_dir", "overwrite", "dry_run", "answers_file", "use_cpu", "cpu_threads"),
    *("base_url", "concurrency", "timeout", "max_retries", "model", "seed", "retry_refused", "check_prompt_tokens"),
}
# These may name a local folder.
PATH_OPTIONS = ("trained_run", "model", "tokenizer", "embedder")
EXAMPLES_STATE_CONFIDENCE = "examples_state_confidence"  # a key of `prediction` in run.json


@dataclass
class PromptJob:
    """A run that is checked and ready to start. `info` is its future `run.json`."""

    options: PromptArguments
    release: Release
    info: dict[str, Any]
    tokenizer: Any
    questions: Questions
    splits: list[str]  # of each question

    def model(self) -> Any:
        """The `Server` or `LocalModel` to ask."""
        return load_model(self.options, self.tokenizer)

    def local_paths(self) -> dict[str, str]:
        """The absolute path of each option that names a local folder, so that the run works from anywhere."""
        values = {name: getattr(self.options, name) for name in PATH_OPTIONS}
        if self.options.base_url:
            del values["model"]  # the server knows it by the name as typed
        return {name: str(Path(value).resolve()) for name, value in values.items() if value and Path(value).is_dir()}

    @contextmanager
    def running(self) -> Iterator[Run]:
        """Starts or resumes the run, and locks its folder, since two processes would pay for the same answers."""
        folder = Path(self.options.output_dir or "")
        with one_writer(folder / ".lock", folder):
            yield Run.start(folder, self.info, overwrite=self.options.overwrite)


def _trained_run_defaults(folder: str) -> dict[str, Any]:
    trained = Run(folder)
    if trained.info["paradigm"] != "generative" or "prediction" not in trained.info:
        raise InputError(f"{trained.folder} holds no fine-tuned generative model. Give a run of gen_ft.py.")
    return {
        "model": str(trained.model_folder),
        "tokenizer": str(trained.model_folder),
        "shots": 0,
        "max_new_tokens": trained.info["prediction"]["max_new_tokens"],
    }


def read_options(argv: Sequence[str], description: str | None = None) -> PromptArguments:
    """Returns the options from the flags in `argv`, over those of any recipe. `description` heads `--help`."""
    parser = Parser([PromptArguments], description=description)
    flags = parser.flags(argv)
    recipe_name = flags.pop("config", None)
    recipe = find_recipe("prompting", recipe_name) if recipe_name else None
    values = (parser.file(recipe) if recipe else {}) | flags
    if values.get("trained_run"):
        values = _trained_run_defaults(values["trained_run"]) | values
    if not values.get("model"):
        raise InputError("Name the model with --model, or give a recipe with --config.")
    if isinstance(values.get("extra_body"), str):
        try:
            values["extra_body"] = dict(json.loads(values["extra_body"]))
        except (ValueError, TypeError):
            raise InputError("""--extra_body must be a JSON object, such as '{"reasoning_effort": "low"}'.""") from None
    run_name = recipe.stem if recipe else Path(values["model"]).name.replace(":", "-")
    return parser.instances({"output_dir": f"runs/prompting-{run_name}"} | values)[0]


def tokenizer_and_context(options: PromptArguments) -> tuple[Any, int | None]:
    """Returns the model's tokenizer and its context length in tokens. For a served model, either may be None."""
    name = options.tokenizer
    if not name and not options.base_url:
        name = options.model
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


def questions_for(
    options: PromptArguments,
    templates: Templates,
    task: Task,
    release: Release | None,
    keys: Sequence[int],
    texts: Sequence[str],
    tokenizer: Any,
    context: int | None,
) -> Questions:
    """Returns a question for each report: with a fine-tuned model's prompt, or else from `few_shot_questions`."""
    if options.trained_run:
        max_length = Run(options.trained_run).info["prediction"]["max_length"]
        return fine_tuned_questions(keys, texts, tokenizer, max_length)
    return few_shot_questions(options, templates, release, keys, texts, tokenizer, context, task)


def as_recorded(templates: Templates, options: PromptArguments, prediction: Mapping[str, Any]) -> Templates:
    """Returns the templates with the examples in the form in which the run has them, so that its answers are found."""
    states_confidence = prediction.get(EXAMPLES_STATE_CONFIDENCE, False)
    return replace(templates, examples_as_turns=options.examples_as_turns, examples_state_confidence=states_confidence)


def _paradigm(options: PromptArguments) -> str:
    if options.trained_run:
        return "served"
    return "thinking" if options.thinking else "instruct"


def plan_job(argv: Sequence[str], description: str | None = None) -> PromptJob:
    """Returns the job that the flags in `argv` describe, with every prompt fitted. Nothing is sent or written."""
    options = read_options(argv, description)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Prompting runs as one process, which uses every GPU. Start it with python.")
    release = load(options.dataset, options.release)
    templates = Templates.of(
        options.system_prompt,
        options.user_template,
        verbalized=options.verbalized,
        shots=options.shots,
        as_turns=options.examples_as_turns,
    )
    settings = {key: value for key, value in vars(options).items() if key not in _INCIDENTAL}
    if not options.examples_as_turns:
        del settings["examples_as_turns"]  # so that a run from before this option is still the same run
    # The prompts' words, and not the names of their files, are what makes a run the same run.
    settings |= {"system_prompt": templates.system, "user_template": templates.user, "served": bool(options.base_url)}
    asked = reports_asked(release, options.max_eval_samples, options.max_validation_samples)
    info = describe(release, _paradigm(options), options.model or "", settings, options.seed, asked)
    folder = Path(options.output_dir or "")
    if not options.dry_run and Run.is_resumable(folder, info, overwrite=options.overwrite):
        info["prediction"] = Run(folder).metadata.prediction  # a run goes on as it began
    else:
        info["prediction"] = {} if options.base_url else dict(SEED_BY_TEXT)
        info["prediction"][EXAMPLES_STATE_CONFIDENCE] = options.verbalized
    templates = as_recorded(templates, options, info["prediction"])

    tokenizer, context = tokenizer_and_context(options)
    keys = []
    texts = []
    splits = []
    for split in PREDICTED_SPLITS:
        for row in asked_rows(release, split, asked).to_pylist():
            keys.append(row["idx"])
            texts.append(row["text"])
            splits.append(split)
    questions = questions_for(options, templates, Task.of_release(release), release, keys, texts, tokenizer, context)
    if info["prediction"].get("seed_by_text"):
        questions.seed_by_text(texts)
    return PromptJob(options, release, info, tokenizer, questions, splits)
