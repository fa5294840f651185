import shutil
from pathlib import Path

import numpy as np
import pytest

from made_dataset import InputError
from made_runs import Generation, Run, compare, load_paired, score, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.metadata import AskedSplits, RunMetadata
from made_runs.task import Task
from made_runs.writer import RunWriter, finish_run, generative_outputs
from made_training import load_model
from tests.helpers import read_lines, write_lines


@pytest.fixture(params=["logprobs", "labels only"])
def overconfident(request, release, tmp_path):
    """A synthetic generative model that is nearly sure of every code, and wrong in a third."""
    rng = np.random.default_rng(0)

    def answer(row):
        codes = [code if rng.random() < 0.67 else str(rng.choice(release.labels)) for code in row["labels"]]
        codes = list(dict.fromkeys(codes))
        if request.param == "labels only":
            return Generation(row["idx"], "", codes)
        logprobs = [-rng.exponential(0.01 if code in row["labels"] else 0.05) for code in codes]
        return Generation(row["idx"], "", codes, codes, logprobs, spans={c: (n, n + 1) for n, c in enumerate(codes)})

    reports = AskedSplits.of_release(release)
    metadata = RunMetadata.new(release, "generative", "synthetic", settings={}, seed=0, reports=reports)
    answers = {split: list(map(answer, release.table(split).to_pylist())) for split in ("validation", "test")}
    with RunWriter(tmp_path / "sure", metadata) as writer:
        run = writer.start()
        Task.of_release(release).save(run.model_folder)
        finish_run(run, generative_outputs(run, release, release.labels, answers, "auto"))
    return run


def test_calibration_gives_probabilities_and_an_expected_error_and_changes_no_prediction(overconfident, tmp_path):
    calibrated = calibrate(overconfident.folder, tmp_path / "new")
    after, paired = score(calibrated.folder), load_paired(calibrated.folder)
    assert after["macro_f1"] == score(overconfident.folder)["macro_f1"]
    assert after["score_mass"] == pytest.approx(1, abs=0.1)
    assert paired.uncertainty[1].mean() == pytest.approx(1 - after["jaccard"], abs=0.07)
    assert after["prr_stable"] > 0.2
    if differences := compare(overconfident.folder, calibrated.folder, bootstrap=50)["differences"].get("brier"):
        assert differences["interval"][1] < 0


def test_it_is_fitted_on_validation_alone_and_stored_cross_fitted(run, release, tmp_path):
    other = shutil.copytree(run.folder, tmp_path / "other")
    rows = read_lines(other / "validation.jsonl")
    write_lines(other / "validation.jsonl", [rows[0] | {"labels": release.labels}, *rows[1:]])
    write_lines(other / "test.jsonl", [row | {"predictions": []} for row in read_lines(other / "test.jsonl")])
    Run(other).update(finished=True)
    first, second = (calibrate(source, tmp_path / name) for name, source in (("a", run.folder), ("b", other)))
    before, after = (calibrated.validation(release.labels)[0] for calibrated in (first, second))
    assert (before.scores.matrix[0] == after.scores.matrix[0]).all()
    assert before.rows[0] == after.rows[0]
    assert (before.scores.matrix[-1] != after.scores.matrix[-1]).any()
    shutil.copy(run.folder / "validation.jsonl", other)
    Run(other).update(finished=True)
    third = calibrate(other, tmp_path / "c")
    assert (first.model_folder / "calibration.json").read_bytes() == (
        third.model_folder / "calibration.json"
    ).read_bytes()


def test_what_cannot_be_calibrated_is_refused(made, run, release):
    write_run("untried", release, name="m", test=list(release["test"]["labels"]))
    made("calibrate", run.folder, "--signal", "entropy").refused("every saved signal")
    made("calibrate", "untried").refused("0 validation predictions")
    made("calibrate", run.folder, "--out", run.folder, "--overwrite").refused("itself")
    assert made("calibrate", run.folder).status == 0
    assert Path("runs/baseline-calibrated/model/linear.npz").exists()
    made("calibrate", "runs/baseline-calibrated").refused("calibrated already")


def test_ones_own_signal_reaches_the_probabilities_and_the_expected_error(made, release):
    """Synthetic: a third of the reports get the codes of another, and only the user's function can tell which."""
    rng = np.random.default_rng(0)
    rows = {}
    truth = {}
    for split in ("validation", "test"):
        truth |= dict(zip(release[split]["idx"], release[split]["labels"], strict=True))
        labels = list(release[split]["labels"])
        rows[split] = [own if rng.random() < 0.67 else labels[rng.integers(len(labels))] for own in labels]
    write_run("run", release, name="m", **rows)
    Path("mine.py").write_text(
        f"def knows(output):\n    return {{c: -9 * (c in {truth}[output.idx]) for c in output.predictions}}"
    )
    made("calibrate", "run", "--out", "plain")
    made("calibrate", "run", "--out", "helped", "--signal", Path("mine.py:knows").resolve())
    plain = score("plain")
    helped = score("helped")
    assert "mine.py:knows" in helped["signals"]
    assert helped["brier"] < 0.95 * plain["brier"]
    assert helped["prr_stable"] > plain["prr_stable"] + 0.2


def test_the_code_of_a_calibrated_run_is_executed_only_on_request(made, run, release):
    Path("mine.py").write_text("open('ran', 'w').close()\ndef lowest(output):\n    return min(output.scores.values())")
    calibrated = calibrate(run.folder, "calibrated", signal="mine.py:lowest")
    # Another text than the one that this process has run already.
    calibrated.model_file("signal_0.py").write_text(Path("mine.py").read_text() + "\n")
    calibrated.update(finished=False)
    calibrated.update(finished=True)
    Path("mine.py").unlink()
    Path("ran").unlink()

    Path("in.csv").write_text("Text\nthe tip broke off\n")
    made("predict", "calibrated", "in.csv", "--text-column", "Text", "--out", "c.csv").refused("--trust-code")
    assert made("ensemble", "calibrated", run.folder, "--out", "both").status == 0
    assert made("publish", "me/m", "--run", "both", "--dry-run", "--out", "up").status == 0
    assert "trust_code=True" in Path("up/README.md").read_text(encoding="utf-8")
    with pytest.raises(InputError, match=r"signal_0\.py"):
        load_model("up")
    assert not Path("ran").exists()

    found = load_model("calibrated", trust_code=True).predict(release["test"]["text"][:5])
    stored = read_lines(calibrated.predictions_file("test"))[:5]
    assert [row.uncertainty for row in found] == pytest.approx([row["uncertainty"] for row in stored], abs=1e-3)
    assert Path("ran").exists()
