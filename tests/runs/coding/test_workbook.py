"""The workbook as an analyst gets it."""

import io
import shutil
import subprocess
from datetime import date, datetime
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles.numbers import BUILTIN_FORMATS
from python_calamine import CalamineWorkbook

from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_runs.coding.output.files import write_sheet
from made_runs.coding.review import review
from made_runs.coding.rules.filing import Code
from made_runs.coding.rules.reasons import Reason, Why
from made_runs.coding.workbook.book import Book
from made_runs.coding.workbook.cells import Column, Marked
from tests.coded_sheets import COMPLAINTS, coded_sheet, fill, rows_of, write_coded
from tests.helpers import DATA

OURS = ["Reports", "Review queue", "About", "Codes"]
NAMED = Columns("Description", id="Complaint")
FORMATTED = DATA / "sheets" / "formatted.xlsx"


def looks(page):
    facts = ("value", "number_format", "font", "fill", "border", "alignment")
    return [
        [*(repr(getattr(cell, fact)) for fact in facts), cell.comment, cell.hyperlink and cell.hyperlink.target]
        for row in page
        for cell in row
    ]


def test_the_queue_has_deaths_first_the_audit_last_and_all_that_a_decision_needs(taxonomy):
    sheet = coded_sheet(taxonomy)
    sheet.reports[0].codes["A"] = [Code("A0401", "Break", 1069, 0.9, False, words=("broke off",))]
    sheet.reports[1].answer.uncertainty = 0.9
    sheet.reports[4].reasons = [Reason(Why.DEATH, "alarm")]
    write_sheet(sheet, Path("coded.xlsx"))
    book = openpyxl.load_workbook("coded.xlsx")
    queue = rows_of(book["Review queue"])
    assert book.sheetnames == OURS
    assert [row["row in Reports"] for row in queue] == [6, 3, 2, 4, 5]
    assert list(queue[2].items())[1:12] == [
        ("id", "000101"),
        ("text", COMPLAINTS[1][4]),
        ("review_reason", "• Uncertain"),
        ("codes", "A0401 Break (FDA 1069, 90%)\nE2330 Pain (90%)"),
        ("runners_up", "A040101 Fracture (20%)"),
        ("final_codes", None),
        ("pick device problem", None),
        ("pick clinical sign", None),
        ("reviewer", None),
        ("comment", None),
        ("words", "A0401: broke off"),
    ]
    assert "Audit" in queue[3]["review_reason"]
    assert "2 of the accepted" in dict(book["About"].values)["Audit"]
    assert [(row["needs_review"], row["audit"]) for row in rows_of(book["Reports"])][1:3] == [(1, 0), (0, 1)]
    assert book["Review queue"]["G2"].number_format == "@"

    rich = openpyxl.load_workbook("coded.xlsx", rich_text=True)["Review queue"]
    bold = [part for cell in ("C2", "C4") for part in rich[cell].value if not isinstance(part, str) and part.font.b]
    assert [(part.text, part.font.color.rgb) for part in bold] == [("alarm", "FFC00000"), ("broke off", "FF1F4E79")]


def test_every_code_can_be_looked_up(taxonomy):
    write_coded("coded.xlsx", taxonomy)
    page = openpyxl.load_workbook("coded.xlsx")["Codes"]
    codes = {row["code"]: row for row in rows_of(page)}
    assert list(codes) == list(taxonomy)
    assert page.auto_filter.ref == page.dimensions
    assert (codes["E0116"]["term"], codes["E0116"]["under"]) == ("Headache", "E01, E23, E2330")
    assert codes["E06"]["status"] == "not selectable"
    assert "the tip broke off" in codes["A0401"]["definition"]


def test_the_users_sheets_and_formats_survive(taxonomy):
    sheet = write_coded("coded.xlsx", taxonomy, inputs=[FORMATTED], columns=NAMED)
    before = openpyxl.load_workbook(FORMATTED)
    after = openpyxl.load_workbook("coded.xlsx")
    assert after.sheetnames == [*OURS, "Complaints", "Pivot"]
    assert "unchanged" in sheet.findings()["Your workbook"]
    assert all(looks(page) == looks(after[page.title]) for page in before)
    assert openpyxl.load_workbook("coded.xlsx", data_only=True)["Pivot"]["B2"].value == 3
    copied = after["Reports"][2][:8]
    assert [cell.value for cell in copied][:2] == ["000101", datetime(2025, 3, 4)]
    assert copied[5].value == 58
    assert [cell.number_format for cell in copied[6:]] == ['#,##0.00" €"', "0%"]
    assert after["Reports"]["A1"].font.b
    assert after["Reports"]["A1"].fill.fgColor.rgb == "FF595959"
    # Each report is on two sheets now, and counts once.
    assert [record.id for record in read_records(["coded.xlsx"], NAMED)] == ["000101", "000102", "000103"]


def test_columns_with_mades_names_survive_on_their_sheet_and_a_note_names_their_copies(taxonomy):
    clash = DATA / "sheets" / "clash.xlsx"
    sheet = write_coded("coded.xlsx", taxonomy, inputs=[clash], columns=NAMED)
    book = openpyxl.load_workbook("coded.xlsx")
    assert looks(book["Complaints"]) == looks(openpyxl.load_workbook(clash)["Complaints"])
    first = rows_of(book["Reports"])[0]
    assert (first["needs_review"], first["needs_review (MADE)"], first["Uncertainty"]) == ("no", True, "low")
    assert "MADE's are called needs_review (MADE), annex_a_codes (MADE)" in sheet.findings()["Columns"]


@pytest.mark.parametrize("title", ["comment", "Comment", "final_codes", "Reviewer"])
def test_a_column_of_the_users_is_never_taken_for_a_decision(taxonomy, title):
    rows = [[title], ["A0404 cracked"], ["A0705 flat"]]
    write_coded("coded.csv", taxonomy, rows=rows, columns=Columns(title))
    fill("coded.csv", {0: {"final_codes (MADE)" if title == "final_codes" else "final_codes": "ok"}})
    [decision] = review("coded.csv", "decisions.csv").appended
    assert (decision.text, decision.comment, decision.reviewer) == ("A0404 cracked", "", "")


def write_rich_workbook(name):
    with xlsxwriter.Workbook(name, {"date_1904": True}) as book:
        page = book.add_worksheet("Reports")
        page.add_table("A1:C2", {"columns": [{"header": title} for title in ("Complaint", "Description", "Day")]})
        page.write_row("A2", ["C-1", "It broke."])
        page.write_datetime("C2", datetime(2025, 3, 4), book.add_format({"num_format": "d mmm yyyy"}))
        page.insert_textbox("E2", "A shape")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Reports!$C$2:$C$2"})
        page.insert_chart("E10", chart)
        other = book.add_worksheet("codes")
        other.print_area("A1:B2")
        other.activate()
        book.add_worksheet("Old").hide()


def test_charts_shapes_names_and_the_date_system_survive(taxonomy):
    write_rich_workbook("in.xlsx")
    write_coded("coded.xlsx", taxonomy, inputs=["in.xlsx"], columns=NAMED)
    with ZipFile("in.xlsx") as before, ZipFile("coded.xlsx") as after:
        changed = {name for name in before.namelist() if before.read(name) != after.read(name)}
    lists = {"[Content_Types].xml", "xl/workbook.xml", "xl/_rels/workbook.xml.rels", "xl/styles.xml"}
    assert changed == {*lists, "xl/worksheets/sheet2.xml"}  # which is no longer selected
    book = openpyxl.load_workbook("coded.xlsx")
    assert book.sheetnames == ["Reports (MADE)", "Review queue", "About", "Codes (MADE)", "Reports", "codes", "Old"]
    assert [page.title for page in book if page.sheet_view.tabSelected] == ["Review queue"]
    assert book.active.title == "Review queue"
    assert book["codes"].print_area == "'codes'!$A$1:$B$2"
    assert book["Old"].sheet_state == "hidden"
    assert book["Reports (MADE)"]["C2"].value == book["Reports"]["C2"].value == datetime(2025, 3, 4)
    assert book["Reports (MADE)"]["C2"].number_format == "d mmm yyyy"
    fill("coded.xlsx", {0: "Crack; Pain"}, "Review queue")
    assert review("coded.xlsx", "decisions.csv").appended[0].decided_codes == ("A0404", "E2330")


def test_a_note_says_what_does_not_survive(taxonomy):
    old = xlwt.Workbook()
    page = old.add_sheet("2025")
    for row, text in enumerate(["Description", "It broke."]):
        page.write(row, 0, text)
    old.save("old.xls")
    with ZipFile("packed.zip", "w") as archive:
        archive.write(FORMATTED, "in.xlsx")
    with ZipFile(shutil.copyfile(FORMATTED, "macros.xlsm"), "a") as archive:
        archive.writestr("xl/vbaProject.bin", "")
    cases = [
        (["old.xls"], "a.xlsx", "Save it as an Excel Workbook"),
        (["packed.zip"], "b.xlsx", "unpacked"),
        ([FORMATTED, "old.xls"], "c.xlsx", "Code each alone"),
        (["c.xlsx"], "d.xlsx", "a coded workbook itself"),
        ([FORMATTED], "e.csv", "no formats, formulas or other sheets"),
        (["macros.xlsm"], "f.xlsx", "macros are not kept"),
    ]
    for inputs, out, note in cases:
        assert note in write_coded(out, taxonomy, inputs=inputs, columns=Columns("Description")).notes["Your workbook"]
    assert "no formats" in Path("e.csv.about.md").read_text()
    with ZipFile("f.xlsx") as archive:
        assert "xl/vbaProject.bin" not in archive.namelist()


@pytest.mark.parametrize(
    ("title", "cell", "day"),
    [
        ("Date received", "13/03/2025", "2025-03-13"),
        ("Date", "03/04/2025", None),
        ("Date of birth", "1950-01-02", None),
    ],
)
def test_a_date_is_taken_unasked_only_where_its_name_and_its_form_leave_no_doubt(taxonomy, title, cell, day):
    sheet = write_coded("coded.csv", taxonomy, rows=[["Text", title], ["It broke.", cell]], columns=Columns("Text"))
    fill("coded.csv", {0: "ok"})
    assert str(review("coded.csv", "decisions.csv").appended[0].date) == str(day)
    assert "--date-column" in sheet.findings()["Dates"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_workbook_survives_being_saved_by_libreoffice(taxonomy, tmp_path):
    write_coded("coded.xlsx", taxonomy, inputs=[FORMATTED], columns=NAMED)
    fill(shutil.copy("coded.xlsx", "decided.xlsx"), {0: "ok", 1: "Crack; Pain"}, "Review queue")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx", "--outdir", "saved"]
    subprocess.run([*command, "coded.xlsx", "decided.xlsx"], check=True, capture_output=True, timeout=300)
    before = openpyxl.load_workbook("coded.xlsx")
    after = openpyxl.load_workbook("saved/coded.xlsx")
    assert after.sheetnames == before.sheetnames
    assert all(rows_of(before[name]) == rows_of(after[name]) for name in ("Review queue", "Codes", "Complaints"))
    decided = [decision.decided_codes for decision in review("saved/decided.xlsx", "decisions.csv").appended]
    assert decided == [("A0401", "E2330"), ("A0404", "E2330")]
    assert review("decided.xlsx", "decisions.csv").appended == []


def test_a_built_in_format_stays_the_same_one(taxonomy):
    with xlsxwriter.Workbook("in.xlsx") as book:
        page = book.add_worksheet()
        page.write_row("A1", ["Complaint", "Description", "Cost", "Count", "Day"])
        page.write_row("A2", ["C-1", "It broke.", None, 12.5])
        page.write("C2", 12.5, book.add_format({"num_format": 44}))
        page.write("E2", datetime(2025, 3, 4, 5, 6), book.add_format({"num_format": 14}))
    write_coded("coded.xlsx", taxonomy, inputs=["in.xlsx"], columns=NAMED)
    copied = openpyxl.load_workbook("coded.xlsx")["Reports"][2][2:5]
    assert [cell.value for cell in copied] == [12.5, 12.5, datetime(2025, 3, 4, 5, 6)]
    assert [cell.number_format for cell in copied] == [BUILTIN_FORMATS[number] for number in (44, 0, 14)]


def test_a_text_that_looks_like_an_escape_passes_its_digest_on_the_queue(taxonomy):
    text = "The tip broke_x000D_ and it broke off. _x005F_"
    sheet = coded_sheet(taxonomy, rows=[["Text"], [text]], columns=Columns("Text"))
    sheet.reports[0].codes["A"] = [Code("A0401", "Break", 1069, 0.9, False, words=("broke off",))]
    write_sheet(sheet, Path("coded.xlsx"))
    assert CalamineWorkbook.from_path("coded.xlsx").get_sheet_by_name("Review queue").to_python()[1][2] == text
    fill("coded.xlsx", {0: "ok"}, "Review queue")
    assert len(review("coded.xlsx", "decisions.csv").appended) == 1


PIECES = ["_x000D_", "_x0041", "_", "\r", "\n", "\t", "\x01", " ", "<r>", "&amp;", '"', "=1+1", "İ", "😀", "word"]


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), min_size=1))
@settings(max_examples=20)
def test_any_text_is_read_back_as_it_was_written(texts):
    file = io.BytesIO()
    book = Book(file)
    book.add_table(
        "Sheet", [Column("plain"), Column("marked")], [[text, Marked(text, ["word"], ["r"])] for text in texts]
    )
    book.close()
    file.seek(0)
    assert CalamineWorkbook.from_filelike(file).get_sheet_by_index(0).to_python()[1:] == [[text] * 2 for text in texts]


@pytest.mark.parametrize("day", [date(1900, 1, 1), date(1900, 3, 1), datetime(2025, 3, 4, 23, 59, 59)])
def test_dates_and_long_texts_keep_within_excels_limits(tmp_path, day):
    book = Book(tmp_path / "b.xlsx")
    book.add_table("Sheet", [Column("day"), Column("early"), Column("long")], [[day, date(1899, 1, 1), "😀" * 20_000]])
    book.close()
    read, early, long = (cell.value for cell in openpyxl.load_workbook(tmp_path / "b.xlsx").active[2])
    assert (read, early) == (datetime.fromisoformat(day.isoformat()), "1899-01-01")
    assert len(long.encode("utf-16-le")) // 2 <= 32_767
    assert long.endswith("😀 [cut at Excel's limit]")


def test_the_space_between_two_marked_words_survives_a_program_that_drops_blank_runs(tmp_path):
    book = Book(tmp_path / "b.xlsx")
    book.add_table("Sheet", [Column("text")], [[Marked("it broke badly", ["broke"], ["badly"])]])
    book.close()
    openpyxl.load_workbook(tmp_path / "b.xlsx", rich_text=True).save(tmp_path / "saved.xlsx")
    assert CalamineWorkbook.from_path(tmp_path / "saved.xlsx").get_sheet_by_index(0).to_python()[1] == [
        "it broke badly"
    ]


def test_an_alarming_word_stays_red_within_a_clause_that_speaks_for_a_code(tmp_path):
    book = Book(tmp_path / "b.xlsx")
    marked = Marked("On (b)(6) it BROKE and hurt, badly. Twice.", ["on (b)(6) it broke and hurt, badly"], ["hurt"])
    book.add_table("Sheet", [Column("text")], [[marked]])
    book.close()
    runs = openpyxl.load_workbook(tmp_path / "b.xlsx", rich_text=True).active["A2"].value
    assert [(run.text, run.font.color.rgb) for run in runs if run.font.b] == [
        ("On (b)(6) it BROKE and ", "FF1F4E79"),
        ("hurt", "FFC00000"),
        (", badly", "FF1F4E79"),
    ]
