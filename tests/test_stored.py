"""What users stored with format version 1 must always open. The files are synthetic, and are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing

import datasets
import pytest

from made_dataset import Columns, InputError, load, verify
from made_runs import Run, read_generations, score
from made_runs.task import Task
from made_training import few_shot, load_model
from made_training.coding import code_reports
from made_training.cpu.linear import LinearModel
from made_training.prompting.answer_store import AnswerStore
from tests.helpers import DATA, read_lines, write_json

FINE_TUNED = ["discriminative", "discriminative-lora", "generative", "generative-lora"]


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", tmp_path / "v1"))
    return tmp_path / "v1"


def test_a_dataset(stored):
    assert verify() == {"2025q2": []}
    assert [len(split) for split in datasets.load_dataset("made").values()] == [30, 20, 4, 4]
    assert load().taxonomy["A0401"].definition.startswith("Synthetic definition")


@pytest.mark.parametrize("name", ["baseline", "stack", "prompted", "calibrated", *FINE_TUNED])
def test_a_run_scores_as_it_did(stored, name):
    expected, found = json.loads((stored / f"{name}.json").read_text()), score(stored / name)
    for key in ("macro_f1", "jaccard", "prr_stable", "ece_plus", "brier"):
        assert found[key] == pytest.approx(expected[key])
    assert len(Run(stored / name).validation(load().labels)[1]) == 20


def test_a_run_is_upgraded_in_memory_and_keeps_its_identity():
    """The identities are those that release 0.1.0 gave them."""
    classifier = Run(DATA / "stored" / "v1" / "discriminative")
    calibrated = Run(DATA / "stored" / "v1" / "calibrated")
    assert (classifier.metadata.kind, classifier.metadata.settings["signal"]) == ("discriminative", "entropy")
    assert (calibrated.metadata.kind, calibrated.metadata.steps) == ("prompted", ["calibration"])
    assert "signal" not in classifier.info["settings"]
    assert (classifier.identity[:16], calibrated.identity[:16]) == ("ac1417d7d19bb75e", "39339b70ade6ba09")


def test_a_model_predicts_as_it_did(stored):
    folder = stored / "baseline" / "model"
    scores = LinearModel.load(folder).scores(load().table("test")["text"].to_pylist())
    assert scores.tolist() == [
        pytest.approx(list(row["scores"].values()), abs=1e-5) for row in read_lines(stored / "baseline" / "test.jsonl")
    ]
    assert len(Task.load(folder).thresholds) == scores.shape[1]


@pytest.mark.parametrize("name", ["baseline", "stack", "published", *FINE_TUNED])
def test_a_run_codes_as_it_did(stored, name):
    if name in ("published", *FINE_TUNED):
        pytest.importorskip("torch")
    test = load().table("test").to_pydict()
    found = load_model(name).predict(test["text"], test["idx"])
    for answer, row in zip(found, read_lines(f"{name}/test.jsonl"), strict=True):
        assert answer.predictions == row["predictions"]
        assert answer.uncertainty == pytest.approx(row["uncertainty"], abs=1e-4)


@pytest.mark.parametrize("name", ["baseline", "stack"])
def test_an_unfamiliar_text_is_known_with_or_without_a_saved_summary(stored, name):
    (stored / "in.csv").write_text("Text\nwhisk flour with butter\n")
    [report] = code_reports(name, "in.csv", columns=Columns("Text")).reports
    assert "Unlike any training report" in report.reasons


@pytest.mark.parametrize("name", ["coded.xlsx", "coded.csv"])
def test_a_coded_sheet_is_read_and_coded_as_it_was(stored, name):
    columns = Columns("Description", id="Complaint", event_type="Event type", labels="Codes")
    reports = code_reports("stack", name, columns=columns).reports
    rows = read_lines("coded.jsonl")
    assert [report.record.id for report in reports] == [row["Complaint"] for row in rows]
    assert [report.answer.uncertainty for report in reports] == pytest.approx(
        [row["uncertainty"] for row in rows], abs=1e-3
    )


def first_row(table):
    """Returns the cells of the first row of results in a Markdown file, by their headings."""
    rows = [line.split("|") for line in table.read_text(encoding="utf-8").splitlines() if line.startswith("|")]
    return dict(zip(rows[0], rows[2], strict=True))


def test_a_grid_is_finished_and_gives_the_figures_that_it_gave(made, stored):
    before = first_row(stored / "grid" / "tables" / "results.md")
    assert "1 finished before" in made("grid", "grid.yaml", "--out", "grid", "--bootstrap", 20).out
    assert before.items() <= first_row(stored / "grid" / "results.md").items()


def test_a_calibrator_gives_what_it_gave(stored):
    shutil.copy("prompted/.answers.sqlite", "calibrated")
    rows = load_model("calibrated").predict(load().table("test")["text"].to_pylist())
    expected = [row["uncertainty"] for row in read_lines("calibrated/test.jsonl")]
    assert [row.uncertainty for row in rows] == pytest.approx(expected)


def test_paid_answers_are_not_asked_for_again(stored):
    before = list(read_generations("prompted"))
    assert before[0].logprobs
    assert len(before[0].samples) == 2
    # Nothing listens there.
    flags = ["--model=m", "--base_url=http://127.0.0.1:9/v1", "--max_retries=0", "--shots=1", "--num_samples=2"]
    few_shot.main([*flags, "--output_dir=prompted", "--overwrite"])
    assert list(read_generations("prompted")) == before


def test_stored_refusals_and_fingerprints_keep_models_from_being_asked_again(stored, monkeypatch):
    shutil.copy(DATA / "stored" / "answers" / "refusals-and-weights.sqlite", "answers.sqlite")
    shared = ["--max_validation_samples=0", "--answers_file=answers.sqlite"]
    served = ["--model=m", "--base_url=http://127.0.0.1:9/v1", "--max_retries=0", "--shots=1"]
    with pytest.raises(SystemExit, match="1 were refused"):
        few_shot.main([*served, *shared, "--output_dir=served"])
    [failure] = Run("served").metadata.failed
    assert failure.idx == 52
    assert "content_filter" in failure.cause
    assert score("served")["n_evaluated"] == 3

    pytest.importorskip("torch")
    monkeypatch.setattr("made_training.prompting.local.LocalModel.ask", lambda *_: pytest.fail("the model was asked"))
    few_shot.main(["--trained_run=generative", *shared, "--output_dir=local"])
    assert score("local")["n_evaluated"] == 4


def test_a_newer_format_is_refused(stored):
    write_json(stored / "baseline" / "run.json", {"format_version": 2})
    card = stored / "made" / "README.md"
    card.write_text(card.read_text().replace("made_format_version: 1", "made_format_version: 2"))
    with closing(sqlite3.connect(stored / "answers")) as database:
        database.execute("PRAGMA user_version = 99")
    for read in (load, lambda: Run("baseline"), lambda: AnswerStore(stored / "answers")):
        with pytest.raises(InputError, match="Upgrade MADE"):
            read()


def test_a_dataset_with_checksums_and_a_run_with_an_inventory():
    folder = DATA / "stored" / "v1-listed"
    assert verify(folder / "made") == {"2025q2": []}
    assert not Run(folder / "run").inventory.is_open
    assert score(folder / "run", folder / "made")["jaccard"] == 1
