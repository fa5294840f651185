"""A generative model as a scorer, and a classifier's dropout samples."""

import numpy as np
import pytest
import torch
from scipy import stats
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from made_dataset import InputError
from made_runs import Run, score
from made_runs.model import text_key
from made_training import load_model, predict
from tests.helpers import read_lines


def predict_again(run, out, **flags):
    flags = {"run": run.folder, "output_dir": out} | flags
    predict.main([f"--{name}={value}" for name, value in flags.items()])
    return Run(out)


@pytest.fixture(scope="module")
def scorer(generative_run, tmp_path_factory):
    return predict_again(generative_run, tmp_path_factory.mktemp("scorer"), shortlist=4, max_eval_samples=24)


def test_a_scorer_is_judged_under_a_classifiers_rule(scorer, release):
    thresholds = dict(zip(release.labels, scorer.task().thresholds, strict=True))
    for row in read_lines(scorer.predictions_file("test")):
        assert list(row["scores"]) == release.labels
        assert row["predictions"] == [code for code, value in row["scores"].items() if value >= thresholds[code]]
    scores = score(scorer.folder)
    assert scores["jaccard"] > 0.2
    assert "expected_jaccard" in scores["signals"]


def test_a_scorer_loads_as_one(scorer, release):
    stored = read_lines(scorer.predictions_file("test"))[0]
    [row] = load_model(scorer).predict([scorer.asked(release, "test")["text"][0].as_py()])
    assert row.scores == pytest.approx(stored["scores"], abs=1e-4)


def test_flags_that_do_not_suit_the_run_are_refused(scorer, generative_run, tmp_path):
    for run, flags, message in (
        (scorer, {"shortlist": 2}, "thresholds for its own shortlist"),
        (generative_run, {"shortlist": 2, "signal": "perplexity"}, "scores every label has no signal perplexity"),
        (generative_run, {"signal": "margin"}, "writes its labels has no signal margin"),
        (generative_run, {"dropout_samples": 2}, "is for fine-tuned classifiers"),
    ):
        with pytest.raises(InputError, match=message):
            predict_again(run, tmp_path / "new", **flags)


def test_mutual_information_is_that_of_dropout_samples_and_changes_no_score(train, release, tmp_path):
    plain = train("disc", "llama", max_eval_samples=3, learning_rate=0.05)
    flags = {"dropout_samples": 6, "dropout_samples_rate": 0.4, "signal": "mutual_information"}
    run = predict_again(plain, tmp_path / "sampled", **flags)
    rows = read_lines(run.predictions_file("test"))
    assert [row["scores"] for row in rows] == [row["scores"] for row in read_lines(plain.predictions_file("test"))]

    texts = run.asked(release, "test")["text"].to_pylist()
    model = AutoModelForSequenceClassification.from_pretrained(run.model_folder, attention_dropout=0.4).train()
    batch = AutoTokenizer.from_pretrained(run.model_folder)([texts[0]] * 6, truncation=True, return_tensors="pt")
    torch.manual_seed(text_key(texts[0]))
    samples = model(**batch).logits.sigmoid().detach().double().numpy()
    expected = np.sum(stats.bernoulli.entropy(samples.mean(0)) - stats.bernoulli.entropy(samples).mean(0))
    assert expected > 0
    assert rows[0]["uncertainty"] == pytest.approx(expected, rel=1e-3)

    loaded = load_model(run).predict(texts[::-1])[::-1]
    assert [row.uncertainty for row in loaded] == pytest.approx([row["uncertainty"] for row in rows], rel=1e-4)
