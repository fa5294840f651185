"""The scripts' own arguments. The rest are those of TRL's `ModelConfig` and of the trainer."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from made_core.errors import InputError
from made_runs.signals import CLASSIFIER_NAMES
from made_runs.signals import NAMES as SIGNALS
from made_runs.thresholds import RULES

LOSSES = ("bce", "focal", "asymmetric", "distribution-balanced")

# The least value of each count; 1 for those not listed.
MINIMUM = {
    "max_length": 8,
    "max_retries": 0,
    "max_validation_samples": 0,
    "num_samples": 0,
    "seed": 0,
    "shortlist": 0,
    "shots": 0,
}


def option(default: Any, meaning: str, **metadata: Any) -> Any:
    """Returns a dataclass field that becomes a flag, with `meaning` as its help."""
    return field(default=default, metadata={"help": meaning, **metadata})


def require_counts(arguments: Any) -> None:
    """Raises `InputError` for a whole number among the arguments that is below its minimum."""
    for name, value in vars(arguments).items():
        if type(value) is int and value < MINIMUM.get(name, 1):
            raise InputError(f"{name} is {value}. It must be {MINIMUM.get(name, 1)} or more.")


@dataclass
class RunArguments:
    dataset: str = option("made", "The dataset.")
    release: str | None = option(None, "One of its releases. Default: its default one.")
    max_eval_samples: int | None = option(None, "Predict only a seeded sample of validation and of test.")
    max_validation_samples: int | None = option(None, "The same for validation alone; 0 is allowed.")
    overwrite: bool = option(False, "Start again, replacing any run in the output folder.")
    cpu_threads: int | None = option(None, "Threads for each process on a CPU. Default: its share of the cores.")

    def __post_init__(self) -> None:
        require_counts(self)


@dataclass
class FineTuneArguments(RunArguments):
    max_train_samples: int | None = option(None, "Train on a seeded sample of train.")
    global_batch_size: int | None = option(None, "Reports a step, held at any number of GPUs by accumulation.")
    dropout: float | None = option(None, "Replaces every dropout rate of the model.")
    head_learning_rate: float | None = option(None, "For the output layer. Default: learning_rate.")
    predict: bool = option(True, "With false, stop once the model is saved, and leave the rest to predict.py.")
    _: KW_ONLY  # so that the subclasses' arguments keep their places
    early_stopping_patience: int | None = option(
        None, "Stop after so many validations without a better --metric_for_best_model, by default macro_f1."
    )
    dry_run: bool = option(False, "Print the plan of memory, disk and steps from the model's config, and stop.")
    plan_launch: str | None = option(None, "For --dry_run: another launch file, or one_gpu, ddp, fsdp or zero3.")
    plan_gpus: int | None = option(None, "For --dry_run: the number of GPUs, over all nodes.")
    plan_gpu_gib: float | None = option(None, "For --dry_run: the memory of each GPU, in GiB.")


@dataclass
class DiscArguments(FineTuneArguments):
    max_length: int = option(512, "The report is cut at this many tokens.")
    thresholds: str = option("shared", "`per_label` is the paper's rule; `fixed` is 0.5.", choices=list(RULES))
    head_init: str = option(
        "frequency",
        "`frequency` starts each label's bias at its training frequency; `terms` also points its weights at its term.",
        choices=["random", "frequency", "terms"],
    )
    _: KW_ONLY
    head: str = option(
        "pooled",
        "`pooled` is the architecture's own. With `terms`, each label's term attends to the text; it has no head_init.",
        choices=["pooled", "terms"],
    )
    term_learning_rate: float | None = option(None, "For the labels' queries of --head terms. Default: learning_rate.")
    model_class: str | None = option(None, "Your own subclass of a Transformers classifier, as file.py:Class.")
    loss: str = option("bce", f"One of {', '.join(LOSSES)}; or your own, as file.py:function.")
    label_weighting: str = option(
        "levels",
        "`levels` sums each level's mean loss, as the paper does; `equal` sums the loss over all labels.",
        choices=["levels", "equal"],
    )
    signal: str = option(
        "auto", "The run's uncertainty; `auto` chooses on validation.", choices=["auto", *CLASSIFIER_NAMES]
    )


@dataclass
class DecodingArguments:
    max_new_tokens: int = option(100, "The longest answer.")
    top_logprobs: int = option(5, "Alternatives kept for each token.")
    num_samples: int = option(5, "Sampled answers a report, for the consistency signal; 0 is allowed.")
    constrained: bool = option(False, "Decode only codes of the vocabulary.")
    signal: str = option("auto", "The run's uncertainty; `auto` chooses on validation.", choices=["auto", *SIGNALS])


@dataclass
class GenArguments(DecodingArguments, FineTuneArguments):
    label_tokens: bool = option(False, "Give each code a token of its own, which starts from the words of its term.")


@dataclass
class PromptArguments(RunArguments):
    model: str | None = option(None, "A Transformers model or, with --base_url, the name that the server knows.")
    base_url: str | None = option(None, "An OpenAI-compatible server. Its key goes in OPENAI_API_KEY.")
    output_dir: str | None = option(None, "The run's folder. Default: runs/prompting-MODEL.")
    max_validation_samples: int | None = option(2000, "Cap validation alone; 0 is allowed.")
    dry_run: bool = option(False, "Print one prompt and the total tokens, and send nothing.")

    shots: int = option(10, "The nearest training reports to show as examples; 0 is allowed.")
    examples_as_turns: bool = option(False, "Show them as earlier turns of the chat, which teaches a model to stop.")
    embedder: str = option("tfidf", "What finds them: `tfidf`, or a sentence-transformers model.")
    shortlist: int = option(0, "List only so many likely labels, in place of all.")
    system_prompt: str | None = option(
        None, "A file, in which {LABELS}, {EXAMPLES} and {CLASSIFICATION_TEXT} are filled."
    )
    user_template: str | None = option(None, "The same for the user's message.")
    trained_run: str | None = option(None, "A run of gen_ft.py, whose model is asked with its own prompt.")
    max_characters: int = option(10_000, "Each report and example is cut here.")
    context_length: int | None = option(None, "Prompts are shortened to fit. Default: a local model's own.")
    tokenizer: str | None = option(None, "Counts a served model's tokens. Without it they are estimated.")

    max_new_tokens: int = option(256, "The longest reply, with its reasoning.")
    thinking: bool = option(False, "The model reasons first, so a reply that is cut off before its answer has none.")
    top_logprobs: int = option(5, "Alternatives kept for each token.")
    num_samples: int = option(0, "Sampled answers a report, for the consistency signal. The paper takes 5.")
    verbalized: bool = option(False, "Ask for a confidence with each code.")
    add_ancestors: bool = option(False, "Add the ancestors that an answer leaves out.")
    signal: str = option("auto", "The run's uncertainty; `auto` chooses on validation.", choices=["auto", *SIGNALS])
    seed: int = option(0, "For a local model's samples.")
    use_cpu: bool = option(False, "Even where there is a GPU.")

    concurrency: int = option(8, "Requests in flight.")
    timeout: float = option(600.0, "Seconds to wait for a reply.")
    max_retries: int = option(6, "For each request.")
    extra_body: dict | str | None = option(None, "A JSON object of further parameters for the server.")
    answers_file: str | None = option(
        None, "Where replies are stored, to share them between runs. Default: in the run."
    )
    retry_refused: bool = option(False, "Send again the reports that the server refused before, such as flagged ones.")
    check_prompt_tokens: bool = option(True, "Stop if the server's token counts show that it cuts prompts.")
