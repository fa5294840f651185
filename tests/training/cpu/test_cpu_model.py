import shutil
from datetime import date, timedelta

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge as PeerRidge

import made_dataset
from made_dataset import InputError
from made_dataset.text.multi_hot import multi_hot
from made_runs import score
from made_training.cpu import ridge
from made_training.cpu.baseline import train_baseline
from made_training.cpu.cross_fitting import CopyFolds, out_of_fold_outputs
from made_training.cpu.stack.network import Network
from made_training.cpu.stack.storage import load_stack
from tests.helpers import python, read_lines, record, write_json, write_lines

IN_A_NEW_PROCESS = """
import sys
from made_dataset import Columns
from made_training import code_reports
code_reports(sys.argv[1], "in.csv", "out.xlsx", columns=Columns("Text"))
print(*sys.modules)
"""


def test_a_saved_model_predicts_what_its_run_stored_in_any_order(cpu_run, release, tmp_path):
    model = load_stack(shutil.copytree(cpu_run.model_folder, tmp_path / "model"))
    again = model.predict(release.table("test")["text"].to_pylist()[::-1])[::-1]
    for stored, row in zip(read_lines(cpu_run.predictions_file("test")), again, strict=True):
        assert list(row.scores.values()) == pytest.approx(list(stored["scores"].values()), abs=1e-6)
        assert row.predictions == stored["predictions"]
        assert row.uncertainty == pytest.approx(stored["uncertainty"], abs=1e-6)
    assert {path.suffix for path in cpu_run.model_folder.iterdir()} == {".json", ".npy", ".npz", ".parquet"}


def test_coding_a_row_imports_no_slow_library(cpu_run, tmp_path):
    (tmp_path / "in.csv").write_text("Text\nThe tip broke off.\n")
    imported = set(python("-c", IN_A_NEW_PROCESS, cpu_run.folder, cwd=tmp_path).stdout.split())
    assert "xlsxwriter" in imported
    assert not imported & {"duckdb", "sklearn", "pandas", "scipy.linalg", "scipy.stats", "torch"}


def test_predictions_respect_the_hierarchy_and_the_uncertainty_is_the_expected_error(cpu_run):
    scores, rows = score(cpu_run.folder), read_lines(cpu_run.predictions_file("test"))
    assert cpu_run.metadata.settings["folds"] == "time"
    assert scores["share_breaking_hierarchy"] == 0
    assert all(row["scores"]["A04"] >= row["scores"]["A0401"] >= row["scores"]["A040101"] for row in rows)
    assert np.mean([row["uncertainty"] for row in rows]) == pytest.approx(1 - scores["jaccard"], abs=0.08)
    assert scores["jaccard"] > 0.7
    assert scores["ece"] < 0.02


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


def test_nothing_is_learned_from_test_labels_and_no_dates_mean_random_folds(made, small, one_epoch):
    made("export", "--dataset", small.dataset, "--out", "layout")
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
        killed.setattr(Network, "fit", lambda *_: 1 / 0)
        train_baseline(release, tmp_path / "run")
    solved = set((tmp_path / "run").rglob("ridge-*.npy"))
    written = []
    monkeypatch.setattr(ridge, "write_array", lambda path, _: written.append(path))
    run = train_baseline(release, tmp_path / "run")
    assert len(written) == len(solved) > 0  # of the final weights, and not of the fold's again
    assert solved.isdisjoint(written)
    assert not (run.folder / ".work").exists()
    assert score(run.folder)["jaccard"] == pytest.approx(score(cpu_run.folder)["jaccard"], abs=0.05)


def test_out_of_fold_scores_cover_the_training_split(cpu_run, release):
    outputs = out_of_fold_outputs(cpu_run, release)
    train = release.table("train").to_pydict()
    assert [row.idx for row in outputs.rows] == train["idx"]
    gold = multi_hot(train["labels"], release.labels).toarray() > 0
    assert outputs.dense[gold].mean() > 0.6
    assert outputs.dense[~gold].mean() < 0.05


def test_out_of_fold_scores_need_the_runs_own_release(cpu_run, small):
    with pytest.raises(InputError, match="not trained on this release"):
        out_of_fold_outputs(cpu_run, small)


def test_copies_share_a_fold():
    distinct = [" ".join(f"word{report}x{word}" for word in range(20)) for report in range(10)]
    texts = [*distinct, distinct[0], f"{distinct[1]} again"]
    found = CopyFolds(texts, np.arange(12))
    assert found.first_copies.tolist() == [*range(10), 0, 1]
    folds = [fold.tolist() for fold in found.folds]
    assert {0, 10} <= set(folds[0])
    assert {1, 11} <= set(folds[1])
    assert sorted(row for fold in folds for row in fold) == list(range(12))
    assert len(CopyFolds(["the same"] * 6, np.arange(6)).folds) == 5


def test_bad_settings_and_a_damaged_model_are_named(made, release, cpu_run, tmp_path):
    made("baseline", "--dataset", release.dataset, "--model", "deep").refused("stack or linear")
    made("baseline", "--dataset", release.dataset, "--model", "linear", "--embedder", "x").refused("no embeddings")
    for name in ("stack.npz", "ridge.npy"):
        path = shutil.copytree(cpu_run.model_folder, tmp_path / f"model-{name[:5]}") / name
        path.write_bytes(path.read_bytes()[:5000])
        with pytest.raises(InputError, match=f"{name}.*damaged"):
            load_stack(path.parent)


@pytest.mark.parametrize("limit", [0, 1000])
def test_ridge_agrees_with_scikit_learn(monkeypatch, limit):
    steps = {"MAX_STEPS": 60, "STEPS_FROM_A_START": 60}
    for name, value in {"MAX_EXACT": limit, "CHUNK": 16, "BLOCK": 2, "TOLERANCE": 1e-9, **steps}.items():
        monkeypatch.setattr(ridge, name, value)
    features, targets = (
        sparse.random_array((200, width), density=0.3, dtype="f4", rng=width).tocsr() for width in (40, 5)
    )
    rows = np.arange(30, 200)
    peer = PeerRidge(0.7, fit_intercept=False).fit(features[rows].toarray(), targets[rows].toarray())
    fitted = ridge.Ridge(features, targets, 0.7)
    assert fitted.weights(rows) == pytest.approx(peer.coef_.T, abs=1e-3)
    assert fitted.weights(rows, start=fitted.weights(rows[20:])) == pytest.approx(peer.coef_.T, abs=1e-3)


def test_the_search_finds_the_nearest_report(cpu_run, release):
    extractor = load_stack(cpu_run.model_folder).scorer.extractor
    texts = release.table("test")["text"].to_pylist()
    columns = extractor.vectorizer.text_columns
    new = extractor.vectorizer.in_batches(texts).vectors[:, columns].toarray()
    known = extractor.known.vectors[:, columns].toarray()
    cosines = new @ known.T / np.linalg.norm(known, axis=1) / np.linalg.norm(new, axis=1)[:, None]
    assert extractor(texts).found.text[:, 0] == pytest.approx(cosines.max(axis=1), abs=1e-5)
