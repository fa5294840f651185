import base64
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from made_runs.leaderboard import add_entry, rows
from tests.board_helpers import edit_entry, edit_predictions, file_of
from tests.helpers import ROOT, write_json

VERIFY = ("leaderboard", "verify")
WORKFLOW = ROOT / ".github" / "workflows" / "entry.yml"


def keep_only_linear():
    """Scoring is what takes the time."""
    for kind in ("entries", "predictions"):
        file_of("guesses", kind).unlink()


def raise_jaccard(entry):
    entry["results"]["scores"]["values"]["jaccard"] += 0.001


def test_a_board_verifies_after_git_has_changed_its_line_ends_and_a_link_is_corrected(made):
    edit_entry("linear", lambda entry: entry["declared"].update(link="https://example.org/moved"))
    for path in Path("board").rglob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    outcome = made(*VERIFY)
    assert outcome.status == 0
    assert "sound: 2." in outcome.out


def test_an_edited_score_is_named_and_the_page_refuses_it(made):
    edit_entry("linear", raise_jaccard)
    outcome = made(*VERIFY)
    outcome.refused(file_of("linear"), "as jaccard")
    assert "sound: 1." in outcome.out
    made("leaderboard", "page").refused("has been edited")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (raise_jaccard, "as jaccard"),
        (lambda entry: entry["results"]["scores"]["values"].update(macro_f1=float("nan")), "nan as macro_f1"),
        (lambda entry: entry["results"]["scores"]["values"].pop("brier"), "none as brier"),
        (lambda entry: entry["results"]["scores"]["intervals"].update(prr=[0.9, 1]), "lower end for prr"),
        (lambda entry: entry["results"]["resampled"].update(jaccard=base64.b64encode(bytes(2000)).decode()), "ties"),
        (lambda entry: entry["results"]["warnings"].append("None."), "warnings"),
        (lambda entry: entry["results"]["novelty"].popitem(), "at a likeness of"),
        (lambda entry: entry["results"]["signals"]["novelty"]["values"].update(aurc=1), "aurc of the signal novelty"),
        (lambda entry: entry["declared"].update(cutoff="2030-01-01"), "after the cut-off"),
        (lambda entry: entry["declared"].update(name="Another"), "not the one that it was added under"),
    ],
)
def test_an_edited_entry_is_caught_though_its_checksum_fits(made, change, words):
    keep_only_linear()
    edit_entry("linear", change, cover_up=True)
    made(*VERIFY).refused(file_of("linear"), words)


def test_edited_predictions_are_caught_by_their_hash(made):
    keep_only_linear()
    edit_predictions("linear", lambda rows: rows[0].update(predictions=[]))
    made(*VERIFY).refused("the predictions have been edited")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[0].update(predictions=[]), "its predictions give"),
        (lambda rows: rows[0]["calibration"].update(others_squared=5), "as brier"),
        (lambda rows: rows[0]["calibration"]["true"].append(1), "a score for each true label"),
        (lambda rows: rows[0]["calibration"].update(others_squared=-5), "line 1"),
        (lambda rows: rows.pop(), "rows for"),
        (lambda rows: rows.append(rows[0]), "not the test set's next"),
    ],
)
def test_edited_predictions_are_caught_though_every_hash_fits(made, change, words):
    keep_only_linear()
    edit_predictions("linear", change, cover_up=True)
    made(*VERIFY).refused(words)


def test_every_damaged_file_is_listed(made):
    file_of("linear", "predictions").unlink()
    file_of("guesses").write_text('{"format_version": 1, "\\u001b[2J": 0}')
    [facts] = Path("board").rglob("release.json")
    write_json(facts, json.loads(facts.read_bytes()) | {"n_test": 10_000})
    outcome = made(*VERIFY)
    outcome.refused("is missing", "is damaged", "states 10000 as n_test")
    assert "\x1b" not in outcome.err


def test_predictions_past_the_limit_are_refused(made, monkeypatch):
    monkeypatch.setattr(rows, "MAX_UNPACKED", 1000)
    made(*VERIFY).refused("more than the limit")


def test_a_release_is_looked_for_where_it_was_and_is_never_passed_over(made):
    keep_only_linear()
    Path("made").rename("elsewhere")
    made(*VERIFY).refused("not at hand", "--dataset")
    add_entry("runs/linear", "other", dataset="elsewhere")
    assert made(*VERIFY).status == 0


@pytest.fixture
def proposed():
    """The board with `Linear` as its new entry, and in `accepted` without."""
    shutil.copytree("board", "accepted", ignore=shutil.ignore_patterns("linear-*"))
    return Path("board")


def link_predictions(board):
    path = file_of("linear", "predictions")
    path.symlink_to(path.rename("outside.gz").resolve())


def repeat_release(board):
    [release] = board.glob("releases/first-*")
    shutil.copytree(release, release.with_name(release.name.replace("first", "again")))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda board: edit_entry("linear", raise_jaccard, cover_up=True), "as jaccard"),
        (lambda board: edit_entry("guesses", lambda entry: entry["declared"].update(size="1T")), "differs from"),
        (lambda board: file_of("guesses").unlink(), "has been removed"),
        (lambda board: (board / "setup.py").write_text(""), "no part of a new entry"),
        (lambda board: (board / ".lock").write_text(""), "no part of a new entry"),
        (link_predictions, "is a link"),
        (repeat_release, "repeats a release"),
    ],
)
def test_a_pull_request_may_only_add_sound_entries(made, proposed, change, words):
    change(proposed)
    made(*VERIFY, "--against", "accepted").refused(words)


def test_the_workflow_has_no_secret_and_installs_only_the_base_branch():
    text = WORKFLOW.read_text(encoding="utf-8")
    workflow = yaml.safe_load(text)
    assert list(workflow[True]) == ["pull_request"]  # YAML reads the key `on` as true
    assert workflow["permissions"] == {"contents": "read"}
    assert "${{" not in text  # so neither a secret nor a text of the pull request reaches a step
    steps = workflow["jobs"]["verify"]["steps"]
    [checkout] = [step["with"] for step in steps if "checkout" in step.get("uses", "")]
    assert checkout["path"] == "proposed"
    assert checkout["persist-credentials"] is False
    [install] = [step["run"] for step in steps if "pip" in step.get("run", "")]
    assert install.endswith("accepted/constraints.txt ./accepted")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_workflows_steps_on_a_merged_pull_request(made, proposed):
    def git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(["git", *identity, *arguments], env=environment, capture_output=True).returncode

    def commit(folder):
        shutil.copytree(folder, "proposed/board", dirs_exist_ok=True)
        assert git("-C", "proposed", "add", ".") == git("-C", "proposed", "commit", "-m", "A change") == 0

    assert git("init", "proposed") == 0
    commit("accepted")
    shutil.rmtree("accepted")
    commit(proposed)
    steps = yaml.safe_load(WORKFLOW.read_bytes())["jobs"]["verify"]["steps"]
    commands = [shlex.split(step["run"]) for step in steps if step.get("run", "").startswith(("git ", "made "))]
    check_out, only_the_board, verify = commands
    assert git(*check_out[1:]) == git(*only_the_board[1:]) == 0
    outcome = made(*verify[1:-1], "made")  # in place of the dataset on the Hub
    assert outcome.status == 0
    assert "sound: 1." in outcome.out

    Path("proposed/setup.py").write_text("")
    commit(proposed)
    assert git(*only_the_board[1:]) == 1
