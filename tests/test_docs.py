"""Each page's `sh` and `python` blocks are run, in a copy of the demo's folder of its own.

A `bash` block needs a GPU, a service or real files, and is only parsed. The analyst's pages are also run through
PowerShell, in `test_powershell.py`.
"""

import re
from importlib import import_module
from pathlib import Path

import openpyxl
import pytest
import typer

from made_cli.main import app
from made_core.stored import read_json
from made_dataset.fetching import client
from made_dataset.sample import write_complaints
from tests.helpers import ROOT
from tests.manual import GUIDES, PAGES, Example, assert_prints, blocks, commands, examples
from tests.openfda_stand_in import serve_openfda

RUN_ELSEWHERE = ("research.md", "own_methods.md", "distillation.md", "models.md", "start_analyst.md")
RUN_HERE = [
    page for page in PAGES if page.name not in RUN_ELSEWHERE and blocks("sh", [page]) + blocks("python", [page])
]


def page_name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """Returns a function, so that a page which runs no script imports no PyTorch."""
    # A run is named after its model, or else after its recipe, which in the docs is `trial`.
    folder = tmp_path_factory.mktemp("models") / "trial"

    def written():
        if not folder.exists():
            import_module("made_training.neural.models.tiny").write_model("llama", ["the tip broke off"], folder)
        return str(folder)

    return written


def run_script(words, tiny_model):
    """In this process. What is trained or asked is a tiny model, on a few reports."""
    start = next(number for number, word in enumerate(words) if re.match(r"training/|made_training\.", word))
    name = re.split(r"[/.]", words[start])[1]
    flags = words[start + 1 :]
    if "--dry_run" not in flags:
        flags = made_small(name, flags, tiny_model())
    import_module(f"made_training.{name}").main(flags)


def made_small(name, flags, model):
    flags = [*flags, "--max_eval_samples", "3"]
    if name.endswith("_ft"):
        flags += ["--model_name_or_path", model, "--max_train_samples", "4", "--num_train_epochs", "1", "--overwrite"]
        flags += ["--global_batch_size", "4", "--max_length", "64"]
    if name == "few_shot" and "--model" not in flags:
        flags += ["--model", model, "--shortlist", "3"]
    if name != "disc_ft":
        flags += ["--max_new_tokens", "4"]
    return flags


@pytest.mark.slow
@pytest.mark.parametrize("page", RUN_HERE, ids=page_name)
def test_a_pages_examples_run_and_print_what_it_shows(page, made, after_demo, tiny_model, capsys):
    def run_command(words):
        if words[0] != "made":
            run_script(words, tiny_model)
            return capsys.readouterr().out
        outcome = made(*words[1:], *["--bootstrap", 20] * (words[1] in ("compare", "report", "grid")))
        assert outcome.status == 0, (words, outcome.err)
        return outcome.out

    assert made("link").status == 0
    for example in examples(page):
        capsys.readouterr()
        if example.file_name:
            Path(example.file_name).write_text(example.code, encoding="utf-8")
        elif example.language == "sh":
            assert_prints(example, "".join(map(run_command, commands(example.code))))
        elif example.language == "python":
            exec(example.code, {})
            assert_prints(example, capsys.readouterr().out)


@pytest.mark.parametrize("page", GUIDES, ids=page_name)
def test_a_guide_has_an_example_that_runs_and_its_output(page):
    shown = [example.language for example in examples(page) if example.output]
    assert shown
    assert set(shown) <= {"sh", "python"}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_each_command_is_one_line(page):
    lines = [line for language in ("sh", "bash") for block in blocks(language, [page]) for line in block.splitlines()]
    assert [line for line in lines if line.endswith("\\")] == []


def test_other_words_than_a_page_shows_are_noticed():
    example = Example("sh", "made score", "Jaccard  0.88\n...\nThe run is in runs/baseline.")
    assert_prints(example, "Jaccard 0.91\nPRR 0.3\nThe run is in runs/baseline.")
    for printed in ("Jaccard -\nThe run is in runs/baseline.", "The run is in runs/baseline.\nJaccard 0.88"):
        with pytest.raises(AssertionError):
            assert_prints(example, printed)


def test_the_other_commands_parse():
    group = typer.main.get_command(app)
    for words in (words for block in blocks("bash") for words in commands(block)):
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
    block = next(block for block in blocks("bash") if "FRN" in block and "made predict" in block)
    with serve_openfda(sample[1]) as fda, monkeypatch.context() as mirrored:
        mirrored.delenv("MADE_TERMINOLOGY_URL")
        fda.records = read_json(sample[0])["results"]
        for record in fda.records[::2]:
            record["device"][0]["device_report_product_code"] = "FRN"
        fetch, *others = commands(block)
        assert made(*fetch[1:], "--base-url", fda.url).status == 0
    assert [made(*words[1:]).status for words in others] == [0, 0, 0]
    assert openpyxl.load_workbook("coded.xlsx")["Reports"].max_row == 21


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]+)#?([^)]*)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings], anchor


def test_the_worked_example_of_the_metrics_has_the_very_numbers_that_were_worked_out_by_hand(capsys):
    page = ROOT / "docs" / "metrics.md"
    [example] = examples(page)
    exec(example.code, {})
    assert capsys.readouterr().out == example.output
    in_prose = re.findall(r"\*\*−?(0\.\d{3})\*\*", page.read_text(encoding="utf-8"))
    assert sorted(in_prose) == sorted(re.findall(r"0\.\d{3}", example.output))
