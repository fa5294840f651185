"""Someone else's model as a run."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.metrics import f1_score, jaccard_score

from made_dataset import Columns, InputError
from made_runs import Prediction, ScoreModel, compute_metrics, score, write_predictions, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.evaluation import flat
from made_training import code_reports, load_model
from tests.helpers import read_lines


def targets(release, split):
    return np.array([[label in codes for label in release.labels] for codes in release[split]["labels"]])


@pytest.fixture(scope="module")
def noisy(release):
    """Synthetic scores, whose best threshold is near 0.25."""
    rng = np.random.default_rng(0)
    gold = {split: targets(release, split) for split in ("validation", "test")}
    return {split: (0.3 * matrix + 0.28 * rng.random(matrix.shape) ** 6 + 0.01) for split, matrix in gold.items()}


def test_rows_to_train_on(release):
    rows = release.for_training("validation")
    assert rows.column_names == ["text", "labels"]
    assert rows.features["labels"].feature.dtype == "float32"
    assert (np.array(rows[:]["labels"]) == targets(release, "validation")).all()


def test_thresholds_are_fitted_on_validation_alone(release, noisy, tmp_path):
    run = write_run(tmp_path / "a", release, name="noisy", **noisy)
    chosen = noisy["test"] >= run.task().thresholds
    expected = jaccard_score(targets(release, "test"), chosen, average="samples")
    assert score(run.folder)["jaccard"] == pytest.approx(expected)
    assert expected > 0.9
    other = write_run(tmp_path / "b", release, name="noisy", validation=noisy["validation"], test=1 - noisy["test"])
    assert other.task().thresholds == run.task().thresholds
    assert set(write_run(tmp_path / "c", release, name="noisy", test=noisy["test"]).task().thresholds) == {0.5}


def test_every_form_of_scores_and_of_rows_gives_the_same_run(release, noisy, tmp_path):
    def written(test):
        return read_lines(write_run(tmp_path, release, name="m", test=test, overwrite=True).predictions_file("test"))

    scores = noisy["test"] * 1.5
    frame = pd.DataFrame(scores, columns=release.labels)[release.labels[::-1]]
    expected = written(scores)
    assert all(written(form) == expected for form in (scores.tolist(), frame))
    assert written(expected[::-1]) == written([Prediction(**row) for row in expected]) == expected
    codes = [row["predictions"] for row in expected]
    assert written(codes) == [{"idx": row["idx"], "predictions": row["predictions"]} for row in expected]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: scores[1:], r"`test` has the shape \(\d+, \d+\), and must have"),
        (lambda scores: scores.T, "shape"),
        (lambda scores: [scores, scores], "shape"),
        (lambda scores: np.where(np.arange(len(scores))[:, None] == 3, np.nan, scores), "NaN in row 3 .* for A04"),
        (lambda scores: scores - 1, "sigmoid"),
        (lambda scores: [["A04", "Z99"]] * len(scores), "row 0, has the label 'Z99'"),
        (lambda scores: [["A04"]], "1 rows for"),
        (lambda scores: [{"predictions": [], "scores": {"A04": float("nan")}}] * len(scores), "NaN for A04"),
        (lambda scores: [{"predictions": [], "uncertainty": np.float32("inf")}] * len(scores), "infinity"),
        (lambda scores: [Prediction(-1, [])] * len(scores), "no row for report"),
        (lambda scores: "scores.npy", "matrix of numbers"),
    ],
)
def test_what_is_wrong_is_named_before_anything_is_written(release, noisy, tmp_path, spoil, message):
    with pytest.raises(InputError, match=message):
        write_run(tmp_path / "run", release, name="m", test=spoil(noisy["test"]))
    assert not (tmp_path / "run").exists()


def test_a_trainers_metrics_are_those_of_the_score_command(release, noisy, tmp_path):
    scores = noisy["test"] * 1.55
    gold = targets(release, "test")
    found = compute_metrics(release)((logit(scores), gold.astype(np.float32)))
    expected = flat(score(write_run(tmp_path, release, name="m", test=scores).folder))
    assert {"jaccard", "prr_stable", "ece_plus", "macro_f1_head"} < set(found)
    assert found == pytest.approx({name: expected[name] for name in found}, abs=1e-5)
    assert found["macro_f1"] == pytest.approx(f1_score(gold, scores >= 0.5, average="macro", zero_division=0))


def test_numpy_numbers_are_written_as_numbers(tmp_path):
    row = Prediction(np.int64(1), [np.str_("A04")], {np.str_("A04"): np.float32(0.5)}, uncertainty=np.float64(0.25))
    write_predictions(tmp_path / "p.jsonl", [row])
    assert read_lines(tmp_path / "p.jsonl") == [
        {"idx": 1, "predictions": ["A04"], "scores": {"A04": 0.5}, "uncertainty": 0.25}
    ]


class Keyword:
    def predict(self, texts):
        return [Prediction(0, ["A04", "A0401"], {"A04": 0.9, "A0401": 0.7}) for _ in texts]


def test_a_sheet_is_coded_with_the_users_own_object(release, noisy, tmp_path):
    (tmp_path / "in.csv").write_text("Text\nthe tip broke off\n")
    run = write_run(tmp_path / "run", release, name="m", **noisy)

    def coded(run, model):
        return code_reports(run, tmp_path / "in.csv", columns=Columns("Text"), model=model).reports[0]

    report = coded(run, Keyword())
    assert [code.code for code in report.codes["A"]] == ["A0401"]
    assert report.answer.uncertainty == pytest.approx(0.2)
    model = ScoreModel(run.task(), lambda texts: noisy["test"][:1])
    calibrated = calibrate(run.folder, tmp_path / "calibrated")
    for written in (run, calibrated):
        stored = read_lines(written.predictions_file("test"))[0]
        assert coded(written, model).answer.uncertainty == pytest.approx(stored["uncertainty"], abs=1e-4)
    with pytest.raises(InputError, match="shape"):
        coded(run, ScoreModel(run.task(), lambda texts: noisy["test"]))
    with pytest.raises(InputError, match="model=my_model"):
        load_model(run.folder)
