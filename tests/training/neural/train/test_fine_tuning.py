import json
import re
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, BertConfig, BertModel

from made_dataset import BuildSettings, InputError, build
from made_runs import Gold, read_generations, score, score_predictions
from made_runs.reporting import score_frequent_labels
from made_training import disc_ft, gen_ft, predict
from made_training.neural.batching import padded
from made_training.neural.models.label_format import LabelText
from made_training.neural.models.pretrained import load_tokenizer
from made_training.neural.predict.model import Classifier
from made_training.neural.predict.prediction import Part
from made_training.neural.train import fitting
from made_training.neural.train.discriminative import ClassifierTrainer
from tests.helpers import read_lines
from tests.training.neural.helpers import METHODS, load_predictor, logged, training_sample


@pytest.fixture
def trained_models(monkeypatch):
    """Each model as it was in memory when its training ended."""
    seen = []

    def fit(job, trainer, prediction):
        fitting.fit(job, trainer, prediction)
        seen.append(trainer.model.eval())

    for script in (disc_ft, gen_ft):
        monkeypatch.setattr(script, "fit", fit)
    return seen


def assert_saved_model_is_the_trained_one(run, model):
    batch = padded([[5, 6, 7, 8]], 0)
    with torch.no_grad():
        assert torch.allclose(load_predictor(run, 1).model(**batch).logits, model(**batch).logits, atol=2e-3)


@pytest.mark.parametrize(
    ("script", "architecture", "method"),
    [
        ("disc", "modernbert", "full"),
        ("disc", "modernbert", "qlora"),
        ("disc", "llama", "lora"),
        ("gen", "modernbert-decoder", "lora"),
        ("gen", "llama", "full"),
        ("gen", "llama", "qlora"),
    ],
)
def test_each_architecture_trains_and_saves_what_it_learnt(train, trained_models, script, architecture, method):
    settings = {
        "max_train_samples": 8,
        "num_train_epochs": 6,
        "logging_steps": 1,
        "max_eval_samples": 2,
        **METHODS[method],
    }
    run = train(script, architecture, **settings)
    losses = logged(run)
    assert losses[-1] < 0.99 * losses[0]
    assert_saved_model_is_the_trained_one(run, trained_models[0])
    assert len(read_lines(run.predictions_file("test"))) == 2
    assert not [path for path in run.folder.rglob("*") if path.suffix in (".bin", ".pt", ".pth", ".pkl")]


def test_evaluating_changes_no_qlora_training_on_a_cpu_that_repacks_weights(train, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    settings = {"max_train_samples": 8, "num_train_epochs": 3, "logging_steps": 1, "dropout": 0, "lora_dropout": 0}
    settings |= METHODS["qlora"] | {"predict": False}
    plain, evaluated = (logged(train("disc", "llama", eval_strategy=own, **settings)) for own in ("no", "epoch"))
    assert len(plain) == 3
    assert evaluated == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("method", ["lora", "qlora"])
def test_lora_saves_a_head_of_any_name_also_when_it_starts_from_the_terms(
    method, train, trained_models, models, tmp_path
):
    tokenizer = load_tokenizer(models["llama"])
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(tmp_path / "bert")
    tokenizer.save_pretrained(tmp_path / "bert")
    settings = {**METHODS[method], "head_init": "terms", "head_learning_rate": 0.1, "predict": False}
    run = train("disc", "llama", model_name_or_path=tmp_path / "bert", **settings)
    assert any("pooler" in name for name in load_file(run.model_folder / "adapter_model.safetensors"))
    assert_saved_model_is_the_trained_one(run, trained_models[0])


def test_the_classifiers_loss_is_summed_over_levels_at_any_accumulation(train, release):
    settings = {"learning_rate": 0, "global_batch_size": 21, "dropout": 0, "eval_strategy": "epoch", "predict": False}
    runs = [train("disc", "modernbert", per_device_train_batch_size=size, **settings) for size in (21, 4)]
    reports = training_sample(release, 21).to_pydict()
    scores = load_predictor(runs[0]).scores(reports["text"])
    gold = np.array([[label in codes for label in release.labels] for codes in reports["labels"]])
    losses, lengths = -np.log(np.where(gold, scores, 1 - scores)), np.array([len(label) for label in release.labels])
    expected = sum(losses[:, lengths == length].mean() for length in (3, 5, 7))
    first, second = (run.metadata.losses for run in runs)
    assert [first[0]["loss"], second[0]["loss"]] == pytest.approx([expected] * 2, rel=1e-4)
    assert first[0]["grad_norm"] == pytest.approx(second[0]["grad_norm"], rel=1e-4)
    assert 0.5 < first[1]["eval_loss"] / expected < 2


@pytest.mark.parametrize("order", ["sorted", "frequent-first", "rare-first"])
def test_the_generative_loss_is_on_the_ordered_labels_and_the_end_token_only(train, release, models, order):
    settings = {"learning_rate": 0, "global_batch_size": 21, "per_device_train_batch_size": 4, "max_length": 24}
    run = train("gen", "llama", **settings, label_order=order, predict=False)
    model = AutoModelForCausalLM.from_pretrained(models["llama"])
    tokenizer = load_tokenizer(models["llama"])
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    counts = Counter(code for codes in release.table("train")["labels"].to_pylist() for code in codes)
    text = LabelText(tokenizer, release.labels, 24)
    total = count = 0
    for report in training_sample(release, 21).to_pylist():
        by_count = sorted(sorted(report["labels"]), key=counts.get, reverse=True)
        codes = {"sorted": sorted(by_count), "frequent-first": by_count, "rare-first": by_count[::-1]}[order]
        [prompt] = text.prompts([report["text"]])
        target = [*tokenizer("; ".join(codes))["input_ids"], tokenizer.eos_token_id]
        loss = model(input_ids=torch.tensor([prompt + target]), labels=torch.tensor([[-100] * 24 + target])).loss
        total += loss.item() * len(target)
        count += len(target)
    assert logged(run)[0] == pytest.approx(total / count, rel=2e-6)


def test_a_long_report_is_cut_and_keeps_its_labels(models):
    tokenizer = load_tokenizer(models["llama"])
    text = LabelText(tokenizer, ["A04", "E23"], max_length=1100)
    short, long = text.prompts(["it broke <|end|>", "qz " * 9000])
    assert tokenizer.decode(short) == "INPUT\nit broke <|end|>\n\nOUTPUT\n"
    assert tokenizer.eos_token_id not in short
    for context in (2048, 1024):
        ids, _ = text.example(long, ["E23", "A04"], context)
        assert len(long) == 1100
        assert len(ids) <= context
        assert tokenizer.decode(ids).endswith("\n\nOUTPUT\nA04; E23<|end|>")


def test_a_decoders_scores_do_not_depend_on_its_batch(train, release):
    run = train("disc", "llama", head_init="terms", predict=False)
    texts = ["short", *release.table("test")["text"][:3].to_pylist(), ""]
    alone, together = (load_predictor(run, size).scores(texts) for size in (1, 5))
    assert together == pytest.approx(alone, abs=1e-5)
    assert np.ptp(alone[:, 0]) > 1e-4
    stock = AutoModelForSequenceClassification.from_pretrained(run.model_folder)
    assert stock.config.pad_token_id is not None
    assert list(stock.config.id2label.values()) == release.labels


def test_label_tokens_spell_the_same_answer_in_one_token_a_code(train, release):
    run = train("gen", "modernbert-decoder", label_tokens=True, predict=False)
    text = LabelText(load_tokenizer(run.model_folder), release.labels, 64)
    target = text.target(["A0401", "A04"])
    assert [text.tokenizer.decode([token]) for token in target] == ["A04", "; A0401", "<|end|>"]


def test_a_generative_run_learns_and_saves_every_signal(generative_run, release):
    scores = score(generative_run.folder)
    assert scores["jaccard"] > 0.8 * score_frequent_labels(generative_run, release).values["jaccard"]
    assert {"entropy", "perplexity", "consistency", "sequence_entropy", "semantic_entropy"} <= set(scores["signals"])
    assert scores["prr"] == scores["signals"][scores["signal"]]["prr"]
    for generation in read_generations(generative_run.folder):
        assert len(generation.samples) == 5
        assert {len(top) for top in generation.alternatives} == {5}
        for code, (start, stop) in generation.spans.items():
            assert "".join(generation.tokens[start:stop]).strip("; ,\n") == code


def test_the_signal_is_chosen_on_validation(generative_run, release):
    validation, gold = generative_run.validation(release.labels)
    found = score_predictions(validation, Gold(gold, release.labels, {}))["signals"]
    assert found[generative_run.metadata.signal]["prr_stable"] == max(one["prr_stable"] for one in found.values())


def test_prediction_resumes_and_does_only_what_is_missing(train, monkeypatch, tmp_path):
    run = train("gen", "llama", predict=False)
    with pytest.raises(InputError, match="not finished"):
        score(run.folder)
    predict.main(["--run", str(run.folder), "--output_dir", str(tmp_path / "whole")])
    predict_part = Part.predict
    done = []

    def dies_once(part, predictor):
        if len(done) == 3:
            done.append(None)
            raise KeyboardInterrupt
        predict_part(part, predictor)
        done.append(part.path)

    monkeypatch.setattr(Part, "predict", dies_once)
    with pytest.raises(KeyboardInterrupt):
        predict.main(["--run", str(run.folder)])
    predict.main(["--run", str(run.folder), "--per_device_eval_batch_size", "2"])
    assert len(done) == len(set(done))
    whole, resumed = (
        [(one.idx, one.text, one.samples) for one in read_generations(folder)]
        for folder in (tmp_path / "whole", run.folder)
    )
    assert resumed == whole


@pytest.mark.parametrize("paradigm", ["disc", "baseline"])
def test_a_trained_run_predicts_on_another_release(train, sample, cpu_run, made, paradigm):
    trained = cpu_run if paradigm == "baseline" else train(paradigm, "llama")
    other = build(sample[0], "other", terminology=sample[1], settings=BuildSettings(test_size=7), release="small")
    predict.main(
        ["--run", str(trained.folder), "--dataset", "other", "--output_dir", "new", "--max_eval_samples", "11"]
    )
    assert [row["idx"] for row in read_lines("new/test.jsonl")] == other.table("test")["idx"].to_pylist()
    assert score("new")["release"] == "small"
    assert Path("new/model/task.json").read_bytes() == (trained.model_folder / "task.json").read_bytes()


def test_constrained_decoding_gives_only_valid_codes_from_an_untrained_model(train, release):
    run = train("gen", "llama", learning_rate=0, constrained=True)
    written = [codes for g in read_generations(run.folder) for codes in (g.predictions, *g.samples)]
    assert all(written)
    assert {code for codes in written for code in codes} <= set(release.labels)


def test_running_out_of_memory_names_the_setting(train, monkeypatch, tmp_path):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Lower --per_device_train_batch_size"):
        patch.setattr(ClassifierTrainer, "compute_loss", fail)
        train("disc", "llama", tmp_path, global_batch_size=16)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"saved\. Lower --per_device_eval_batch_size"):
        patch.setattr(Classifier, "scores", fail)
        train("disc", "llama", tmp_path, global_batch_size=16, per_device_train_batch_size=2)
    assert train("disc", "llama", tmp_path, global_batch_size=16, per_device_eval_batch_size=1).metadata.finished


def test_a_half_written_checkpoint_is_passed_over(tmp_path):
    for step, state in ((9, "{}"), (10, "{}"), (11, '{"global_st'), (12, None)):
        (tmp_path / f"checkpoint-{step}").mkdir()
        if state:
            (tmp_path / f"checkpoint-{step}" / "trainer_state.json").write_text(state)
    assert fitting.last_checkpoint(tmp_path).name == "checkpoint-10"


def test_a_researchers_own_signal_is_scored_without_the_model(made, generative_run):
    shutil.copytree(generative_run.folder, "run", ignore=shutil.ignore_patterns("model"))
    Path("mine.py").write_text(
        "def worst(generation):\n"
        "    return {code: -min(generation.label_logprobs(code)) for code in generation.predictions}\n"
        "def broken(generation):\n"
        "    return float('nan')\n"
    )
    found = []
    for signal in ("mine.py:worst", "max_logprob"):
        assert signal in made("score", "run", "--signal", signal, "--output", "s.json").out
        found.append([json.loads(Path("s.json").read_text())[key] for key in ("prr", "spearman", "ece_plus")])
    assert found[0] == found[1]
    assert None not in found[0]
    broken = made("score", "run", "--signal", "mine.py:broken")
    assert broken.status == 2
    assert re.search("fails on report .*NaN", broken.err)
    made("score", "run", "--signal", "mine.py:absent").refused("absent")
    made("score", "run", "--signal", "verbalized").refused("no signal", "entropy")
