"""The card of a published run."""

import json
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from made_core.hub import Destination
from made_runs import Run, score, write_run
from made_runs.publishing.model_card import PublishedRun, model_card
from made_runs.publishing.runs import publish_run
from tests.helpers import DATA


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", tmp_path / "v1"))


def card_of(run):
    publish_run(run, run.release(), Destination("me/coder", dry_run=Path("me/coder")))
    return ModelCard.load("me/coder/README.md")


@pytest.mark.parametrize(
    ("name", "pipeline_tag", "library", "words"),
    [
        ("stack", "text-classification", None, "A CPU model"),
        ("discriminative", "text-classification", "transformers", "received until 2023-01-05"),
        ("generative-lora", "text-generation", "peft", "give the path of your copy"),
        ("prompted", "text-classification", None, "without training"),
        ("calibrated", "text-classification", None, "allow_remote=True"),
    ],
)
def test_the_metadata_has_the_task_and_the_scores(name, pipeline_tag, library, words):
    card = card_of(Run(name))
    assert (card.data.pipeline_tag, card.data.library_name, card.data.base_model) == (pipeline_tag, library, None)
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    expected = json.loads(Path(f"{name}.json").read_text())
    assert results["macro_f1"] == pytest.approx(expected["macro_f1"]["overall"], abs=1e-4)
    assert results["jaccard"] == pytest.approx(expected["jaccard"], abs=1e-4)
    assert "synthetic" in card.data.eval_results[0].dataset_name
    assert words in card.text
    assert "capped" not in card.text


def test_the_cpu_models_usage_runs():
    [code] = re.findall(r"```python\n(.*?)```", card_of(Run("baseline")).text, re.DOTALL)
    names = {}
    exec(code, names)
    assert set(names["row"].scores) == set(Run("baseline").task().labels)


def test_a_card_claims_nothing_about_a_model_of_ones_own():
    release = Run("stack").release()
    card = card_of(write_run("mine", release, name="lab/knn", test=[["A24"]] * 4))
    assert "not the model" in card.text
    assert not re.search("trained|load_model", card.text)
    assert card.data.base_model is None


def test_a_card_names_its_data_set_and_every_cap():
    metadata = Run("discriminative").metadata
    metadata.settings |= {"max_train_samples": 10, "max_steps": 7}
    metadata.reports.test.of = 1_000
    metadata.release.dataset = "hf://lab/made@2025q2"
    run = PublishedRun(".", metadata, [], n_train=30, base_model="lab/encoder", adapter=None, label_sets_note=None)
    card = ModelCard(model_card(run, score("discriminative") | {"n_test": 1_000}))
    assert (card.data.datasets, card.data.base_model) == (["lab/made"], "lab/encoder")
    assert card.data.eval_results[0].dataset_type == "lab/made"
    assert "4 of 1,000" in card.data.eval_results[0].dataset_name
    for words in ("capped at 10 of 30 reports", "capped at 7 step", "capped at 4 of 1,000 test reports"):
        assert words in card.text


@pytest.mark.parametrize("settings", [{"head": "terms"}, {"model_class": "mine.py:Mine"}])
def test_a_class_that_transformers_lacks_is_not_said_to_load_there(settings):
    run = Run("discriminative")
    run.update(settings=settings)
    card = card_of(run)
    assert card.data.library_name is None
    assert "load_model" in card.text
    assert "AutoModel" not in card.text


def test_a_models_name_is_no_markup_in_its_card():
    name = "<img src=x> [me](y)\n# *best*"
    card = card_of(write_run("mine", Run("stack").release(), name=name, test=[["A24"]] * 4))
    assert card.text.strip().splitlines()[0] == r"# \<img src=x\> \[me\](y) \# \*best\* on MADE"
