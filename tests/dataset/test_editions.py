"""IMDRF renames terms each year, while reports keep their old spellings."""

import csv
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Report, Taxonomy, inspect_rows, load, read_terminology
from tests.helpers import DATA, as_csv, one_of_each_split, record, write_json

with (DATA / "sheets" / "renamed-2026.csv").open(encoding="utf-8") as file:
    RENAMED = list(csv.DictReader(file))
EDITIONS = ("term_2025", "term_2026")


def reports(count, with_term, received="20230105"):
    """The first `with_term` of them have a term that is nearly Break's."""
    terms = ["Break,s"] * with_term + ["Crack"] * (count - with_term)
    return [record(key, received, device=[term]) for key, term in enumerate(terms, 1)]


@pytest.mark.parametrize("edition", EDITIONS)
def test_both_spellings_map_under_both_editions_also_in_what_was_stored_before(tmp_path, edition):
    entries = [{"code": row["code"], "term": row[edition], "codehierarchy": row["code"]} for row in RENAMED]
    fresh = read_terminology(write_json(tmp_path / "terms.json", entries))
    stored = Taxonomy.from_json(fresh.to_json() | {"aliases": {}})
    assert len(RENAMED) == 17
    for row in RENAMED:
        for term in (row[name] for name in EDITIONS):
            assert fresh.lookup(term, row["code"][0]) == row["code"]
            assert stored.assign(Report(1, problems=[("", term)])) == ([row["code"]], [])


def test_real_reports_have_the_same_labels_under_the_renamed_workbook(tmp_path, real, annexes):
    new_terms = {row["term_2025"]: row["term_2026"] for row in RENAMED}
    book = openpyxl.Workbook(write_only=True)
    for sheet in openpyxl.load_workbook(annexes, read_only=True):
        if sheet.title in ("A", "E"):
            copy = book.create_sheet(sheet.title)
            for row in sheet.values:
                copy.append([new_terms.get(str(cell).strip(), cell) for cell in row])
    book.save(tmp_path / "2026.xlsx")
    renamed = read_terminology(tmp_path / "2026.xlsx")
    assert [renamed[row["code"]].term for row in RENAMED] == [row["term_2026"] for row in RENAMED]
    deaths = real / "reports" / "deaths-2025" / "02.xlsx"
    assert list(inspect_rows(deaths, tmp_path / "2026.xlsx")) == list(inspect_rows(deaths, annexes))


def test_a_common_unknown_term_stops_a_build_and_the_row_shown_fixes_it(made, terminology):
    write_json("r.json", [*reports(38, with_term=3), *one_of_each_split()])
    done = made("build", "r.json", "--terminology", terminology)
    done.refused("'Break,s', in 3 reports", "terms: A0401 Break", "--allow-unknown-terms")
    row = done.err.partition("Row to add: ")[2].splitlines()[0]
    Path("mine.csv").write_text(f"term,code\n{row}\n")
    assert made("build", "r.json", "--terminology", terminology, "--terminology", "mine.csv").status == 0
    assert load().manifest["unmapped_terms"] == {}
    done = made("build", "r.json", "--terminology", terminology, "--allow-unknown-terms", "--overwrite")
    assert "Break,s" in done.err
    assert load().manifest["unmapped_terms"] == {"Break,s": 3}


def test_five_percent_older_reports_and_ones_own_rows_do_not_stop_it(made, terminology):
    old = [record(100 + key, "20211231", device=["Gremlins"]) for key in range(9)]
    write_json("r.json", [*reports(38, with_term=2), *old, *one_of_each_split()])
    rows = [["2023-01-01", f"text {key}", "Gremlins; Break"] for key in range(9)]
    Path("own.csv").write_text(as_csv([["Day", "Text", "Codes"], *rows]))
    named = ("--text-column", "Text", "--label-column", "Codes", "--date-column", "Day")
    assert made("build", "r.json", "own.csv", *named, "--terminology", terminology).status == 0
    assert load().manifest["unmapped_terms"] == {"Gremlins": 18, "Break,s": 2}


def test_a_refresh_stops_too(made, terminology):
    made("build", write_json("old.json", one_of_each_split()), "--terminology", terminology)
    write_json("new.json", reports(10, with_term=1, received="20250930"))
    made("refresh", "new.json").refused("'Break,s'", 'Row to add: "Break,s",A0401')
    assert load().name == "2025q2"
    assert made("refresh", "new.json", "--allow-unknown-terms").status == 0
    assert load().name == "2025q3"


def test_a_code_is_not_filled_in_where_no_term_is_close(made, terminology):
    write_json("r.json", [record(1, device=["Gremlins"]), *one_of_each_split()])
    made("build", "r.json", "--terminology", terminology).refused("Row to add: Gremlins,CODE")
