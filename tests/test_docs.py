"""Blocks marked `sh` or `python` are run, on the demo's data. `bash` ones need a GPU, a service or real files."""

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
from made_training.neural.models import tiny
from tests.helpers import ROOT
from tests.manual import MANUAL, PAGES, Example, assert_prints, blocks, commands, examples
from tests.openfda_stand_in import serve_openfda

# These have tests of their own.
RUN_ELSEWHERE = ("research.md", "models.md")
RUN_HERE = [page for page in PAGES if page.name not in RUN_ELSEWHERE]


def run_script(words, model):
    """In this process. What is trained or asked is a tiny model, on a few reports."""
    start = next(number for number, word in enumerate(words) if re.match(r"training/|made_training\.", word))
    name = re.split(r"[/.]", words[start])[1]
    flags = words[start + 1 :]
    import_module(f"made_training.{name}").main(flags if "--dry_run" in flags else made_small(name, flags, model))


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
def test_the_examples_run_and_print_what_the_docs_show(made, tmp_path, capsys):
    assert made("demo").status == 0
    assert made("link").status == 0
    Path("my-grid.yaml").write_text(*blocks("yaml", RUN_HERE))
    # A run is named after its model, or else after its recipe, which in the docs is `trial`.
    model = str(tiny.write_model("llama", ["the tip broke off"], tmp_path / "trial"))

    def run_command(words):
        if words[0] != "made":
            run_script(words, model)
            return capsys.readouterr().out
        outcome = made(*words[1:], *["--bootstrap", 20] * (words[1] in ("compare", "report", "grid")))
        assert outcome.status == 0, (words, outcome.err)
        return outcome.out

    for example in (example for page in RUN_HERE for example in examples(page)):
        capsys.readouterr()
        if example.language == "sh":
            assert_prints(example, "".join(map(run_command, commands(example.code))))
        elif example.language == "python":
            exec(example.code, {})
            assert_prints(example, capsys.readouterr().out)


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_a_page_opens_with_an_example_that_runs_and_its_output(page):
    first = next(example for example in examples(page) if example.language != "yaml")
    assert first.language in ("sh", "python") and first.output
    assert all(example.language in ("sh", "python") for example in examples(page) if example.output)


def test_other_words_than_a_page_shows_are_noticed():
    example = Example("sh", "made score", "Jaccard  0.88\n...\nThe run is in runs/baseline.")
    assert_prints(example, "Jaccard 0.91\nPRR 0.3\nThe run is in runs/baseline.")
    for printed in ("Jaccard -\nThe run is in runs/baseline.", "The run is in runs/baseline.\nJaccard 0.88"):
        with pytest.raises(AssertionError):
            assert_prints(example, printed)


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
