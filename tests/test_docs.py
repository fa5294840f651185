"""Blocks marked `sh` or `python` are run, on the demo's data. `bash` ones need a GPU, a service or real files."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import openpyxl
import pytest
import typer

from made_cli.main import app
from made_dataset import build
from made_dataset.fetching import client
from made_dataset.files import read_json
from made_dataset.sample import write_complaints
from made_training.cpu.baseline import train_baseline
from made_training.neural import tiny
from tests.helpers import ROOT
from tests.openfda_stand_in import serve_openfda

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("made_*/README.md"))]
# These have tests of their own.
RUN_ELSEWHERE = ("research.md", "models.md", "development.md")
RUN_HERE = [page for page in PAGES if page.name not in RUN_ELSEWHERE]
# These install, or run this very test. The wheel's test does what they do.
SETTING_UP = ("make ", ".venv/bin/", "source ", "pip ")


def blocks(language, pages=PAGES):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in pages for block in pattern.findall(page.read_text(encoding="utf-8"))]


def commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if not line.startswith(SETTING_UP)]


def run_script(words, model):
    """In this process, with a tiny model and a few reports."""
    start = next(number for number, word in enumerate(words) if re.match(r"training/|made_training\.", word))
    name, flags = re.split(r"[/.]", words[start])[1], [*words[start + 1 :], "--max_eval_samples", "3"]
    if name.endswith("_ft"):
        flags += ["--model_name_or_path", model, "--max_train_samples", "4", "--num_train_epochs", "1", "--overwrite"]
        flags += ["--global_batch_size", "4", "--max_length", "64"]
    if name == "few_shot" and "--model" not in flags:
        flags += ["--model", model, "--shortlist", "3"]
    import_module(f"made_training.{name}").main(flags + ["--max_new_tokens", "4"] * (name != "disc_ft"))


@pytest.mark.slow
def test_the_commands_and_the_code_that_the_docs_show(made, sample, tmp_path):
    # The demo, on fewer reports.
    train_baseline(build(sample[0], "made", terminology=sample[1], synthetic=True))
    write_complaints(Path("sample-complaints.csv"))
    shutil.copy(sample[1], "annexes.xlsx")
    Path("my-grid.yaml").write_text(*blocks("yaml", RUN_HERE))
    model, shown = str(tiny.write_model("llama", ["the tip broke off"], tmp_path / "tiny")), blocks("sh", RUN_HERE)
    assert made("link").status == 0 and len(shown) > 10 and len(blocks("python")) > 3
    for words in (words for block in shown for words in commands(block)):
        if words[0] == "made":
            outcome = made(*words[1:], *["--bootstrap", 20] * (words[1] in ("compare", "report", "grid")))
            assert outcome.status == 0, (words, outcome.err)
        else:
            run_script(words, model)
    for block in blocks("python", RUN_HERE):
        exec(block, {})


def test_the_other_commands_parse():
    group, shown = typer.main.get_command(app), [words for block in blocks("bash") for words in commands(block)]
    for words in shown:
        if words[0] == "made":
            command = group
            while hasattr(command, "commands"):  # `made leaderboard` has commands of its own
                words = words[1:]
                command = command.commands[words[0]]
            assert command.make_context(words[0], words[1:]).params
        assert all((ROOT / word).exists() for word in words if word.startswith(("training/", "benchmarks/")))


def test_four_commands_lead_from_a_product_code_to_a_workbook(made, sample, monkeypatch):
    monkeypatch.setattr(client, "INTERVAL", 0)
    write_complaints(Path("complaints.xlsx"), 20)
    monkeypatch.setenv("MADE_CACHE", str(Path("cache").resolve()))
    with serve_openfda(sample[1]) as fda, monkeypatch.context() as mirrored:
        mirrored.delenv("MADE_TERMINOLOGY_URL")
        fda.records = read_json(sample[0])["results"]
        for record in fda.records[::2]:
            record["device"][0]["device_report_product_code"] = "FRN"
        fetch, *others = commands(blocks("bash", [ROOT / "docs" / "coding.md"])[0])
        assert made(*fetch[1:], "--base-url", fda.url).status == 0
    assert [made(*words[1:]).status for words in others] == [0, 0, 0]
    assert openpyxl.load_workbook("coded.xlsx")["Reports"].max_row == 21


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], anchor
