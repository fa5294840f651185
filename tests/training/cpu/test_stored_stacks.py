"""CPU models of each format predict as they did when they were stored. tests/test_stored.py has the first format."""

import json
import shutil

import numpy as np
import pytest

from made_dataset import InputError
from made_dataset.phrases.book import load_own_phrases
from made_runs.cross_fitted import read_cross_fitted
from made_runs.task import Task
from made_training.cpu.baseline import train_baseline
from made_training.cpu.stack.storage import load_stack
from tests.helpers import DATA, contents, read_lines, write_json

STORED = DATA / "stored"


def test_a_model_of_the_third_format_codes_as_it_did():
    model = load_stack(STORED / "stack-v3")
    rows = read_lines(STORED / "stack-v3" / "coded.jsonl")
    sets = model.label_sets(model.scorer([f"Description of Event: {row['Text'].lower()}" for row in rows]))
    labels = np.array(model.whole_task.labels)
    for row, scores, chosen in zip(rows, sets.scores, sets.chosen, strict=True):
        assert set(row["annex_e_codes"]) <= set(labels[chosen])
        suggested = [round(scores[labels == code].item(), 2) for code in row["annex_e_codes"]]
        assert suggested == row["annex_e_confidences"]
        for other in row["annex_e_runners_up"]:
            assert scores[labels == other["code"]].item() == pytest.approx(other["confidence"], abs=1e-4)
    assert sets.errors == pytest.approx([row["uncertainty"] for row in rows], abs=1e-3)
    assert rows[0]["annex_e_codes"][0] in model.unseen_codes


def assert_predicts_as_expected(folder, tolerance):
    expected = read_lines(folder / "expected.jsonl")
    rows = load_stack(folder).predict([one["text"] for one in expected])
    for row, one in zip(rows, expected, strict=True):
        assert row.predictions == one["predictions"]
        assert row.scores == pytest.approx(one["scores"], abs=tolerance)
        assert row.uncertainty == pytest.approx(one["uncertainty"], abs=tolerance)


def test_a_model_of_the_fourth_format_predicts_as_it_did_and_has_its_phrases_and_history():
    assert_predicts_as_expected(STORED / "stack-v4", 1e-4)
    assert load_own_phrases(STORED / "stack-v4") == {"A0401": ["the nib gave way"]}
    history = read_cross_fitted(STORED / "stack-v4")
    assert len(history) == Task.load(STORED / "stack-v4").n_train
    assert all(set(report.codes) <= set(report.labels) for report in history)


def test_a_model_of_the_fifth_format_predicts_as_it_did_with_its_trained_retriever():
    pytest.importorskip("onnxruntime")
    assert_predicts_as_expected(STORED / "stack-v5", 1e-4)


def test_a_model_with_embeddings_of_whole_texts_predicts_as_it_did():
    pytest.importorskip("sentence_transformers")
    assert_predicts_as_expected(STORED / "stack-v3-embedder", 2e-3)


def test_its_sentence_transformers_model_also_serves_a_new_retriever(small, tmp_path, one_epoch):
    pytest.importorskip("sentence_transformers")
    run = train_baseline(small, tmp_path / "run", embedder=str(STORED / "stack-v3-embedder" / "embedder"))
    assert not [name for name in contents(run.folder) if name.endswith((".bin", ".pkl", ".pt"))]
    again = load_stack(run.model_folder).predict(small.table("test")["text"].to_pylist())
    for row, stored in zip(again, read_lines(run.predictions_file("test")), strict=True):
        assert row.scores == pytest.approx(stored["scores"], abs=2e-3)


@pytest.mark.parametrize(("version", "advice"), [(2, "never released"), (4, "never released"), (99, "Upgrade MADE")])
def test_a_format_that_cannot_be_read_is_named(tmp_path, version, advice):
    path = shutil.copytree(STORED / "stack-v5", tmp_path / "model") / "stack.json"
    write_json(path, json.loads(path.read_text()) | {"format_version": version})
    with pytest.raises(InputError, match=advice):
        load_stack(path.parent)
