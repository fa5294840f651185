import csv
import random
from pathlib import Path

import numpy as np
import pytest
import yaml

from made_dataset import InputError, build, load
from made_runs import Run, score, write_run
from made_training.grid import read_grid, run_grid, running
from made_training.models import load_model
from tests.helpers import read_lines, write_lines

SWEEP = {"paradigm": "baseline", "sweep": {"model": ["linear", "stack"]}, "choose_by": "jaccard"}


def write_grid(dataset, *runs, **settings):
    Path("g.yaml").write_text(yaml.safe_dump({"dataset": str(dataset), "runs": list(runs), **settings}))
    return "g.yaml"


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_the_choice_is_the_same_when_the_test_labels_are_noise(made, release, monkeypatch):
    """On the noise, `linear` is perfect; on validation, `stack` is better on average but not in its first seed."""
    made("export", "--dataset", release.dataset, "--out", "files")
    build("files", "clean")
    rng = random.Random(0)
    noise = [row | {"labels": rng.sample(release.labels, 3)} for row in read_lines("files/test.jsonl")]
    for row in noise:
        row.pop("label_ids", None)
    write_lines("files/test.jsonl", noise)
    build("files", "noisy")
    share_right = {("linear", 0): 0.6, ("linear", 1): 0.5, ("stack", 0): 0.4, ("stack", 1): 0.9}

    def make(cell, command):
        data = load(command[command.index("--dataset") + 1])
        model = cell.flags["model"]
        gold = data.table("validation")["labels"].to_pylist()
        validation = [codes if n < share_right[model, cell.seed] * len(gold) else [] for n, codes in enumerate(gold)]
        test = load("noisy" if model == "linear" else "clean").table("test")["labels"].to_pylist()
        write_run(cell.folder, data, name=model, seed=cell.seed, validation=validation, test=test)

    monkeypatch.setattr(running, "_make", make)
    monkeypatch.setattr("made_runs.reporting.write_report", lambda sources, out, *others, **options: out)  # slow
    for name in ("clean", "noisy"):
        outcome = run_grid(read_grid(write_grid(name, SWEEP, seeds=[0, 1]), out=f"runs/{name}"), bootstrap=0)
        assert outcome.chosen == {"baseline": {"model": "stack"}}
        assert [row["Run"] for row in table(f"runs/{name}/tables/runs.csv")] == ["baseline-seed0", "baseline-seed1"]
    assert table("runs/clean/tables/sweep.csv") == table("runs/noisy/tables/sweep.csv")
    assert [float(row["Jaccard"]) for row in table("runs/noisy/tables/sweep.csv")] == pytest.approx(
        [0.55, 0.65], abs=0.02
    )
    assert score("runs/noisy/candidates/baseline-model-linear-seed0")["jaccard"] == 1
    assert score("runs/noisy/baseline-seed0")["jaccard"] < 0.3

    # With its first seed alone, the other wins, and takes the place of the earlier choice.
    outcome = run_grid(read_grid(write_grid("noisy", SWEEP), out="runs/noisy"), bootstrap=0)
    assert not outcome.failed
    assert Run("runs/noisy/baseline-seed0").metadata.model == "linear"


@pytest.mark.slow
def test_no_candidate_prints_a_test_score_and_the_chosen_copy_is_a_whole_run(release, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    grid = read_grid(write_grid(release.dataset, SWEEP | {"choose_by": "brier"}))
    assert all(line.startswith("MADE_SUMMARY_SPLIT=validation made ") for line in running.commands(grid))
    outcome = run_grid(grid, bootstrap=0)
    printed = "".join(capfd.readouterr())
    assert printed.count("Validation reports") == 2
    assert "Test reports" not in printed
    best = grid.cells[np.argmin([score(cell.folder, split="validation")["brier"] for cell in grid.cells])]
    assert outcome.chosen == {"baseline": best.swept}
    [one] = load_model("runs/g/baseline-seed0").predict(release.table("test")["text"].to_pylist()[:1])
    assert one.predictions == read_lines(best.folder / "test.jsonl")[0]["predictions"]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([SWEEP | {"choose_by": "luck"}], "no metric 'luck'"),
        ([SWEEP | {"sweep": {}}], "nothing to choose from"),
        ([SWEEP | {"sweep": {"seed": [1, 2]}}], "the grid's to set"),
        ([SWEEP | {"sweep": {"model": ["linear", "forest"]}}], "no model 'forest'"),
        ([SWEEP | {"sweep": {"max_eval_samples": [5, 9]}}], "the same reports"),
        ([SWEEP | {"settings": {"max_validation_samples": 0}}], "chooses on validation"),
        ([SWEEP, SWEEP | {"seeds": [1]}], "its own `name`"),
    ],
)
def test_a_sweep_that_cannot_choose_is_refused_before_anything_runs(made, entries, cause):
    with pytest.raises(InputError, match=cause):
        read_grid(write_grid("made", *entries))
