"""The modules as people use those of `evaluate`. The expected values are worked out by hand."""

import copy
import json
import math
import warnings
from types import SimpleNamespace

import datasets
import evaluate
import numpy as np
import pytest

from tests.helpers import DATA, ROOT, read_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*(covers only|flatters|is undefined)")

LABELS = ["A04", "A0401", "E01", "E23"]
PREDICTIONS = [["A04"], ["E23"]]
REFERENCES = [["A04"], ["E01"]]
SCORES = [{"A04": 0.9}, {"E23": 0.6, "E01": 0.3}]
SETS = {"predictions": PREDICTIONS, "references": REFERENCES}
NAMES = ("made_metric", "made_uq")


@pytest.fixture(autouse=True)
def without_a_dataset_at_hand(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(name, **settings):
    return evaluate.load(str(ROOT / name), **settings)


@pytest.mark.parametrize("name", NAMES)
def test_codes_without_a_vocabulary_get_a_warning_and_matrices_need_none(name):
    module = load(name)
    with pytest.warns(UserWarning, match="No `labels`.*`made score`"):
        module.compute(**SETS)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "No `labels`")
        module.compute(**SETS, labels=LABELS)
        module.compute(predictions=[[1, 0]], references=[[1, 0]])


def test_the_vocabulary_that_the_docs_give_leads_to_the_commands_scores():
    stored = DATA / "stored" / "v1"
    test = datasets.load_dataset(str(stored / "made"))["test"]
    predictions = [row["predictions"] for row in read_lines(stored / "baseline" / "test.jsonl")]
    module = load("made_metric", labels=test.features["label_ids"].feature.names)
    found = module.compute(predictions=predictions, references=test["labels"])
    assert found["macro_f1"] == pytest.approx(json.loads((stored / "baseline.json").read_text())["macro_f1"]["overall"])


def test_settings_given_at_loading_are_defaults_for_every_compute():
    accuracy, uncertainty = (load(name, labels=LABELS, buckets={"head": ["A04", "E01"]}) for name in NAMES)
    assert accuracy.compute(**SETS, labels=["A04"])["macro_f1"] == 1
    found = accuracy.compute(**SETS)
    assert (found["macro_f1"], found["macro_f1_head"]) == (0.25, 0.5)
    found = uncertainty.compute(**SETS, scores=SCORES)
    assert (found["ece_plus_head"], found["brier"]) == pytest.approx((0.4, (0.1**2 + 0.6**2 + 0.7**2) / 8))


@pytest.mark.parametrize("names", [("prediction", "reference"), ("predictions", "references")])
def test_reports_are_added_one_by_one_alone_or_combined(names):
    modules = [load(name, labels=LABELS) for name in NAMES]
    for target in (modules[1], evaluate.combine(modules)):
        for *sets, scores in zip(PREDICTIONS, REFERENCES, SCORES, strict=True):
            target.add(**dict(zip(names, sets, strict=True)), scores=scores)
        found = target.compute()
        assert found["ece_plus"] == pytest.approx(0.4)
    assert found["jaccard"] == 0.5


def test_a_combination_takes_batches_with_any_of_the_optional_inputs():
    combined = evaluate.combine([str(ROOT / name) for name in NAMES])
    combined.add_batch(PREDICTIONS, REFERENCES, scores=SCORES)
    combined.add(["A04"], ["A04"])
    found = combined.compute(labels=LABELS)
    assert (found["jaccard"], found["ece_plus"], found["ece_plus_n_samples"]) == pytest.approx((2 / 3, 0.4, 2))


@pytest.mark.parametrize("empty", [[], np.array([]), np.zeros((0, 2))], ids=["list", "vector", "matrix"])
def test_empty_batches_change_nothing(empty):
    combined = evaluate.combine([load(name) for name in NAMES])
    combined.add_batch(empty, empty, scores=empty)
    with pytest.raises(ValueError, match="no reports"):
        load("made_metric").compute(predictions=empty, references=empty)
    combined.add_batch(np.array([[1, 0]]), np.array([[1, 1]]), scores=np.array([[0.9, 0.3]]))
    combined.add_batch(empty, empty)
    found = combined.compute()
    assert (found["macro_f1"], found["ece_plus"]) == pytest.approx((0.5, 0.4))


def test_a_trainer_logs_results_whose_undefined_scores_are_still_none(capsys):
    pytest.importorskip("torch")
    from transformers import Trainer
    from transformers.trainer_utils import denumpify_detensorize

    trainer = SimpleNamespace(is_world_process_zero=lambda: True)
    modules = [load(name, labels=LABELS) for name in NAMES]
    found = modules[0].compute(**SETS)
    # A trainer passes the result of `compute_metrics` through that function.
    Trainer.log_metrics(trainer, "eval", denumpify_detensorize(found))
    printed = " ".join(capsys.readouterr().out.split())
    assert "macro_f1 = 0.25" in printed
    assert "macro_f1_tail" not in printed
    for same in (found, found.copy(), dict(found), copy.deepcopy(found), json.loads(json.dumps(found))):
        assert same["macro_f1_tail"] is None
        with pytest.raises(KeyError):
            same["macro_f2"]

    merged = evaluate.combine(modules).compute(**SETS, undefined=math.nan)
    Trainer.log_metrics(trainer, "eval", merged)
    assert "prr = nan" in " ".join(capsys.readouterr().out.split())
