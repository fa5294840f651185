"""The uncertainty signals, each against a computation that shares no code with it, and a researcher's own."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from made_dataset import Columns, InputError
from made_runs import Generation, Prediction, ScoreModel, read_predictions, score, write_run
from made_runs.generations import read_generation_file, write_generation_file
from made_runs.predictions import Signal
from made_runs.signals import CLASSIFIER_NAMES, SIGNALS, SignalRow, add_own_signal, signals_of, signals_of_scores
from made_training import code_reports
from made_uq_metric.signals import mutual_information
from tests.helpers import DATA, read_lines, write_lines


def test_a_classifiers_signals_worked_by_hand():
    scores = np.array([[0.9, 0.6, 0.2, 0.05], [0.3, 0.1, 0.0, 0.0]])
    found = signals_of_scores(Prediction(1, ["a", "b"]), list("abcd"), scores[0])
    empty = signals_of_scores(Prediction(2, []), list("abcd"), scores[1])
    entropies = [-p * math.log(p) - (1 - p) * math.log(1 - p) for p in scores[0]]
    expected = {"entropy": sum(entropies), "mean_doubt": 0.25, "expected_jaccard": 1 - 1.5 / 2.2, "margin": 0.6}
    assert {name: signal.report for name, signal in found.items()} == pytest.approx(expected)
    assert found["entropy"].labels == pytest.approx({"a": entropies[0], "b": entropies[1]})
    assert found["mean_doubt"].labels == pytest.approx({"a": 0.1, "b": 0.4})
    assert found["margin"].labels == pytest.approx({"a": 0.3, "b": 0.6})
    assert [empty[name].report for name in CLASSIFIER_NAMES[1:]] == pytest.approx([1, 1, 1.3])


def sampled(samples, probabilities):
    logprobs = [[math.log(p) for p in of_tokens] for of_tokens in probabilities]
    return signals_of(Generation(1, "", ["a", "b"], samples=samples, sample_logprobs=logprobs))


def test_the_sampled_signals_worked_by_hand():
    """The first two samples are one set in two orders. The last has no log-probabilities, and does not count."""
    found = sampled([["a", "b"], ["b", "a"], ["a"], ["c"]], [[0.8, 0.2], [0.1, 0.9], [0.3], []])
    assert found["sequence_entropy"].report == pytest.approx(-math.log(0.16 * 0.09 * 0.3) / 3)
    assert found["normalized_sequence_entropy"].report == pytest.approx(-math.log(0.4 * 0.3 * 0.3) / 3)
    assert found["semantic_entropy"].report == pytest.approx(stats.entropy([0.4 + 0.3, 0.3]))
    assert found["semantic_entropy"].labels == pytest.approx({"a": 0, "b": 0.3})


def test_sequence_entropy_approaches_the_true_entropy_of_a_known_model():
    of_token = {"a": 0.7, "b": 0.2, "c": 0.1}
    exact = stats.entropy([math.prod(of_token[token] for token in answer) for answer in product(of_token, repeat=3)])
    answers = np.random.default_rng(0).choice(list(of_token), (300, 3), p=list(of_token.values())).tolist()
    found = sampled(answers, [[of_token[token] for token in answer] for answer in answers])
    assert found["sequence_entropy"].report == pytest.approx(exact, rel=0.06)


def test_equally_likely_samples_give_the_entropy_of_the_counts_of_their_sets():
    samples = [["a"], ["a"], ["a", "b"], [], ["b", "a"]]
    found = sampled(samples, [[1e-300] * 9] * 5)
    expected = stats.entropy(list(Counter(map(frozenset, samples)).values()))
    assert found["semantic_entropy"].report == pytest.approx(expected)
    assert sampled([["a"]] * 3, [[0.1], [0.2], [0.7]])["semantic_entropy"].report == 0


def test_mutual_information_is_that_between_the_sample_and_the_label():
    hundredths = np.random.default_rng(0).integers(0, 101, (5, 2, 3))
    for (report, label), found in np.ndenumerate(mutual_information(hundredths / 100)):
        present = hundredths[:, report, label]
        joint = np.column_stack([present, 100 - present])
        assert found == pytest.approx(mutual_info_score(None, None, contingency=joint))


def test_generations_of_each_format_open_and_a_later_one_is_refused(tmp_path):
    first = next(read_generation_file(DATA / "stored" / "v1" / "prompted" / "generations" / "test.jsonl"))
    assert (first.reasoning, first.reasoning_tokens, first.sample_logprobs) == ("", None, [])
    assert "sequence_entropy" not in signals_of(first)
    write_generation_file(tmp_path / "again.jsonl", [first])
    assert list(read_generation_file(tmp_path / "again.jsonl")) == [first]
    later = write_lines(tmp_path / "later.jsonl", [{"format_version": 3, "idx": 1}])
    with pytest.raises(InputError, match="Upgrade MADE"):
        list(read_generation_file(later))


OWN_SIGNALS = """
def doubt(output):
    return {code: 1 - output.scores[code] for code in output.predictions}

def tokens(output):
    return len(output.tokens)

def broken(output):
    return 1 / 0

def endless(output):
    return float("inf")
"""


@pytest.fixture
def with_own(tmp_path):
    (tmp_path / "mine.py").write_text(f"{OWN_SIGNALS}# {tmp_path}")  # a process runs one text only once

    def of(run, function, generations=()):
        file = DATA / "stored" / "v1" / run / "test.jsonl"
        labels = sorted({code for row in read_lines(file) for code in row.get("scores", ())})
        predictions = read_predictions(file, labels)
        add_own_signal(predictions, f"{tmp_path / 'mine.py'}:{function}", generations)
        return [list(row.signals.values())[-1] for row in predictions.rows], read_lines(file)

    return of


@pytest.mark.parametrize("run", ["baseline", "stack", "discriminative", "prompted"])
def test_one_function_of_ones_own_serves_every_paradigm(with_own, run):
    for signal, row in zip(*with_own(run, "doubt"), strict=True):
        assert signal.labels == pytest.approx({code: 1 - row["scores"][code] for code in row["predictions"]}, abs=1e-6)


def test_ones_own_signal_gets_the_generation(with_own):
    generations = list(read_generation_file(DATA / "stored" / "v1" / "prompted" / "generations" / "test.jsonl"))
    found, _ = with_own("prompted", "tokens", generations)
    assert [signal.report for signal in found] == [len(generation.tokens) for generation in generations]


@pytest.mark.parametrize(
    ("function", "message"), [("broken", "line 9: ZeroDivisionError"), ("endless", "infinity"), ("other", "no other")]
)
def test_a_mistake_in_ones_own_signal_is_named(with_own, function, message):
    with pytest.raises(InputError, match=message):
        with_own("baseline", function)


@pytest.fixture(scope="module")
def scores(release):
    """Synthetic. Half of the reports get hardly any score, which is wrong, and which entropy takes for sure."""
    rng = np.random.default_rng(0)
    found = {}
    for split in ("validation", "test"):
        gold = np.array([[label in codes for label in release.labels] for codes in release[split]["labels"]])
        found[split] = gold * rng.uniform(0.7, 0.9, gold.shape) * (rng.random((len(gold), 1)) < 0.5) + 0.001
    return found


def test_a_new_signal_is_one_function_and_one_row(release, scores, tmp_path, monkeypatch):
    def top(output):
        return Signal(-max(output.scores.values()))

    monkeypatch.setitem(SIGNALS, "top", SignalRow("scores", top, "The highest score."))
    found = score(write_run(tmp_path, release, name="m", **scores).folder)
    assert found["signals"]["top"]["prr_stable"] > 0.9


def test_the_signal_is_chosen_on_validation_and_the_papers_is_kept(release, scores, tmp_path):
    run = write_run(tmp_path / "auto", release, name="m", **scores)
    papers = write_run(tmp_path / "papers", release, name="m", signal="entropy", **scores)
    found = score(run.folder)
    assert tuple(found["signals"]) == CLASSIFIER_NAMES
    assert found["signal"] != "entropy"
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
    sheet = code_reports(run, tmp_path / "in.csv", columns=Columns("Text"), model=model, review_rate=0.5)
    stored = read_lines(run.predictions_file("test"))[0]
    assert sheet.reports[0].answer.uncertainty == stored["uncertainty"] == stored["signals"][signal]["report"]
    assert sheet.threshold.value in [row.signals[signal].report for row in run.validation_rows()]
