"""Reports a second in training and prediction, beside the stock trainers and `generate` at their default settings.

Both sides get the same model, reports, batch size and length limit, in float32, and each runs in its own process.
The stock side also gets the paper's prompt, already cut, and keeps its scores, since the signals need them.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import torch
import transformers
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

import made_dataset
from made_dataset.sampling import seeded_sample
from made_dataset.text.multi_hot import multi_hot
from made_runs import Run
from made_training import disc_ft, gen_ft
from made_training.neural.launch.hardware import tune_cpu
from made_training.neural.models.label_format import LabelText
from made_training.neural.models.pretrained import load_tokenizer, load_trained
from made_training.neural.predict.model import Generator, auto_class_of, predictor_of
from made_training.options.startup import as_program

BATCH = 8  # the stock default


def reports(options: argparse.Namespace, split: str, count: int) -> dict[str, list]:
    table = made_dataset.load(options.dataset).table(split, ["idx", "text", "labels"])
    return table.take(seeded_sample(table["idx"].to_numpy(), count)).to_pydict()


def stock_classifier(options: argparse.Namespace) -> transformers.Trainer:
    labels = made_dataset.load(options.dataset).labels
    train = reports(options, "train", options.reports)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.encoder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        options.encoder, num_labels=len(labels), problem_type="multi_label_classification"
    )
    rows = dict(tokenizer(train["text"], truncation=True, max_length=options.max_length))
    rows["labels"] = multi_hot(train["labels"], labels).toarray().astype("float32")
    arguments = transformers.TrainingArguments(options.work / "stock", num_train_epochs=1, save_strategy="no")
    return transformers.Trainer(model, arguments, train_dataset=Dataset.from_dict(rows), processing_class=tokenizer)


def stock_generative(options: argparse.Namespace) -> SFTTrainer:
    tokenizer = load_tokenizer(options.decoder)
    train = reports(options, "train", options.reports // 4)
    prompts = LabelText(tokenizer, ["A04"], options.max_length).prompts(train["text"])
    rows = {"prompt": tokenizer.batch_decode(prompts), "completion": ["; ".join(codes) for codes in train["labels"]]}
    arguments = SFTConfig(options.work / "stock", num_train_epochs=1, save_strategy="no", bf16=False)
    return SFTTrainer(options.decoder, arguments, train_dataset=Dataset.from_dict(rows), processing_class=tokenizer)


def train(options: argparse.Namespace, paradigm: str, side: str) -> float:
    count = options.reports if paradigm == "discriminative" else options.reports // 4
    if side == "stock":
        trainer = (stock_classifier if paradigm == "discriminative" else stock_generative)(options)
        return count / trainer.train().metrics["train_runtime"]
    script = disc_ft if paradigm == "discriminative" else gen_ft
    model = options.encoder if paradigm == "discriminative" else options.decoder
    flags = {"dataset": options.dataset, "model_name_or_path": model, "output_dir": options.work / paradigm}
    flags |= {"max_train_samples": count, "max_length": options.max_length, "per_device_train_batch_size": BATCH}
    flags |= {"num_train_epochs": 1, "save_strategy": "no", "predict": False, "overwrite": True}
    script.main([f"--{key}={value}" for key, value in flags.items()])
    return count / Run(options.work / paradigm).metadata.timings["train_seconds"]


def predict(options: argparse.Namespace, paradigm: str, side: str) -> float:
    run = Run(options.work / paradigm if paradigm == "discriminative" else options.generative_run)
    run.metadata.prediction |= {"max_length": options.max_length, "num_samples": 0}
    test = reports(options, "test", options.reports if paradigm == "discriminative" else options.reports // 2)
    model = load_trained(auto_class_of(run, trust_code=False), run.model_folder, "cpu", torch.float32)
    predictor = predictor_of(run, model, BATCH)
    tokenizer = predictor.tokenizer
    if side == "ours":
        tune_cpu()
    started = time.perf_counter()
    if side == "ours":
        if isinstance(predictor, Generator):
            predictor.generations(test["idx"], test["text"])
        else:
            predictor.scores(test["text"])
    elif not isinstance(predictor, Generator):
        rows = Dataset.from_dict(dict(tokenizer(test["text"], truncation=True, max_length=options.max_length)))
        arguments = transformers.TrainingArguments(options.work / "stock")
        transformers.Trainer(model, arguments, processing_class=tokenizer).predict(rows)
    else:
        prompts = predictor.text.prompts(test["text"])
        for start in range(0, len(prompts), BATCH):
            batch = tokenizer.pad(
                {"input_ids": prompts[start : start + BATCH]}, padding_side="left", return_tensors="pt"
            )
            limit = predictor.settings.max_new_tokens
            output = model.generate(
                **batch, max_new_tokens=limit, output_scores=True, return_dict_in_generate=True, use_cache=True
            )
            torch.stack(output.scores).log_softmax(-1).topk(5)
    return len(test["idx"]) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("generative_run", help="a trained run to predict with: an untrained model's answers never end")
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--decoder", default="distilbert/distilgpt2")
    parser.add_argument("--reports", type=int, default=160, help="for the encoder; the decoder gets fewer")
    parser.add_argument("--max_length", type=int, default=512)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        step, paradigm, side = options.one
        with as_program():
            print("\n" + json.dumps({"train": train, "predict": predict}[step](options, paradigm, side)))
        return
    for paradigm in ("discriminative", "generative"):
        for step in ("train", "predict"):
            commands = ([sys.executable, *sys.argv, "--one", step, paradigm, side] for side in ("stock", "ours"))
            stock, ours = (float(subprocess.check_output(command).splitlines()[-1]) for command in commands)
            print(
                f"{paradigm} {step}: stock {stock:.2f}, ours {ours:.2f} reports a second; {ours / stock:.2f} x",
                flush=True,
            )


if __name__ == "__main__":
    main()
