"""Discriminative fine-tuning: an encoder or a decoder with a classification head.

Example: accelerate launch training/disc_ft.py --config ettin-150m
"""

if __name__ == "__main__":
    from made_core.extras import exit_without

    exit_without("Fine-tuning", "train")

from collections.abc import Sequence

from peft import get_peft_model
from transformers import set_seed
from trl import get_peft_config

from made_training.neural.models.classes import classifier_class
from made_training.neural.models.classifier import head_modules, load_classifier
from made_training.neural.models.pretrained import choose_attention, fit_context, load_config, load_tokenizer
from made_training.neural.train.discriminative import ClassifierTrainer
from made_training.neural.train.fitting import finish, fit
from made_training.neural.train.job import Job, start_job
from made_training.options.arguments import DiscArguments
from made_training.options.prediction import ClassifierSettings, settings_of
from made_training.options.startup import as_program


def train(job: Job[DiscArguments]) -> None:
    """Fine-tunes the job's model, from its last checkpoint if it has one, and saves it in the run."""
    options = job.options
    settings = job.model
    teacher_scores = job.method.teacher.scores(job.training_reports()) if job.method.teacher else None

    set_seed(job.training.seed)
    tokenizer = load_tokenizer(settings.model_name_or_path, settings.model_revision)
    tokenizer.padding_side = "right"
    config = load_config(settings.model_name_or_path, tokenizer, settings.model_revision, options.dropout)
    max_length = fit_context(options.max_length, config, tokenizer)

    auto_class = classifier_class(options.head, job.method.model_class)
    model = load_classifier(settings, config, tokenizer, job.task, options.head_init, job.training.device, auto_class)
    choose_attention(model, settings, job.training)
    if lora := get_peft_config(settings):
        lora.task_type = "SEQ_CLS"
        lora.revision = settings.model_revision
        lora.modules_to_save = [*(lora.modules_to_save or ()), *head_modules(model)]
        # The trainer makes the adapter float32, except under DeepSpeed, which needs one dtype throughout.
        model = get_peft_model(model, lora, autocast_adapter_dtype=job.training.deepspeed_plugin is None)

    trainer = ClassifierTrainer(job, model, tokenizer, max_length, teacher_scores)
    fit(job, trainer, settings_of(options, ClassifierSettings, max_length=max_length))


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the script with the flags in `argv`, or else the command line's."""
    job = start_job("discriminative", argv)
    if job is None:
        return
    with job:
        if not job.is_trained:
            train(job)
        finish(job)


if __name__ == "__main__":
    with as_program():
        main()
