"""Near-copies count as one draw in every interval."""

import random

import numpy as np
import pytest
from scipy import stats

from made_metric import report_jaccard
from made_runs import Gold, compare, load_paired, score
from made_runs.evaluation import METRICS
from made_runs.evaluation.groups import group_scores
from made_runs.evaluation.intervals import interval_of_mean, jackknife
from made_runs.evaluation.near_copies import Clusters
from made_runs.evaluation.sample import Contributions
from tests.helpers import DATA, read_lines, write_lines

PARITY = DATA / "parity"


def with_copies(folder, times, seed=0):
    """Writes the parity set with each report so many times, and returns its predictions and its gold side."""
    folder.mkdir(exist_ok=True)
    files = {}
    for name in ("test", "dense", "generated"):
        rows = []
        for row in read_lines(PARITY / f"{name}.jsonl"):
            text = " ".join(f"w{row['idx']}x{word}" for word in range(30))
            rows += [row | {"idx": row["idx"] * 10 + copy, "text": f"{text} lot{copy}"} for copy in range(times)]
        random.Random(seed).shuffle(rows)
        files[name] = write_lines(folder / f"{name}.jsonl", rows)
    return files["dense"], files["generated"], Gold.of_files(PARITY, files["test"])


def test_repeating_every_report_narrows_no_interval_or_difference(tmp_path):
    found = []
    for times in (1, 4):
        dense, generated, gold = with_copies(tmp_path / str(times), times)
        differences = compare(dense, generated, gold=gold, bootstrap=30)["differences"]
        found.append(score(dense, gold=gold, bootstrap=30)["intervals"] | {"gain": differences["jaccard"]["interval"]})
    for metric in ("macro_f1", "macro_f1_tail", "jaccard", "recall", "spearman", "brier", "ece_plus", "gain"):
        assert found[1][metric] == pytest.approx(found[0][metric])
    assert np.ptp(found[1]["augrc"]) == pytest.approx(np.ptp(found[0]["augrc"]), rel=0.05)


def test_no_order_of_the_rows_moves_an_interval(tmp_path):
    found = []
    for seed in (0, 1):
        dense, _, gold = with_copies(tmp_path / str(seed), 2, seed)
        found.append(score(dense, gold=gold, bootstrap=20)["intervals"])
    for metric in found[0].keys() - {"prr"}:  # the paper's PRR itself depends on the order
        assert found[1][metric] == pytest.approx(found[0][metric])


def test_a_groups_interval_is_that_of_its_distinct_reports(tmp_path):
    dense, _, gold = with_copies(tmp_path, 4)
    paired = load_paired(dense, gold=gold)
    keys = np.array([row.idx for row in paired.rows])
    groups = group_scores(Contributions(paired), {"all": np.arange(len(keys)), "few": np.argsort(keys)[:40]})
    distinct = report_jaccard(*paired.sets)[keys % 10 == 0]
    assert np.ptp(groups["all"].intervals["jaccard"]) == pytest.approx(2 * 1.96 * stats.sem(distinct))
    assert groups["few"].intervals == {}


@pytest.mark.parametrize("key", ["macro_f1", "macro_f1_tail", "ece_plus", "ece_plus_tail"])
def test_the_jackknife_is_leaving_each_cluster_out(key):
    contributions = Contributions(load_paired(PARITY / "dense.jsonl", gold=Gold.of_files(PARITY)))
    rows = np.arange(160)
    clusters = Clusters.of_names(np.random.default_rng(0).integers(30, size=160), rows)
    samples = [contributions.sample(rows[clusters.numbers != number]) for number in range(len(clusters))]
    expected = [METRICS[key].function(sample) - METRICS[key].function(contributions.sample()) for sample in samples]
    assert jackknife(contributions, clusters, METRICS)[key] == pytest.approx(expected)


def test_a_drawn_cluster_brings_all_its_reports():
    clusters = Clusters.of_names([7, 3, 7, 5, 7], keys=[30, 3, 7, 5, 20])
    assert clusters.members(np.array([2, 0, 2])).tolist() == [2, 4, 0, 1, 2, 4, 0]


def test_intervals_cover_the_expected_jaccard_despite_a_large_cluster():
    """Synthetic, with the slice's largest cluster. `benchmarks/interval_coverage.py` simulates every metric."""
    rng = np.random.default_rng(0)
    names = np.repeat(np.arange(850), [58, *[2] * 100, *[1] * 749])
    clusters = Clusters.of_names(names, np.arange(len(names)))
    found = [interval_of_mean(rng.beta(1.2, 0.8, 850)[names], clusters, lowest=0) for _ in range(500)]
    assert np.mean([lowest <= 0.6 <= highest for lowest, highest in found]) >= 0.93


def test_one_cluster_gives_no_interval_and_no_verdict(tmp_path):
    keys = range(30)
    test = write_lines(tmp_path / "test.jsonl", [{"idx": key, "text": "it broke", "labels": ["A02"]} for key in keys])
    right = write_lines(tmp_path / "right.jsonl", [{"idx": key, "predictions": ["A02"]} for key in keys])
    wrong = write_lines(tmp_path / "wrong.jsonl", [{"idx": key, "predictions": []} for key in keys])
    gold = Gold.of_files(PARITY, test)
    assert score(right, gold=gold, bootstrap=20)["intervals"] == {}
    jaccard = compare(wrong, right, gold=gold, bootstrap=20)["differences"]["jaccard"]
    assert (jaccard["difference"], jaccard["interval"], jaccard["verdict"]) == (1, None, None)


def test_a_damaged_or_unwritable_cache_changes_no_score(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))
    expected = score(run.folder)
    cached = list((tmp_path / "cache" / "likeness").iterdir())
    assert len(cached) == 2
    for path in cached:
        path.write_bytes(path.read_bytes()[:-9])
    assert score(run.folder) == expected
    monkeypatch.setenv("MADE_CACHE", str(cached[0]))
    assert score(run.folder) == expected
