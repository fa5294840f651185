"""Follows docs/research.md with a tiny model, one seed and a few reports. The scripts run in this process."""

import csv
from pathlib import Path

import pytest
import yaml

from made_runs import Run, score
from made_training import disc_ft
from made_training.grid import running
from made_training.neural.models import tiny
from tests.helpers import ROOT
from tests.manual import assert_prints, blocks, commands, examples

PAGE = [ROOT / "docs" / "research.md"]


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


@pytest.mark.slow
def test_from_a_loss_through_a_sweep_to_figures(made, release, tmp_path, monkeypatch, capsys):
    loss = examples(*PAGE)[0]
    exec(loss.code, {"__name__": "__main__"})
    assert_prints(loss, capsys.readouterr().out)
    model = tiny.write_model("llama", ["the tip broke off"], tmp_path / "tiny")
    small = {"model_name_or_path": str(model), "max_train_samples": 16, "max_length": 32, "head_init": "random"}
    Path("my_loss.py").write_text(*blocks("python", PAGE))
    grid = yaml.safe_load(*blocks("yaml", PAGE)) | {"seeds": [0], "max_eval_samples": 20}
    for entry in grid["runs"]:
        entry["settings"] = entry["settings"] | small
    Path("sweep.yaml").write_text(yaml.safe_dump(grid | {"dataset": str(release.dataset)}))
    monkeypatch.setenv("MADE_SUMMARY_SPLIT", "validation")
    monkeypatch.setattr(running, "_make", lambda cell, command: disc_ft.main(command[4:]))

    for words in (words for block in blocks("sh", PAGE) for words in commands(block)):
        if words[0] == "made":
            outcome = made(*words[1:], "--bootstrap", 20)
            assert outcome.status == 0, (words, outcome)
        else:
            flags = small | {"dataset": release.dataset, "max_eval_samples": 20}
            disc_ft.main([*words[3:], *(f"--{key}={value}" for key, value in flags.items())])

    mine = Run("runs/sweep/discriminative-cpu-mine-seed0")
    assert mine.info["settings"]["loss"] == "my_loss.py:costly_misses"
    assert mine.info["settings"]["early_stopping_patience"] == 2
    assert [bool(row["Chosen"]) for row in rows_of("runs/sweep/tables/sweep.csv")].count(True) == 2
    assert float(rows_of("paper/runs.csv")[1]["Jaccard"]) == score(mine.folder)["jaccard"]
    assert Path("paper/runs.tex").exists()
    assert Path("paper/f1_by_frequency.pdf").read_bytes().startswith(b"%PDF")
