"""What is counted, once, and in which period."""

from collections import Counter
from datetime import date
from pathlib import Path

import pytest

from made_dataset import Columns, inspect_rows, read_terminology
from made_runs.coding.review import review
from made_runs.coding.trends import trends
from tests.coded_sheets import fill, write_coded
from tests.helpers import EXPORT_HEADER, as_csv, export_row, record, write_json


def total(found, code="", product="All products"):
    return sum(found.count(code, product).values())


def test_a_report_counts_once_under_each_code_at_or_above_its_own(history):
    found = history.trends(
        [
            [1, "2025-01-02", "Pump", "Fracture; Crack; Headache; Pain"],
            [2, "2025-01-31", "PUMP ", "Break; G02002"],
            [3, "2025-03-30", "Meter", "Crack; F26"],
            [4, "2025-03-30", "Pump", "Pain"],
        ]
    )
    assert found.products == ["All products", "Pump", "Meter"]
    assert found.count("A04") == {"2025-01": 2, "2025-02": 0, "2025-03": 1}
    totals = {code: total(found, code, "Pump") for code in ("", "A04", "A0401", "A040101", "E01", "E23", "G02", "F26")}
    assert totals == {"": 3, "A04": 2, "A0401": 2, "A040101": 1, "E01": 1, "E23": 2, "G02": 1, "F26": 0}


def test_quarters_and_dates_asked_for(history):
    rows = history.monthly([1, 2, 3, 4, 5, 6, 7])
    assert history.trends(rows, period="quarter").count() == {"2023 Q1": 6, "2023 Q2": 15, "2023 Q3": 7}
    found = history.trends(rows, first=date(2023, 2, 1), last=date(2023, 3, 31))
    assert found.count() == {"2023-02": 2, "2023-03": 3}
    assert found.not_counted == {"Outside the dates asked for": 23}


def test_rows_of_one_report_add_up_and_a_later_file_corrects(history):
    first = [[1, "2025-01-05", "Pump", "Break"], [1, "", "Pump", "Pain"], [2, "2025-01-06", "Pump", "Break"]]
    later = [[2, "2025-01-06", "pump", "Crack", "Reworded."], [1, "2025-01-20", "Pump", "Nausea", "Numbered anew."]]
    found = history.trends(first, history.write("later.csv", later))
    assert [total(found, code) for code in ("", "A0401", "E2330", "A0404", "E1020")] == [3, 1, 1, 1, 1]
    assert found.repeats == 1


def test_rows_without_ids_are_joined_only_across_files(history):
    twins = [["", "2025-01-05", "Pump", "Break"]] * 2
    other = history.write("again.csv", [[*twins[0], "IT  FAILED."], [*twins[0], "Another."]])
    assert total(history.trends(twins, other)) == 3


def test_fdas_report_in_two_formats_counts_once_with_all_its_problems(made, terminology):
    write_json("a.json", [record(1, "20230115"), record(2, "20230116", device=["Device Issue"], patient=[])])
    Path("b.csv").write_text(as_csv([EXPORT_HEADER, export_row(1, device="Crack")]), encoding="utf-8")
    found = trends(["a.json", "b.csv"], terminology=terminology)
    assert [total(found, code, "ZZA") for code in ("", "A0401", "A0404", "A04")] == [1, 1, 1, 1]
    assert found.not_counted == {"No code": 1}
    assert trends("a.json", terminology=terminology, columns=Columns("x", device="Brand Name")).products == ["ACME"]


@pytest.mark.parametrize("name", ["final.xlsx", "final.csv"])
def test_a_final_table_needs_no_option_and_its_open_rows_are_told(made, history, name):
    write_coded("coded.csv", read_terminology(history.terminology).all_annexes)
    fill("coded.csv", {0: "ok; G02002", 2: "duplicate", 3: "Crack"})
    review(["coded.csv"], "log.csv", out=name)
    found = trends(name)
    assert [total(found, code) for code in ("", "A04", "G02", "A16")] == [3, 2, 1, 1]
    assert found.products == ["All products", "Meter", "Pump"]
    assert found.not_counted == {"Open": 1, "Duplicate or no complaint": 1}
    assert "open: 1" in made("trends", name).out
    assert set(trends(name, columns=Columns("x", device="type")).products[1:]) == {"Injury", "Malfunction"}
    made("trends", name, "--date-column", "Closed").refused("No input has a column 'Closed'")

    # A decision goes before a history's codes, and those before the model's or none.
    coded_before = [["000101", "2025-03-04", "Pump", "Nausea"], ["000102", "2025-03-05", "Pump", "Nausea"]]
    coded_before += [["1E5", "2025-03-06", "Meter", "Nausea"], ["000105", "2025-03-08", "Meter", "Nausea"]]
    both = history.trends(coded_before, name)
    assert [total(both, code) for code in ("", "E1020", "G02", "A16")] == [4, 2, 1, 0]


def test_what_has_no_final_codes_is_sent_to_review(made, history):
    write_coded("coded.csv", read_terminology(history.terminology))
    fill("coded.csv", {0: "ok"})
    review(["coded.csv"], "log.csv")
    for arguments in (["log.csv"], ["coded.csv"], ["coded.csv", "--label-column", "annex_a_codes"]):
        made("trends", *arguments, "--terminology", history.terminology).refused("made review", "--out final.xlsx")


def test_odd_dates_do_not_stretch_the_calendar(history):
    odd = [[901, "", "Pump", "Break"], [902, "2003-05-05", "Pump", "Break"], [903, "2999-01-01", "Pump", "Break"]]
    found = history.trends([*history.monthly([10] * 6), *odd])
    assert len(found.periods) == 6
    assert found.not_counted == {"No date": 1, "Dated far from all others": 1, "Dated in the future": 1}
    assert "3 coded reports could not be counted" in found.warnings()[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), ["--label-column", "Id, Received, Product, Codes"]),
        (("--label-column", "Codes"), ["--date-column"]),
        (("--label-column", "Code", "--date-column", "Received"), ["no column 'Code'"]),
        (("--label-column", "Text", "--date-column", "Received"), ["No report has both codes and a date", "2 no code"]),
        (("--out", "trends.csv"), [".xlsx"]),
        (("--out", "history.csv"), ["also an input"]),
        (("--until", "2999-01-01"), ["future"]),
    ],
)
def test_what_is_missing_is_named(made, history, options, words):
    history.write("history.csv", history.monthly([2]))
    made("trends", "history.csv", "--terminology", history.terminology, *options).refused(*words)


def test_a_history_needs_the_terminology_and_nothing_is_downloaded(made, history, monkeypatch):
    monkeypatch.setenv("MADE_CACHE", "empty")
    history.write("history.csv", history.monthly([2]))
    made("trends", "history.csv", *history.flags).refused("is needed to read the codes", "--terminology")


def test_the_real_sutures_count_as_a_tally_of_their_rows(real, annexes):
    files = sorted((real / "reports" / "sutures").glob("202[12].xlsx"))
    rows = {row["idx"]: row for row in inspect_rows(files, annexes)}.values()
    tally = Counter(
        (row["product_code"], code, f"{row['date_received']:%Y-%m}") for row in rows for code in row["labels"]
    )
    found = trends(files, terminology=annexes)
    for product, code in {key[:2] for key in tally}:
        assert found.count(code, product) == {month: tally[product, code, month] for month in found.periods}
