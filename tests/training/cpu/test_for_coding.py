"""A model for coding learns from every decision, is judged out of fold, and has no benchmark result."""

import csv
import shutil
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import yaml

from made_dataset import Columns, build
from made_dataset.building.coding_release import CodingRelease
from made_dataset.report import Report, own_key
from made_dataset.reviews.decision import Decision
from made_dataset.reviews.log import open_log, read_decisions
from made_dataset.sample import write_complaints, write_sample
from made_metric import set_jaccard
from made_runs import Run
from made_runs.cross_fitted import read_cross_fitted
from made_runs.screening.familiarity import Familiarity
from made_training import load_model
from made_training.coding import code_reports
from made_training.cpu.baseline import train_baseline
from made_training.grid import read_grid
from made_training.grid.running import commands
from tests.helpers import DATA

LOOSE = "the zorbital flange wobbled"  # which only the decisions call a Disconnection
CODES = ["A1002", "A1102", "A1801", "A040502", "A160102", "A150208"]


def key_of(decision):
    return own_key(Report(0, description_blocks=[decision.text]))


def wobbling(number):
    text = f"on day {number}, {LOOSE}. the patient came to no harm."
    return Decision(text=text, decided_codes=("A1203", "E2403"), date=date(2025, 8, 1 + number))


def unguessable(number):
    """Its words occur nowhere else, so only a model that has met it can know its code."""
    words = " ".join(f"{stem}{chr(ord('a') + number) * 3}" for stem in ("alfa", "bravo", "delta", "echo", "golf"))
    return Decision(text=words, decided_codes=(CODES[number % len(CODES)],), date=date(2025, 9, 1 + number))


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviewed")
    reports, terminology = write_sample(folder, reports=170)
    with open_log(folder / "log.csv") as log:
        log.append([*map(wobbling, range(12)), *map(unguessable, range(6))])
    return build([reports, folder / "log.csv"], folder / "made", terminology=terminology)


@pytest.fixture(scope="module")
def runs(reviewed, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    return {model: train_baseline(reviewed, folder / model, model=model) for model in ("stack", "linear")}


@pytest.mark.parametrize("model", ["stack", "linear"])
def test_retraining_learns_the_newest_decisions(reviewed, runs, model):
    assert not set(reviewed.metadata.decided_keys) & set(reviewed.table("train")["idx"].to_pylist())
    [new] = load_model(runs[model]).predict([f"at home, {LOOSE}."])
    assert "A1203" in new.predictions
    assert runs[model].task().n_train == sum(map(reviewed.size, ("train", "validation", "test_full")))
    assert runs[model].metadata.training_cutoff == "2025-09-06"


def test_for_the_benchmark_they_are_held_out(made, reviewed):
    options = ("baseline", "--dataset", reviewed.dataset, "--model", "linear", "--out", "run")
    assert "--for coding" in made(*options, "--for", "benchmark").out
    assert "A1203" not in load_model("run").predict([f"at home, {LOOSE}."])[0].predictions
    assert made("score", "run").status == 0
    made(*options).refused("another run")
    made(*options, "--for", "fun").refused("--for coding")
    summary = made(*options, "--overwrite").out
    assert "no benchmark scores" in summary
    assert "the 18 decided ones" in summary


@pytest.mark.parametrize("model", ["stack", "linear"])
def test_the_threshold_rests_on_predictions_that_never_met_their_report(runs, model):
    run = runs[model]
    decisions = list(map(unguessable, range(6)))
    codes = [decision.decided_codes[0] for decision in decisions]
    labels = run.task().labels
    rows = dict(zip([row.idx for row in run.validation_rows()], run.validation_scores(), strict=True))
    held_out = [rows[key_of(decision)][labels.index(code)] for decision, code in zip(decisions, codes, strict=True)]
    again = load_model(run).predict([decision.text for decision in decisions])
    in_sample = [row.scores.get(code, 0) for row, code in zip(again, codes, strict=True)]
    # On average: a network trained on so few reports does not believe every single example.
    assert max(held_out) < 0.1
    assert np.mean(in_sample) > 3 * max(held_out)

    known = Familiarity.load(run.model_folder)
    assert known.was_trained_on([decision.text for decision in decisions]).all()
    assert not known.validation_similarities[known.validation_positions([key_of(own) for own in decisions])].any()


@pytest.mark.parametrize("model", ["stack", "linear"])
def test_every_report_of_the_history_has_a_prediction_that_never_met_it(reviewed, runs, model):
    history = {report.key: report for report in read_cross_fitted(runs[model].model_folder)}
    assert list(history) == CodingRelease(reviewed).table("train")["idx"].to_pylist()
    assert np.mean([set_jaccard(set(one.predictions), set(one.labels)) for one in history.values()]) > 0.5
    for decision in map(unguessable, range(6)):
        report = history[key_of(decision)]
        assert (report.text, report.codes) == (decision.text, list(decision.decided_codes))
        assert report.scores.get(report.codes[0], 0) < 0.1


def test_every_fold_leaves_most_decisions_to_learn_from(reviewed):
    whole = CodingRelease(reviewed)
    is_decided = np.isin(whole.table("validation")["idx"], reviewed.metadata.decided_keys)
    assert sorted(is_decided[held].sum() for held in whole.folds) == [3, 3, 4, 4, 4]
    assert (np.sum(whole.folds, axis=0) == 1).all()
    assert whole.size("validation") == round(0.3 * whole.size("train"))
    capped = CodingRelease(reviewed, 5).table("validation")["idx"].to_pylist()
    assert capped == [key_of(unguessable(number)) for number in range(1, 6)]


def test_it_never_passes_as_a_benchmark_result(made, reviewed, runs):
    run = runs["linear"].folder
    assert "made predict" in made("calibrate", run, "--out", "calibrated").out
    assert made("decide", run, "--for", "balanced", "--out", "decided").status == 0
    dataset = ("--dataset", reviewed.dataset)
    for command in (
        ("score", run),
        ("score", run, "--split", "validation"),
        ("score", run / "validation.jsonl", *dataset, "--skip-missing"),
        ("score", "calibrated"),
        ("score", "decided"),
        ("compare", run, runs["stack"].folder),
        ("leaderboard", "add", run, "--board", "board"),
        ("leaderboard", "add", run / "validation.jsonl", "--board", "board", *dataset),
        ("ensemble", run, runs["stack"].folder),
        ("decide", run, "--for", "macro-f1"),
        ("publish", "me/model", "--run", run, "--with-text", "--dry-run", "--out", "up"),
    ):
        made(*command).refused("model for coding")
    assert not (run / "test.jsonl").read_bytes()

    Path("g.yaml").write_text(yaml.safe_dump({"dataset": str(reviewed.dataset), "runs": [{"paradigm": "baseline"}]}))
    assert commands(read_grid("g.yaml"))[0].endswith("--for benchmark")


@pytest.mark.parametrize("model", ["stack", "linear"])
def test_three_decisions_are_enough_to_train(made, terminology, model, one_epoch):
    with open_log("log.csv") as log:
        log.append([Decision(text=text, decided_codes=("A0401",)) for text in ("it broke", "it snapped", "tip broke")])
    assert made("build", "log.csv", "--terminology", terminology).status == 0
    assert "all 3 reports" in made("baseline", "--model", model).out


def _decide_on_the_queue(path, codes_by_id):
    book = openpyxl.load_workbook(path)
    header, *rows = book["Review queue"].rows
    titles = [cell.value for cell in header]
    for row in rows:
        row[titles.index("final_codes")].value = codes_by_id.get(row[titles.index("id")].value)
    book.save(path)


def test_after_a_partial_review_only_decided_rows_set_the_threshold(made, runs):
    run = runs["linear"].folder
    with write_complaints(Path("new.csv"), 60).open(encoding="utf-8") as file:
        truth = {row["Complaint"]: row["Codes"] for row in list(csv.DictReader(file))[:25]}
    named = ("--text-column", "Description", "--id-column", "Complaint")
    made("predict", run, "new.csv", *named, "--review-rate", 1, "--out", "coded.xlsx")
    _decide_on_the_queue("coded.xlsx", truth)
    assert made("review", "coded.xlsx", "--log", "log.csv").status == 0
    # The same rows, as a plain sheet with the right codes.
    Path("right.csv").write_text("".join(Path("new.csv").read_text().splitlines(keepends=True)[:26]))

    def threshold(source, *labels):
        columns = Columns("Description", id="Complaint", labels=labels)
        sheet = code_reports(run, "new.csv", columns=columns, threshold_from=source, review_rate=0.5)
        return sheet.threshold.account

    expected = threshold(["right.csv"], "Codes")
    assert "on 25 coded rows of your own" in expected
    assert threshold(["coded.xlsx"], "annex_a_codes", "annex_e_codes") == expected
    assert threshold(["coded.xlsx"]) == threshold(["log.csv"]) == threshold(["log.csv"], "Codes") == expected

    # Reports on which two people differ count for nothing, whoever was first.
    with open_log("other.csv") as log:
        log.append([Decision(text=d.text, decided_codes=("A18",)) for d in read_decisions("log.csv")[:2]])
    assert "on 23 coded rows of your own" in threshold(["log.csv", "other.csv"])

    made("predict", run, "new.csv", *named, "--out", "untouched.csv")
    guesses = ("--threshold-from", "untouched.csv", "--label-column", "annex_a_codes")
    made("predict", run, "new.csv", *named, *guesses, "--out", "o.csv").refused("that a person gave")


def test_a_stored_model_for_coding_opens(made):
    run = Run(shutil.copytree(DATA / "stored" / "coding-v1" / "run", "run"))
    assert run.metadata.for_coding
    assert len(run.validation_rows()) == 2
    assert "A0404" in load_model(run).predict(["no leak found. screen is cracked"])[0].predictions
    assert read_cross_fitted(run.model_folder) is None
    made("score", "run").refused("model for coding")
