"""Training on one device: by MADE's scripts with a shipped recipe, and by the stock trainers."""

from datasets import Dataset
from gpu_meters import Measured, StepMeter
from gpu_workload import Case
from transformers import AutoConfig, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase, Trainer, TrainingArguments
from trl import SFTConfig, SFTTrainer, get_peft_config

from made_dataset.text.multi_hot import multi_hot
from made_training import disc_ft, gen_ft
from made_training.neural.models.label_format import CLOSING, OPENING, SEPARATOR
from made_training.neural.planning import Plan, plan_training
from made_training.neural.train.job import Job, start_job

STOCK_BATCH_SIZE = 8  # the trainers' default
# The meter ends a training long before its last epoch.
QUIET = {"num_train_epochs": 1000, "save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}


def start(case: Case, flags: dict[str, object]) -> Job:
    """Settles the recipe's settings as its script does, the batch size and checkpointing among them."""
    flags = {"config": case.recipe, "overwrite": True} | QUIET | flags
    job = start_job(case.paradigm, [f"--{key}={value}" for key, value in flags.items()])
    assert job is not None  # as it is after a dry run
    job.reservation.close()  # the folder is the benchmark's alone, and its next job starts there too
    return job


def max_length_of(job: Job) -> int:
    return job.training.max_length if isinstance(job.training, SFTConfig) else job.options.max_length


def plan_of(case: Case, job: Job) -> Plan:
    values = vars(job.training) | vars(job.model) | vars(job.options)
    config = AutoConfig.from_pretrained(job.model.model_name_or_path)
    return plan_training(case.paradigm, values, config, reports=job.task.n_train, labels=len(job.task.labels))


def train_ours(case: Case, job: Job, meter: StepMeter) -> Measured:
    script = gen_ft if case.paradigm == "generative" else disc_ft
    return meter.measure(lambda: script.train(job), job.training.per_device_train_batch_size)


def _stock_classifier(
    job: Job,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    reports: dict[str, list],
    settings: dict[str, object],
) -> Trainer:
    rows = dict(tokenizer(reports["text"], truncation=True, max_length=max_length_of(job)))
    rows["labels"] = multi_hot(reports["labels"], job.task.labels).toarray().astype("float32")
    arguments = TrainingArguments(**settings)
    return Trainer(model, arguments, train_dataset=Dataset.from_dict(rows), processing_class=tokenizer)


def _stock_generative(
    job: Job,
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    reports: dict[str, list],
    settings: dict[str, object],
) -> Trainer:
    """The report is cut beforehand, since SFT would cut the labels. Each of its words is a token."""
    cut = [" ".join(text.split()[: max_length_of(job)]) for text in reports["text"]]
    rows = {
        "prompt": [OPENING + text + CLOSING for text in cut],
        "completion": [SEPARATOR.join(codes) for codes in reports["labels"]],
    }
    return SFTTrainer(
        model,
        SFTConfig(**settings, max_length=None),
        train_dataset=Dataset.from_dict(rows),
        processing_class=tokenizer,
        peft_config=get_peft_config(job.model),
    )


def train_stock(case: Case, job: Job, meter: StepMeter, batch_size: int) -> Measured:
    """The job's model, reports, precision, adapter and global batch size. All else is the trainer's default."""
    folder = job.model.model_name_or_path
    settings = QUIET | {
        "output_dir": job.training.output_dir,
        "use_cpu": job.training.use_cpu,
        "bf16": job.training.bf16,
        "per_device_train_batch_size": batch_size,
        "gradient_accumulation_steps": max(job.options.global_batch_size // batch_size, 1),
    }
    table = job.release.table("train", ["text", "labels"])
    reports = table.slice(0, job.options.max_train_samples).to_pydict()
    model = case.auto_class.from_pretrained(folder, dtype=job.model.dtype)
    build = _stock_generative if case.paradigm == "generative" else _stock_classifier
    trainer = build(job, model, AutoTokenizer.from_pretrained(folder), reports, settings)
    return meter.measure(trainer.train, batch_size)


def operations_for_a_token(plan: Plan) -> int:
    """In the layers' matrices: 2 a weight forward, 2 backward, and 2 more for a weight that trains.

    Attention, the head, adapters and whatever checkpointing computes again are left out, so the share is understated.
    """
    return (4 if plan.footprint.settings.model.use_peft else 6) * plan.footprint.model.projection_weights
