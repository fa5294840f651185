"""What a command may replace."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Release, load
from made_runs import Run
from made_training.cpu.baseline import train_baseline
from tests.helpers import contents, python

PREDICT = ("predict", "stack", "in.csv", "--text-column", "Description", "--out")


def on_reading_train(monkeypatch, action):
    """Has `action` called when a model first asks for its training reports."""
    table, pending = Release.table, [action]

    def watched(release, split, columns=None):
        if split == "train" and pending:
            pending.pop()()
        return table(release, split, columns)

    monkeypatch.setattr(Release, "table", watched)


def test_a_run_in_the_working_directory_spares_the_dataset_beside_it(made, originals):
    assert made("baseline", "--model", "linear", "--dataset", originals / "made", "--out", ".").status == 0
    before = contents(shutil.copytree(originals / "made", "made"))
    assert made("baseline", "--model", "linear", "--out", ".").status == 0
    assert contents("made") == before


def test_an_output_never_replaces_a_stored_file_or_someone_elses(made, new):
    before = contents(".")
    for path in ("linear/model/task.json", "made/README.md", load().files("test")[0], "in.csv"):
        made("score", "linear", "--output", path).refused(path, "not replaced")
        made("score", "linear", "--per-label", path).refused(path, "not replaced")
        made("compare", "linear", "stack", "--output", path).refused(path)
        made("report", "linear", "--out", path).refused(path)
    made("score", "linear", "--output", ".").refused("is a folder")
    made("score", "linear", "--output", "a", "--per-label", "a").refused("same file")
    assert contents(".") == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("score", "linear", "--output"), "s.json"),
        (("score", "linear", "--per-label"), "s.csv"),
        (("report", "linear", "--bootstrap", 0, "--out"), "s.html"),
        (PREDICT, "s.csv"),
        (PREDICT, "s.xlsx"),
    ],
)
def test_a_single_file_is_replaced_until_someone_edits_it(made, new, command, name):
    assert [made(*command, name).status for _ in range(2)] == [0, 0]
    edited = Path(name).read_bytes() + b" "
    Path(name).write_bytes(edited)
    made(*command, name).refused(name, "edited")
    assert Path(name).read_bytes() == edited


def test_a_file_of_another_purpose_or_a_link_is_not_replaced(made, new):
    made("score", "linear", "--per-label", "s.csv")
    made("report", "linear", "--out", "s.csv").refused("table of labels")
    Path("link.csv").symlink_to("s.csv")
    made("score", "linear", "--per-label", "link.csv").refused("link")
    Path("c.csv.about.md").write_text("mine")
    made(*PREDICT, "c.csv").refused("c.csv.about.md")
    assert not Path("c.csv").exists()


def test_outputs_without_a_receipt_are_known_by_their_form(made, old):
    book = openpyxl.load_workbook("coded.xlsx")
    book["Reports"]["A2"] = "checked"
    book.save("edited.xlsx")
    made(*PREDICT, "edited.xlsx").refused("not replaced")
    made(*PREDICT, "coded.csv").refused("not replaced")  # an edit of it could not be told
    assert made(*PREDICT, "coded.xlsx").status == 0
    assert made("score", "stack", "--output", "scores.json", "--per-label", "labels.csv").status == 0


def test_a_file_with_a_name_of_the_run_is_refused_before_the_work(made, new, monkeypatch):
    on_reading_train(monkeypatch, lambda: pytest.fail("the work began"))
    Path("linear/model/stack.json").write_text("mine")
    made("baseline", "--out", "linear", "--overwrite").refused("stack.json", "did not write")
    Path("elsewhere").mkdir()
    Path("stack/generations").symlink_to("../elsewhere")
    made("baseline", "--out", "stack").refused("generations")


def test_an_edited_or_damaged_run_is_replaced_only_when_asked(made, new):
    for name in ("test.jsonl", "run.json"):
        Path("linear", name).write_text("{}")
        made("baseline", "--model", "linear", "--out", "linear").refused(name)
        assert made("baseline", "--model", "linear", "--out", "linear", "--overwrite").status == 0


@pytest.mark.parametrize("name", ["results.md", "tables/published.csv", "report.html"])
def test_a_grid_spares_files_with_its_names(made, new, name):
    Path("grid.yaml").write_text("runs: [{paradigm: baseline, models: linear}]")
    Path("mine/tables").mkdir(parents=True)
    Path("mine", name).write_text("mine")
    made("grid", "grid.yaml", "--out", "mine").refused(Path(name).name)
    assert contents("mine") == {str(Path(name)): b"mine"}


@pytest.mark.slow
def test_a_grid_does_not_table_another_model_under_a_cells_name(made, old):
    for _ in ("the stamp of release 0.1.0", "today's stamp"):
        cell = "grid/baseline-linear-seed0"
        assert made("baseline", "--out", cell, "--overwrite").status == 0
        assert "1 run(s) made" in made("grid", "grid.yaml", "--out", "grid", "--bootstrap", 0).out
        assert Run(cell).metadata.model == "linear"


def test_an_export_never_replaces_the_authors_own_files(made, new):
    Path("theirs").mkdir()
    Path("theirs/test.jsonl").write_text("gated")
    made("export", "--out", "theirs", "--overwrite").refused("did not write")


def test_an_edited_card_is_kept(made, new):
    build = ("build", "inputs/synthetic-reports.json", "--terminology", "inputs/synthetic-terminology.json")
    made(*build)
    assert not list(Path("made").glob("README.edited*"))
    card = Path("made/README.md")
    card.write_text(card.read_text().replace("## Releases", "Ask us.\n\n## Releases"))
    assert "kept as" in made(*build).err
    assert "Ask us." in next(Path("made").glob("README.edited*")).read_text()


def test_of_two_writers_on_one_folder_only_one_succeeds(made, new, monkeypatch):
    refused = []
    on_reading_train(monkeypatch, lambda: refused.append(made("calibrate", "linear", "--out", "both")))
    assert train_baseline(load(), "both", model="linear").metadata.finished
    refused[0].refused("Another process")


SIGNALLED_WHILE_WRITING = """
import os, pathlib, sys
from made_cli.main import main
number, replace = int(sys.argv.pop(1)), pathlib.Path.replace
def signalled(path, target):
    if target.name == "test.jsonl":
        os.kill(os.getpid(), number)
    return replace(path, target)
pathlib.Path.replace = signalled
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_no_temporary_file_outlives_a_rerun(made, new, name):
    command = ["calibrate", "prompted", "--out", "run"]
    number = str(getattr(signal, name).value)
    assert subprocess.run([sys.executable, "-c", SIGNALLED_WHILE_WRITING, number, *command]).returncode
    assert bool(list(Path("run").rglob("*.tmp"))) == (name == "SIGKILL")
    assert made(*command).status == 0
    assert not list(Path("run").rglob("*.tmp"))


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_limit_on_file_sizes_gets_a_message(new):
    limited = "import resource; from made_cli.main import main; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); main()"  # noqa: E501
    message = python("-B", "-c", limited, "calibrate", "linear", "--out", "run", status=2).stderr
    assert "ulimit -f" in message
    assert "run" in message
    assert "Traceback" not in message


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_disk_under_an_array_gets_a_message(made, new, monkeypatch):
    open_file = Path.open

    def full(path, *arguments, **options):
        is_new_array = ".npy." in path.name and path.suffix == ".tmp"
        return open_file(Path("/dev/full") if is_new_array else path, *arguments, **options)

    monkeypatch.setattr(Path, "open", full)
    made("calibrate", "linear", "--out", "run").refused("validation_scores.npy", "Free some disk space")


def test_the_note_on_a_coded_sheet_keeps_markup_as_text(made, new):
    Path("in.csv").write_text("Description,Type\nthe tip broke off,![x](http://example.org/x.png) <img src=x>\n")
    made(*PREDICT, "c.csv", "--event-type-column", "Type", "--always-review", "recall")
    note = Path("c.csv.about.md").read_text()
    assert r"\!\[x\](http://example.org/x.png) \<img src=x\>" in note


def test_a_run_names_no_local_folder_when_published(made, old):
    for name, key in (("run.json", "model"), ("model/adapter_config.json", "base_model_name_or_path")):
        for run, base in (("generative-lora", str(Path("base").resolve())), ("discriminative-lora", "./base")):
            path = Path(run, name)
            path.write_text(json.dumps(json.loads(path.read_text()) | {key: base}))
    for run in ("generative-lora", "discriminative-lora"):
        assert made("publish", "me/m", "--run", run, "--dry-run", "--out", f"up/{run}").status == 0
    published = b"".join(contents("up").values())
    assert not [text for text in (str(Path.cwd()), "./base", "base_model:") if text.encode() in published]


def test_a_link_in_place_of_a_model_file_is_not_published(made, old):
    Path("stack/model/familiarity.npz").unlink()
    Path("stack/model/familiarity.npz").symlink_to(Path("in.csv").resolve())
    made("publish", "me/m", "--run", "stack", "--dry-run", "--out", "up").refused("familiarity.npz", "link")
