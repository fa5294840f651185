"""The uncertainty signals of a run that is made from scores."""

import math

import numpy as np
import pytest

from made_dataset import Columns, InputError
from made_runs import ScoreModel, score, write_run
from made_runs.coding.held_out import validation_held_out
from made_runs.coding.rules.row_rules import Rules
from made_runs.signals import CLASSIFIER_NAMES, classifier_signals
from made_training import code_reports
from tests.helpers import read_lines


def test_each_signal_worked_by_hand():
    scores = np.array([[0.9, 0.6, 0.2, 0.05], [0.3, 0.1, 0.0, 0.0]])
    found, empty = classifier_signals(["a", "b", "c", "d"], scores, scores > 0.5)
    entropies = [-p * math.log(p) - (1 - p) * math.log(1 - p) for p in scores[0]]
    expected = {"entropy": sum(entropies), "mean_doubt": 0.25, "expected_jaccard": 1 - 1.5 / 2.2, "margin": 0.6}
    assert {name: signal.report for name, signal in found.items()} == pytest.approx(expected)
    assert found["entropy"].labels == pytest.approx({"a": entropies[0], "b": entropies[1]})
    assert found["mean_doubt"].labels == pytest.approx({"a": 0.1, "b": 0.4})
    assert found["margin"].labels == pytest.approx({"a": 0.3, "b": 0.6})
    assert [empty[name].report for name in CLASSIFIER_NAMES[1:]] == pytest.approx([1, 1, 1.3])


@pytest.fixture(scope="module")
def scores(release):
    """Synthetic. Half of the reports get hardly any score, which is wrong, and which entropy takes for sure."""
    rng = np.random.default_rng(0)
    found = {}
    for split in ("validation", "test"):
        gold = np.array([[label in codes for label in release.labels] for codes in release[split]["labels"]])
        found[split] = gold * rng.uniform(0.7, 0.9, gold.shape) * (rng.random((len(gold), 1)) < 0.5) + 0.001
    return found


def test_the_signal_is_chosen_on_validation_and_the_papers_is_kept(release, scores, tmp_path):
    run = write_run(tmp_path / "auto", release, name="m", **scores)
    papers = write_run(tmp_path / "papers", release, name="m", signal="entropy", **scores)
    found = score(run.folder)
    assert tuple(found["signals"]) == CLASSIFIER_NAMES and found["signal"] != "entropy"
    assert found["prr_stable"] == found["signals"][found["signal"]]["prr_stable"] > 0.9
    assert score(run.folder, signal="entropy")["prr_stable"] == score(papers.folder)["prr_stable"] < 0
    other = write_run(tmp_path / "other", release, name="m", validation=scores["validation"], test=1 - scores["test"])
    assert other.metadata.signal == run.metadata.signal
    assert write_run(tmp_path / "few", release, name="m", test=scores["test"]).metadata.signal == "entropy"
    with pytest.raises(InputError, match=r"no signal 'doubt'.*mean_doubt"):
        write_run(tmp_path / "wrong", release, name="m", signal="doubt", **scores)


@pytest.mark.parametrize("signal", ["entropy", "margin"])
def test_a_sheet_and_its_review_threshold_follow_the_runs_signal(release, scores, tmp_path, signal):
    run = write_run(tmp_path / "run", release, name="m", signal=signal, **scores)
    (tmp_path / "in.csv").write_text("Text\nthe tip broke off\n")
    model = ScoreModel(run.task(), lambda texts: scores["test"][:1])
    [report] = code_reports(run, tmp_path / "in.csv", columns=Columns("Text"), model=model).reports
    stored = read_lines(run.predictions_file("test"))[0]
    assert report.answer.uncertainty == stored["uncertainty"] == stored["signals"][signal]["report"]
    held_out = validation_held_out(run, Rules(release.taxonomy, ()), None, release.labels)
    assert held_out.uncertainties.tolist() == [row.signals[signal].report for row in run.validation_rows()]
