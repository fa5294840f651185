"""Follows the researcher's guides with a tiny model, one seed and a few reports. The scripts run in this process."""

import csv
import re
import shutil
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from made_runs import Run, score
from made_training import disc_ft
from made_training.grid import running
from made_training.neural.models import tiny
from tests.helpers import ROOT
from tests.manual import assert_prints, commands, examples
from tests.openai_stand_in import serve_openai, think_and_copy

pytestmark = pytest.mark.slow

REPORTS = 20  # the fewest that a calibration or an ensemble takes


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Settings that make any fine-tuning quick."""
    model = tiny.write_model("llama", ["the tip broke off"], tmp_path_factory.mktemp("models") / "tiny")
    return {"model_name_or_path": str(model), "max_train_samples": 16, "max_length": 32, "head_init": "random"}


@pytest.fixture
def follow(made, release, cpu_run, small, capsys):
    """Runs a page's examples after `made demo`, and returns what each `made compare` printed."""
    shutil.copytree(release.dataset, "made")
    shutil.copytree(cpu_run.folder, "runs/baseline")
    fine_tuning = {key: value for key, value in small.items() if key != "head_init"} | {"num_train_epochs": 1}
    comparisons = []

    def run(words, server):
        if words[0] == "made":
            outcome = made(*words[1:], *["--bootstrap", 20] * (words[1] in ("compare", "report", "grid")))
            assert outcome.status == 0, (words, outcome.err)
            comparisons.extend([outcome.out] * (words[1] == "compare"))
            return outcome.out
        flags = {
            "made_training.disc_ft": small | fine_tuning,
            "made_training.gen_ft": fine_tuning | {"max_new_tokens": 6, "constrained": True, "num_samples": 2},
            "made_training.few_shot": {"base_url": f"{server.url}/v1", "shots": 2},
            "made_training.predict": {},
        }[words[2]] | {"max_eval_samples": REPORTS}
        import_module(words[2]).main([*words[3:], *(f"--{key}={value}" for key, value in flags.items())])
        return capsys.readouterr().out

    def page(name, edit=lambda example: example.code):
        with serve_openai(answer=think_and_copy) as server:
            for example in examples(ROOT / "docs" / name):
                if example.file_name:
                    Path(example.file_name).write_text(edit(example), encoding="utf-8")
                elif example.language == "sh":
                    assert_prints(example, "".join(run(words, server) for words in commands(example.code)))
        return comparisons

    return page


def rows_of(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_each_open_question_leads_to_tables_with_paired_intervals(follow):
    comparisons = follow("research.md")
    assert len(comparisons) == 7
    for table in comparisons:
        assert re.search(r"PRR.*\d(,| to) +[-+]?\d", table), table
    assert Run("runs/scorer").validation_scores() is not None
    assert Run("runs/student").metadata.settings["teacher"] == "baseline"
    assert Run("runs/thinker-calibrated").metadata.calibrated


def test_a_student_is_taught(follow):
    follow("distillation.md")
    assert len(list(Path("runs/teachers").glob("*/*.npz"))) == 5


def test_from_a_loss_through_a_sweep_to_figures(follow, small, monkeypatch):
    def with_small_sweep(example):
        if example.language != "yaml":
            return example.code
        grid = yaml.safe_load(example.code) | {"seeds": [0], "max_eval_samples": REPORTS}
        for entry in grid["runs"]:
            entry["settings"] = entry["settings"] | small | {"num_train_epochs": 2}
        return yaml.safe_dump(grid)

    monkeypatch.setenv("MADE_SUMMARY_SPLIT", "validation")
    monkeypatch.setattr(running, "_make", lambda cell, command: disc_ft.main(command[4:]))
    follow("own_methods.md", with_small_sweep)

    mine = Run("runs/sweep/discriminative-cpu-mine-seed0")
    assert mine.metadata.settings["loss"] == "my_loss.py:costly_misses"
    assert mine.metadata.settings["early_stopping_patience"] == 2
    assert [bool(row["Chosen"]) for row in rows_of("runs/sweep/tables/sweep.csv")].count(True) == 2
    assert float(rows_of("paper/runs.csv")[1]["Jaccard"]) == score(mine.folder)["jaccard"]
    assert Path("paper/runs.tex").exists()
    assert Path("paper/f1_by_frequency.pdf").read_bytes().startswith(b"%PDF")
    for name in ("mild.py", "my_model.py"):
        exec(Path(name).read_text(encoding="utf-8"), {})
