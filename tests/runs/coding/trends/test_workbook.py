"""The workbook of trends, as a spreadsheet program reads it."""

import re
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import openpyxl
import pytest

from made_dataset import InputError
from made_dataset.sample import write_history
from made_runs.coding.trends import Comparison, sheets
from tests.helpers import record, write_json


def table(sheet):
    header, *rows = sheet.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_the_demos_history_shows_its_rise_and_every_figure_has_its_reports(made, terminology):
    write_history(Path("history.csv"), Path("sales.csv"))
    named = ("--label-column", "Codes", "--date-column", "Received", "--device-column", "Product")
    done = made("trends", "history.csv", *named, "--sales", "sales.csv", "--terminology", terminology)
    assert "Infusion Pump, A0404 Crack" in done.out
    assert "Glucose Meter" not in done.out

    book = openpyxl.load_workbook("trends.xlsx")
    reports = table(book["Reports"])
    assert len(reports) == len(Path("history.csv").read_text().splitlines()) - 1
    of_june = [report for report in reports if report["Month"] == "2025-06"]
    for row in table(book["Counts"]):
        own = [report for report in of_june if row["Product"] in ("All products", report["Product"])]
        assert row["2025-06"] == sum(f"{row['Code'] or ''};" in report["Counted under"] for report in own)

    for rise, link in zip(table(book["Rises"]), book["Rises"]["E"][1:], strict=True):
        first = int(link.hyperlink.location.rpartition("!A")[2])
        behind = [cell.value for cell in book["Reports in rises"]["A"][first - 1 :]]
        assert behind.count(behind[0]) == rise["Reports"]
        assert behind[0].startswith(f"{rise['Product']}: {rise['Code'] or ''}")
    assert "Synthetic report" not in str([list(sheet.values) for sheet in book])


@pytest.mark.parametrize("product", ['=HYPERLINK("http://example.org")', "Sheet1!A1 <b>&\x01", "All products"])
def test_a_users_text_stays_text_in_cells_and_charts(history, product):
    rows = [*history.monthly([3, 3, 3, 30], product=product), ["=1+1", "2023-01-09", "@x", "Crack; =cmd()"]]
    history.trends(rows, out="trends.xlsx")
    with ZipFile("trends.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist() if name.endswith(".xml")}
    for content in parts.values():
        ElementTree.fromstring(content)
    assert not [name for name, content in parts.items() if b"<f>" in content]
    references = re.findall(rb"<c:f>(.*?)</c:f>", b"".join(parts.values()))
    assert references
    assert all(re.fullmatch(rb"'Chart data'![$A-Z\d:]+", reference) for reference in references)
    book = openpyxl.load_workbook("trends.xlsx")
    assert "=1+1" in [row["Id"] for row in table(book["Reports"])]
    assert table(book["Not counted"])[0]["Terms without a code"] == "=cmd()"
    assert len({row["Product"] for row in table(book["Counts"])}) == 3


def test_reports_go_on_in_another_sheet_past_excels_limit(history, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 11)
    history.trends(history.monthly([8, 8, 8]), out="trends.xlsx")
    book = openpyxl.load_workbook("trends.xlsx")
    ids = [row["Id"] for name in ("Reports", "Reports 2", "Reports 3") for row in table(book[name])]
    assert sorted(map(int, ids)) == list(range(1, 25))


def test_only_its_own_unedited_workbook_is_replaced(history):
    for _ in range(2):
        history.trends(history.monthly([2]), out="trends.xlsx")
    openpyxl.load_workbook("trends.xlsx").save("trends.xlsx")
    with pytest.raises(InputError, match="edited"):
        history.trends(history.monthly([2]), out="trends.xlsx")


def test_shares_stand_beside_fdas_with_what_those_cannot_show(history):
    fdas = [record(100 + n, device=["Crack" if n < 30 else "Fracture"], patient=["Pain"] * (n < 10)) for n in range(40)]
    own = [*history.monthly([19], "Break; F26"), [100, "2023-01-05", "Pump", "Crack; Nausea"]]
    found = history.trends(own, out="trends.xlsx", against=write_json("fda.json", fdas))
    shares = {row.code: (row.reports, row.of, row.fda_reports, row.fda_of) for row in found.comparisons}
    # One of FDA's is the user's own, and a share is one of the reports that have the annex.
    assert shares["A0401"] == (19, 20, 10, 39)
    assert shares["E2330"] == (0, 1, 9, 9)
    assert "F26" not in shares
    book = openpyxl.load_workbook("trends.xlsx")
    verdicts = {row["Code"]: row["Your share is"] for row in table(book["Against FDA"])}
    assert [verdicts[code] for code in ("A0401", "A0404", "A04")] == ["higher", "lower", "not clear"]
    assert "cannot show how often" in str(list(book["Summary"].values))


def test_the_interval_is_newcombes():
    """The first example of his paper of 1998 on the difference between independent proportions."""
    assert Comparison("", "", "", 56, 70, 48, 80).interval == pytest.approx((0.0524, 0.3339), abs=1e-4)
