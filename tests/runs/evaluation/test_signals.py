"""Two signals compared, and each one's intervals, against a bootstrap that is written out here. Synthetic."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from made_runs import Gold, compare_signals, score
from tests.helpers import write_lines

N_REPORTS = 300
LABELS = ["a", "b", "c", "d"]
RESAMPLES = 300
OWN_SIGNAL = """
def doubt(output):
    return 1 - max(output.scores.values())
"""


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """A predictions file with two related signals, its gold side, each report's Jaccard, and the signals' values."""
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 5, N_REPORTS)  # of predicted labels, of which the first is the true one
    jaccard = 1 / counts
    sharp = rng.normal(-jaccard, 0.25)
    signals = {"sharp": sharp, "blunt": sharp + rng.normal(0, 0.4, N_REPORTS)}
    rows = [
        {
            "idx": key,
            "predictions": LABELS[: counts[key]],
            "scores": {"a": stats.norm.cdf(-sharp[key])},
            "signals": {name: {"report": values[key]} for name, values in signals.items()},
        }
        for key in range(N_REPORTS)
    ]
    path = write_lines(tmp_path_factory.mktemp("signals") / "rows.jsonl", rows)
    return path, Gold({key: ["a"] for key in range(N_REPORTS)}, LABELS, {}), jaccard, signals


def aurc(uncertainty, jaccard):
    errors = 1 - jaccard[np.argsort(uncertainty)]
    return np.mean(np.cumsum(errors) / np.arange(1, len(errors) + 1))


def auroc(uncertainty, jaccard):
    is_wrong = jaccard < 0.5
    return np.mean(uncertainty[is_wrong, None] > uncertainty[~is_wrong])


def half_width(statistic, *columns):
    """By SciPy's own resamples."""
    options = {"paired": True, "vectorized": False, "n_resamples": RESAMPLES, "method": "basic", "random_state": 1}
    return 1.96 * stats.bootstrap(columns, statistic, **options).standard_error


@pytest.mark.parametrize(("key", "metric"), [("aurc", aurc), ("auroc", auroc)])
def test_the_paired_interval_is_that_of_an_independent_bootstrap(answers, key, metric):
    path, gold, jaccard, signals = answers

    def difference(blunt, sharp, jaccard):
        return metric(sharp, jaccard) - metric(blunt, jaccard)

    found = compare_signals(path, "blunt", "sharp", gold=gold, bootstrap=RESAMPLES)["differences"][key]
    columns = (signals["blunt"], signals["sharp"], jaccard)
    assert found["difference"] == pytest.approx(difference(*columns))
    assert np.ptp(found["interval"]) / 2 == pytest.approx(half_width(difference, *columns), rel=0.15)
    assert found["verdict"] == "better"


def test_each_signals_interval_is_that_of_an_independent_bootstrap(answers):
    path, gold, jaccard, signals = answers
    found = score(path, gold=gold, bootstrap=RESAMPLES)["signals"]
    assert found["blunt"]["auroc"] == pytest.approx(roc_auc_score(jaccard < 0.5, signals["blunt"]))
    for name, values in signals.items():
        assert np.ptp(found[name]["intervals"]["aurc"]) / 2 == pytest.approx(
            half_width(aurc, values, jaccard), rel=0.15
        )


def test_ones_own_signal_is_compared_like_a_saved_one(answers, tmp_path):
    path, gold, _, _ = answers
    (tmp_path / "mine.py").write_text(OWN_SIGNAL)  # it orders the reports as "sharp" does
    found = compare_signals(path, "sharp", f"{tmp_path / 'mine.py'}:doubt", gold=gold, bootstrap=20)["differences"]
    assert found["aurc"]["interval"] == pytest.approx([0, 0], abs=1e-9)
    assert {difference["verdict"] for difference in found.values()} == {None}


def test_a_signal_that_skips_the_hard_reports_is_warned_of_and_wins_nothing_by_it(answers, tmp_path):
    path, gold, _, _ = answers
    (tmp_path / "shy.py").write_text("def doubt(output):\n    return output.idx if output.idx % 2 else None\n")
    found = compare_signals(path, "sharp", f"{tmp_path / 'shy.py'}:doubt", gold=gold, bootstrap=20)
    assert "Only 150 of the 300 reports have it" in found["warnings"][0]
    assert found["differences"]["prr"]["verdict"] is None
    assert found["differences"]["aurc"]["verdict"] == "worse"


def test_the_command_compares_a_run_with_a_signal_that_needs_no_model(made, run):
    flags = ("--bootstrap", 20, "--by", "event_type", "--output", "c.json", "--per-report", "r.csv")
    outcome = made("compare", run.folder, "--signal", "novelty", "--signal", "own", *flags)
    found = json.loads(Path("c.json").read_text())
    for name, side in (("novelty", "first"), ("own", "second")):
        alone = score(run.folder, signal=name, by="event_type")
        assert found["differences"]["aurc"][side] == alone["aurc"] == alone["other_signals"][name]["aurc"]
        assert {group: row[side] for group, row in found["groups"].items()} == pytest.approx(
            {group: row["aurc"] for group, row in alone["groups"].items()}
        )
    assert "Differences are own minus novelty" in outcome.out
    rows = csv.DictReader(Path("r.csv").read_text(encoding="utf-8-sig").splitlines())
    assert {row["model"] for row in rows} == {"novelty", "own"}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "one run and two signals"),
        (["--signal", "own"], "one run and two signals"),
        (["other", "--signal", "own", "--signal", "margin"], "one run and two signals"),
        (["--signal", "own", "--signal", "own"], "two that differ"),
        (["--signal", "own", "--signal", "luck"], "no signal 'luck'"),
    ],
)
def test_what_is_no_pair_of_signals_is_refused(made, run, flags, words):
    made("compare", run.folder, *flags).refused(words)


def test_the_console_and_the_files_show_each_signals_interval(made, run):
    scores = score(run.folder, bootstrap=20)["other_signals"]["novelty"]
    lowest, highest = scores["intervals"]["aurc"]
    shown = made("score", run.folder, "--bootstrap", 20).out
    assert f"{scores['aurc']:.3f} ± {highest - scores['aurc']:.3f}" in shown
    made("report", run.folder, "--bootstrap", 20, "--tables", "t")
    rows = {row["Signal"]: row for row in csv.DictReader(Path("t/signals.csv").read_text().splitlines())}
    assert [float(rows["novelty"][f"AURC {end}"]) for end in ("low", "high")] == [lowest, highest]
    assert f" [{lowest:.3f}, {highest:.3f}] |" in Path("t/signals.md").read_text(encoding="utf-8")
    assert f"{{[}}{lowest:.3f}, {highest:.3f}]" in Path("t/signals.tex").read_text(encoding="utf-8")
