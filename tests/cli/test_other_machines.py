"""Machines unlike the developer's. Each is imitated by a `sitecustomize`, which reaches every worker too."""

import shlex
from pathlib import Path

import pytest

from made_cli.main import app
from made_dataset import load
from tests.helpers import DATA, ROOT, as_csv, python, read_lines

LIKE_WINDOWS = """
import multiprocessing, os, sys

def refuse(*_, **__):
    raise PermissionError(1, "A required privilege is not held by the client")

os.symlink = os.link = os.fork = refuse
del os.sched_getaffinity
multiprocessing.set_start_method("spawn", force=True)
"""
WITHOUT_EXTRAS = """
import importlib.machinery, sys

class Without(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        hidden = "torch transformers accelerate peft trl openai sentence_transformers bitsandbytes".split()
        return None if name in hidden else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = Without
"""


def machine(folder, code, **environment):
    (folder / "site").mkdir()
    (folder / "site" / "sitecustomize.py").write_text(code)
    return lambda *words, status=0: python(
        *words, cwd=folder, status=status, PYTHONPATH=str(folder / "site"), **environment
    )


@pytest.mark.slow
def test_without_links_or_forks_and_with_a_cp1252_console(tmp_path, sample):
    # Any file that is opened without an encoding would be read as ASCII.
    narrow = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    run = machine(tmp_path, LIKE_WINDOWS + WITHOUT_EXTRAS, **narrow)
    run("-m", "made_cli", "demo")
    columns = ("--text-column", "Description", "--label-column", "Codes")
    inputs = (sample[0], "sample-c*.csv", *columns, "--date-column", "Received")
    run("-m", "made_cli", "build", *inputs, "--terminology", sample[1], "--workers", 2, "--out", "other")
    assert load(tmp_path / "other").manifest["records"] == 900
    # Worded like the demo's reports: on a mere fragment, the code turns on how the processor rounds.
    text = "synthetic report. at home, on day 3, the tip broke off ≥ 2×. the patient had no symptoms."
    (tmp_path / "in.csv").write_text(as_csv([["Description", "Kind"], [text, "死亡 injury"]]), "utf-8")
    done = run(
        "-m",
        "made_cli",
        "predict",
        "runs/baseline",
        "in.csv",
        *columns[:2],
        "--event-type-column",
        "Kind",
        "--out",
        "o.jsonl",
    )
    [row] = read_lines(tmp_path / "o.jsonl")
    assert "\\u6b7b" in done.stdout and row["Kind"] == "死亡 injury" and "A0401" in row["annex_a_codes"]


def test_without_an_extra_each_program_says_what_to_install(tmp_path, release):
    run = machine(tmp_path, WITHOUT_EXTRAS)
    for script, extra in (("disc_ft", "train"), ("gen_ft", "train"), ("few_shot", "prompt")):
        said = run(ROOT / "training" / f"{script}.py", status=2).stderr
        assert f'".[{extra}]"' in said and "Traceback" not in said
    fine_tuned = DATA / "stored" / "v1" / "generative"
    again = ("--run", fine_tuned, "--dataset", fine_tuned.with_name("made"), "--output_dir", "again")
    assert '".[train]"' in run(ROOT / "training" / "predict.py", *again, status=2).stderr
    assert (
        '".[embed]"'
        in run("-m", "made_cli", "baseline", "--dataset", release.dataset, "--embedder", "x", status=2).stderr
    )
    Path(tmp_path / "g.yaml").write_text("runs: [{paradigm: generative, recipes: cpu}]")
    assert '".[train]"' in run("-m", "made_cli", "grid", "g.yaml", "--dataset", release.dataset, status=1).stdout


@pytest.mark.parametrize("name", [command.callback.__name__ for command in app.registered_commands])
def test_each_commands_help_has_an_example_that_parses(made, name):
    example = made(name, "--help").out.partition("Example: ")[2].partition("\n\n")[0]
    assert shlex.split(example)[:2] == ["made", name]
    assert made(*shlex.split(example)[1:], "--help").status == 0
