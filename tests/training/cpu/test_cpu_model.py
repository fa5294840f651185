import json
import shutil
from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.linear_model import Ridge as PeerRidge

import made_dataset
from made_dataset import InputError
from made_dataset.taxonomy import Taxonomy, Term
from made_dataset.text.features import keep_largest
from made_runs import score
from made_runs.decisions.hierarchy import Hierarchy
from made_training.cpu import ridge
from made_training.cpu.baseline import train_baseline
from made_training.cpu.stack import folds
from made_training.cpu.stack.model import StackModel
from made_training.text.label_match import LabelWords
from made_training.text.stop_words import STOP_WORDS
from made_training.text.words import Words
from tests.helpers import contents, python, read_lines, record, write_json, write_lines

IN_A_NEW_PROCESS = """
import json, sys
from pathlib import Path
from made_training.cpu.stack.model import StackModel
model = StackModel.load(Path("model"))
found = model.predict(json.loads(Path("texts.json").read_text())[::-1])
print(json.dumps([found.scores[::-1].tolist(), found.chosen[::-1].tolist(), found.errors[::-1].tolist()]))
assert "torch" not in sys.modules
"""


def test_a_saved_run_predicts_the_same_in_a_new_process_without_the_release(cpu_run, release, tmp_path):
    shutil.copytree(cpu_run.model_folder, tmp_path / "model")
    write_json(tmp_path / "texts.json", release.table("test")["text"].to_pylist())
    found = json.loads(python("-c", IN_A_NEW_PROCESS, cwd=tmp_path).stdout)
    for row, scores, chosen, error in zip(read_lines(cpu_run.predictions_file("test")), *found, strict=True):
        assert list(row["scores"].values()) == pytest.approx(scores, abs=1e-6)
        assert row["predictions"] == np.array(release.labels)[chosen].tolist()
        assert row["uncertainty"] == pytest.approx(error, abs=1e-6)
    assert {path.suffix for path in cpu_run.model_folder.iterdir()} == {".json", ".npy", ".npz", ".parquet"}


def test_coding_a_row_imports_no_slow_library(cpu_run, tmp_path):
    (tmp_path / "in.csv").write_text("Text\nThe tip broke off.\n")
    script = f"""
import sys
from made_dataset import Columns
from made_training import code_reports
code_reports({str(cpu_run.folder)!r}, "in.csv", "out.xlsx", columns=Columns("Text"))
print(*sys.modules)
"""
    imported = set(python("-c", script, cwd=tmp_path).stdout.split())
    assert "xlsxwriter" in imported
    assert not imported & {"duckdb", "sklearn", "pandas", "scipy.linalg", "scipy.stats", "torch"}


def test_the_stop_words_are_those_of_scikit_learn():
    assert {word for word in ENGLISH_STOP_WORDS if len(word) > 2} == STOP_WORDS


def test_predictions_respect_the_hierarchy_and_the_uncertainty_is_the_expected_error(cpu_run):
    scores, rows = score(cpu_run.folder), read_lines(cpu_run.predictions_file("test"))
    assert cpu_run.info["settings"]["folds"] == "time" and scores["share_breaking_hierarchy"] == 0
    assert all(row["scores"]["A04"] >= row["scores"]["A0401"] >= row["scores"]["A040101"] for row in rows)
    assert np.mean([row["uncertainty"] for row in rows]) == pytest.approx(1 - scores["jaccard"], abs=0.08)
    assert scores["jaccard"] > 0.7 and scores["ece"] < 0.02


def test_a_label_with_one_example_is_found_by_its_term(tmp_path, terminology):
    common = ["Pain", "Arrhythmia", "Dyspnea", "Headache", "Hyperglycemia", "Cardiac Arrest", "Burn(s)", "Nausea"]
    signs = [common[int(number**0.5) % 8] if number % 9 else common[number // 9 % 8] for number in range(90)]
    days = (f"{date(2023, 1, 1) + timedelta(number):%Y%m%d}" for number in range(90))
    reports = [
        record(n, day, f"CASE {n}: THERE WAS {sign}.", patient=[sign])
        for n, (day, sign) in enumerate(zip(days, signs, strict=True))
    ]
    # Its one example does not have the word, so only the term can link the two.
    reports += [record(901, "20230601", "THE LAB CALLED.", patient=["Hypercalcemia"]), record(902, "20240101")]
    reports += [record(903, "20250101", "THERE WAS HYPERCALCEMIA.", patient=["Hypercalcemia"])]
    release = made_dataset.build(write_json(tmp_path / "r.json", reports), tmp_path / "m", terminology=terminology)
    found = {
        model: read_lines(train_baseline(release, tmp_path / model, model=model).predictions_file("test"))[0]
        for model in ("stack", "linear")
    }
    assert {"E12", "E1202", "E120203"} <= set(found["stack"]["predictions"])
    assert "E120203" not in found["linear"]["predictions"]


def test_nothing_is_learned_from_test_labels_and_no_dates_mean_random_folds(made, release):
    made("export", "--dataset", release.dataset, "--out", "layout")
    made("build", "layout", "--out", "one")
    rows = [row | {"labels": ["A24"]} for row in read_lines("layout/test.jsonl")]
    write_lines("layout/test.jsonl", rows)
    made("build", "layout", "--out", "other")
    for name in ("one", "other"):
        assert "folds are random" in made("baseline", "--dataset", name, "--out", f"runs/{name}").err
    assert read_lines("runs/one/test.jsonl") == read_lines("runs/other/test.jsonl")


def test_a_large_release_is_trained_another_way_and_goes_on_after_a_kill(release, tmp_path, monkeypatch, cpu_run):
    monkeypatch.setattr(ridge, "MAX_EXACT", 0)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(folds, "ScoredBatch", lambda *_: 1 / 0)
        train_baseline(release, tmp_path / "run")
    starts, improve = [], ridge._conjugate_gradients
    monkeypatch.setattr(ridge, "_conjugate_gradients", lambda *given: starts.append(given[4].any()) or improve(*given))
    run = train_baseline(release, tmp_path / "run")
    assert starts == [True] and not (run.folder / ".work").exists()
    assert score(run.folder)["jaccard"] == pytest.approx(score(cpu_run.folder)["jaccard"], abs=0.05)


def test_the_embedder_is_saved_with_the_model(release, tmp_path):
    pytest.importorskip("sentence_transformers")
    from made_training.neural.models import tiny
    from made_training.neural.models.pretrained import load_tokenizer

    texts = release.table("test")["text"].to_pylist()
    embedder = tiny.write_model("modernbert", texts, tmp_path / "embedder")
    load_tokenizer(embedder).save_pretrained(embedder)  # with a padding token
    run = train_baseline(release, tmp_path / "run", embedder=str(embedder), max_validation_samples=0)
    shutil.rmtree(embedder)
    model = StackModel.load(run.model_folder)
    assert "embeddings.ridge" in model.network.arrays["names"]
    assert not [name for name in contents(run.folder) if name.endswith((".bin", ".pkl", ".pt"))]
    expected = [list(row["scores"].values()) for row in read_lines(run.predictions_file("test"))]
    assert model.predict(texts).scores == pytest.approx(np.array(expected), abs=1e-3)


def test_bad_settings_and_a_damaged_model_are_named(made, release, cpu_run, tmp_path):
    made("baseline", "--dataset", release.dataset, "--model", "deep").refused("stack or linear")
    made("baseline", "--dataset", release.dataset, "--model", "linear", "--embedder", "x").refused("no embeddings")
    for name in ("stack.npz", "ridge.npy"):
        path = shutil.copytree(cpu_run.model_folder, tmp_path / f"model-{name[:5]}") / name
        path.write_bytes(path.read_bytes()[:5000])
        with pytest.raises(InputError, match=f"{name}.*damaged"):
            StackModel.load(path.parent)


@pytest.mark.parametrize("limit", [0, 1000])
def test_ridge_agrees_with_scikit_learn(monkeypatch, limit):
    for name, value in {"MAX_EXACT": limit, "CHUNK": 50, "BLOCK": 2, "TOLERANCE": 1e-9, "MAX_STEPS": 60}.items():
        monkeypatch.setattr(ridge, name, value)
    features, targets = (
        sparse.random_array((200, width), density=0.3, dtype="f4", rng=width).tocsr() for width in (40, 5)
    )
    rows = np.arange(30, 200)
    peer = PeerRidge(0.7, fit_intercept=False).fit(features[rows].toarray(), targets[rows].toarray())
    assert ridge.Ridge(features, targets, 0.7).weights(rows) == pytest.approx(peer.coef_.T, abs=1e-3)


def test_the_search_finds_the_nearest_report(cpu_run, release):
    extractor = StackModel.load(cpu_run.model_folder).extractor
    texts, columns = release.table("test")["text"].to_pylist(), extractor.reader.text_columns
    new, known = (own.vectors[:, columns].toarray() for own in (extractor.reader.read_all(texts), extractor.known))
    cosines = new @ known.T / np.linalg.norm(known, axis=1) / np.linalg.norm(new, axis=1)[:, None]
    assert extractor(texts).found.text[:, 0] == pytest.approx(cosines.max(axis=1), abs=1e-5)


def test_how_a_text_matches_a_term():
    taxonomy = Taxonomy(
        {"E1": Term("Cardiac Arrest"), "E2": Term("Lung Disease (COPD)"), "E3": Term("Bleeding/Anemia")}
    )
    texts = ["arrest, then cardiac care", "no cardiac arrest. bleeds", "a cardiac arrest; copd", ""]
    words = LabelWords(list(taxonomy), taxonomy, texts)
    found = words.close_matches(Words(texts))
    assert found["term_share"][:, 0].tolist() == [1, 1, 1, 0]
    assert found["affirmed"][:, 0].tolist() == [1, 0, 1, 0] and found["affirmed"][1, 2] == 1
    assert words.close_matches(Words(["arrest for poor cardiac output"]))["phrase"][0, 0] == 0
    assert words.named(Words(texts)).toarray().tolist() == [[1, 0, 0], [1, 0, 1], [1, 1, 0], [0, 0, 0]]


def test_a_closed_set_is_what_its_most_specific_labels_propagate_to(release):
    labels, hierarchy = list(release.taxonomy), Hierarchy(list(release.taxonomy), release.taxonomy)
    chosen = np.array([np.isin(labels, own) for own in (["E120203", "E1202"], ["E1202"], ["E0116"], [])])
    assert [np.array(labels)[row].tolist() for row in hierarchy.closed(chosen)] == [
        ["E12", "E1202", "E120203"],
        ["E03", "E12", "E1202"],
        ["E01", "E0116", "E23", "E2330"],
        [],
    ]


@given(st.lists(st.lists(st.integers(0, 9), min_size=6, max_size=6), min_size=1), st.integers(1, 7))
def test_each_row_keeps_its_largest_entries(rows, count):
    kept = keep_largest(sparse.csr_array(np.array(rows)), count).toarray()
    assert [sorted(own)[-count:] for own in kept.tolist()] == [sorted(own)[-count:] for own in rows]
    assert ((kept == rows) | (kept == 0)).all() and ((kept > 0).sum(axis=1) <= count).all()
