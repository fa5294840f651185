"""`made review --out`. The reports and the reviewers are made up."""

import json
import shutil
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Columns, InputError
from made_dataset.parsing.sources import Source
from made_dataset.readers.records import read_records
from made_dataset.readers.sheets.joining import holding_records
from made_dataset.reviews.final_table import read_final_table
from made_runs.coding.review import review
from tests.coded_sheets import COLUMNS, COMPLAINTS, fill, read_csv, rows_of, write_coded, write_csv
from tests.helpers import DATA

LOG = "decisions.csv"
ADDED = ["status", "final_codes", "final_terms", "final_fda_numbers", "reviewer", "comment", "status_note"]
# What `two_reviewers` comes to.
FINAL = [
    ("000101", "decided", ("A0401", "E2330", "F26")),
    ("000102", "conflict", ()),
    ("1E5", "excluded", ()),
    ("000104", "open", ()),
    ("000105", "accepted", ("A160102", "E2403")),
]
REDACTED = "The tip broke off; [name] was in pain."


def two_reviewers(taxonomy, suffix=".csv"):
    ann, bob = f"ann{suffix}", f"bob{suffix}"
    write_coded(ann, taxonomy)
    shutil.copy(ann, bob)
    for name, typed in ((ann, ["ok; F26", "A0404; E2403"]), (bob, ["F26; Pain; Break", "ok", "duplicate"])):
        fill(name, {row: {"final_codes": codes, "reviewer": name[:3].title()} for row, codes in enumerate(typed)})
    fill(bob, {2: {"comment": "=of 000102"}})
    return [ann, bob]


def final_rows(name):
    return list(read_final_table(Source(Path(name))).rows())


def outcomes(result):
    return [(report.record.id, report.status, report.codes) for report in result.reports]


@pytest.mark.parametrize(("suffix", "out"), [(".xlsx", "final.csv"), (".csv", "final.xlsx"), (".jsonl", "final.csv")])
def test_every_report_gets_its_status_and_the_codes_that_hold(taxonomy, suffix, out):
    copies = two_reviewers(taxonomy, suffix)
    assert outcomes(review(copies, LOG, out=out)) == FINAL
    rows = final_rows(out)
    assert [(row.report_id, row.status, row.codes) for row in rows] == FINAL
    assert [list(row.cells.values()) for row in rows] == COMPLAINTS[1:]
    assert (rows[0].received, rows[0].device, rows[0].text) == (date(2025, 3, 4), "Pump", COMPLAINTS[1][4])
    assert outcomes(review(copies[::-1], LOG, out=out)) == FINAL


def test_a_workbook_has_the_reports_and_a_row_for_each_code(made, taxonomy):
    told = made("review", *two_reviewers(taxonomy), "--out", "final.xlsx").out
    assert "Reports: 5, of which 1 decided, 1 accepted, 1 still open, 1 in conflict, 1 left out" in told
    book = openpyxl.load_workbook("final.xlsx")
    assert book.sheetnames == ["Final codes", "By code", "About", "Codes"]
    first, conflict, duplicate, audited, accepted = rows_of(book["Final codes"])
    assert list(first) == [*COMPLAINTS[0], *ADDED, "made_final"]
    assert first["final_terms"].splitlines() == ["Break;", "Pain;", "No Health Consequences or Impact"]
    assert first["final_fda_numbers"] == "1069; 1994; 2199"
    assert (first["reviewer"], accepted["reviewer"]) == ("Ann; Bob", None)
    assert conflict["status_note"] == "A0404; E2403 (Ann, in ann.csv) against A050401; E2403 (Bob, in bob.csv)"
    assert (duplicate["status_note"], duplicate["comment"]) == ("duplicate", "=of 000102")
    assert audited["status_note"] == "It was drawn for the audit."
    assert not [cell for page in book for row in page for cell in row if cell.data_type == "f"]

    by_code = rows_of(book["By code"])
    assert [(row["Complaint"], row["code"]) for row in by_code] == [
        (name, code) for name, _, codes in FINAL for code in codes
    ]
    assert list(by_code[0].items())[3:] == [
        *(("Type", "Injury"), ("annex", "A"), ("code", "A0401"), ("term", "Break"), ("fda_number", 1069)),
        *(("category", "A04 Material Integrity Problem"), ("month", "2025-03"), ("status", "decided")),
        *(("reviewer", "Ann; Bob"), ("row in Final codes", 2)),
    ]
    assert "2 of Annex A, 2 of Annex E, 1 of Annex F" in dict(book["About"].values)["By code"]


def test_no_cell_of_a_csv_file_is_a_formula(taxonomy):
    review(two_reviewers(taxonomy), LOG, out="final.csv")
    guarded = [cell for row in read_csv("final.csv") for cell in row if cell.lstrip("'").startswith("=")]
    assert guarded == [f"'{COMPLAINTS[2][4]}", "'=of 000102"]


def test_a_decision_in_the_log_holds_for_a_sheet_that_lacks_it(taxonomy):
    review(two_reviewers(taxonomy), LOG)
    write_coded("blank.csv", taxonomy)
    assert outcomes(review("blank.csv", LOG)) == FINAL


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({"final_codes": "A16O1"}, 2),
        ({"final_codes": "A0401", "made_record": "{"}, 2),
        ({"made_record": ""}, 0),
        ({"annex_a_codes": "A0401"}, 0),
        ({"Description": COMPLAINTS[1][4]}, 0),
    ],
)
def test_a_bad_cell_leaves_its_own_row_open_even_if_that_was_accepted(made, taxonomy, cells, status):
    write_coded("coded.csv", taxonomy)
    fill("coded.csv", {0: "ok", 4: cells})
    assert made("review", "coded.csv", "--out", "final.csv").status == status
    rows = final_rows("final.csv")
    assert [row.status for row in rows] == ["decided", "open", "open", "open", "open"]
    assert (rows[4].cells["Complaint"], rows[4].codes) == ("000105", ())


def test_a_row_that_is_damaged_in_one_copy_is_there_once(taxonomy):
    copies = two_reviewers(taxonomy)
    rows = read_csv("ann.csv")
    rows[4].insert(rows[0].index("final_codes"), "A0401")
    rows[5][rows[0].index("made_record")] = ""
    write_csv("ann.csv", rows)
    assert outcomes(review(copies, LOG)) == FINAL


def test_a_broken_line_holds_back_only_itself(taxonomy):
    write_coded("coded.jsonl", taxonomy)
    fill("coded.jsonl", {0: "ok", 1: "ok"})
    Path("coded.jsonl").write_text(Path("coded.jsonl").read_text().replace('"000102"', '"000102', 1))
    result = review("coded.jsonl", LOG)
    assert [decision.report_id for decision in result.appended] == ["000101"]
    assert "line 2" in result.mistakes[0]


def test_rows_come_in_the_inputs_order_with_the_columns_that_people_added(taxonomy):
    write_coded("coded.csv", taxonomy)
    header, *rows = read_csv("coded.csv")
    total = ["20" if title == "input_row" else "" for title in header]
    titles = [title.upper() for title in (*header, "CAPA")]
    write_csv("coded.csv", [titles, *([*row, f"for {row[0]}"] for row in reversed(rows)), total])
    review("coded.csv", LOG, out="final.csv")
    assert list(final_rows("final.csv")[0].cells) == [*titles[:5], "CAPA"]
    assert [row.cells["CAPA"] for row in final_rows("final.csv")] == [f"for {row[0]}" for row in COMPLAINTS[1:]]


def test_the_users_columns_keep_their_names_and_formats(taxonomy):
    book = openpyxl.Workbook()
    book.active.append(["Text", "status", "Code", "agreement", "Cost", "Day"])
    book.active.append(["It broke.", "closed", "X-1", "yes", 12.5, datetime(2025, 3, 4)])
    book.active["E2"].number_format = '0.00" €"'
    book.save("in.xlsx")
    write_coded("coded.xlsx", taxonomy, inputs=["in.xlsx"], columns=Columns("Text"))
    fill("coded.xlsx", {0: "ok"})
    review("coded.xlsx", LOG, out="final.xlsx")
    final = openpyxl.load_workbook("final.xlsx")
    [row] = rows_of(final["Final codes"])
    assert list(row.items())[:7] == [*rows_of(book.active)[0].items(), ("status (MADE)", "decided")]
    assert final["Final codes"]["E2"].number_format == '0.00" €"'
    assert rows_of(final["By code"])[0]["code (MADE)"] == "A0401"
    assert final_rows("final.xlsx")[0].status == "decided"


@pytest.mark.parametrize(("sheet", "column"), [("Reports", "Description"), ("Review queue", "text")])
def test_a_text_that_one_reviewer_redacted_is_redacted(taxonomy, sheet, column):
    copies = two_reviewers(taxonomy, ".xlsx")
    fill("bob.xlsx", {0: {column: REDACTED}}, sheet)
    assert review(copies, LOG).reports[0].cells["Description"] == REDACTED


def test_a_report_that_was_coded_twice_is_there_once_and_is_accepted_only_if_both_agree(taxonomy):
    write_coded("first.csv", taxonomy)
    write_coded("same.csv", taxonomy, model="newer (89abcdef)")
    write_coded("other.csv", taxonomy, rows=[COMPLAINTS[0], *COMPLAINTS[:0:-1]], model="newer (89abcdef)")
    assert review(["first.csv", "same.csv"], LOG).statuses == {"open": 4, "accepted": 1}
    assert review(["first.csv", "other.csv"], LOG).statuses == {"open": 5}


def test_rows_without_ids_that_read_the_same_each_stay(taxonomy):
    write_coded("coded.csv", taxonomy, rows=[["Text"], *[["It broke."]] * 3], columns=Columns("Text"))
    assert len(review("coded.csv", LOG).reports) == 3


def test_a_file_with_only_the_queue_gives_ids_and_texts(taxonomy):
    write_coded("coded.xlsx", taxonomy)
    book = openpyxl.load_workbook("coded.xlsx")
    del book["Reports"]
    book.save("coded.xlsx")
    assert review("coded.xlsx", LOG).reports[0].cells == {"id": "000101", "text": COMPLAINTS[1][4]}


@pytest.mark.parametrize("out", ["final.xlsx", "final.csv"])
def test_a_model_learns_only_the_decided_rows_of_a_final_table(taxonomy, out):
    review(two_reviewers(taxonomy), LOG, out=out)
    records = holding_records(read_records(out, Columns("Description", id="Complaint", labels="final_codes")), taxonomy)
    assert [(row.id, taxonomy.assign(row.report)[0]) for row in records] == [("000101", ["A0401", "E2330"])]


def test_a_final_table_can_be_coded_and_finished_again(taxonomy):
    review(two_reviewers(taxonomy), LOG, out="final.csv")
    write_coded("again.csv", taxonomy, inputs=["final.csv"], columns=COLUMNS)
    fill("again.csv", {3: {"final_codes (MADE)": "ok"}})
    review("again.csv", LOG, out="final-2.csv")
    assert [row.status for row in final_rows("final-2.csv")] == [
        "decided",
        "conflict",
        "excluded",
        "decided",
        "accepted",
    ]


def test_nothing_is_logged_or_replaced_where_the_table_cannot_be_written(made, taxonomy):
    copies = two_reviewers(taxonomy)
    made("review", *copies, "--out", "final.pdf").refused(".xlsx or .csv")
    made("review", *copies, "--out", "ann.csv").refused("also an input")
    made("review", *copies, "--out", "in.csv").refused("not replaced")
    made("review", *copies, "--out", LOG).refused("another name")
    assert not Path(LOG).exists()
    review(copies, LOG, out="final.csv")
    made("review", "final.csv").refused("is a final table")
    fill("final.csv", {0: {"comment": "Filed."}})
    made("review", *copies, "--out", "final.csv").refused("has been edited")


@pytest.mark.parametrize("name", ["final.xlsx", "final.csv"])
def test_a_stored_final_table_is_still_read(name):
    table = read_final_table(Source(DATA / "stored" / "final-v1" / name))
    assert [(row.report_id, row.status, row.codes) for row in table.rows()] == FINAL
    assert table.titles == COMPLAINTS[0]
    assert table.taxonomy["F26"].fda_number == 2199


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"status": "done"}, "cell F2: 'done' is no status"),
        ({"final_codes": "A04O1"}, "cell G2: the report is decided, but 'A04O1' is no list of codes"),
        ({"made_final": json.dumps({"version": 2})}, "newer MADE"),
    ],
)
def test_a_final_table_that_cannot_be_trusted_names_its_cell(made, cells, message):
    fill(shutil.copyfile(DATA / "stored" / "final-v1" / "final.csv", "final.csv"), {0: cells})
    with pytest.raises(InputError, match=message):
        final_rows("final.csv")


@pytest.mark.parametrize(("separator", "encoding"), [(";", "cp1252"), ("\t", "utf-16")])
def test_a_final_table_may_be_corrected_and_saved_in_another_way(made, separator, encoding):
    fill(shutil.copyfile(DATA / "stored" / "final-v1" / "final.csv", "final.csv"), {0: "Crack; E2330"})
    header, *rows = read_csv("final.csv")
    write_csv("saved.csv", [["March"], map(str.upper, header), *rows, ["Total", "5"]], separator, encoding)
    assert [row.codes for row in final_rows("saved.csv")] == [("A0404", "E2330"), *(codes for *_, codes in FINAL[1:])]


def test_the_large_sheet_by_code_is_never_opened(tmp_path):
    stored = DATA / "stored" / "final-v1" / "final.xlsx"
    with zipfile.ZipFile(stored) as whole, zipfile.ZipFile(tmp_path / "final.xlsx", "w") as copy:
        for name in whole.namelist():
            copy.writestr(name, b"<sheetData><row" if name.endswith("sheet2.xml") else whole.read(name))
    table = read_final_table(Source(tmp_path / "final.xlsx"))
    assert [(row.report_id, row.status, row.codes) for row in table.rows()] == FINAL


def test_any_other_file_is_no_final_table():
    for name in ("coded.xlsx", "coded.csv", "coded.jsonl"):
        assert read_final_table(Source(DATA / "stored" / "coded-v2" / name)) is None
