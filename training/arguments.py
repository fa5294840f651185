"""The scripts' own arguments. The rest are those of TRL's `ModelConfig` and of the trainer."""

from dataclasses import dataclass, field
from typing import Any

from made_dataset.errors import InputError
from made_runs.signals import NAMES as SIGNALS
from made_runs.thresholds import RULES

# The least value of each count; 1 for those not listed.
MINIMUM = {"max_validation_samples": 0, "num_samples": 0, "max_length": 8}


def option(default: Any, meaning: str, **metadata: Any) -> Any:
    return field(default=default, metadata={"help": meaning, **metadata})


def require_counts(arguments: Any) -> None:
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


@dataclass
class DiscArguments(FineTuneArguments):
    max_length: int = option(512, "The report is cut at this many tokens.")
    thresholds: str = option("shared", "`per_label` is the paper's rule; `fixed` is 0.5.", choices=list(RULES))
    head_init: str = option(
        "frequency",
        "`frequency` starts each label's bias at its training frequency; `terms` also points its weights at its term.",
        choices=["random", "frequency", "terms"],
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
