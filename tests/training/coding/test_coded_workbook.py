import csv
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_dataset.reviews.log import read_decisions
from tests.helpers import as_csv

BROKE = "Synthetic report. At home, on day 3, the tip broke off. The patient came to no harm. The device was returned."
ROWS = [
    ["Nº", "Type", "What happened", "Note"],
    ["007", "Malfunction", BROKE, "=1+1"],
    ["Zoë/2", "Serious Injury", BROKE, "café; naïve"],
    ["3", "Malfunction", " ", "@SUM(A1)"],
    ["4", "D", "Preheat the oven, and whisk flour with butter.", "-5"],
]
FLAGS = ("--text-column", "What happened", "--id-column", "Nº", "--event-type-column", "Type", "--review-rate", 0)


@pytest.fixture
def predict(made, cpu_run):
    Path("in.csv").write_text(as_csv(ROWS), encoding="utf-8")
    return lambda *arguments: made("predict", cpu_run.folder, *arguments)


def as_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
        for cell in (cell for row in page for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)


def test_text_stays_text_in_a_workbook_and_in_csv(predict):
    as_workbook(
        "in.xlsx", {"Notes": [["nothing"]], "2025": [[*ROWS[0], "Day"], [*ROWS[1], datetime(2025, 3, 4)], ROWS[3]]}
    )
    predict("in.xlsx", *FLAGS, "--audit", 1, "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    assert book.sheetnames == ["Reports", "Review queue", "About", "Codes", "Notes", "2025"]
    assert [cell.value for cell in book["Reports"][2]][:6] == [*ROWS[1], datetime(2025, 3, 4), False]
    assert not [cell for page in book for row in page for cell in row if cell.data_type == "f"]
    assert [row[:2] for row in book["Review queue"].values] == [("row in Reports", "id"), (3, "3"), (2, "007")]
    about = dict(book["About"].values)
    assert "B to D, F and G" in about["Coded"] and "does not replace" in about["Purpose"]

    predict("in.csv", *FLAGS, "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["Note"] for row in csv.DictReader(file)] == ["'=1+1", "café; naïve", "'@SUM(A1)", "-5"]


def test_markup_stays_text_in_a_workbook(predict):
    texts = ["<r>a & <b></r>", "{=A1}", "https://example.org", "_x000D_"]
    Path("odd.csv").write_text(as_csv([["Text"], *([text] for text in texts)]))
    predict("odd.csv", "--text-column", "Text", "--out", "out.xlsx")
    assert [own.cells["Text"] for own in read_records(["out.xlsx"], Columns("Text", sheet="Reports"))] == texts


def test_a_cell_that_excel_cannot_hold_is_cut_with_a_warning(predict):
    Path("long.csv").write_text(as_csv([["Text"], ["it broke. " * 4000]]))
    assert "cut at Excel's limit" in predict("long.csv", "--text-column", "Text", "--out", "out.xlsx").err


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.jsonl"])
def test_a_sheet_that_nobody_has_decided_on_logs_nothing(predict, made, name):
    predict("in.csv", *FLAGS, "--audit", 1, "--out", name)
    assert "0 new. 4 row(s) of the queue are undecided" in made("review", name).out
    assert read_decisions("decisions.csv") == []
