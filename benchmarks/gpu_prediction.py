"""Prediction on one device: by MADE's predictors with all signals, and by `generate` or `Trainer.predict`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from datasets import Dataset
from gpu_meters import Device, Measured
from gpu_training import max_length_of
from gpu_workload import Case
from transformers import PreTrainedModel, PreTrainedTokenizerBase, Trainer, TrainingArguments

from made_training.neural.models.label_format import LabelText
from made_training.neural.models.pretrained import load_tokenizer, load_trained
from made_training.neural.predict.model import Classifier, Generator, Loaded
from made_training.neural.train.job import Job
from made_training.options.prediction import ClassifierSettings, GeneratorSettings, settings_of

Predict = Callable[[Sequence[str]], object]


def _our_predictor(
    case: Case, job: Job, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_size: int, new_tokens: int
) -> Predict:
    loaded = Loaded(model, tokenizer, job.task, batch_size)
    if case.paradigm == "discriminative":
        return Classifier(loaded, ClassifierSettings(max_length=max_length_of(job))).scores
    settings = settings_of(job.options, GeneratorSettings, max_length=max_length_of(job), max_new_tokens=new_tokens)
    generator = Generator(loaded, settings)
    return lambda texts: generator.outputs(range(len(texts)), texts)


def _stock_classifier(job: Job, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_size: int) -> Predict:
    arguments = TrainingArguments(
        job.training.output_dir,
        per_device_eval_batch_size=batch_size,
        use_cpu=job.training.use_cpu,
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, processing_class=tokenizer)

    def classify(texts: Sequence[str]) -> None:
        rows = tokenizer(list(texts), truncation=True, max_length=max_length_of(job))
        trainer.predict(Dataset.from_dict(dict(rows)))

    return classify


def _stock_predictor(
    case: Case, job: Job, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_size: int, new_tokens: int
) -> Predict:
    if case.paradigm == "discriminative":
        return _stock_classifier(job, model, tokenizer, batch_size)

    def generate(texts: Sequence[str]) -> None:
        """What the signals need: a greedy answer with its top log-probabilities, and sampled answers."""
        prompts = LabelText(tokenizer, job.task.labels[:1], max_length_of(job)).prompts(texts)
        for start in range(0, len(prompts), batch_size):
            rows = {"input_ids": prompts[start : start + batch_size]}
            batch = tokenizer.pad(rows, padding_side="left", return_tensors="pt").to(model.device)
            common = {**batch, "max_new_tokens": new_tokens, "use_cache": True}
            greedy = model.generate(**common, do_sample=False, output_logits=True, return_dict_in_generate=True)
            torch.stack(greedy.logits).log_softmax(-1).topk(job.options.top_logprobs).values.tolist()
            del greedy  # with its cache
            model.generate(**common, do_sample=True, top_k=0, num_return_sequences=job.options.num_samples).tolist()

    return generate


PREDICTORS = {"ours": _our_predictor, "stock": _stock_predictor}


def predict(
    side: str, case: Case, job: Job, device: Device, batch_size: int, reports: int, new_tokens: int
) -> Measured:
    """Counts the reports' tokens. A LoRA run predicts with its adapter merged, so the base model stands for it."""
    folder = Path(job.model.model_name_or_path)
    model = load_trained(case.auto_class, folder, device.name, device.dtype)
    model.register_forward_pre_hook(device.require_time)
    predictor = PREDICTORS[side](case, job, model, load_tokenizer(folder), batch_size, new_tokens)
    texts = job.release.table("train", ["text"])["text"].to_pylist()
    predictor(texts[-batch_size:])  # to warm up
    texts = texts[:reports]
    started = device.now()
    predictor(texts)
    seconds = device.now() - started
    tokens = sum(min(len(text.split()), max_length_of(job)) for text in texts)
    return Measured(tokens, seconds, device.peak_memory(), batch_size)
