"""The settings of `few_shot.py`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from made_core.errors import InputError
from made_runs.run import Run
from made_runs.signals import NAMES as SIGNALS

from ..options.arguments import RunArguments, option
from ..options.plain_parser import PlainParser
from ..options.recipe_files import find_recipe


@dataclass
class PromptArguments(RunArguments):
    model: str = option("", "A Transformers model or, with --base_url, the name that the server knows.")
    base_url: str | None = option(None, "An OpenAI-compatible server. Its key goes in OPENAI_API_KEY.")
    output_dir: str = option("", "The run's folder. Default: runs/prompting-MODEL.")
    max_validation_samples: int | None = option(2000, "Ask about at most so many validation reports; 0 is allowed.")
    dry_run: bool = option(False, "Print one prompt and the total tokens, and send nothing.")

    shots: int = option(10, "How many of the nearest training reports to show as examples; 0 is allowed.")
    examples_as_turns: bool = option(False, "Show the examples as earlier turns of the chat, so that a model stops.")
    nearest_example: str = option("last", "Where the most similar example stands.", choices=["first", "last"])
    embedder: str = option("tfidf", "What finds the examples: `tfidf`, or a sentence-transformers model.")
    shortlist: int = option(0, "List only so many likely labels in the prompt, in place of all.")
    system_prompt: str | None = option(
        None, "A file with the system message, in which {LABELS}, {EXAMPLES} and {CLASSIFICATION_TEXT} are filled."
    )
    user_template: str | None = option(None, "A file with the user's message, with the same placeholders.")
    example_template: str | None = option(
        None,
        "A file with the form of one example, in which {NUMBER}, {TEXT} and {CODES} are filled. With --user_template "
        "too, the prompt has no word of MADE's.",
    )
    trained_run: str | None = option(None, "A run of gen_ft.py, whose model is asked with its own prompt.")
    max_characters: int = option(10_000, "Each report and each example is cut at so many characters.")
    context_length: int | None = option(None, "Prompts are shortened to so many tokens. Default: a local model's own.")
    tokenizer: str | None = option(None, "Counts a served model's tokens. Without it they are estimated.")

    max_new_tokens: int = option(256, "The longest reply, with its reasoning.")
    thinking: bool = option(False, "The model reasons first, so a reply that is cut off before its answer has none.")
    top_logprobs: int = option(5, "How many alternatives are kept for each token.")
    num_samples: int = option(0, "Sampled answers a report, for consistency and the entropies. The paper takes 5.")
    verbalized: bool = option(False, "Ask for a confidence with each code.")
    p_true: bool = option(False, "Ask again for each predicted code whether it is right, for the signal p_true.")
    add_ancestors: bool = option(False, "Add the ancestors that an answer leaves out.")
    signal: str = option("auto", "The run's uncertainty; `auto` chooses on validation.", choices=["auto", *SIGNALS])
    seed: int = option(0, "The seed of a local model's samples.")
    use_cpu: bool = option(False, "Run a local model on the CPU, even where there is a GPU.")

    concurrency: int = option(8, "How many requests may be in flight.")
    timeout: float = option(600.0, "How many seconds to wait for a reply.")
    max_retries: int = option(6, "How often a request that failed is sent again.")
    extra_body: str | Mapping[str, object] | None = option(None, "A JSON object of further parameters for the server.")
    answers_file: str | None = option(
        None, "Where replies are stored, to share them between runs. Default: in the run."
    )
    retry_refused: bool = option(False, "Send again the reports that the server refused before, such as flagged ones.")
    check_prompt_tokens: bool = option(True, "Stop if the server's token counts show that it cuts prompts.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.extra_body, str):
            try:
                self.extra_body = dict(json.loads(self.extra_body))
            except (ValueError, TypeError):
                raise InputError(
                    """--extra_body must be a JSON object, such as '{"reasoning_effort": "low"}'."""
                ) from None
        if self.signal == "p_true" and not self.p_true:
            raise InputError("--signal p_true needs a further question for each code. Add --p_true to ask those.")
        if self.p_true and self.trained_run:
            raise InputError("A model of gen_ft.py writes only codes, and cannot answer --p_true. Leave that out.")


def _trained_run_defaults(folder: str) -> dict[str, object]:
    trained = Run(folder)
    if trained.metadata.paradigm != "generative" or not trained.metadata.prediction:
        raise InputError(f"{trained.folder} holds no fine-tuned generative model. Give a run of gen_ft.py.")
    return {
        "model": str(trained.model_folder),
        "tokenizer": str(trained.model_folder),
        "shots": 0,
        "max_new_tokens": trained.metadata.prediction["max_new_tokens"],
    }


def read_options(argv: Sequence[str], description: str | None = None) -> PromptArguments:
    """Returns the options from the flags in `argv`, over those of any recipe. `description` heads `--help`."""
    parser = PlainParser(PromptArguments, description=description)
    flags = parser.flags(argv)
    recipe_name = flags.pop("config", None)
    recipe = find_recipe("prompting", recipe_name) if recipe_name else None
    values = (parser.file(recipe) if recipe else {}) | flags
    if values.get("trained_run"):
        values = _trained_run_defaults(values["trained_run"]) | values
    if not values.get("model"):
        raise InputError("Name the model with --model, or give a recipe with --config.")
    run_name = recipe.stem if recipe else Path(values["model"]).name.replace(":", "-")
    values.setdefault("output_dir", f"runs/prompting-{run_name}")
    return PromptArguments(**values)
