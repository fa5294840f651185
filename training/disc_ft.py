"""Discriminative fine-tuning: an encoder or a decoder with a classification head.

Example: accelerate launch training/disc_ft.py --config ettin-150m
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Fine-tuning", "train")

from collections.abc import Sequence

from peft import get_peft_model
from transformers import TrainingArguments, set_seed
from trl import get_peft_config

from made_runs.signals import PAPERS
from made_training.neural.losses import named_loss
from made_training.neural.models.classes import classifier_class
from made_training.neural.models.pretrained import choose_attention, fit_context, load_config, load_tokenizer
from made_training.neural.predict.prediction import finish
from made_training.neural.train.discriminative import ClassifierTrainer, examples, head_modules, load_classifier
from made_training.neural.train.job import Job, start_job
from made_training.neural.train.trainer import fit, is_trained
from made_training.neural.train.validation_metrics import classifier_metrics
from made_training.options.arguments import DiscArguments
from made_training.options.startup import as_program


def train(job: Job) -> None:
    """Fine-tunes the job's model, from its last checkpoint if it has one, and saves it in the run."""
    options = job.options
    settings = job.model
    labels = job.task.labels
    set_seed(job.training.seed)
    tokenizer = load_tokenizer(settings.model_name_or_path, settings.model_revision)
    tokenizer.padding_side = "right"
    config = load_config(settings.model_name_or_path, tokenizer, settings.model_revision, options.dropout)
    max_length = fit_context(options.max_length, config, tokenizer)

    auto_class = classifier_class(options.head, job.code.model_class)
    model = load_classifier(settings, config, tokenizer, job.task, options.head_init, job.training.device, auto_class)
    choose_attention(model, settings, job.training)
    if lora := get_peft_config(settings):
        lora.task_type = "SEQ_CLS"
        lora.revision = settings.model_revision
        lora.modules_to_save = [*(lora.modules_to_save or ()), *head_modules(config, auto_class)]
        # The trainer makes the adapter float32, except under DeepSpeed, which needs one dtype throughout.
        model = get_peft_model(model, lora, autocast_adapter_dtype=job.training.deepspeed_plugin is None)

    trainer = ClassifierTrainer(
        model=model,
        args=job.training,
        processing_class=tokenizer,
        **job.datasets(lambda reports: examples(reports, tokenizer, labels, max_length)),
        labels=labels,
        loss=job.code.loss.load() if job.code.loss else named_loss(options.loss, job.task),
        label_weighting=options.label_weighting,
        metrics=None if job.training.eval_strategy == "no" else classifier_metrics(job),
        global_batch_size=options.global_batch_size,
        head_learning_rate=options.head_learning_rate,
        term_learning_rate=options.term_learning_rate,
    )
    signal = job.run.metadata.settings.get("signal", PAPERS)  # a run of version 0.1.0 has none
    fit(job, trainer, {"max_length": max_length, "thresholds": options.thresholds, "signal": signal})


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's."""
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
