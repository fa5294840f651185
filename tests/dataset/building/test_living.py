"""Refreshing, verifying and publishing."""

import errno
import json
import re
import shutil
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from made_dataset import build, load, refresh, verify
from made_dataset.storage import store
from made_dataset.storage.release import SCHEMA
from tests.helpers import DATA, SLICE, contents, python, record, write_json

OLD = [record(1, "20230101"), record(2, "20230102", device=["Crack"]), record(3, "20240101"), record(4, "20250630")]
NEW = [
    record(100 + day, f"2025{month:02}{day:02}", f"EVENT {day} {'X' * month}")
    for month, day in [(7, 1), (8, 15), (9, 30)]
]
KILLED = """
import importlib, os, sys
from made_cli.main import main
module, name = sys.argv.pop(1).split(":")
setattr(importlib.import_module(module), name, lambda *_, **__: os._exit(9))
main()
"""
WITHOUT_THE_PROJECT = """
import sys
sys.modules.update(dict.fromkeys(["made_dataset", "made_metric", "made_uq_metric", "made_runs"]))
import datasets, evaluate
assert [len(datasets.load_dataset(sys.argv[1], name)["test"]) for name in (None, "2025q2")] == [3, 1]
sets = dict(predictions=[["A04"]], references=[["A04", "A0401"]])
assert evaluate.load(sys.argv[2] + "/made_metric").compute(**sets)["jaccard"] == 0.5
assert evaluate.load(sys.argv[2] + "/made_uq").compute(**sets, scores=[{"A04": 0.5}])["ece_plus"] == 0.75
"""


@pytest.fixture(scope="module")
def first_dataset(tmp_path_factory, terminology):
    folder = tmp_path_factory.mktemp("first")
    return build(write_json(folder / "old.json", OLD), folder / "made", terminology=terminology).dataset


@pytest.fixture
def first(made, first_dataset):
    shutil.copytree(first_dataset, "made")
    write_json("new.json", NEW)
    return load()


def keys(split="test"):
    return load().table(split)["idx"].to_pylist()


def test_a_refresh_moves_the_test_on_and_changes_nothing_stored(made, first):
    before = contents("made")
    rewritten = [
        record(1, "20230101", "FDA CHANGED THIS"),
        record(2, "20250801", "A KEY OF TRAIN"),
        record(50, "20250801", "event  3."),
    ]
    outcome = made("refresh", write_json("new.json", [*NEW, *rewritten, record(60, "20251015")]))
    assert outcome.status == 0
    assert "2 in train or validation" in outcome.out
    assert "1 before, 3 now" in outcome.out
    assert (load().name, keys(), load().labels, load().files("train")) == (
        "2025q3",
        [101, 115, 130],
        first.labels,
        first.files("train"),
    )
    assert [name for name, data in before.items() if contents("made")[name] != data] == ["README.md"]
    assert [len(datasets.load_dataset("made", name)["test"]) for name in (None, "2025q2")] == [3, 1]
    assert verify() == {"2025q3": [], "2025q2": []}


def test_a_new_terminology_is_reported_and_moves_no_stored_label(made, first, terminology):
    entries = json.loads(terminology.read_text())
    changes = {"A0401": {"term": "Snap", "codehierarchy": "A05|A0401"}, "A0404": {"status": "Retired"}}
    entries = [entry | changes.get(entry["code"], {}) for entry in entries]
    write_json("terms.json", [*entries, {"code": "A0499", "term": "Melted", "codehierarchy": "A04|A0499"}])
    write_json("new.json", [*NEW, record(7, "20250901", device=["Snap", "Melted"])])
    assert made("refresh", "new.json", "--terminology", "terms.json", "--release", "next").status == 0
    changes = load().manifest["changes"]
    assert [changes[f"{kind}_codes"] for kind in ("new", "retired", "renamed", "moved")] == [
        ["A0499"],
        ["A0404"],
        ["A0401"],
        ["A0401"],
    ]
    assert changes["outside_vocabulary"] == {"A0499": 1}
    assert changes["label_shift"] == 0
    assert load("made", "2025q2").taxonomy["A0401"].term == "Break"
    assert not any(verify().values())


def test_a_window_that_the_input_lacks_is_refused_or_warned_of(made, first):
    made("refresh", write_json("part.json", NEW[:2])).refused("completes no quarter", "--test-until")
    assert "only in part" in made("refresh", "part.json", "--test-until", "2025-09-30").err
    made("refresh", "new.json", "--release", "x", "--test-from", "2024-03-01").refused("too early")
    made("refresh", "new.json", "--release", "2025q3", "--test-until", "2025-09-30").refused("--overwrite")


@pytest.mark.parametrize(
    "stage",
    [
        "building.shards:write_shard",
        "storage.store:write_json",
        "storage.store:card_text",
    ],
)
def test_a_killed_refresh_leaves_the_old_release_and_can_be_run_again(made, first, stage):
    python("-c", KILLED, f"made_dataset.{stage}", "refresh", "new.json", status=9)
    assert load().digest == first.digest
    assert verify() == {"2025q2": []}
    for _ in range(2):
        assert made("refresh", "new.json", "--release", "2025q3").status == 0
        assert keys() == [101, 115, 130]


def test_a_full_disk_or_a_second_refresh_gets_a_message(made, first, monkeypatch):
    def full(path, text, **_):
        path.write_bytes(text[:20].encode())
        raise OSError(errno.ENOSPC, "")

    with store.workspace(Path("made")):
        made("refresh", "new.json").refused("Another process")
    with monkeypatch.context() as patch:
        write = Path.write_text
        patch.setattr(
            Path, "write_text", lambda path, *a, **k: (full if "README" in path.name else write)(path, *a, **k)
        )
        made("refresh", "new.json").refused("Free some disk space")
    assert verify() == {"2025q2": []}
    assert made("refresh", "new.json").status == 0


def test_scores_after_a_date_and_by_period(made, first):
    made("refresh", "new.json")
    made("baseline", "--model", "linear")
    assert "1 of 3" in made("score", "runs/baseline", "--after", "2025-08-15").out
    outcome = made("score", "runs/baseline", "--by", "month", "--output", "s.json")
    assert list(json.loads(Path("s.json").read_text())["periods"]) == ["2025-07", "2025-08", "2025-09"]
    assert "depends on the number of reports" in outcome.out
    made("score", "runs/baseline", "--after", "2026-01-01").refused("No test report is left")


def rewrite(path, change):
    rows = pq.read_table(path).to_pylist()
    pq.write_table(pa.Table.from_pylist(change(rows), SCHEMA), path)


def flip_a_byte(release):
    data = bytearray(release.files("train")[0].read_bytes())
    data[60] ^= 1
    release.files("train")[0].write_bytes(data)


def plant(release):
    rewrite(release.files("validation")[0], lambda rows: [*rows, release.table("train").to_pylist()[0]])


def relabel(release):
    rewrite(release.files("train")[0], lambda rows: [row | {"labels": row["assigned"]} for row in rows])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (flip_a_byte, ["does not have the hash"]),
        (lambda release: release.files("test")[0].unlink(), [".parquet is missing"]),
        (lambda release: (release.folder / "manifest.json").unlink(), ["manifest.json is missing"]),
        (
            plant,
            ["idx 1: the same key is in train", "same description is in train", "outside its period", "not in order"],
        ),
        (relabel, ["train: 2 report(s), idx 1, 2: `labels` is not `assigned`"]),
        (lambda release: write_json(release.folder / "buckets.json", {}), ["buckets.json does not follow"]),
        (lambda release: pq.write_table(pa.table({"idx": [1]}), release.files("test")[0]), ["columns and types"]),
        (
            lambda _: Path("made/README.md").write_text(Path("made/README.md").read_text().replace(": A0404", ": A9")),
            ["other features"],
        ),
    ],
)
def test_verify_names_each_violation_and_such_a_dataset_is_not_published(made, first, damage, words):
    assert made("verify").out == "2025q2: sound.\n"
    damage(first)
    made("verify").refused(*words)
    assert made("publish", "me/made", "--dry-run", "--out", "up").status == 2
    assert not Path("up").exists()


def test_verify_finds_a_test_report_outside_test_full(made, sample):
    made("build", sample[0], "--terminology", sample[1], "--test-size", 30)
    rewrite(load().files("test")[0], lambda rows: [*rows[:-1], rows[-1] | {"idx": 10**6}])
    made("verify").refused("idx 1000000: not in test_full")


def test_a_dry_runs_folders_load_without_the_project(made, first):
    made("refresh", "new.json")
    assert made("publish", "me/made", "--dry-run", "--out", "up").status == 0
    assert made("publish", "me/made", "--metrics", "--dry-run", "--out", "spaces").status == 0
    python("-c", WITHOUT_THE_PROJECT, "up", "spaces", USE_TORCH="0")
    assert not any(verify("up").values())
    assert load("up").digest == load().digest
    assert b"Synthetic definition" not in b"".join(contents("up").values())
    assert Path("up/long_tail.png").exists()
    made("publish", "me/made", "--dry-run", "--out", "up").refused("not empty")
    made("publish", "me/made", "--dry-run", "--out", "whole", "--with-definitions")
    assert load("whole").taxonomy.terms == load().taxonomy.terms


def test_the_authors_rows_and_a_missing_token_are_refused(made, first):
    made("publish", "me/made").refused("hf auth login")
    made("export")
    made("build", "made-export", "--release", "theirs")
    made("publish", "me/made", "--dry-run", "--out", "up").refused("gated")
    made("refresh", "new.json").refused("needs dates")


def test_a_quarter_on_the_hub_from_publishing_to_scoring(made, first, online):
    def run(*command):
        outcome = made(*command)
        assert outcome.status == 0, outcome.err
        return outcome

    made("publish", "me/made", "--dry-run", "--out", "up")
    run("publish", "me/made")
    repo = online.repos["datasets/me/made"]
    assert (repo.private, repo.commits, repo.tags, repo.files) == (True, 1, ["2025q2"], contents("up"))

    run("refresh", "new.json", "--dataset", "hf://me/made", "--out", "next")
    run("publish", "me/made", "--dataset", "next")
    assert (repo.commits, repo.tags) == (2, ["2025q2", "2025q3"])
    made("publish", "me/made").refused("lacks")

    run("baseline", "--model", "linear", "--dataset", "me/made")
    run("publish", "me/model", "--run", "runs/baseline", "--public")
    run("publish", "me/made", "--metrics")
    shutil.rmtree("runs")
    assert "Release 2025q3" in run("score", "me/model").out
    assert not online.repos["models/me/model"].private
    assert {"made_uq.py", "inputs.py", "README.md"} < set(online.repos["spaces/me/made_uq"].files)


STORY = "THE PUMP STOPPED DURING THE NIGHT AND THE NURSE FOUND THE HOUSING CRACKED ALONG ITS LOWER SEAM NEAR THE DOOR"


@pytest.fixture(scope="module")
def two_releases(tmp_path_factory, terminology):
    folder = tmp_path_factory.mktemp("two")
    # Only words that known reports have count towards likeness.
    words = [record(10 + n, "20230101", " ".join(STORY.split()[4 * n : 4 * n + 4])) for n in range(5)]
    build(write_json(folder / "old.json", [*OLD, *words]), folder / "made", terminology=terminology)
    return refresh(write_json(folder / "new.json", [*NEW, record(70, "20250801", STORY)]), folder / "made").dataset


@pytest.fixture
def third_quarter(made, two_releases):
    """After it, `last.json` has the next quarter: three repeats of earlier tests, a near-copy and a new report."""
    shutil.copytree(two_releases, "made")
    again = [record(4, "20251001", "AMENDED"), record(80, "20251002", "event 4."), record(81, "20251003", STORY)]
    others = [record(82, "20251004", f"{STORY} AGAIN"), record(83, "20251231", "LOWER PUMP HOUSING FOUND NEAR NURSE")]
    write_json("last.json", again + others)


def test_a_refresh_leaves_out_and_marks_against_every_earlier_release(made, third_quarter):
    for _ in range(2):  # a release that is made again is not earlier than itself
        assert "3 in an earlier release" in made("refresh", "last.json", "--release", "2025q4").out
        assert load().table("test", ["idx", "near_duplicate"]).to_pydict() == {
            "idx": [82, 83],
            "near_duplicate": [True, False],
        }
    assert made("verify").out == "2025q4: sound.\n2025q3: sound.\n2025q2: sound.\n"


def test_verify_holds_a_refresh_to_that(made, third_quarter, monkeypatch):
    monkeypatch.setattr("made_dataset.building.refreshing.files_of", lambda *_, **__: [])
    monkeypatch.setattr("made_dataset.building.refreshing.known_files", lambda base, _: base.files("train"))
    made("refresh", "last.json")
    made("verify").refused(
        "2025q4: test_full: 2 report(s), idx 4, 80: the same key or description is in the earlier release 2025q2",
        "idx 81: the same key or description is in the earlier release 2025q3",
        "1 report(s), idx 82: not marked",
    )


def test_a_damaged_earlier_release_stops_a_refresh_and_is_not_held_against_a_later_one(made, third_quarter):
    load("made", "2025q2").files("test_full")[0].write_bytes(b"")
    made("refresh", "last.json").refused("does not have the hash")
    assert verify()["2025q3"] == []


def test_stored_refreshes_stay_sound_and_what_the_older_kind_repeats_is_named(made):
    """Version 0.1.0 made the first three releases. Its 2025q4 has the repeats and the near-copy above."""
    dataset = DATA / "stored" / "refreshed" / "made"
    outcome = made("verify", dataset)
    assert outcome.status == 0
    assert re.fullmatch(
        r"2026q1: sound.\n2025q4: sound, but its test period repeats earlier releases:\n"
        r".*idx 81: .*2025q3.\n.*idx 4, 80: .*2025q2.\n.*idx 82: not marked.*\n"
        r"2025q3: sound.\n2025q2: sound.\n",
        outcome.out,
    )


def test_june_repeats_nothing_of_the_real_april_and_may(made, real, annexes):
    months = sorted((real / "reports" / "deaths-2025").glob("*.xlsx"))
    dates = ("--validation-from", "2025-03-01", "--test-from", "2025-04-01", "--test-until", "2025-04-30")
    made("build", *months[:4], "--terminology", annexes, *SLICE, *dates, "--release", "april")
    made("refresh", months[4], "--release", "may", "--test-until", "2025-05-31")
    before = contents("made")
    outcome = made("refresh", months[5], "--release", "june")
    assert "only in part" not in outcome.err
    assert load().manifest["settings"]["test_from"] == "2025-06-01"
    assert load("made", "may").size("test") == 848
    assert load().size("test") == 1007
    assert contents("made").items() >= {(name, data) for name, data in before.items() if name != "README.md"}
    assert load().manifest["dropped"]["in_an_earlier_release"] >= 6
    assert 22134579 not in keys("test_full")
    assert verify() == {"june": [], "may": [], "april": []}
