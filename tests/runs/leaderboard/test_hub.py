"""The real client, against the loopback stand-in."""

import shutil
from pathlib import Path

from made_runs.leaderboard import add_entry
from tests.board_helpers import entries
from tests.helpers import contents
from tests.hub_stand_in import Repo

PUBLISH = ("leaderboard", "publish", "lab/leaderboard")
SPACE = "spaces/lab/leaderboard"


def test_the_page_goes_up_as_a_private_static_space_and_is_replaced_there(made, online):
    assert made(*PUBLISH, "--dry-run", "--out", "preview").status == 0
    assert not online.repos
    assert made(*PUBLISH).status == 0
    space = online.repos[SPACE]
    assert space.private
    assert space.files == contents("preview")
    assert set(space.files) == {"README.md", "index.html"}
    assert b"sdk: static" in space.files["README.md"]

    add_entry("runs/linear", "board", name="Newcomer")
    assert made(*PUBLISH).status == 0
    assert b"Newcomer" in space.files["index.html"]


def test_someone_elses_page_and_a_public_space_are_left_alone(made, online):
    files = {"README.md": b"mine", "index.html": b"<h1>My lab</h1>"}
    online.repos[SPACE] = Repo(dict(files))
    made(*PUBLISH).refused("is public")
    made(*PUBLISH, "--public").refused("index.html", "did not put there")
    assert online.repos[SPACE].files == files


def test_a_board_and_its_dataset_are_verified_from_the_hub(made, online):
    assert made("publish", "lab/board-data").status == 0
    online.repos["datasets/lab/board"] = Repo({Path(name).as_posix(): data for name, data in contents("board").items()})
    shutil.rmtree("made")
    outcome = made("leaderboard", "verify", "--board", "hf://lab/board", "--dataset", "hf://lab/board-data")
    assert outcome.status == 0
    assert "sound: 2." in outcome.out


def test_a_published_run_is_fetched_for_a_refresh_only_when_that_is_allowed(made, online):
    assert made("publish", "lab/board-model", "--run", "runs/linear").status == 0
    add_entry("runs/linear", "board", name="Linear", repository="lab/board-model", overwrite=True)
    shutil.rmtree("runs")
    assert "add --download" in made("leaderboard", "refresh").out
    assert "1 scored now" in made("leaderboard", "refresh", "--download").out
    assert entries("second")["Linear"].run.repository == "hf://lab/board-model"
