"""Files that people really have: their own JSON, pages of the API saved together, and exports that are a little odd."""

import json
from pathlib import Path
from zipfile import ZipFile

import pytest
import xlsxwriter

from made_dataset import Columns, inspect, inspect_rows
from made_dataset.readers.records import read_records
from tests.helpers import record, write_json

OWN = [{"id": "C-1", "text": "The lid split.", "codes": ["Crack", "Pain"]}, {"id": 2, "text": "It snapped \ud83d"}]
NAMED = Columns("text", id="id", labels="codes")


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(OWN, indent=1),
        "\n".join(map(json.dumps, OWN)),
        json.dumps({"count": 2, "results": OWN}),
        json.dumps([row | {"mdr_report_key": 5} for row in OWN]),
        json.dumps({key: {str(n): row.get(key, float("nan")) for n, row in enumerate(OWN)} for key in OWN[0]}),
        json.dumps({key: [row.get(key) for row in OWN] for key in OWN[0]}),
    ],
    ids=["list", "lines", "wrapped", "with a key of FDA's", "pandas", "columns"],
)
def test_flat_json_records_are_a_table(tmp_path, terminology, content):
    (tmp_path / "own.json").write_text(content)
    rows = inspect_rows(tmp_path / "own.json", terminology, columns=NAMED)
    assert [(row["text"], row["assigned"]) for row in rows] == [
        ("Description of Event: the lid split.", ["A0404", "E2330"]),
        ("Description of Event: it snapped \ufffd", []),
    ]


def test_flat_json_is_told_its_columns_or_its_damage(made):
    made("inspect", write_json("own.json", OWN)).refused("--text-column", "id, text, codes")
    made("inspect", "own.json", "--text-column", "Story").refused("no column 'Story'", "id, text, codes")
    Path("pasted.json").write_text(f"```json\n{json.dumps(OWN)}\n```")
    made("inspect", "pasted.json", "--text-column", "text").refused("line 1", "Markdown fence")
    Path("cut.json").write_text(json.dumps(OWN)[:-5])
    made("inspect", "cut.json", "--text-column", "text").refused("cut.json", "cut off")


def test_openfdas_records_stay_so_beside_a_sheet_whose_column_is_called_text(tmp_path):
    files = [write_json(tmp_path / "fda.json", [record(1)]), write_json(tmp_path / "own.json", OWN)]
    assert [file["format"] for file in inspect(files, columns=NAMED)["files"]] == ["openfda", "spreadsheet"]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_list_of_the_apis_pages(made, indent):
    pages = [{"meta": {"results": {"skip": key}}, "results": [record(key)]} for key in (1, 2)]
    assert [row.id for row in read_records(write_json("pages.json", pages, indent=indent))] == ["1", "2"]
    Path("cut.json").write_text(Path("pages.json").read_text()[:-1])
    made("inspect", "cut.json").refused("cut off", "after record 2")


def test_a_record_without_a_key_goes_by_its_report_number(tmp_path):
    keyless = record(2, report_number="1-2025-2")
    del keyless["mdr_report_key"]
    path = write_json(tmp_path / "r.json", [record(1), keyless])
    assert [(row.id, row.report.description()) for row in read_records(path)] == [
        ("1", "event 1."),
        ("1-2025-2", "event 2."),
    ]
    assert inspect(path)["reports"] == 2


@pytest.mark.parametrize("extent", ["A0:B2", "1:2", "", "A:B"])
def test_a_workbook_that_misstates_its_extent(tmp_path, extent):
    with xlsxwriter.Workbook(tmp_path / "sound.xlsx") as book:
        page = book.add_worksheet()
        page.write_row("A1", ["Id", "Text"])
        page.write_row("A2", ["C-1", "It broke."])
    with ZipFile(tmp_path / "sound.xlsx") as sound, ZipFile(tmp_path / "odd.xlsx", "w") as odd:
        for name in sound.namelist():
            odd.writestr(name, sound.read(name).replace(b'ref="A1:B2"', f'ref="{extent}"'.encode()))
    [row] = read_records(tmp_path / "odd.xlsx", Columns("Text"))
    assert row.cells == {"Id": "C-1", "Text": "It broke."}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (
            "id\tcodes\ttext\nC-1;Crack;It split.\n",
            "row 2: its cells are parted by semicolons, but those of the header by tabs",
        ),
        ("id,codes,text\nC-1;Crack;It split, badly.\n", "row 2: its cells are parted by semicolons"),
        (
            "id;codes;text\nC-1;Crack;It split.\nC-2;Break;It broke.\nC-3,Break,It snapped.\n",
            "row 4: its cells are parted by commas",
        ),
        ("id,text\nC-1|It split.\n", "row 2: its cells are parted by bars"),
    ],
)
def test_rows_with_another_separator_than_their_header_are_refused(made, content, words):
    Path("s.csv").write_text(content)
    made("inspect", "s.csv", "--text-column", "text").refused(words)


def test_the_fence_around_a_pasted_table_is_no_report(tmp_path):
    (tmp_path / "s.csv").write_text("```csv\nid,text\nC-1,It split.\n```\n")
    assert [row.cells["id"] for row in read_records(tmp_path / "s.csv", Columns("text"))] == ["C-1"]


def test_inspect_counts_records_without_a_text_or_labels(made):
    Path("s.csv").write_text("id,text,codes\n1,It split.,Gremlins\n2, ,Crack\n3,It broke.,-\n4,It bent.,\n")
    write_json("r.json", [record(1), record(2, text=[], device=(), patient=())])
    shown = made("inspect", "s.csv", "r.json", "--text-column", "text", "--label-column", "codes").out
    assert "2 record(s) have no text, and 3 no labels" in shown


def test_inspecting_rows_downloads_no_terminology(made, tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_CACHE", str(tmp_path / "cache"))
    done = made("inspect", write_json("r.json", [record(1)]), "--rows")
    assert done.err == "The terms were not checked. To check them, give --terminology FILE.\n"
    assert (json.loads(done.out)["idx"], json.loads(done.out)["labels"]) == (1, None)
