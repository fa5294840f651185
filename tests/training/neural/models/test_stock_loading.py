"""A fine-tuned run in stock Transformers and PEFT, and training on from it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from peft import AutoPeftModelForCausalLM, AutoPeftModelForSequenceClassification
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from made_core.hub import Destination
from made_dataset import InputError
from made_runs import Run, read_generations
from made_runs.publishing.runs import publish_run
from made_training import load_model
from tests.helpers import DATA, ROOT, read_lines
from tests.manual import blocks
from tests.training.neural.helpers import METHODS, load_predictor

LENGTH = 24  # shorter than the reports


@pytest.fixture(scope="module")
def run_of(train):
    runs = {}

    def trained(script, method, architecture="llama"):
        if (script, method, architecture) not in runs:
            settings = {"max_length": LENGTH, "max_eval_samples": 3, "learning_rate": 0.02, **METHODS[method]}
            runs[script, method, architecture] = train(script, architecture, **settings)
        return runs[script, method, architecture]

    return trained


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def on_a_cpu_that_repacks_4bit_weights(monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)


def publish(run):
    """Into a folder with the repository's name, so that the card's code finds it as it stands."""
    publish_run(run, run.release(), Destination("me/coder", dry_run=Path("me/coder")))
    return "me/coder"


def first_text(run):
    return run.asked(run.release(), "test")["text"][0].as_py()


def run_the_card(run, text):
    card = Path(publish(run), "README.md").read_text(encoding="utf-8")
    with_made, stock = re.findall(r"```python\n(.*?)```", card, re.DOTALL)
    assert "made_" not in stock
    names = {}
    exec(with_made + re.sub(r"(?m)^text = .*$", lambda _: f"text = {text!r}", stock), names)
    return names


def scores_of(classify, text):
    return {one["label"]: one["score"] for one in classify([text], top_k=None, truncation=True)[0]}


@pytest.mark.parametrize(
    ("method", "architecture"), [("full", "modernbert"), ("lora", "modernbert"), ("qlora", "llama")]
)
def test_a_classifiers_card_gives_the_runs_scores_and_codes(run_of, models, method, architecture):
    run = run_of("disc", method, architecture)
    shutil.copytree(models[architecture], models[architecture].name)
    found = run_the_card(run, first_text(run))
    stored = read_lines(run.predictions_file("test"))[0]
    assert found["scores"] == pytest.approx(stored["scores"], abs=1e-5)
    assert found["codes"] == stored["predictions"]
    assert found["tokenizer"].model_max_length == LENGTH
    quoting = "Description of Event: it <|end|> broke"
    assert scores_of(found["classify"], quoting) == pytest.approx(
        load_model(run).predict([quoting])[0].scores, abs=1e-5
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_generative_card_gives_the_runs_answer(run_of, models, method):
    run = run_of("gen", method)
    shutil.copytree(models["llama"], models["llama"].name)
    found = run_the_card(run, first_text(run))
    assert found["answer"] == next(iter(read_generations(run.folder))).text != ""
    assert found["prompt"].shape == (1, LENGTH)


@pytest.mark.parametrize("method", ["full", "lora"])
def test_a_classifiers_own_folder_loads_in_every_usual_way(run_of, method):
    run = run_of("disc", method, "modernbert" if method == "full" else "llama")
    folder = str(run.model_folder)
    labels = {}
    loaded = [folder]
    if method == "lora":  # Transformers builds the head from the base's config, which has no labels
        config = AutoConfig.from_pretrained(folder, subfolder="base_model")
        labels = {name: getattr(config, name) for name in ("id2label", "problem_type", "pad_token_id")}
        loaded.append(AutoPeftModelForSequenceClassification.from_pretrained(folder, **labels))
        loaded.append(AutoModelForSequenceClassification.from_pretrained(folder, config=config))
    else:
        loaded.append(AutoModelForSequenceClassification.from_pretrained(folder))
    stored = read_lines(run.predictions_file("test"))[0]["scores"]
    for model in loaded:
        classify = pipeline("text-classification", model=model, tokenizer=folder, model_kwargs=dict(labels))
        assert scores_of(classify, first_text(run)) == pytest.approx(stored, abs=1e-5)


def test_the_manuals_pipeline_on_a_lora_classifier_cuts_a_long_report_as_the_run_did(run_of):
    run = run_of("disc", "lora")
    shutil.copytree(run.model_folder, "runs/mine/model")
    [example] = [code for code in blocks("py", [ROOT / "docs" / "using_runs.md"]) if "text-classification" in code]
    names = {}
    exec(example, names)
    stored = read_lines(run.predictions_file("test"))[0]["scores"]
    assert scores_of(names["classify"], first_text(run)) == pytest.approx(stored, abs=1e-5)


def logits(model):
    with torch.no_grad():
        return model(input_ids=torch.tensor([[5, 6, 7, 8]])).logits.numpy()


def test_a_generative_adapters_own_folder_loads_in_every_usual_way(run_of, models):
    run = run_of("gen", "lora")
    folder = str(run.model_folder)
    expected = logits(load_predictor(run, 1).model)
    assert np.abs(logits(AutoModelForCausalLM.from_pretrained(models["llama"])) - expected).max() > 0.01
    for auto_class in (AutoModelForCausalLM, AutoPeftModelForCausalLM):
        assert logits(auto_class.from_pretrained(folder)) == pytest.approx(expected, abs=1e-4)
    assert logits(pipeline("text-generation", folder).model) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", ["discriminative", "discriminative-lora"])
def test_publishing_fixes_a_run_of_the_first_version(name):
    shutil.copytree(DATA / "stored" / "v1", ".", dirs_exist_ok=True)
    run = Run(name)
    before = run.model_file("tokenizer_config.json").read_bytes()
    found = run_the_card(run, first_text(run))
    assert found["scores"] == pytest.approx(read_lines(f"{name}/test.jsonl")[0]["scores"], abs=1e-5)
    assert found["tokenizer"].model_max_length == run.metadata.prediction["max_length"]
    assert run.model_file("tokenizer_config.json").read_bytes() == before


@pytest.mark.parametrize(
    ("script", "first", "then"),
    [
        ("disc", "full", "full"),
        ("disc", "lora", "lora"),
        ("disc", "lora", "full"),
        ("disc", "qlora", "qlora"),
        ("gen", "lora", "lora"),
    ],
)
def test_training_on_starts_where_the_run_ended(run_of, train, script, first, then):
    architecture = "modernbert" if first == "full" else "llama"
    old = run_of(script, first, architecture)
    settings = {"model_name_or_path": old.model_folder, "learning_rate": 0, "max_length": 64, "predict": False}
    settings |= {"head_init": "terms"} if script == "disc" else {}
    new = train(script, architecture, **settings, **METHODS[then])
    assert logits(load_predictor(new, 1).model) == pytest.approx(logits(load_predictor(old, 1).model), abs=1e-4)
    assert AutoTokenizer.from_pretrained(new.model_folder).model_max_length == 64


def edited_copy(folder, **changes):
    path = Path(shutil.copytree(folder, "edited", dirs_exist_ok=True), "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return path.parent


def test_a_head_is_kept_label_by_label(run_of, train, release):
    old = run_of("disc", "full", "modernbert")
    labels = ["A99", *release.labels[:0:-1]]  # the first is replaced, and the others are reversed
    folder = edited_copy(old.model_folder, id2label=dict(enumerate(labels)), label2id=None)
    new = train("disc", "modernbert", model_name_or_path=folder, learning_rate=0, predict=False)
    [before], [after] = (logits(load_predictor(run, 1).model) for run in (old, new))
    assert after[1:] == pytest.approx(before[:0:-1], abs=1e-4)


def test_what_cannot_be_trained_on_is_refused_with_advice(run_of, train):
    old = run_of("disc", "lora")
    with pytest.raises(InputError, match="other LoRA settings"):
        train("disc", "llama", model_name_or_path=old.model_folder, use_peft=True, lora_alpha=3)
    with pytest.raises(InputError, match="another task"):
        train("gen", "llama", model_name_or_path=old.model_folder)
    with pytest.raises(InputError, match="folder of its model"):
        train("disc", "llama", model_name_or_path=old.folder)


def test_a_models_own_class_is_neither_run_nor_silently_replaced(train, models, caplog):
    def with_class(name, **changes):
        auto_map = dict.fromkeys(["AutoModelForSequenceClassification", "AutoModelForCausalLM"], f"mine.{name}")
        folder = edited_copy(models["llama"], auto_map=auto_map | {"AutoConfig": "mine.Config"}, **changes)
        (folder / "mine.py").write_text("open('ran', 'w').close()")
        return folder

    for script in ("disc", "gen"):
        with pytest.raises(InputError, match=r"mine\.Mine.*--model_class"):
            train(script, "llama", model_name_or_path=with_class("Mine"))
    with pytest.raises(InputError, match="code of its own"):
        train("disc", "llama", model_name_or_path=with_class("Mine", model_type="unheard-of"))
    run = train("disc", "llama", model_name_or_path=with_class("LlamaForSequenceClassification"), predict=False)
    assert "class of that name is used" in caplog.text
    assert "auto_map" not in run.model_file("config.json").read_text()
    assert not Path("ran").exists()
