"""Boards of every format verify, and are brought up to date. They are synthetic, and are never regenerated.

In `board-v1-copies`, 20 of the 60 test reports are near-copies of each other, and both entries get them all right.
`board-v2` and `board-v3` have the same entries, added anew.
"""

import json
import math
import shutil
from datetime import date
from pathlib import Path

import pytest

from made_runs.leaderboard import Declaration, rescore_board, verify_board
from made_runs.leaderboard.records import RANKED_METRICS
from made_runs.leaderboard.scoring import EntryScorer
from tests.board_helpers import entries
from tests.helpers import DATA, contents, write_json

STORED = DATA / "stored"


@pytest.fixture(autouse=True)
def copied_home(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "board-v1-copies", tmp_path, dirs_exist_ok=True))
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))


def test_a_board_of_version_1(made):
    stored = Path(shutil.copytree(STORED / "board-v1", "stored"))
    found = verify_board(stored / "board", stored / "made")
    assert (found.n_sound, found.problems) == (1, [])
    entry = entries("2025q2", stored / "board")["Example"]
    assert entry.declared == Declaration("Example", "instruct", "8B", date(2024, 12, 31), "https://example.org")
    assert made("leaderboard", "page", "--board", stored / "board").status == 0

    (stored / "board" / "board.json").write_text('{"format_version": 2}')
    for command in (["page"], ["verify"], ["rescore"], ["add", "mine.jsonl"]):
        made("leaderboard", *command, "--board", stored / "board").refused("Upgrade MADE")


@pytest.mark.parametrize(("version", "n_outdated"), [(2, 2), (3, 0)])
def test_a_board_of_a_later_version(version, n_outdated):
    board = STORED / f"board-v{version}" / "board"
    found = verify_board(board, "made")
    assert (found.n_sound, found.n_outdated, found.problems) == (2, n_outdated, [])
    own = entries("2025q2", board)["Plain"].results.signals["own"]
    assert own.n_reports == 60
    assert bool(own.intervals) == (version == 3)


def test_one_command_gives_old_entries_intervals_that_count_near_copies_once(made):
    outcome = made("leaderboard", "verify")
    assert outcome.status == 0
    assert "made leaderboard rescore" in outcome.out
    old = entries("2025q2")["Plain"]
    predictions = {name: data for name, data in contents("board").items() if name.endswith(".gz")}

    assert "brought up to date: 2." in made("leaderboard", "rescore").out
    new = entries("2025q2")["Plain"]
    assert new.declared == old.declared
    assert predictions.items() <= contents("board").items()
    assert {name: new.results.scores.values.get(name) for name in RANKED_METRICS} == pytest.approx(
        {name: old.results.scores.values.get(name) for name in RANKED_METRICS}
    )
    # It is right on the 20 copies and on 10 of the other 40. A mean's variance is that of its independent sums.
    # The copies go into the reports three times, and Student's t for 3 degrees of freedom is 3.18.
    for entry, half in ((old, 1.96 * math.sqrt(60 * 0.25) / 60), (new, 3.18 * math.sqrt(10**2 + 40 * 0.25) / 60)):
        assert 1.96 * entry.resampled("jaccard").std() == pytest.approx(half, rel=0.2)
    assert new.results.scores.intervals["jaccard"][0] < old.results.scores.intervals["jaccard"][0]
    afresh = entries("2025q2", STORED / "board-v3" / "board")["Plain"].results
    assert new.results.scores.intervals["aurc"] == pytest.approx(afresh.scores.intervals["aurc"])
    assert new.results.novelty.keys() == afresh.novelty.keys()

    found = verify_board("board")
    assert (found.n_sound, found.n_outdated, found.problems) == (2, 0, [])
    before = contents("board")
    assert "Up to date already: 2." in made("leaderboard", "rescore").out
    assert contents("board") == before


def test_an_entry_that_does_not_verify_or_lacks_its_release_is_left_as_it_is(made):
    [path] = Path("board").rglob("plain-*.json")
    entry = json.loads(path.read_bytes())
    entry["results"]["scores"]["values"]["jaccard"] = 0.9
    edited = write_json(path, entry).read_bytes()
    Path("made").rename("elsewhere")
    made("leaderboard", "rescore").refused("not at hand", "--dataset")
    outcome = made("leaderboard", "rescore", "--dataset", "elsewhere")
    outcome.refused(path, "0.9 as jaccard")
    assert "brought up to date: 1." in outcome.out
    assert path.read_bytes() == edited


def test_an_entry_that_is_corrected_meanwhile_is_not_overwritten(monkeypatch):
    [path] = Path("board").rglob("plain-*.json")
    [other] = Path("board").rglob("inflated-*.json")
    other.unlink()
    score = EntryScorer.results

    def correct_and_score(*arguments):
        path.write_text(path.read_text(encoding="utf-8").replace('"size": null', '"size": "8B"'), encoding="utf-8")
        return score(*arguments)

    monkeypatch.setattr(EntryScorer, "results", correct_and_score)
    [problem] = rescore_board("board").problems
    assert "changed while it was scored" in problem
    assert entries("2025q2")["Plain"].declared.size == "8B"


def test_a_pull_request_cannot_bring_the_narrower_intervals_of_version_1(made):
    shutil.copytree("board", "accepted", ignore=shutil.ignore_patterns("inflated-*"))
    made("leaderboard", "verify", "--against", "accepted").refused("An earlier version of MADE scored 1")
