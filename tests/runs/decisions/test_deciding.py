"""`made decide`: other label sets from a run's scores."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.metrics import recall_score

from made_dataset import Columns, InputError
from made_dataset.sample import write_complaints
from made_runs import ScoreModel, load_paired, score, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.decisions.deciding import decide
from made_runs.decisions.label_sets import bucket_threshold, expected_f1_thresholds, recall_threshold
from made_training import code_reports, load_model
from tests.helpers import read_lines

AIMS = ["balanced", "macro-f1", "recall=0.9", "bucket-recall=0.8"]


def test_expected_f1_takes_the_best_of_all_subsets():
    probabilities = np.random.default_rng(0).random((8, 30)) ** 4 + 0.011
    chosen = probabilities >= expected_f1_thresholds(probabilities)
    subsets = [list(subset) for size in range(1, 9) for subset in combinations(range(8), size)]
    for column, mask in zip(probabilities.T, chosen.T, strict=True):
        best = max(subsets, key=lambda subset: 2 * column[subset].sum() / (len(subset) + column.sum()))
        assert np.flatnonzero(mask).tolist() == best


def test_the_recall_threshold_is_the_highest_that_keeps_the_promise():
    rng = np.random.default_rng(0)
    on_new_reports = []
    for _ in range(300):
        gold = rng.random((60, 6)) < 0.3
        gold[:, 0] = True
        scores = rng.normal(gold).round(2)
        threshold = recall_threshold(scores[:20], gold[:20], 0.8)
        on_new_reports.append((((scores >= threshold) & gold).sum(axis=1) / gold.sum(axis=1))[20:].mean())
    assert 0.8 <= np.mean(on_new_reports) < 0.86
    at, above = (recall_score(gold[:20], scores[:20] >= threshold + step, average="samples") for step in (0, 0.005))
    assert above * 20 / 21 < 0.8 <= at * 20 / 21 + 1e-9


@pytest.mark.parametrize("copies", [1, 3])
def test_a_buckets_threshold_is_that_of_the_exact_binomial_bound_over_reports(copies):
    scores = np.random.default_rng(0).random(50)
    found = bucket_threshold(np.tile(scores[:, None], copies), np.ones((50, copies), dtype=bool), 0.8)
    hits = next(k for k in range(51) if binomtest(k, 50, 0.8, alternative="greater").pvalue <= 0.1)
    assert found == np.sort(scores)[-hits]
    assert bucket_threshold(scores[:10, None], np.ones((10, 1), dtype=bool), 0.8) is None  # 0.8 ** 10 > 0.1


@pytest.mark.parametrize("shared", [0, 0.7, 1])
def test_a_buckets_recall_holds_nine_times_in_ten_however_alike_a_reports_labels_are(shared):
    """Synthetic: a true label's score is standard normal, so a threshold's real recall is known."""
    rng = np.random.default_rng(0)
    thresholds = []
    for _ in range(400):
        gold = rng.random((80, 8)) < rng.random((80, 1)) ** 3
        scores = shared * rng.normal(size=(80, 1)) + np.sqrt(1 - shared**2) * rng.normal(size=gold.shape)
        thresholds.append(bucket_threshold(scores, gold, 0.8))
    recalls = norm.sf(thresholds)
    assert np.mean(recalls >= 0.8) >= 0.9
    assert recalls.mean() < 0.92


def test_a_bucket_that_validation_cannot_support_is_refused_wherever_the_run_is_described(made, release, scores):
    rare = sorted(release.labels, key=lambda label: sum(label in codes for codes in release["validation"]["labels"]))
    run = write_run("run", release, name="m", **scores)
    task = run.task()
    task.buckets = {"head": rare[1:], "tail": rare[:1]}
    task.save(run.model_folder)
    run.update(finished=True)
    refusal = "no guarantee for the tail bucket: "
    assert refusal in made("decide", "run", "--for", "bucket-recall=0.8", "--out", "wide").out
    assert score("wide")["recall"] > 0.8
    made("publish", "me/m", "--run", "wide", "--dry-run", "--out", "up")
    assert refusal in Path("up/README.md").read_text(encoding="utf-8")

    write_run("blind", release, name="m", **{split: np.full_like(matrix, 0.1) for split, matrix in scores.items()})
    made("decide", "blind", "--for", "bucket-recall=0.8", "--out", "none").refused("in no bucket", "over half")
    assert not Path("none").exists()


@pytest.fixture(scope="module")
def scores(release):
    """Synthetic, and not coherent: a label often scores above its parent."""
    rng = np.random.default_rng(0)
    found = {}
    for split in ("validation", "test"):
        gold = np.array([[label in codes for label in release.labels] for codes in release[split]["labels"]])
        found[split] = 1 / (1 + np.exp(-rng.normal(4.0 * gold - 3, rng.uniform(0.5, 2, (len(gold), 1)))))
    return found


@pytest.fixture(scope="module")
def noisy(release, scores, tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("noisy") / "run", release, name="noisy", **scores)


@pytest.mark.parametrize("aim", AIMS)
def test_the_scores_stay_and_the_sets_are_closed_with_their_own_expected_error(noisy, release, tmp_path, aim):
    decided = decide(noisy.folder, tmp_path / "new", aim)
    rows = read_lines(decided.predictions_file("test"))
    for row, before in zip(rows, read_lines(noisy.predictions_file("test")), strict=True):
        assert row["scores"] == pytest.approx(before["scores"], abs=2e-7)
        for code in row["predictions"]:
            assert any(set(path) <= set(row["predictions"]) for path in release.taxonomy.paths(code))
    found = score(decided.folder)
    assert np.mean([row["uncertainty"] for row in rows]) == pytest.approx(1 - found["jaccard"], abs=0.06)
    assert found["prr_stable"] > 0.3
    if aim == "recall=0.9":
        predicted, gold = (sets.within.toarray() for sets in load_paired(decided.folder).sets)
        assert 0.87 < recall_score(gold, predicted, average="samples") < 0.95


def test_validation_is_stored_cross_fitted_and_test_has_no_part_in_it(noisy, release, scores, tmp_path):
    first = decide(noisy.folder, tmp_path / "a", "recall=0.9")
    other = write_run(tmp_path / "other", release, name="noisy", **scores | {"test": 1 - scores["test"]})
    second = decide(other.folder, tmp_path / "b", "recall=0.9")
    assert first.model_file("decision.json").read_bytes() == second.model_file("decision.json").read_bytes()
    rows = read_lines(other.predictions_file("validation"))
    changed = other.predictions_file("validation").read_text()
    before = ",".join(f'"{code}"' for code in rows[0]["labels"])
    other.predictions_file("validation").write_text(changed.replace(f'"labels":[{before}]', '"labels":["A04"]', 1))
    other.update(finished=True)
    kept = first.validation_rows()
    found = decide(other.folder, tmp_path / "c", "recall=0.9").validation_rows()
    assert found[0].labels != kept[0].labels
    assert (found[0].predictions, found[0].uncertainty) == (kept[0].predictions, kept[0].uncertainty)
    assert found[-1].uncertainty != kept[-1].uncertainty


@pytest.mark.parametrize("aim", ["macro-f1", "bucket-recall=0.8"])
def test_a_report_gets_the_stored_set_alone_or_in_any_batch(run, release, tmp_path, aim):
    decided = decide(run.folder, tmp_path / "decided", aim)
    texts = release["test"]["text"][:3]
    for written in (decided, calibrate(decided.folder, tmp_path / "calibrated")):
        model = load_model(written.folder)
        stored = read_lines(written.predictions_file("test"))[:3]
        for rows in (model.predict(texts), [model.predict([text])[0] for text in texts]):
            assert [row.predictions for row in rows] == [row["predictions"] for row in stored]
            assert [row.uncertainty for row in rows] == pytest.approx([row["uncertainty"] for row in stored], abs=1e-3)
    assert written.metadata.steps == ["decision", "calibration"]


def test_the_console_the_sheet_and_the_card_say_that_the_test_reports_were_one_batch(made, run):
    outcome = made("decide", run.folder, "--for", "macro-f1")
    assert "one batch" in outcome.out
    assert "Labels a report" in outcome.out
    assert made("publish", "me/m", "--run", "runs/baseline-macro-f1", "--dry-run", "--out", "up").status == 0
    assert "one batch" in Path("up/README.md").read_text(encoding="utf-8")
    write_complaints(Path("in.csv"), 3)
    assert "one batch" in code_reports("up", "in.csv", columns=Columns("Description")).about["Label sets"]


def test_the_users_own_model_is_decided_too(noisy, scores, tmp_path):
    decided = decide(noisy.folder, tmp_path / "wide", "recall=0.9")
    (tmp_path / "in.csv").write_text("Text\nthe tip broke off\n")
    model = ScoreModel(decided.task(), lambda texts: scores["test"][:1])
    [report] = code_reports(decided, tmp_path / "in.csv", columns=Columns("Text"), model=model).reports
    assert report.answer.labels == read_lines(decided.predictions_file("test"))[0]["predictions"]


def test_what_cannot_be_decided_is_refused_with_advice(made, noisy, release):
    for aim in ("f1", "recall=90", "recall=1", "recall=0.0", "recall=nan"):
        made("decide", noisy.folder, "--for", aim).refused(repr(aim), "recall=0.9")
    made("decide", noisy.folder, "--for", "recall=0.999").refused("needs 1,249")
    made("decide", noisy.folder, "--for", "balanced", "--out", noisy.folder, "--overwrite").refused("itself")
    write_run("codes", release, name="m", **{split: list(release[split]["labels"]) for split in ("validation", "test")})
    made("decide", "codes", "--for", "balanced").refused("made calibrate codes")
    decided = decide(calibrate("codes", "calibrated").folder, "decided")
    assert score(decided.folder)["jaccard"] > 0.95
    with pytest.raises(InputError, match="decided already"):
        decide("decided", "again", "macro-f1")
