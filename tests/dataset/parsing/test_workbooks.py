"""Workbooks as people keep them: hidden sheets, merged cells, formats, totals, stray cells and damage."""

import re
import struct
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlwt

from made_dataset import Columns, InputError, read_terminology
from made_dataset.parsing.xlsx import as_shown
from made_dataset.readers.records import read_records
from tests.helpers import DATA, EXPORT_HEADER, export_row, python

SHEETS = DATA / "sheets"
COLUMNS = Columns("Description", id="Complaint", event_type="Event type", labels="Codes")
IDS = ["000101", "000102", "000103"]
READ_WITHIN_1_GIB = """
import resource, sys
from made_dataset import Columns
from made_dataset.readers.records import read_records
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
for path in sys.argv[1:]:
    print([(row.number, list(row.cells.values())) for row in read_records(path, Columns("Description"))])
"""


def read(path, columns=COLUMNS):
    return list(read_records(path, columns))


def workbook(path, rows, merged=(), cells=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    for place, value in (cells or {}).items():
        book.active[place] = value
    book.save(path)
    return path


def test_a_hidden_sheet_is_left_out_with_a_note_unless_it_is_named(caplog):
    assert [row.id for row in read(SHEETS / "hidden-sheet.xlsx")] == IDS
    [hidden] = re.findall(r"sheet '(.*)' is hidden", caplog.text)
    named = read(SHEETS / "hidden-sheet.xlsx", Columns("Description", sheet=hidden))
    assert len(named) == 1
    assert hidden in named[0].source


def test_ids_are_as_excel_shows_them():
    rows = read(SHEETS / "zeros-format.xlsx")
    assert [row.id for row in rows] == [row.cells["Complaint"] for row in rows] == IDS


@pytest.mark.parametrize(
    ("number", "number_format", "shown"),
    [(101, '"C-"00000', "C-00101"), (250017, r"00\-0000", "25-0017"), (12345, "000", "12345"), (7, "##00", "07")],
)
def test_formats_that_pad(number, number_format, shown):
    assert as_shown(number, number_format) == shown


def test_a_merged_heading_names_all_its_columns():
    rows = read(SHEETS / "two-row-merged-header.xlsx")
    assert [row.id for row in rows] == IDS
    assert rows[1].report.problems == [("A", "A0401"), ("E", "E2330")]
    assert list(rows[0].cells)[3:] == ["Description", "Codes Device", "Codes Patient"]
    for name in ("Patient", "Codes: Patient"):
        rows = read(SHEETS / "two-row-merged-header.xlsx", Columns("Description", labels=name))
        assert [row.report.problems for row in rows[:2]] == [[("E", "E2403")], [("E", "E2330")]]


@pytest.mark.parametrize(
    "header", [[["Text", "Codes"], [None, "Device", "Patient"]], [[None, "Codes"], ["Text", "Device", "Patient"]]]
)
def test_two_header_rows_where_only_the_heading_is_merged(tmp_path, header):
    path = workbook(tmp_path / "s.xlsx", [["A title"], *header, ["broke", "A0401", "E2330"]], ["A1:C1", "B2:C2"])
    [row] = read(path, Columns("Text", labels="Codes"))
    assert row.cells == {"Text": "broke", "Codes Device": "A0401", "Codes Patient": "E2330"}


def test_a_merged_cell_counts_for_every_row_that_it_covers(tmp_path):
    assert [row.report.event_type for row in read(SHEETS / "merged-event-type.xlsx")] == ["Death", "Death"]
    rows = [["Complaints"], ["Text", "Codes"], ["broke", "A0401"], [None, "E2330"], ["leaks", "A0504"], ["Secret"]]
    found = read(workbook(tmp_path / "s.xlsx", rows, ["A1:B1", "A3:A4", "A6:B6"]), Columns("Text", labels="Codes"))
    both = ["A0401", "E2330"]
    assert [[cell for _, cell in row.report.problems] for row in found] == [both, both, ["A0504"]]
    assert found[1].cells == {"Text": "broke", "Codes": "E2330"}


def test_an_exported_report_that_is_merged_over_several_rows_is_one(tmp_path):
    rows = [EXPORT_HEADER, export_row(1, text="Event Description: IT"), *[[None] * 14 + ["BROKE"]] * 3]
    [row] = read(workbook(tmp_path / "s.xlsx", rows, ["B2:B5", "G2:G5", "O4:O5"]), None)
    assert row.report.description() == "it broke broke"


def test_merged_cells_in_excel_97(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Old")
    for row, text in enumerate(["Text", "one", "two"]):
        sheet.write(row, 0, text)
    sheet.write(0, 1, "Type")
    sheet.write_merge(1, 2, 1, 1, "Death")
    book.save(str(tmp_path / "s.xls"))
    found = read(tmp_path / "s.xls", Columns("Text", event_type="Type"))
    assert [row.report.event_type for row in found] == ["Death", "Death"]


def test_a_row_of_totals_is_left_out_with_a_note(tmp_path, caplog):
    assert [row.id for row in read(SHEETS / "totals.xlsx")] == IDS
    assert "row 5 ('Total')" in caplog.text
    path = workbook(tmp_path / "s.xlsx", [["Text", "Cost"], ["Total loss of power", 3], ["Grand total:", 3]])
    assert [row.number for row in read(path, Columns("Text"))] == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_a_far_cell_is_read_within_1_gib():
    printed = python("-c", READ_WITHIN_1_GIB, SHEETS / "far-CQ1048576.xlsx", SHEETS / "far-Z1048576.xlsx").stdout
    assert printed.splitlines() == [str([(2, ["the pump leaked", ""]), (1_048_576, ["", "x"])])] * 2


def test_far_cells_leave_merges_row_numbers_and_terminology_right(tmp_path):
    rows = [[], ["Text", None, "Type"], ["one", None, "Death"], ["two"]]
    path = workbook(tmp_path / "s.xlsx", rows, ["C3:C4"], {"XFD900000": "x"})
    found = read(path, Columns("Text", event_type="Type"))
    assert [(row.number, row.report.event_type) for row in found] == [(3, "Death"), (4, "Death"), (900_000, "")]
    rows = [["Term", "IMDRF Code", "CodeHierarchy"], ["Break", "A0401", "A04|A0401"]]
    taxonomy = read_terminology(workbook(tmp_path / "terms.xlsx", rows, cells={"XFD1048576": "x"}))
    assert taxonomy.lookup("Break", "A") == "A0401"


def write_far_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Old")
    sheet.write(0, 0, "Text")
    sheet.write(65_535, 255, "x")
    book.save(str(path))


def write_far_xlsb(path):
    """Only the record of a sheet's extent, since no library writes this format."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/workbook.bin", b"")
        archive.writestr("xl/worksheets/sheet1.bin", b"\x81\x01\0\x94\x01\x10" + struct.pack("<4I", 0, 65_535, 0, 255))


def write_ods(path, last='<table:table-cell office:value-type="float" office:value="1"/>'):
    rows = [
        '<table:table-row><table:table-cell office:value-type="string" office:string-value="Text"/></table:table-row>',
        '<table:table-row table:number-rows-repeated="65534"><table:table-cell/></table:table-row>',
        f'<table:table-row><table:table-cell table:number-columns-repeated="255"/>{last}</table:table-row>',
    ]
    table = f'<table:table table:name="a">{"".join(rows)}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<document xmlns:office="o" xmlns:table="t">{table}</document>')


@pytest.mark.parametrize("write", [write_far_xls, write_far_xlsb, write_ods])
def test_a_far_cell_in_another_format_is_refused_with_the_limit(tmp_path, write):
    write(tmp_path / "far")
    with pytest.raises(InputError, match=r"row 65,536 and column 256\. The limit is 8,000,000"):
        read(tmp_path / "far", Columns("Text"))


def test_the_empty_area_that_libreoffice_writes_is_no_far_cell(tmp_path):
    write_ods(tmp_path / "s.ods", last="<table:table-cell/>")
    assert read(tmp_path / "s.ods", Columns("Text")) == []


def test_cells_scattered_past_the_limit_are_refused(tmp_path):
    cells = {f"{openpyxl.utils.get_column_letter(number)}{number}": 1 for number in range(2, 2000)}
    with pytest.raises(InputError, match=r"scattered over 1,999 rows.*limit is 2,600,000"):
        read(workbook(tmp_path / "s.xlsx", [["Text"]], cells=cells), Columns("Text"))


@pytest.mark.parametrize("member", ["xl/worksheets/sheet1.xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "zip"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"\xff<<" * 9])
def test_a_damaged_workbook_gets_one_message(made, member, damage):
    with zipfile.ZipFile(SHEETS / "totals.xlsx") as sound, zipfile.ZipFile("bad.xlsx", "w") as bad:
        for name in sound.namelist():
            bad.writestr(name, damage(sound.read(name)) if name == member else sound.read(name))
    if member == "zip":
        Path("bad.xlsx").write_bytes(b"PK\x03\x04" + damage(Path("bad.xlsx").read_bytes()[4:]))
    made("inspect", "bad.xlsx", "--text-column", "Description").refused("bad.xlsx", "damaged")
    with pytest.raises(InputError, match="damaged"):
        read_terminology("bad.xlsx")


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS"])
def test_output_past_excels_limits_is_refused(made, cpu_run, monkeypatch, limit):
    monkeypatch.setattr(f"made_runs.coding.workbook.book.{limit}", 3)
    done = made("predict", cpu_run.folder, SHEETS / "totals.xlsx", "--text-column", "Description", "--out", "o.xlsx")
    done.refused("Excel's limit is 3", ".csv")
    assert not Path("o.xlsx").exists()
