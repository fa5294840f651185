import shutil
from datetime import date

import pytest

import made_dataset
from made_dataset.building.settings import BuildSettings
from made_runs.leaderboard import add_entry
from made_training.cpu.baseline import train_baseline
from tests.board_helpers import guesses
from tests.helpers import write_lines


@pytest.fixture(scope="session")
def board_home(sample, tmp_path_factory):
    """A dataset with the releases `first` and `second`, and a board with a run and a file on `first`."""
    home = tmp_path_factory.mktemp("board")
    settings = BuildSettings(test_until=date(2024, 12, 31))
    first = made_dataset.build(sample[0], home / "made", terminology=sample[1], settings=settings, release="first")
    made_dataset.refresh(sample[0], home / "made", "second", test_from=date(2025, 1, 1), test_until=date(2025, 6, 30))
    train_baseline(first, home / "runs" / "linear", model="linear")
    write_lines(home / "guesses.jsonl", guesses(first))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MADE_CACHE", str(home / "cache"))
        add_entry(home / "runs" / "linear", home / "board", name="Linear")
        add_entry(home / "guesses.jsonl", home / "board", dataset=home / "made", release="first", cutoff="2024-09")
    shutil.rmtree(home / "cache")
    return home


@pytest.fixture(autouse=True)
def copied_home(board_home, tmp_path, monkeypatch):
    """Each test works in a copy, as on another machine."""
    monkeypatch.chdir(shutil.copytree(board_home, tmp_path, dirs_exist_ok=True))
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def first():
    return made_dataset.load("made", "first")
