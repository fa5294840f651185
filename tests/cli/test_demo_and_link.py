import csv
import json
import re
import runpy
import shutil
import zipfile
from pathlib import Path

import pytest
from typer.main import get_command

from made_cli.main import app
from made_core.stored import read_yaml
from made_dataset import load
from made_dataset.storage.release import releases
from tests.helpers import ROOT, contents, one_of_each_split, python, write_json

THREE_CALLS = """
import evaluate, datasets
assert datasets.load_dataset("made")["test"][0]["labels"]
sets = dict(predictions=[["A04"]], references=[["A04", "A0401"]])
assert evaluate.load("made_metric").compute(**sets)["jaccard"] == 0.5
assert evaluate.load("made_uq").compute(**sets, scores=[{"A04": 0.5}])["ece_plus"] == 0.75
import made_runs, made_metric
print(made_metric.__file__)
"""
WITHOUT_TORCH = """
import sys
from made_cli.main import main
try:
    main()
finally:
    print("HEAVY:", *(name for name in ("torch", "numpy", "datasets") if name in sys.modules))
"""


@pytest.mark.slow
def test_the_demo_scores_a_synthetic_long_tail_without_pytorch(tmp_path):
    out = python("-c", WITHOUT_TORCH, "demo", "--out", "here", cwd=tmp_path, PYTHONIOENCODING="cp1252").stdout
    assert "synthetic" in out and "Type next" in out and "torch" not in out.split("HEAVY:")[1]
    release = load(tmp_path / "here" / "made")
    assert release.buckets["tail"] and "synthetic" in (release.dataset / "README.md").read_text()
    python("-m", "made_cli", "score", "runs/baseline", "--output", "s.json", cwd=tmp_path / "here")
    scores = json.loads((tmp_path / "here" / "s.json").read_text())
    assert 0.3 < scores["macro_f1"]["overall"] < 0.95 and 0.3 < scores["jaccard"] < 0.95 and scores["synthetic"]


def test_help_lists_each_command_once_under_who_needs_it(made):
    sections = [part.splitlines() for part in made("--help").out.split("\n\n") if part.startswith("For ")]
    listed = {
        title.partition(",")[0]: [line.split()[0] for line in lines if not line.startswith("   ")]
        for title, *lines in sections
    }
    assert list(listed) == ["For everyone", "For analysts", "For researchers", "For maintainers"]
    assert listed["For analysts"] == ["predict", "review", "trends"]
    assert listed["For maintainers"][-1] == "leaderboard"
    assert sorted(name for names in listed.values() for name in names) == sorted(get_command(app).commands)


def test_help_imports_nothing_heavy():
    assert python("-c", WITHOUT_TORCH, "--help").stdout.strip().endswith("HEAVY:")


@pytest.mark.slow
def test_a_real_build_replaces_the_demo_and_never_the_reverse(made, terminology):
    assert made("demo").status == 0
    assert made("build", write_json("r.json", one_of_each_split()), "--terminology", terminology).status == 0
    assert made("baseline").status == 0
    assert [release.name for release in releases()] == ["2025q2"]
    before = contents("made"), contents("runs")
    made("demo").refused("never replaces", "--out")
    assert (contents("made"), contents("runs")) == before


def test_the_bare_names_work_in_another_folder_after_link(made, release, tmp_path):
    assert made("link", "--dataset", release.dataset).status == made("link").status == 0
    assert Path(python("-c", THREE_CALLS, cwd=tmp_path).stdout.strip()).parent == ROOT / "made_metric"


@pytest.mark.parametrize("script", ["disc_ft", "gen_ft", "few_shot", "predict"])
def test_after_link_a_script_starts_the_installed_one(made, release, script, monkeypatch):
    started = []
    assert made("link", "--dataset", release.dataset).status == 0
    monkeypatch.setattr(runpy, "run_module", lambda name, **options: started.append((name, options["run_name"])))
    runpy.run_path(f"training/{script}.py", run_name="__main__")
    assert started == [(f"made_training.{script}", "__main__")]
    assert read_yaml(Path("training/accelerate_configs/fsdp.yaml"))["distributed_type"] == "FSDP"


def test_link_leaves_a_script_of_the_users_and_does_the_rest(made, release):
    write_json("training/predict.py", "mine")
    assert "-m made_training.gen_ft" in made("link", "--dataset", release.dataset).err
    assert contents("training") == {"predict.py": b'"mine"'}
    assert load().digest == release.digest


def test_the_version_is_the_changelogs_newest(made):
    newest = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[1]
    assert made("--version").out == f"made {newest}\n"


def test_link_copies_where_symbolic_links_are_refused(made, release, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    for _ in range(2):
        assert "is a copy" in made("link", "--dataset", release.dataset).err
    assert load().digest == release.digest


@pytest.mark.parametrize("name", ["made/notes.txt", "made_uq/made_uq.py"])
def test_link_replaces_nothing_of_the_users(made, release, name):
    write_json(name, "mine")
    made("link", "--dataset", release.dataset).refused("Move it away")
    assert Path(name).read_text() == '"mine"'


def tiny_runs(folder):
    from made_training.neural.models import tiny

    model = str(tiny.write_model("llama", ["the tip broke off"], folder))
    short = {"max_train_samples": 8, "num_train_epochs": 1}
    return [
        {"paradigm": "discriminative", "recipes": "cpu", "models": model, "settings": short},
        {"paradigm": "prompting", "recipes": "cpu", "models": model, "settings": {"shortlist": 2, "max_new_tokens": 4}},
    ]


@pytest.mark.slow
def test_the_wheel_holds_everything_and_works_outside_the_checkout(tmp_path):
    junk = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "made", "runs", "tests", "build", "dumps", "*.lock"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=junk)
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    site, folder = tmp_path / "site", tmp_path / "work"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    for package in site.glob("made_*[a-z]"):
        if not package.name.endswith("info"):
            assert contents(package) == contents(source / package.name.replace("made_training", "training"))
    folder.mkdir()
    for command in ("demo", "link"):
        python("-m", "made_cli", command, cwd=folder, PYTHONPATH=str(site))
    assert Path(python("-c", THREE_CALLS, cwd=folder, PYTHONPATH=str(site)).stdout.strip()).is_relative_to(site)

    trial = ["--max_train_samples", 4, "--max_eval_samples", 2, "--num_train_epochs", 1, "--max_new_tokens", 2]
    launch = ["-m", "accelerate.commands.launch", "training/gen_ft.py", *trial]
    assert "The run is in" in python(*launch, cwd=folder, PYTHONPATH=str(site), HF_HUB_OFFLINE="1").stdout

    write_json(folder / "g.yaml", {"max_eval_samples": 4, "runs": tiny_runs(tmp_path / "tiny")})
    done = python("-m", "made_cli", "grid", "g.yaml", "--bootstrap", 0, cwd=folder, PYTHONPATH=str(site))
    assert "2 run(s) made" in done.stdout
    assert [row[0] for row in csv.reader((folder / "runs/g/tables/paradigms.csv").read_text().splitlines())] == [
        "Paradigm",
        "discriminative",
        "instruct",
    ]
