from pathlib import Path

import pytest

from made_dataset import Columns, InputError, load, verify
from made_dataset.readers.records import read_records
from made_dataset.sample import write_complaints
from tests.helpers import EXPORT_HEADER, as_csv, export_row, read_lines

NAMED = ("--text-column", "Description", "--label-column", "Codes", "--date-column", "Received")


def test_a_history_is_built_alone_with_its_own_ids_and_dates(made, terminology):
    write_complaints(Path("history.csv"), 80)
    assert made("build", "history.csv", *NAMED, "--id-column", "complaint", "--terminology", terminology).status == 0
    release = load()
    first = release.table("train").to_pylist()[0]
    assert verify() == {release.name: []}
    assert release.manifest["own_ids"][str(first["idx"])] == "C-0001"
    assert sum(map(release.size, ("train", "validation", "test"))) + sum(release.manifest["dropped"].values()) == 80
    made("baseline", "--for", "benchmark")
    made("predict", "runs/baseline", "history.csv", "--text-column", "Description", "--out", "o.jsonl")
    assert read_lines("o.jsonl")[0]["nearest_training_reports"][0]["id"] == "C-0001"
    made("publish", "me/made", "--dry-run", "--out", "up").refused("confidential")
    made("publish", "me/model", "--run", "runs/baseline", "--dry-run", "--out", "up").refused("--with-text")


def test_ids_never_collide_and_a_row_for_each_code_is_one_report(made, terminology):
    header = ["Id", "Received", "Description", "IMDRF code", "Codes"]
    Path("a.csv").write_text(
        as_csv([header, [1, "2020-01-01", "one", "", "A0401"], [1, "2020-01-01", "one", "", "Pain"]])
    )
    Path("b.csv").write_text(
        as_csv([header, [1, "2021-01-01", "two", "", "A0401"], ["", "2022-01-01", "three", "", "A24"]])
    )
    Path("fda.csv").write_text(as_csv([EXPORT_HEADER, export_row(1, "2019/01/01")]))
    assert (
        made("build", "a.csv", "b.csv", "fda.csv", *NAMED, "--id-column", "id", "--terminology", terminology).status
        == 0
    )
    rows = [row for split in ("train", "validation", "test") for row in load().table(split).to_pylist()]
    assert [row["assigned"] for row in rows] == [["A0401", "E2330"], ["A0401", "E2330"], ["A0401"], ["A24"]]
    assert rows[0]["idx"] == 1
    assert len({row["idx"] for row in rows}) == 4


def test_what_a_history_lacks_is_named(made, terminology):
    Path("h.csv").write_text(as_csv([["Received", "Description", "Codes"], ["03/04/2025", "one", "A24"]]))
    made("build", "h.csv", "--terminology", terminology).refused("--text-column", "Received, Description, Codes")
    made("build", "h.csv", *NAMED[:4], "--terminology", terminology).refused("--date-column")
    made("build", "h.csv", *NAMED[2:], "--terminology", terminology).refused("--text-column")
    made("build", "h.csv", *NAMED, "--terminology", terminology).refused("row 2", "day or the month")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Id,Text\n1,a, b\n", "row 2: there are more cells"),
        ("Text,text\na,b\n", "2 columns"),
        ('Id,Text\n1,"a\n', "never closed"),
    ],
)
def test_a_damaged_sheet_is_refused(tmp_path, content, cause):
    (tmp_path / "s.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        list(read_records([tmp_path / "s.csv"], Columns("Text")))


def test_a_single_column_keeps_its_commas(tmp_path):
    (tmp_path / "s.csv").write_text("Text\nit broke, twice\n")
    assert [own.cells for own in read_records([tmp_path / "s.csv"], Columns("text"))] == [{"Text": "it broke, twice"}]


def test_event_types_as_people_type_them(tmp_path):
    (tmp_path / "s.csv").write_text("Text,Type\na,D.\nb, DEATH\nc,ｄｅａｔｈ\n", encoding="utf-8")
    found = read_records([tmp_path / "s.csv"], Columns("Text", event_type="Type"))
    assert [own.report.event_type for own in found] == ["Death"] * 3
