"""A new metric takes its function and one row, as docs/development.md says."""

import csv
import html
import math
import re
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from made_runs import score
from made_runs.evaluation import METRICS, Metric
from made_runs.leaderboard import add_entry, read_board, rescore_board, verify_board
from tests.helpers import read_lines

MEANING = "The share of reports whose labels are all right."


def exact_match(sample):
    return (sample.jaccard == 1).mean()


def add_row(monkeypatch):
    monkeypatch.setitem(METRICS, "exact_match", Metric("exact_match", "Exact match", exact_match, MEANING))


@pytest.fixture
def expected(monkeypatch, run, release):
    """Adds the metric, and returns its value and half its binomial interval."""
    add_row(monkeypatch)
    rows = zip(read_lines(run.predictions_file("test")), release.table("test")["labels"].to_pylist(), strict=True)
    right = [set(row["predictions"]) == set(labels) for row, labels in rows]
    share = sum(right) / len(right)
    return share, 1.96 * math.sqrt(share * (1 - share) / len(right))


def assert_in_standings(page, share):
    text = html.unescape(Path(page).read_text(encoding="utf-8"))
    standings = text.partition('id="standings"')[2].partition("</table>")[0]
    assert ">Exact match</button>" in standings
    assert re.search(rf">{share:.3f}<small>±", standings)
    assert f"<dd>{MEANING}</dd>" in text


def test_it_shows_on_the_console_with_an_interval(made, run, expected):
    share, margin = expected
    assert re.search(rf"Exact match +{share:.3f} \[", made("score", run.folder, "--bootstrap", 20).out)
    assert re.search(rf"Exact match +{share:.3f} ", made("compare", run.folder, run.folder, "--bootstrap", 20).out)
    lowest, highest = score(run.folder, bootstrap=100)["intervals"]["exact_match"]
    assert margin * 0.8 < (highest - lowest) / 2 < margin * 1.6  # near-copies widen it


def test_it_shows_in_the_tables_and_on_the_report_page(made, run, expected):
    share, _ = expected
    made("report", run.folder, "--bootstrap", 20, "--tables", "paper")
    [row] = csv.DictReader(Path("paper/runs.csv").read_text(encoding="utf-8").splitlines())
    assert float(row["Exact match"]) == pytest.approx(share)
    assert float(row["Exact match 95% half-width"]) > 0
    for name in ("results.md", "results.tex"):
        assert "Exact match" in Path("paper", name).read_text(encoding="utf-8")
    assert_in_standings("report.html", share)


def test_it_shows_on_the_leaderboard(made, run, expected):
    made("leaderboard", "add", run.folder)
    made("leaderboard", "page")
    assert_in_standings("leaderboard.html", expected[0])


def test_it_shows_in_the_card(made, run, expected):
    made("publish", "lab/model", "--run", run.folder, "--dry-run", "--out", "preview")
    card = ModelCard.load("preview/README.md")
    listed = {result.metric_name: result.metric_value for result in card.data.eval_results}
    assert listed["Exact match"] == pytest.approx(expected[0], abs=1e-4)
    assert "Exact match" in card.text


def test_an_earlier_entry_still_verifies_and_gets_it_by_rescoring(run, release, tmp_path, monkeypatch):
    add_entry(run.folder, tmp_path)
    add_row(monkeypatch)
    found = verify_board(tmp_path, release.dataset)
    assert (found.n_sound, found.n_outdated, found.problems) == (1, 1, [])
    assert rescore_board(tmp_path, release.dataset).n_rescored == 1
    assert "exact_match" in read_board(tmp_path).releases[0].entries[0].results.scores.intervals


def test_a_samples_matrices_are_those_of_its_drawn_reports(run, monkeypatch):
    def recall(sample):
        return sample.predicted.multiply(sample.true).sum() / sample.true.sum()

    def brier(sample):
        return ((sample.scores - sample.true.toarray()) ** 2).mean()

    for key, function in (("recall", recall), ("brier", brier)):
        monkeypatch.setitem(METRICS, f"my_{key}", Metric(f"my_{key}", key, function))
    intervals = score(run.folder, bootstrap=20)["intervals"]
    assert intervals["my_recall"] == pytest.approx(intervals["recall"])
    assert intervals["my_brier"] == pytest.approx(intervals["brier"])
