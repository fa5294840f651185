import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from made_metric import accuracy_scores, report_jaccard
from made_runs import Gold, Paired, Prediction, Predictions, compare, load_paired, score, score_paired
from made_runs.evaluation import METRICS, flat, pair
from made_runs.evaluation.intervals import Resampled
from made_runs.evaluation.metrics import values_of
from made_runs.evaluation.sample import Contributions
from made_uq_metric import uncertainty_scores
from tests.helpers import DATA, read_lines, write_lines

PARITY = DATA / "parity"


@pytest.fixture(params=["dense", "generated"])
def paired(request):
    return load_paired(PARITY / f"{request.param}.jsonl", gold=Gold.of_files(PARITY))


def intervals(paired, count, seed=0):
    return score_paired(paired, bootstrap=count, seed=seed)["intervals"]


def test_a_resample_scores_as_the_metric_modules_score_those_reports(paired):
    rows = np.random.default_rng(0).integers(160, size=160)
    drawn = Paired([paired.rows[row] for row in rows], paired.scores.take(rows), paired.gold)
    doubts = ([row.uncertainties for row in drawn.rows], [row.uncertainty for row in drawn.rows])
    expected = accuracy_scores(*drawn.sets, buckets=paired.gold.buckets)
    expected |= uncertainty_scores(*drawn.sets, drawn.scores, *doubts, buckets=paired.gold.buckets)
    metrics = [metric for metric in METRICS.values() if metric.has_interval]
    found = values_of(Contributions(paired).sample(rows), metrics)
    assert found == pytest.approx({m.key: expected[m.key] for m in metrics if expected[m.key] is not None}, abs=1e-9)


def test_intervals_are_seeded_contain_the_estimate_and_match_a_means_standard_error(paired):
    scores = flat(score_paired(paired, bootstrap=200))
    assert all(low <= scores[name] <= high for name, (low, high) in scores["intervals"].items())
    assert np.ptp(scores["intervals"]["jaccard"]) == pytest.approx(
        2 * 1.96 * stats.sem(report_jaccard(*paired.sets)), rel=0.1
    )
    assert intervals(paired, 20) == intervals(paired, 20) != intervals(paired, 20, seed=1)


def test_a_bucket_without_a_hit_does_not_get_an_interval_of_no_width(paired):
    assert intervals(paired, 20)["macro_f1_extreme_tail"] == [0, 3 / 10]


def test_intervals_cover_the_expected_macro_f1_of_a_long_tail():
    """Synthetic. `benchmarks/interval_coverage.py` runs 500 larger simulations."""
    rng, labels = np.random.default_rng(0), np.array([f"L{n}" for n in range(120)])
    shares, found = 0.5 / np.arange(1, 121) ** 1.2, []
    for _ in range(100):
        gold = rng.random((150, 120)) < shares
        guess = np.where(gold, rng.random(gold.shape) < 0.6, rng.random(gold.shape) < shares / 3)
        rows = Predictions.of((Prediction(n, labels[own].tolist()) for n, own in enumerate(guess)), labels.tolist())
        truth = Gold({n: labels[own].tolist() for n, own in enumerate(gold)}, labels.tolist(), {})
        resampled = Resampled(Contributions(pair(rows, truth)), 20, 0, [METRICS["macro_f1"]])
        found.append(resampled.scores().intervals["macro_f1"])
    low, high = np.array(found).T
    expected = np.mean((low + high) / 2)
    assert np.mean((low <= expected) & (expected <= high)) >= 0.88


def test_compare_pairs_the_reports_and_names_the_labels_that_moved(made, run, release):
    rows = read_lines(run.predictions_file("test"))
    write_lines(
        "worse.jsonl", [row | {"predictions": [code for code in row["predictions"] if code != "A24"]} for row in rows]
    )
    outcome = made("compare", run.folder, "worse.jsonl", "--bootstrap", 100, "--output", "c.json")
    found = json.loads(Path("c.json").read_text())
    jaccard = found["differences"]["jaccard"]
    assert jaccard["difference"] == pytest.approx(
        score("worse.jsonl", release.dataset)["jaccard"] - score(run.folder)["jaccard"]
    )
    assert jaccard["interval"][1] < 0
    assert [row["label"] for row in found["labels"]] == ["A24"]
    assert "A24" in outcome.out
    same = compare(run.folder, run.predictions_file("test"), bootstrap=20)["differences"]
    assert all(own["interval"] == pytest.approx([0, 0], abs=1e-9) for own in same.values())


def test_the_per_label_table(made, run, release):
    assert "95% intervals" in made("score", run.folder, "--per-label", "labels.csv", "--bootstrap", 20).out
    rows = list(csv.DictReader(Path("labels.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row["label"] for row in rows] == release.labels
    assert rows[0]["term"] == "Material Integrity Problem"
    assert np.mean([float(row["f1"]) for row in rows]) == pytest.approx(score(run.folder)["macro_f1"]["overall"])
    made("score", run.folder, "--bootstrap", 3).refused("at least 20")


def test_a_recall_of_one_does_not_get_an_interval_of_no_width():
    references = {key: ["A04", "E23"] if key < 2 else ["A04"] for key in range(30)}
    rows = [Prediction(key, codes if key % 7 < 6 else []) for key, codes in references.items()]
    gold = Gold(references, ["A04", "E23"], {"head": ["A04"], "tail": ["E23"]})
    found = intervals(pair(Predictions.of(rows, gold.labels), gold), 20)
    assert "recall_head" in found
    assert "recall_tail" not in found
