import shutil
from datetime import date
from pathlib import Path

import pytest

import made_dataset
from made_dataset.building.settings import BuildSettings
from made_runs import score, write_predictions, write_run
from made_runs.leaderboard import add_entry
from made_training import leaderboard, load_model, refresh_board
from tests.board_helpers import entries
from tests.helpers import contents, record, write_json
from tests.openai_stand_in import serve_openai

REFRESH = ("leaderboard", "refresh")


def test_one_command_scores_what_can_be_loaded_and_lists_the_others(made, first):
    write_run("runs/mine", first, name="Mine", test=[["A24"]] * first.size("test"))
    add_entry("runs/mine", "board")
    runs = contents("runs")
    outcome = made(*REFRESH)
    assert outcome.status == 0
    assert "1 scored now, 0 entered before, 2 not scored" in outcome.out
    assert "guesses: It was added as a predictions file" in outcome.out
    assert "Mine: Its run holds predictions, and no model" in outcome.out
    assert contents("runs") == runs

    test = made_dataset.load("made", "second").table("test").to_pydict()
    write_predictions("expected.jsonl", load_model("runs/linear").predict(test["text"], test["idx"]))
    expected = score("expected.jsonl")
    [entry] = entries("second").values()
    assert entry.declared == entries()["Linear"].declared
    for metric in ("jaccard", "prr", "ece_plus"):
        assert entry.results.scores.values[metric] == pytest.approx(expected[metric])

    board = contents("board")
    assert "0 scored now, 1 entered before" in made(*REFRESH).out
    assert contents("board") == board


def test_a_run_is_found_by_its_content(made):
    Path("runs").rename("archive")
    assert "Linear: Its run is not on this machine" in made(*REFRESH).out
    assert "1 scored now" in made(*REFRESH, "--runs", "archive", "--name", "linear").out


def test_a_model_is_not_scored_with_the_run_of_an_earlier_entry(made):
    refresh_board("board")
    Path("retrained.jsonl").write_text(
        "".join(f'{{"idx": {idx}, "predictions": []}}\n' for idx in made_dataset.load().table("test")["idx"])
    )
    add_entry("retrained.jsonl", "board", name="Linear", overwrite=True)
    july = write_json("july.json", [record(99_000_001, "20250715")])
    made_dataset.refresh(july, "made", "third", test_from=date(2025, 7, 1), test_until=date(2025, 7, 31))
    assert "predictions file" in refresh_board("board").skipped["Linear"]


@pytest.mark.parametrize(
    ("test_from", "reason"), [(date(2023, 10, 1), "It learned from reports"), (date(2024, 3, 1), "validation split")]
)
def test_a_model_is_not_scored_on_what_it_was_fitted_on(sample, test_from, reason):
    settings = BuildSettings(validation_from=date(2023, 7, 1), test_from=test_from, test_until=date(2024, 12, 31))
    made_dataset.build(sample[0], "earlier", terminology=sample[1], settings=settings)
    assert reason in refresh_board("board", "earlier").skipped["Linear"]


def test_a_model_that_fails_is_listed(monkeypatch):
    def fail(run, options):
        raise MemoryError("too large")

    monkeypatch.setattr(leaderboard, "load_with", fail)
    assert refresh_board("board").skipped["Linear"] == "Its model failed with MemoryError: too large"


def test_a_server_is_asked_only_for_a_named_entry_and_only_once_for_each_report(made, first):
    few_shot = pytest.importorskip("made_training.few_shot")
    with serve_openai() as server:
        flags = ["--model=m", f"--base_url={server.url}/v1", "--shots=1", "--max_validation_samples=0"]
        few_shot.main([*flags, "--release=first", "--output_dir=runs/served"])
        add_entry("runs/served", "served", name="Served")
        shutil.copytree("served", "served-again")
        server.requests.clear()
        assert "behind a server" in made(*REFRESH, "--board", "served").out
        for flag in ("--allow-remote", "--trust-code"):
            made(*REFRESH, "--board", "served", flag).refused("Add --name")
        assert not server.requests

        assert "1 scored now" in made(*REFRESH, "--board", "served", "--name", "Served", "--allow-remote").out
        assert len(server.requests) >= made_dataset.load("made").size("test")
        server.requests.clear()
        assert refresh_board("served-again", names=["Served"], allow_remote=True).scored
        assert not server.requests


def test_a_name_that_is_not_on_the_board_is_refused(made):
    made(*REFRESH, "--name", "Nobody").refused("no entry named 'Nobody'")
