import json
from pathlib import Path

import pytest

from made_dataset import BuildSettings, build
from made_runs import Run, score
from made_runs.metadata import AskedSplits
from made_runs.reporting.new_runs import frequent_labels
from made_runs.task import Task
from made_training.cpu.linear import LinearModel
from tests.helpers import one_of_each_split, read_lines, record, write_json, write_lines

GOOD = '{"idx": 1, "predictions": ["A04"]}\n'


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n", ["holds no predictions"]),
        (GOOD + "idx,predictions", ["line 2", "not JSON"]),
        (GOOD + '{"idx": 2, "predi', ["line 2", "not JSON"]),
        (GOOD + "\n" + GOOD, ["line 3", "already on line 1"]),
        ('{"idx": 1, "predictions": [], "uncertainty": NaN}', ["line 1", "NaN"]),
        ('{"idx": 1, "predictions": [], "scores": {"A04": 1.5}}', ["line 1", "A04 is 1.5", "[0, 1]"]),
        ('{"idx": 1, "predicted_labels": [], "label_probabilities": {"A04": -2}}', ["A04 is -2"]),
        ('{"idx": 1, "predictions": "A04"}', ["line 1", "$.predictions"]),
        ('{"idx": 1, "labels": ["A04"]}', ["line 1", "`predictions`"]),
    ],
)
def test_a_bad_predictions_file_is_refused_with_its_line(made, release, content, words):
    Path("p.jsonl").write_text(content)
    made("score", "p.jsonl", "--dataset", release.dataset).refused("p.jsonl", *words)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_scores_the_same(run, release, tmp_path, encoding):
    text = run.predictions_file("test").read_text().replace("\n", "\r\n\r\n")
    (tmp_path / "p.jsonl").write_bytes(text.encode(encoding))
    assert score(tmp_path / "p.jsonl", release.dataset) == score(run.folder) | {"signal": None}


def test_missing_and_unknown_rows_are_reported_and_undefined_is_null(made, release):
    first = release.table("test").to_pylist()[0]
    write_lines("p.jsonl", [{"idx": str(first["idx"]), "predictions": first["labels"]}, {"idx": 0, "predictions": []}])
    outcome = made("score", "p.jsonl", "--dataset", release.dataset, "--output", "out/s.json")
    assert "ignored 1 row" in outcome.err
    assert "count as empty predictions" in outcome.err
    scores = json.loads(Path("out/s.json").read_text())
    assert scores["jaccard"] == pytest.approx(1 / release.size("test"))
    assert scores["prr"] is None
    made("score", "p.jsonl", "--dataset", release.dataset, "--output", "p.jsonl").refused("also an input")


def test_the_baseline_writes_a_whole_run(run, release):
    assert run.metadata.release.digest == release.digest
    assert run.metadata.training_cutoff <= "2023-12-31"
    rows, test = read_lines(run.predictions_file("test")), release.table("test").to_pydict()
    assert [row["idx"] for row in rows] == test["idx"]
    task, model = Task.load(run.model_folder), LinearModel.load(run.model_folder)
    for row, scores in zip(rows, model.scores(test["text"]), strict=True):
        assert list(row["scores"].values()) == pytest.approx(scores, abs=1e-6)
        assert row["predictions"] == [c for c, s, t in zip(task.labels, scores, task.thresholds, strict=True) if s >= t]
    validation, gold = run.validation(task.labels)
    assert list(gold.values()) == release.table("validation")["labels"].to_pylist()
    assert validation.scores.matrix.shape == (len(gold), len(task.labels))
    assert validation.rows[0].uncertainty > 0
    assert 0.6 < score(run.folder)["jaccard"] < 1


def test_a_capped_run_is_scored_on_what_it_asked_for_and_says_so(made, release):
    caps = ("--max_eval_samples", 30, "--max_validation_samples", 0)
    outcome = made("baseline", "--dataset", release.dataset, "--model", "linear", *caps)
    assert f"30 of {release.size('test')}" in outcome.out
    assert f"30 of {release.size('test')}" in made("score", "runs/baseline").out
    assert score("runs/baseline")["n_missing"] == 0
    assert Run("runs/baseline").validation(release.labels)[1] == {}
    assert set(AskedSplits.of_release(release, 30).test.idx) < set(AskedSplits.of_release(release, 50).test.idx)


def test_a_folder_that_holds_something_else_is_not_written_to(made, release):
    options = ("--dataset", release.dataset, "--model", "linear")
    assert made("baseline", *options).status == made("baseline", *options).status == 0
    made("baseline", *options, "--max-eval-samples", 9).refused("holds another run", "--overwrite")
    assert made("baseline", *options, "--max-eval-samples", 9, "--overwrite").status == 0
    made("baseline", *options, "--out", "runs", "--overwrite").refused("is not a run")


def test_a_run_is_not_scored_on_another_release_unless_asked(made, run, sample):
    build(sample[0], "other", terminology=sample[1], settings=BuildSettings(test_size=7))
    made("score", run.folder, "--dataset", "other").refused("does not hold", "--release 2025q2")
    assert made("score", run.folder, "--dataset", "other", "--release", "2025q2").status == 0


def test_predictions_with_no_report_of_the_test_set_are_refused(made, run, terminology):
    build(write_json("r.json", one_of_each_split()), "other", terminology=terminology)
    for command in ("score", "report"):
        made(command, run.predictions_file("test"), "--dataset", "other").refused("no report in common")


def test_a_mistyped_run_is_not_looked_for_on_the_hub(made):
    made("score", "runs/typo").refused("runs/typo does not exist")


def test_the_frequent_labels_are_as_many_as_serve_jaccard(tmp_path, terminology):
    records = [record(key, device=["Break"], patient=["Nausea"] * (key == 1)) for key in range(1, 9)]
    release = build(
        write_json(tmp_path / "r.json", records + one_of_each_split()), tmp_path / "m", terminology=terminology
    )
    assert frequent_labels(release) == ["A04", "A0401"]
