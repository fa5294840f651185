"""The scripts' own arguments. The rest are those of TRL's `ModelConfig` and of the trainer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from made_core.errors import InputError
from made_core.user_code import names_code
from made_runs.signals import CLASSIFIER_NAMES, MUTUAL_INFORMATION
from made_runs.signals import NAMES as SIGNALS
from made_runs.thresholds import RULES

LOSSES = ("bce", "focal", "asymmetric", "distribution-balanced")
LABEL_ORDERS = ("sorted", "frequent-first", "rare-first")

# Flags that start so change how a run is carried out and not what comes of it. A run does not record them.
INCIDENTAL = (
    *("output_dir", "overwrite", "dataset", "release", "predict", "cpu_threads", "use_cpu", "model_name_or_path"),
    *("per_device_", "gradient_accumulation_steps", "activation_", "gradient_checkpointing", "dataloader_", "ddp_"),
    *("save_", "log", "report_to", "run_name", "disable_tqdm", "push_to_hub", "hub_", "resume_from_checkpoint"),
    *("dry_run", "plan_", "allow_remote", "trust_code"),
    "teacher",  # which says itself what is to be recorded of it
)

# The least value of each count; 1 for those not listed.
MINIMUM = {
    "dropout_samples": 0,
    "max_length": 8,
    "max_retries": 0,
    "max_validation_samples": 0,
    "num_samples": 0,
    "seed": 0,
    "shortlist": 0,
    "shots": 0,
    "teacher_folds": 2,
}


def option(default: object, meaning: str, choices: Sequence[str] = ()) -> Any:
    """Returns a dataclass field that becomes a flag, with `meaning` as its help."""
    return field(default=default, metadata={"help": meaning} | ({"choices": list(choices)} if choices else {}))


def require_signal(signal: str, *, gives_scores: bool, has_dropout: bool = False) -> None:
    """Raises `InputError` unless a fine-tuned model that gives scores, or else writes text, has this signal."""
    if signal == MUTUAL_INFORMATION and gives_scores and not has_dropout:
        raise InputError(f"--signal {signal} needs a classifier's samples. Add --dropout_samples 10.")
    known = (*CLASSIFIER_NAMES, MUTUAL_INFORMATION) if gives_scores else SIGNALS
    if signal not in ("auto", *known):
        kind = "scores every label" if gives_scores else "writes its labels"
        raise InputError(f"A model that {kind} has no signal {signal}. Give auto, or one of: {', '.join(known)}.")


@dataclass
class RunArguments:
    dataset: str = option("made", "The dataset's folder, or its repository on the Hub.")
    release: str | None = option(None, "One of its releases. Default: the dataset's default release.")
    max_eval_samples: int | None = option(
        None, "Predict only so many reports of validation and of test, a seeded sample."
    )
    max_validation_samples: int | None = option(None, "The same limit for validation alone; 0 is allowed.")
    overwrite: bool = option(False, "Start again, replacing any run in the output folder.")
    cpu_threads: int | None = option(None, "Threads for each process on a CPU. Default: the cores, split evenly.")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least = MINIMUM.get(name, 1)
            if type(value) is int and value < least:
                raise InputError(f"{name} is {value}. It must be {least} or more.")


@dataclass
class FineTuneArguments(RunArguments):
    max_train_samples: int | None = option(None, "Train on only so many reports of train, a seeded sample.")
    held_out_fold: str | None = option(None, "Leave out one stretch of train, such as 2/5 for the second of five.")
    global_batch_size: int | None = option(None, "Reports in each step. Accumulation holds it at any number of GPUs.")
    dropout: float | None = option(None, "Replaces every dropout rate of the model in training.")
    head_learning_rate: float | None = option(None, "The learning rate of the output layer. Default: learning_rate.")
    predict: bool = option(True, "With false, stop once the model is saved, and leave the rest to predict.py.")
    early_stopping_patience: int | None = option(
        None, "Stop after so many validations without a better --metric_for_best_model, by default macro_f1."
    )
    dry_run: bool = option(False, "Print the plan of memory, disk and steps from the model's config, and stop.")
    plan_launch: str | None = option(None, "For --dry_run: another launch file, or one_gpu, ddp, fsdp or zero3.")
    plan_gpus: int | None = option(None, "For --dry_run: the number of GPUs, over all nodes.")
    plan_gpu_gib: float | None = option(None, "For --dry_run: the memory of each GPU, in GiB.")


@dataclass
class DropoutArguments:
    dropout_samples: int = option(
        0,
        "A classifier predicts each report so many more times with dropout on, for the signal mutual_information.",
    )
    dropout_samples_rate: float = option(0.1, "The dropout rate of those samples, whatever the rate was in training.")

    def require_valid_samples(self) -> None:
        if self.dropout_samples == 1:
            raise InputError("dropout_samples is 1, and one sample cannot disagree. Give 2 or more, or 0 for none.")
        if not 0 < self.dropout_samples_rate < 1:
            raise InputError(f"dropout_samples_rate is {self.dropout_samples_rate}. It must be between 0 and 1.")


@dataclass
class DiscArguments(DropoutArguments, FineTuneArguments):
    max_length: int = option(512, "The report is cut at this many tokens.")
    thresholds: str = option(
        "shared",
        "How scores become labels. `shared` fits two numbers for all labels, `per_label` is the paper's rule, and "
        "`fixed` is 0.5.",
        choices=list(RULES),
    )
    head: str = option(
        "pooled",
        "`pooled` is the architecture's own. With `terms`, each label's term attends to the text; it has no head_init.",
        choices=["pooled", "terms"],
    )
    head_init: str = option(
        "frequency",
        "`frequency` starts each label's bias at its training frequency; `terms` also points its weights at its term.",
        choices=["random", "frequency", "terms"],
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
        "auto",
        "The run's uncertainty; `auto` chooses on validation.",
        choices=["auto", *CLASSIFIER_NAMES, MUTUAL_INFORMATION],
    )

    teacher: str | None = option(
        None, "A run whose probabilities are learned beside the labels, or a predictions file for the training reports."
    )
    teacher_weight: float = option(0.5, "The teacher's part of the loss, from 0 to 1. The labels have the rest.")
    teacher_folds: int = option(5, "A fine-tuned teacher is trained so many times, each without one fold of train.")
    teacher_dir: str | None = option(
        None, "Where teachers' scores and answers are kept. Default: `teachers`, beside the output folder."
    )
    teacher_only: bool = option(
        False, "Stop once the teacher's scores are stored. A launch on several GPUs needs them."
    )
    teacher_base_url: str | None = option(None, "A served teacher's server, if it has moved.")
    allow_remote: bool = option(False, "Allow sending the training reports to a served teacher.")
    trust_code: bool = option(False, "Allow running the Python files that the teacher's run holds or names.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_valid_samples()
        require_signal(self.signal, gives_scores=True, has_dropout=self.dropout_samples > 0)
        if self.loss not in LOSSES and not names_code(str(self.loss)):
            raise InputError(
                f"There is no loss {self.loss!r}. Give {', '.join(LOSSES)}, or your own as file.py:function."
            )
        if self.model_class and self.head != "pooled":
            raise InputError("--model_class brings a head of its own. Leave it out, or give --head pooled.")
        if not 0 <= self.teacher_weight <= 1:
            raise InputError(f"teacher_weight is {self.teacher_weight}. It must be from 0 to 1.")
        if self.teacher_only and not self.teacher:
            raise InputError("--teacher_only needs a teacher. Name its run with --teacher.")


@dataclass
class DecodingArguments:
    max_new_tokens: int = option(100, "The longest answer, in tokens.")
    top_logprobs: int = option(5, "How many of the likeliest alternatives are kept for each token.")
    num_samples: int = option(5, "Sampled answers for each report, for the signals that need them; 0 is allowed.")
    constrained: bool = option(False, "Decode only codes of the vocabulary.")
    shortlist: int = option(
        0,
        "Score every label in place of writing an answer, from so many of the likeliest beginnings of one. The run is "
        "then judged as a classifier is.",
    )
    signal: str = option(
        "auto",
        "The run's uncertainty; `auto` chooses on validation. With --shortlist it has a classifier's signals.",
        choices=list(dict.fromkeys(["auto", *SIGNALS, *CLASSIFIER_NAMES, MUTUAL_INFORMATION])),
    )


@dataclass
class GenArguments(DecodingArguments, FineTuneArguments):
    label_tokens: bool = option(False, "Give each code a token of its own, which starts from the words of its term.")
    label_order: str = option(
        "sorted",
        "The order in which the model learns to write a report's codes: by code as in the paper, or by their counts in "
        "train.",
        choices=LABEL_ORDERS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_signal(self.signal, gives_scores=self.shortlist > 0)
