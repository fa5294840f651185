import json
from pathlib import Path

import pytest

from made_dataset import load
from made_dataset.readers.formats import ReportFile
from made_dataset.storage import store
from made_dataset.storage.layout import SPLITS
from tests.helpers import python, record, write_json
from tests.openfda_stand_in import zipped

KILLED_AT_THE_THIRD_PART = """
import os, sys
from made_cli.main import main
from made_dataset.readers.formats import ReportFile
reports = ReportFile.reports
ReportFile.reports = lambda file: os._exit(9) if "2024" in file.source.name else reports(file)
main()
"""


@pytest.fixture
def dumps(tmp_path):
    for number, day in enumerate(("20230101", "20230601", "20240101", "20250101")):
        (tmp_path / "dumps" / day).mkdir(parents=True)
        (tmp_path / "dumps" / day / "part.zip").write_bytes(zipped([record(10 * number + n, day) for n in range(1, 6)]))
    return Path("dumps")


def test_a_killed_build_goes_on_from_the_parts_that_it_has(made, dumps, terminology, monkeypatch):
    command = ("build", dumps, "--terminology", terminology)
    python("-c", KILLED_AT_THE_THIRD_PART, *command, status=9)
    write_json(dumps / "20230101" / "part.zip", [record(7, "20230101")])  # FDA rewrote this one meanwhile
    reports, read = ReportFile.reports, []
    monkeypatch.setattr(ReportFile, "reports", lambda file: read.append(file.source.path.parent.name) or reports(file))
    assert "Going on from 1 of 4" in made(*command).err
    assert read == ["20230101", "20240101", "20250101"]
    made(*command, "--out", "unbroken")
    assert load().digest == load("unbroken").digest
    assert not Path(".made.work").exists()


@pytest.mark.parametrize(
    ("damage", "workers"), [(lambda data: data[:-30], 1), (lambda data: data.replace(b"EVENT 15", b"EVICT 15"), 2)]
)
def test_one_damaged_part_stops_the_build_unless_it_is_skipped(made, dumps, terminology, monkeypatch, damage, workers):
    monkeypatch.setattr(store, "WORTH_KEEPING", 0)
    part, command = dumps / "20230601" / "part.zip", ("build", dumps, "--terminology", terminology)
    part.write_bytes(damage(part.read_bytes()))
    made(*command, "--workers", workers).refused(part, "damaged")
    assert "Skipped 1 damaged" in made(*command, "--skip-damaged").out
    assert load().table("train")["idx"].to_pylist() == [1, 2, 3, 4, 5]
    assert [entry["name"] for entry in load().manifest["skipped"]] == ["part.zip"]


def test_export_then_import_gives_the_same_rows(made, release):
    assert made("export", "--dataset", release.dataset, "--out", "theirs").status == 0
    assert made("build", "theirs").status == 0
    for split in SPLITS:
        assert load().table(split, ["idx", "text", "labels"]) == release.table(split, ["idx", "text", "labels"])
    assert (load().labels, load().buckets) == (release.labels, release.buckets)
    assert json.loads(Path("theirs/code_to_parent_codes.json").read_text())["E1707"] == [["E23", "E1707"]]
    made("export", "--out", "theirs").refused("--overwrite")
