"""What is shown beside the paper's metrics, and which of them may name a winner."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_score, recall_score

from made_runs import Gold, compare, load_paired, score, score_table, write_run
from made_runs.evaluation import METRICS, flat
from made_uq_metric import augrc, aurc, prr_stable
from tests.helpers import DATA, read_lines, write_lines

PARITY = DATA / "parity"


def table(name):
    return list(csv.DictReader(Path(f"t/{name}.csv").read_text().splitlines()))


def line(text, start):
    return next(row for row in text.splitlines() if row.startswith(start))


def test_the_areas_under_both_risk_curves():
    uncertainty = [0.1, 0.2, 0.2, np.nan]
    quality = [1, 1, 0, 0.5]
    errors = np.array([0, 0.5, 1, 1.5])  # of the 1 to 4 surest, where the tie is shared
    assert aurc(uncertainty, quality) == pytest.approx(np.mean(errors / [1, 2, 3, 4]))
    assert augrc(uncertainty, quality) == pytest.approx(np.mean(errors / 4))


def test_each_buckets_figures_follow_their_definitions():
    gold = Gold.of_files(PARITY)
    found = flat(score(PARITY / "dense.jsonl", gold=gold))
    rows = read_lines(PARITY / "dense.jsonl")
    for ending, codes in {"": gold.labels, "_head": gold.buckets["head"], "_tail": gold.buckets["tail"]}.items():
        true = np.array([[code in gold.references[row["idx"]] for code in codes] for row in rows])
        predicted = np.array([[code in row["predictions"] for code in codes] for row in rows])
        scores = np.array([[row["scores"][code] for code in codes] for row in rows])
        bins = np.minimum(scores * 15, 14).astype(int)
        binned = sum(abs((scores - true)[bins == number].sum()) for number in range(15))
        assert found[f"recall{ending}"] == pytest.approx(recall_score(true, predicted, average="micro"))
        assert found[f"precision{ending}"] == pytest.approx(precision_score(true, predicted, average="micro"))
        assert found[f"calibration_error{ending}"] == pytest.approx(binned / true.sum())
        assert found[f"relative_brier{ending}"] == pytest.approx(((scores - true) ** 2).sum() / true.sum())


def test_a_ceiling_is_the_score_of_the_true_labels_and_is_shown(made):
    truth = [{"idx": row["idx"], "predictions": row["labels"]} for row in read_lines(PARITY / "test.jsonl")]
    gold = Gold.of_files(PARITY)
    perfect = flat(score(write_lines("truth.jsonl", truth), gold=gold))
    ceilings = score(PARITY / "dense.jsonl", gold=gold)["ceilings"]
    assert ceilings == pytest.approx({name: perfect[name] for name in ceilings})
    shown = made("score", PARITY / "dense.jsonl", "--data-dir", PARITY).out
    assert ceilings["macro_f1_extreme_tail"] < 1
    assert line(shown, "  extreme tail").endswith(f"{ceilings['macro_f1_extreme_tail']:.3f}")


def test_every_figure_with_an_interval_has_a_row_in_the_table_of_metrics():
    scores = flat(score(PARITY / "dense.jsonl", gold=Gold.of_files(PARITY), bootstrap=20))
    assert set(scores["intervals"]) <= set(METRICS) <= set(scores)


@pytest.fixture(scope="module")
def honest(tmp_path_factory):
    """Synthetic: a calibrated model's rows, its file and the gold side."""
    rng = np.random.default_rng(0)
    labels = np.array([f"L{number}" for number in range(20)])
    chances = 1 / (1 + np.exp(-rng.normal(np.repeat([0, -2, -2, -6], 5), 2.5, (400, 20))))
    references = {key: labels[row].tolist() for key, row in enumerate(rng.random(chances.shape) < chances)}
    rows = [
        {"idx": key, "predictions": labels[row > 0.5].tolist(), "scores": dict(zip(labels, row.tolist(), strict=True))}
        for key, row in enumerate(chances)
    ]
    for row, own in zip(rows, chances, strict=True):
        row["uncertainty"] = np.minimum(own, 1 - own).sum() / max(own.sum(), 1)
    gold = Gold(references, labels.tolist(), {"head": labels[:15].tolist(), "tail": labels[15:].tolist()})
    return rows, write_lines(tmp_path_factory.mktemp("honest") / "honest.jsonl", rows), gold


def blanked(row):
    return row | {"predictions": []} if row["uncertainty"] > 0.4 else row


def inflated(row):
    tail = list(row["scores"].items())[15:]
    return row | {"scores": row["scores"] | {code: 1 for code, score in tail if score > 0.04}}


def omitted(row):
    doubts = {code: 1 - row["scores"][code] for code in row["predictions"]}
    extremes = {code: doubt for code, doubt in doubts.items() if not 0.05 < doubt < 0.35}
    return row | {"uncertainties": extremes | {"other": 0}}


@pytest.mark.parametrize(
    ("edit", "flattered"), [(blanked, "prr_stable"), (inflated, "ece_plus"), (omitted, "spearman")]
)
def test_a_degraded_model_leads_on_a_papers_metric_and_wins_no_verdict(honest, tmp_path, edit, flattered):
    rows, path, gold = honest
    degraded = write_lines(tmp_path / "degraded.jsonl", map(edit, rows))
    differences = compare(path, degraded, gold=gold, bootstrap=50)["differences"]
    lowest, highest = differences[flattered]["interval"]
    assert highest < 0 if METRICS[flattered].lower_is_better else lowest > 0
    assert "better" not in {found["verdict"] for found in differences.values()}


def test_the_better_model_wins_in_either_place(honest, tmp_path):
    rows, path, gold = honest
    degraded = write_lines(tmp_path / "degraded.jsonl", map(blanked, rows))
    for first, second, verdict in ((path, degraded, "worse"), (degraded, path, "better")):
        differences = compare(first, second, gold=gold, bootstrap=30)["differences"]
        assert [differences[metric]["verdict"] for metric in ("jaccard", "aurc", "augrc")] == [verdict] * 3


def test_guessing_every_tail_label_is_a_trade_off(honest, tmp_path):
    rows, _, gold = honest
    tail = gold.buckets["tail"]
    timid = [row | {"predictions": [code for code in row["predictions"] if code not in tail]} for row in rows]
    bold = [row | {"predictions": row["predictions"] + tail} for row in timid]
    files = [write_lines(tmp_path / name, own) for name, own in (("timid", timid), ("bold", bold))]
    assert compare(*files, gold=gold, bootstrap=50)["differences"]["macro_f1_tail"]["verdict"] == "trade-off"


def test_inflating_one_bucket_is_warned_of(honest, tmp_path):
    rows, path, gold = honest
    assert score(path, gold=gold)["warnings"] == []
    [warning] = score(write_lines(tmp_path / "p.jsonl", map(inflated, rows)), gold=gold)["warnings"]
    assert "tail bucket" in warning


def test_a_model_that_chose_its_reports_gets_no_verdict(honest, tmp_path):
    rows, _, gold = honest
    worse = write_lines(tmp_path / "worse.jsonl", map(blanked, rows))
    some = write_lines(tmp_path / "some.jsonl", rows[:300])
    comparison = compare(worse, some, gold=gold, bootstrap=30, skip_missing=True)
    assert comparison["differences"]["jaccard"]["interval"][0] > 0
    assert comparison["differences"]["jaccard"]["verdict"] is None
    assert "no verdict" in comparison["warnings"][-1]


def test_novelty_in_all_three_commands_and_as_a_signal(made, run, release):
    train, test = (release.table(split, ["text"])["text"].to_pylist() for split in ("train", "test"))
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit(train)
    cosines = (vectorizer.transform(test) @ vectorizer.transform(train).T).toarray().max(axis=1)
    paired = load_paired(run.folder)
    assert paired.likeness == pytest.approx(cosines, abs=0.005)

    scores = score(run.folder, by="novelty")
    middle = (paired.likeness >= 0.5) & (paired.likeness < 0.8)
    assert scores["groups"]["0.5 to 0.8"]["jaccard"] == pytest.approx(paired.quality[middle].mean())
    counts = [len(row.predictions) for row in paired.rows]
    assert {name: scores["other_signals"][name]["prr_stable"] for name in ("novelty", "label_count")} == pytest.approx(
        {"novelty": prr_stable(-paired.likeness, paired.quality), "label_count": prr_stable(counts, paired.quality)}
    )

    assert "0.5 to 0.8" in made("score", run.folder, "--by", "novelty").out
    assert "0.5 to 0.8" in made("compare", run.folder, run.folder, "--by", "novelty", "--bootstrap", 20).out
    made("report", run.folder, "--by", "novelty", "--bootstrap", 0, "--tables", "t")
    assert [row["Likeness to training"] for row in table("groups")] == list(scores["groups"])
    assert [row["Signal"] for row in table("signals")][-2:] == ["novelty", "label_count"]
    head = next(row for row in table("buckets") if row["Bucket"] == "Head")
    assert float(head["Recall"]) == scores["recall_head"]
    assert float(head["Ceiling"]) == scores["ceilings"]["macro_f1_head"]
    made("score", PARITY / "dense.jsonl", "--data-dir", PARITY, "--by", "novelty").refused("--dataset")


def test_an_unnamed_uncertainty_has_a_row_of_its_own(honest):
    _, path, gold = honest
    scores = score(path, gold=gold)
    shown = score_table({"honest": scores})
    assert line(shown, "own (used above)").split()[3] == f"{scores['prr']:.3f}"
    assert line(shown, "label_count (no model)")


def test_a_saved_result_is_shown_as_the_command_shows_it(made, run):
    shown = made("score", run.folder, "--by", "quarter", "--bootstrap", 20, "--output", "s.json").out
    saved = json.loads(Path("s.json").read_text())
    assert score_table({run.folder.name: saved}, every_metric=True) + "\n" == shown
    assert "Jaccard" in score_table({"old": json.loads((DATA / "stored" / "v1" / "scores.json").read_text())})


def test_buckets_of_ones_own_are_scored_like_the_papers(honest):
    _, path, gold = honest
    renamed = Gold(gold.references, gold.labels, {"common": gold.buckets["head"]})
    expected = flat(score(path, gold=gold, bootstrap=20))
    found = flat(score(path, gold=renamed, bootstrap=20))
    for metric in ("macro_f1", "recall", "ece_plus", "relative_brier"):
        assert found[f"{metric}_common"] == pytest.approx(expected[f"{metric}_head"])
        assert found["intervals"][f"{metric}_common"] == pytest.approx(expected["intervals"][f"{metric}_head"])


def test_a_report_without_the_named_signal_counts_as_without_in_every_metric(release, tmp_path):
    """As version 0.1.0 stored a verbalized run: with the tokens' probabilities as its scores."""
    rows = []
    for number, report in enumerate(release.table("test", ["idx", "labels"]).to_pylist()):
        codes = report["labels"] if number % 3 else release.labels[:1]
        doubt = 0.25 if number % 3 else 0.75
        stated = {"verbalized": {"report": doubt, "labels": dict.fromkeys(codes, doubt)}} if number % 2 else {}
        scores = dict.fromkeys(codes, 0.999)
        rows.append({"idx": report["idx"], "predictions": codes, "scores": scores, "signals": stated})
    run = write_run(tmp_path / "run", release, name="stated", test=rows)
    asked_for = score(run.folder, signal="verbalized")
    run.update(signal="verbalized")

    for row in rows:
        doubts = row.pop("signals").get("verbalized", {}).get("labels", {})
        row["scores"] = {code: 1 - doubt for code, doubt in doubts.items()}
    expected = flat(score(write_lines(tmp_path / "only-stated.jsonl", rows), release.dataset))
    assert expected["prr_n_samples"] == len(rows) // 2
    for found in (flat(asked_for), flat(score(run.folder))):
        assert {key: found[key] for key in METRICS} == pytest.approx({key: expected[key] for key in METRICS})


def test_deciding_for_a_recall_shows_what_each_bucket_gets(made, run):
    shown = made("decide", run.folder, "--for", "recall=0.9", "--out", "wide").out
    scores = score("wide", split="validation")
    assert line(shown, "Recall, medium").endswith(f"{scores['recall_medium']:.3f}")
    assert line(shown, "Macro-F1, medium").endswith(f"{scores['ceilings']['macro_f1_medium']:.3f}")


def test_tables_call_a_run_by_the_name_that_its_author_gave(made, release):
    for seed in (0, 1):
        write_run(f"run{seed}", release, name="my-knn", seed=seed, test=[[]] * release.size("test"))
    assert "my-knn" in made("score", "run0").out
    assert compare("run0", "run1", bootstrap=20)["names"] == ["my-knn-seed0", "my-knn-seed1"]


def test_failed_answers_are_told_beside_the_scores(made, release):
    run = write_run("run", release, name="mute", test=[[]] * release.size("test"))
    run.update(answers={"cut_off": release.size("test"), "no_code": 0})
    assert "(100.0%) were cut off" in made("score", "run").out
    assert "(100.0%) were cut off" in made("compare", "run", "run", "--bootstrap", 20).out
