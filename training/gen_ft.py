"""Generative fine-tuning: a decoder learns to write a report's codes. --max_length limits the prompt, not the labels.

Example: accelerate launch training/gen_ft.py --config ettin-400m
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Fine-tuning", "train")

from collections.abc import Sequence
from typing import Any

from transformers import AutoModelForCausalLM, set_seed
from trl import SFTConfig, get_peft_config

from made_training.models import SEED_BY_TEXT
from made_training.neural.models.label_format import LabelText, add_label_tokens
from made_training.neural.models.pretrained import (
    choose_attention,
    context_of,
    fit_context,
    load_config,
    load_for_training,
    load_tokenizer,
)
from made_training.neural.predict.prediction import finish
from made_training.neural.train.generative import Generator, LabelTrainer
from made_training.neural.train.job import Job, start_job
from made_training.neural.train.steering import can_decode
from made_training.neural.train.trainer import fit, is_trained
from made_training.neural.train.validation_metrics import generative_metrics
from made_training.options.arguments import DecodingArguments, GenArguments
from made_training.options.startup import as_program


def train(job: Job) -> None:
    """Fine-tunes the job's model, from its last checkpoint if it has one, and saves it in the run."""
    options = job.options
    settings = job.model
    set_seed(job.training.seed)
    tokenizer = load_tokenizer(settings.model_name_or_path, settings.model_revision)
    config = load_config(settings.model_name_or_path, tokenizer, settings.model_revision, options.dropout)
    max_length = fit_context(job.training.max_length, config, tokenizer, reserved=options.max_new_tokens)

    model = load_for_training(AutoModelForCausalLM, settings, config, job.training.device)
    if options.label_tokens:
        add_label_tokens(model, tokenizer, job.task)
    choose_attention(model, settings, job.training)
    if lora := get_peft_config(settings):
        lora.revision = settings.model_revision

    # The examples come tokenized, since SFT would cut a long one at its end, where the labels are.
    text = LabelText(tokenizer, job.task.labels, max_length)
    job.training.dataset_kwargs = {"skip_prepare_dataset": True}
    trainer = LabelTrainer(
        model=model,
        args=job.training,
        processing_class=tokenizer,
        **job.datasets(lambda reports: text.examples(reports, context_of(config, tokenizer))),
        peft_config=lora,
        global_batch_size=options.global_batch_size,
        head_learning_rate=options.head_learning_rate,
    )
    decoding = {name: getattr(options, name) for name in DecodingArguments.__dataclass_fields__}
    prediction = {"max_length": max_length, "seed": job.training.seed, **decoding, **SEED_BY_TEXT}
    if job.training.eval_strategy != "no" and can_decode(vars(job.training)):
        greedy: dict[str, Any] = prediction | {"num_samples": 0, "batch_size": job.training.per_device_eval_batch_size}
        trainer.decoding_metrics = generative_metrics(job, Generator(trainer.model, tokenizer, job.task, **greedy))
    fit(job, trainer, prediction)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's."""
    job = start_job("generative", (GenArguments, SFTConfig), argv)
    if job is None:  # a dry run
        return
    with job:
        if not is_trained(job):
            train(job)
        finish(job)


if __name__ == "__main__":
    with as_program():
        main()
