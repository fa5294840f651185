"""Generative fine-tuning: a decoder learns to write a report's codes. --max_length limits the prompt, not the labels.

Example: accelerate launch training/gen_ft.py --config ettin-400m
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Fine-tuning", "train")

from collections.abc import Sequence

from transformers import AutoModelForCausalLM, set_seed

from made_training.neural.models.label_format import add_label_tokens
from made_training.neural.models.pretrained import (
    choose_attention,
    fit_context,
    load_config,
    load_for_training,
    load_tokenizer,
)
from made_training.neural.train.fitting import finish, fit
from made_training.neural.train.generative import LabelTrainer
from made_training.neural.train.job import Job, start_job
from made_training.options.arguments import GenArguments
from made_training.options.prediction import GeneratorSettings, settings_of
from made_training.options.startup import as_program


def train(job: Job[GenArguments]) -> None:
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

    prediction = settings_of(options, GeneratorSettings, max_length=max_length, seed=job.training.seed)
    fit(job, LabelTrainer(job, model, tokenizer, prediction), prediction)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's."""
    job = start_job("generative", argv)
    if job is None:
        return
    with job:
        if not job.is_trained:
            train(job)
        finish(job)


if __name__ == "__main__":
    with as_program():
        main()
