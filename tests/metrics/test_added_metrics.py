import json
import random
from pathlib import Path

import evaluate
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics

from made_dataset import read_terminology
from made_metric import accuracy_scores
from made_runs import Gold, score
from made_runs.evaluation import METRICS, flat
from made_uq_metric import aurc, uncertainty_scores
from tests.helpers import DATA, ROOT, read_lines, write_lines

PARITY = DATA / "parity"
LABELS = ["A04", "A0401", "A040101", "E01", "E0116"]


@given(arrays(bool, (2, 9, 5)))
def test_f1s_agree_with_scikit_learn(both):
    found, each = accuracy_scores(*both, LABELS), metrics.f1_score(both[1], both[0], average=None, zero_division=0)
    assert found["micro_f1"] == pytest.approx(metrics.f1_score(both[1], both[0], average="micro", zero_division=0))
    groups = {"level_1": [0, 3], "level_2": [1, 4], "level_3": [2], "annex_a": [0, 1, 2], "annex_e": [3, 4]}
    assert [found[f"macro_f1_{name}"] for name in groups] == pytest.approx(
        [each[own].mean() for own in groups.values()]
    )


@given(arrays(bool, (7, 5)), arrays(float, (7, 5), elements=st.sampled_from([0, 0.01, 0.05, 0.31, 0.32, 0.9, 1])))
def test_brier_and_the_binned_error_agree_with_plain_sums(gold, scores):
    found = uncertainty_scores(scores > 0.5, gold, scores, labels=LABELS, buckets={"head": LABELS[:1]})
    assert found["brier"] == pytest.approx(
        metrics.brier_score_loss(gold.ravel(), scores.ravel(), pos_label=True), abs=1e-12
    )
    gaps = np.histogram(scores, bins=15, range=(0, 1), weights=scores - gold)[0]
    assert found["ece"] == pytest.approx(np.abs(gaps).sum() / gold.size, abs=1e-12)
    assert found["ece_plus_head"] == (pytest.approx(1 - scores[gold[:, 0], 0].mean()) if gold[:, 0].any() else None)


def test_a_report_without_scores_counts_in_brier_as_sure():
    found = uncertainty_scores([["a"], ["a"]], [["a"], ["b"]], [{"a": 0.5}, None], labels=["a", "b"])
    assert found["brier"] == (0.25 + 0 + 1 + 1) / 4
    assert len(found["warnings"]) == 3


def test_the_area_under_the_risk_coverage_curve():
    assert aurc(np.array([0.1, np.nan, 0.2]), np.array([1, 0, 0.5])) == pytest.approx((0 + 0.25 + 0.5) / 3)


def test_shares_of_predictions_that_break_the_hierarchy_or_are_no_code(terminology):
    paths = {code: term.paths for code, term in read_terminology(terminology).items()}
    # E0116 has one whole path, which is enough; A040101 lacks its parent; E1020 is a code, but not a label.
    predictions = [["E01", "E0116", "E1020"], ["A04", "A040101", "A040101", "junk"]]
    found = accuracy_scores(predictions, [[], []], [*LABELS, "E23", "E2330"], paths=paths)
    shares = [found[f"share_{name}"] for name in ("breaking_hierarchy", "not_a_code", "outside_vocabulary")]
    assert shares == [1 / 6, 1 / 6, 2 / 6]


@pytest.mark.parametrize("name", ["dense", "generated", "gaps"])
def test_no_row_order_moves_the_added_metrics_even_with_ties(tmp_path, name):
    rows = [row | {"uncertainty": row["idx"] % 3} for row in read_lines(PARITY / f"{name}.jsonl")]
    gold, found = read_lines(PARITY / "test.jsonl"), []
    for seed in range(3):
        files = [
            write_lines(tmp_path / n, random.Random(seed).sample(own, len(own)))
            for n, own in (("p", rows), ("g", gold))
        ]
        found.append(flat(score(files[0], gold=Gold.of_files(PARITY, files[1]))))
    assert len({own["prr"] for own in found}) == 3
    for key in METRICS.keys() - {"prr"}:
        assert [own[key] for own in found] == pytest.approx([found[0][key]] * 3, abs=1e-12)


def test_all_ones_earn_a_perfect_ece_plus_and_are_exposed(made):
    rows = [row | {"scores": dict.fromkeys(row["scores"], 1)} for row in read_lines(PARITY / "dense.jsonl")]
    outcome = made("score", write_lines("ones.jsonl", rows), "--data-dir", PARITY, "--output", "s.json")
    scores = json.loads(Path("s.json").read_text())
    assert scores["ece_plus"] == 0
    assert scores["brier"] > 0.9
    assert "flatters ECE+" in outcome.out
    with pytest.warns(UserWarning, match="flatters ECE"):
        evaluate.load(str(ROOT / "made_uq")).compute(predictions=[[1, 0]], references=[[1, 0]], scores=[[1.0, 1.0]])


def test_the_fast_path_for_dense_rows_reads_and_refuses_as_the_plain_one(made):
    rows = [row | {"scores": dict(reversed(row["scores"].items()))} for row in read_lines(PARITY / "dense.jsonl")]
    rows[9]["scores"]["A99"], rows[12]["scores"] = 0.5, {"A01": 0.2}
    shuffled = [
        row | {"scores": dict(random.Random(n).sample(list(row["scores"].items()), len(row["scores"])))}
        for n, row in enumerate(rows)
    ]
    gold = Gold.of_files(PARITY)
    assert score(write_lines("fast.jsonl", rows), gold=gold) == score(write_lines("plain.jsonl", shuffled), gold=gold)
    rows[20]["scores"]["A03"] = 1.25
    made("score", write_lines("bad.jsonl", rows), "--data-dir", PARITY).refused("line 21", "A03 is 1.25")
