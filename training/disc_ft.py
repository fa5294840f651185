"""Discriminative fine-tuning: an encoder or a decoder with a classification head.

Example: accelerate launch training/disc_ft.py --config ettin-150m
"""

if __name__ == "__main__":
    from made_dataset.extras import exit_without

    exit_without("Fine-tuning", "train")

from collections.abc import Sequence

from peft import get_peft_model
from transformers import TrainingArguments, set_seed
from trl import get_peft_config

from made_training.neural.discriminative import ClassifierTrainer, examples, head_modules, load_classifier
from made_training.neural.job import Job, start_job
from made_training.neural.prediction import finish
from made_training.neural.pretrained import choose_attention, fit_context, load_config, load_tokenizer
from made_training.neural.trainer import fit, is_trained
from made_training.options.arguments import DiscArguments
from made_training.options.startup import as_program


def train(job: Job) -> None:
    options, settings, labels = job.options, job.model, job.task.labels
    set_seed(job.training.seed)
    tokenizer = load_tokenizer(settings.model_name_or_path, settings.model_revision)
    tokenizer.padding_side = "right"
    config = load_config(settings.model_name_or_path, tokenizer, settings.model_revision, options.dropout)
    max_length = fit_context(options.max_length, config, tokenizer)

    model = load_classifier(settings, config, tokenizer, job.task, options.head_init, job.training.device)
    choose_attention(model, settings, job.training)
    if lora := get_peft_config(settings):
        lora.task_type, lora.revision = "SEQ_CLS", settings.model_revision
        lora.modules_to_save = [*(lora.modules_to_save or ()), *head_modules(config)]
        # The trainer makes the adapter float32, except under DeepSpeed, which needs one dtype throughout.
        model = get_peft_model(model, lora, autocast_adapter_dtype=job.training.deepspeed_plugin is None)

    trainer = ClassifierTrainer(
        model=model,
        args=job.training,
        processing_class=tokenizer,
        **job.datasets(lambda reports: examples(reports, tokenizer, labels, max_length)),
        labels=labels,
        global_batch_size=options.global_batch_size,
        head_learning_rate=options.head_learning_rate,
    )
    fit(job, trainer, {"max_length": max_length, "thresholds": options.thresholds})


def main(argv: Sequence[str] | None = None) -> None:
    job = start_job("discriminative", (DiscArguments, TrainingArguments), argv)
    if job is None:  # a dry run
        return
    with job:
        if not is_trained(job):
            train(job)
        finish(job)


if __name__ == "__main__":
    with as_program():
        main()
