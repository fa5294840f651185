import csv
import json
from pathlib import Path

import numpy as np
import pytest

from made_dataset import InputError, build
from made_runs import compare, score, write_run
from tests.helpers import one_of_each_split, read_lines, record, write_json, write_lines


def jaccards(run, release, split):
    """Each report's row of the release, with its Jaccard computed from sets."""
    predicted = {row["idx"]: set(row["predictions"]) for row in read_lines(run.predictions_file(split))}
    rows = release.table(split).to_pylist()
    for row in rows:
        guess = predicted[row["idx"]]
        row["jaccard"] = len(guess & set(row["labels"])) / len(guess | set(row["labels"]))
    return rows


def mean(rows):
    return pytest.approx(np.mean([row["jaccard"] for row in rows]))


def test_validation_between_two_days_in_all_three_commands(made, run, release):
    rows = jaccards(run, release, "validation")
    days = sorted(row["date_received"] for row in rows)
    kept = [row for row in rows if days[5] < row["date_received"] < days[-5]]
    flags = ["--split", "validation", "--after", days[5], "--before", days[-5], "--bootstrap", 20]
    bare = run.predictions_file("validation")

    assert "Validation reports" in made("score", run.folder, *flags, "--output", "s.json").out
    scores = json.loads(Path("s.json").read_text())
    assert (scores["n_evaluated"], scores["jaccard"]) == (len(kept), mean(kept))
    assert scores["brier"] is not None

    made("compare", run.folder, bare, *flags, "--output", "c.json")
    assert json.loads(Path("c.json").read_text())["differences"]["jaccard"]["second"] == mean(kept)

    made("report", run.folder, *flags, "--tables", "t")
    [row] = csv.DictReader(Path("t/results.csv").read_text().splitlines())
    assert float(row["Jaccard"]) == mean(kept)
    assert f"Validation reports, received after {days[5]}" in Path("t/results.tex").read_text()


@pytest.mark.parametrize("by", ["product_code", "event_type"])
def test_groups_and_their_paired_differences(run, release, tmp_path, by):
    rows = jaccards(run, release, "test")
    expected = {name: mean([row for row in rows if row[by] == name]) for name in {row[by] for row in rows}}
    assert {name: group["jaccard"] for name, group in score(run.folder, by=by)["groups"].items()} == expected
    empty = write_lines(tmp_path / "empty.jsonl", [{"idx": row["idx"], "predictions": []} for row in rows])
    groups = compare(empty, run.folder, by=by, bootstrap=20)["groups"]
    assert {name: group["difference"] for name, group in groups.items()} == expected


def test_a_groups_figures_are_those_of_scoring_it_alone(run):
    scores = score(run.folder, by="quarter")
    for name, group in scores["groups"].items():
        alone = scores["periods"][name]
        assert group["macro_f1"]["overall"] == pytest.approx(alone["macro_f1"]["overall"])
        assert [group["micro_f1"], group["prr_stable"]] == pytest.approx([alone["micro_f1"], alone["prr_stable"]])


def test_seen_and_unseen_product_codes_and_each_reports_row(made, terminology):
    other = record(7, "20250101") | {"device": [{"device_report_product_code": "NEW"}]}
    release = build(write_json("r.json", [*one_of_each_split(), other]), "made", terminology=terminology)
    test = release.table("test").to_pylist()
    answers = [["=1+1", "A04"] if row["idx"] == 7 else row["labels"] for row in test]
    write_lines(
        "p.jsonl", [{"idx": row["idx"], "predictions": codes} for row, codes in zip(test, answers, strict=True)]
    )

    assert "unseen" in made("score", "p.jsonl", "--per-report", "r.csv").out
    found = score("p.jsonl")["product_codes"]
    assert (found["seen"]["jaccard"], found["unseen"]["jaccard"]) == (1, 1 / 5)
    with Path("r.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(row for row in csv.DictReader(file) if row["idx"] == "7")
    cells = [row[key] for key in ("product_code_in_training", "right", "wrong", "missed")]
    assert cells == ["unseen", "A04", "'=1+1", "A0401; E23; E2330"]


def test_a_selection_that_cannot_be_met_is_refused(made, run, release):
    made("score", run.folder, "--split", "train").refused("validation or test")
    made("compare", run.folder, run.folder, "--by", "maker").refused("product_code")
    made("report", run.folder, "--before", "2001-01-01").refused("were received from")
    made("report", run.folder, "--signal", "luck").refused(run.folder, "luck")
    made("score", run.predictions_file("validation"), "--dataset", release.dataset).refused("--split")
    made("score", run.folder, "--output", "a", "--per-report", "a").refused("same file")
    write_run("bare", release, name="m", test=[[]] * release.size("test"))
    made("score", "bare", "--split", "validation").refused("no validation report")


def test_a_day_may_be_given_as_text(run, release):
    days = sorted(release.table("test", ["date_received"])["date_received"].to_pylist())
    middle = days[len(days) // 2]
    assert score(run.folder, after=str(middle))["n_evaluated"] == sum(day > middle for day in days)
    assert score(run.folder, before=str(middle))["n_evaluated"] == sum(day < middle for day in days)
    with pytest.raises(InputError, match="no date"):
        score(run.folder, after="June")
