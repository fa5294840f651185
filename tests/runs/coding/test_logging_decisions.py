"""`made review`, on sheets whose suggestions are known."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_dataset.reviews.decision import Decision
from made_dataset.reviews.log import read_decisions
from made_runs.coding.review import review
from made_runs.coding.threshold.audit import AuditResult, choose_audit
from made_runs.coding.threshold.review_threshold import Target
from tests.coded_sheets import COLUMNS, COMPLAINTS, coded_sheet, fill, read_csv, write_coded, write_csv
from tests.helpers import DATA, contents

FORMATS = ["coded.xlsx", "coded.csv", "coded.jsonl"]
TYPED = {0: {"final_codes": "ok", "reviewer": "QA 1"}, 1: {"final_codes": "Crack; E2403", "comment": "+1; café"}}
SHARED = {"device": "Pump", "model": "baseline (0123abcd)"}
EXPECTED = [
    Decision(
        report_id="000101",
        date=date(2025, 3, 4),
        text="The tip broke off; Zoë was in pain.",
        event_type="Injury",
        suggested_codes=("A0401", "E2330"),
        decided_codes=("A0401", "E2330"),
        reviewer="QA 1",
        **SHARED,
    ),
    Decision(
        report_id="000102",
        date=date(2025, 3, 5),
        text='=the line was "leaking", nobody hurt',
        event_type="Malfunction",
        suggested_codes=("A050401", "E2403"),
        decided_codes=("A0404", "E2403"),
        comment="+1; café",
        **SHARED,
    ),
]


@pytest.fixture
def coded(taxonomy):
    def write(name, typed=(), **options):
        write_coded(name, taxonomy, **options)
        if typed:
            fill(name, typed)

    return write


def held_back(outcome, *words):
    assert outcome.status == 2
    assert "held back" in outcome.err
    for word in words:
        assert word in outcome.err


def logged():
    return read_decisions("decisions.csv")


@pytest.mark.parametrize("name", FORMATS)
def test_only_what_a_person_decided_is_logged_and_only_once(made, coded, name):
    coded(name, TYPED | {2: {"comment": "ask the site"}})
    Path("in.csv").unlink()
    renamed = Path(name).rename("sent back.dat")
    outcome = made("review", renamed, "--log", "decisions.csv")
    assert (
        "2 new, of which 1 agree with the suggestion.\nReports: 5, of which 2 decided, 1 accepted, 2 still open"
        in outcome.out
    )
    assert "1 row(s) have a reviewer, a comment or edited suggestions but no final_codes" in outcome.err
    assert logged() == EXPECTED
    assert [row.source for row in logged()] == ["in.csv, row 2", "in.csv, row 3"]
    assert datetime.now(UTC) - logged()[0].decided_at < timedelta(minutes=5)
    before = Path("decisions.csv").read_bytes()
    assert "0 new; 2 already logged" in made("review", renamed, shutil.copy(renamed, "copy"), "--reviewer", "B").out
    assert Path("decisions.csv").read_bytes() == before


@pytest.mark.parametrize(
    "name",
    [
        *(f"coded-v1/{name}" for name in (*FORMATS, "libreoffice.xlsx", "libreoffice.ods", "libreoffice.csv")),
        *(f"coded-v2/{name}" for name in FORMATS),
    ],
)
def test_stored_sheets_are_still_read(made, name):
    assert review(DATA / "stored" / name, "decisions.csv").appended == EXPECTED


def test_work_may_go_on_in_a_sheet_that_was_logged(made, coded):
    coded("coded.xlsx", TYPED)
    made("review", "coded.xlsx", "--reviewer", "QA 2")
    before = Path("decisions.csv").read_bytes()
    fill("coded.xlsx", {4: "ok"})
    assert "1 new, of which 1 agree with the suggestion; 2 already logged" in made("review", "coded.xlsx").out
    assert Path("decisions.csv").read_bytes().startswith(before)
    assert [(row.reviewer, row.status) for row in logged()] == [
        ("QA 1", "queued"),
        ("QA 2", "queued"),
        ("", "accepted"),
    ]


def test_decisions_count_on_the_queue_and_beside_the_reports_unless_they_differ(made, coded):
    coded("coded.xlsx", {0: {"reviewer": "QA 1"}, 1: TYPED[1]})
    fill("coded.xlsx", {0: "ok", 1: "A24"}, "Review queue")
    held_back(made("review", "coded.xlsx"), "'Reports', cell S3", "'Review queue', cell G3", "differ on one report")
    fill("coded.xlsx", {1: "E2403, A0404"}, "Review queue")
    made("review", "coded.xlsx")
    assert logged() == EXPECTED


@pytest.mark.parametrize(
    ("name", "place"), [("a.xlsx", "'Reports', cell S3"), ("a.csv", "cell S3"), ("a.jsonl", "line 2")]
)
def test_mistyped_codes_are_all_named_and_hold_back_only_their_rows(made, coded, name, place):
    coded(name, {0: "ok", 1: "A04O4; E2403", 3: "Batery Problem"})
    nearest = (f"{place}: 'A04O4' is no code. The nearest are: A0404 Crack", "are: A0705 Battery Problem")
    held_back(made("review", name), "2 row(s)", *nearest)
    assert [row.report_id for row in logged()] == ["000101"]
    fill(name, {1: "A0404; E2403", 3: None})
    assert made("review", name).status == 0
    assert [row.report_id for row in logged()] == ["000101", "000102"]


@pytest.mark.parametrize(
    ("typed", "warning"),
    [
        ("A0401", "only one of Annexes A and E"),
        ("ok; E2403", "beside another of its annex"),
        ("A0401; E06", "not selectable"),
    ],
)
def test_a_decision_that_may_be_a_slip_is_logged_with_a_warning(coded, typed, warning):
    coded("coded.csv", {0: typed})
    result = review("coded.csv", "decisions.csv", reviewer="QA")
    [told] = result.warnings
    assert warning in told
    assert "cell S2" in told
    assert len(logged()) == 1


def test_ok_is_refused_beside_suggestions_that_were_typed_over(made, coded):
    coded("coded.csv", {0: {"final_codes": "ok", "annex_a_codes": "A0404"}})
    held_back(made("review", "coded.csv"), "cell S2", "the suggested codes were edited")


def test_rows_without_ids_that_read_the_same_are_each_logged_once(coded):
    rows = [["Text"], *[["It broke."]] * 6]
    coded("coded.csv", {0: "ok", 5: "ok"}, rows=rows, columns=Columns("Text"))
    assert [len(review("coded.csv", "decisions.csv").appended) for _ in range(2)] == [2, 0]


@pytest.mark.parametrize(("separator", "encoding"), [(";", "cp1252"), ("\t", "utf-16")])
def test_a_sheet_may_be_sorted_thinned_and_saved_in_another_way(coded, separator, encoding):
    coded("coded.csv", TYPED)
    header, *rows = read_csv("coded.csv")
    for row in rows:
        row[0] = row[0].lstrip("0")  # as Excel does to ids
    table = [[*reversed(row), "mine"] for row in (header, rows[4], rows[1], header, rows[0])]
    write_csv("saved.csv", [["March"], [], *table, [], ["Total", "3"]], separator, encoding)
    assert review("saved.csv", "decisions.csv").appended == EXPECTED[::-1]


def test_lines_may_be_written_back_by_python(coded):
    coded("coded.jsonl", TYPED | {2: float("nan"), 0: {"final_codes": ["A0401", "Pain"], "reviewer": "QA 1"}})
    fill("coded.jsonl", {1: {"reviewer": float("nan"), "comment": "+1; cafe\u0301"}})
    assert review("coded.jsonl", "decisions.csv").appended == EXPECTED


def test_decisions_under_a_lost_header_are_not_overlooked_beside_an_intact_queue(made, coded):
    coded("coded.xlsx", TYPED)
    book = openpyxl.load_workbook("coded.xlsx")
    book["Reports"].delete_rows(1)
    book.save("coded.xlsx")
    made("review", "coded.xlsx").refused("'Reports' has coded rows, but no header")


def test_headings_may_be_added_above_the_columns(coded):
    coded("coded.xlsx", TYPED)
    book = openpyxl.load_workbook("coded.xlsx")
    page = book["Reports"]
    page.insert_rows(1)
    for first, last, heading in (("A1", "E1", "Ours"), ("F1", "Z1", "MADE's")):
        page[first] = heading
        page.merge_cells(f"{first}:{last}")
    book.save("coded.xlsx")
    assert review("coded.xlsx", "decisions.csv").appended == EXPECTED
    assert [row.decision for row in read_records("coded.xlsx", COLUMNS)][:2] == EXPECTED


def test_codes_are_checked_even_without_the_list_of_codes(made, coded):
    coded("coded.xlsx")
    book = openpyxl.load_workbook("coded.xlsx")
    del book["Codes"], book["Reports"]
    book.save("coded.xlsx")
    fill("coded.xlsx", {0: "A0499", 1: "Crack"}, "Review queue")
    held_back(made("review", "coded.xlsx"), "'A0499' is no code", "'Crack' cannot be looked up")
    fill("coded.xlsx", {0: TYPED[0], 1: ""}, "Review queue")
    assert review("coded.xlsx", "decisions.csv").appended == EXPECTED[:1]


def test_a_column_that_was_sorted_alone_is_refused_and_a_redacted_text_stays_so(made, coded):
    coded("coded.xlsx", {0: {"final_codes": "ok", "Description": COMPLAINTS[3][4]}})
    held_back(made("review", "coded.xlsx"), "row 2", "sort whole rows")
    fill("coded.xlsx", {0: {"Description": None}})
    held_back(made("review", "coded.xlsx"), "row 2", "text has been deleted")
    fill("coded.xlsx", {0: {"Description": "The tip broke off; [name] was in pain."}})
    assert "edited after coding" in made("review", "coded.xlsx").err
    assert "Zoë" not in Path("decisions.csv").read_text(encoding="utf-8")


def test_what_is_no_coded_sheet_or_no_log_is_refused_and_left_alone(made, coded):
    coded("coded.csv", TYPED)
    rows = read_csv("coded.csv")
    column = rows[0].index("made_record")
    write_csv("bare.csv", [row[:column] for row in rows])
    fill(shutil.copy("coded.csv", "newer.csv"), {1: {"made_record": json.dumps({"version": 3})}})
    Path("cut.csv").write_bytes(Path("coded.csv").read_bytes()[:-300])
    before = contents(".")
    made("review", "in.csv").refused("not a coded sheet")
    made("review", DATA / "stored" / "v1" / "coded.xlsx").refused("coded again")
    made("review", "bare.csv").refused("no column made_record")
    made("review", "newer.csv").refused("newer MADE")
    made("review", "cut.csv").refused("cut off")
    made("review", "coded.csv", "--log", "coded.csv").refused("also an input")
    made("review", "coded.csv", "--log", "in.csv").refused("not a log")
    made("review", "coded.csv", "--log", "log.xlsx").refused("is a CSV file", "--log log.csv")
    assert {name: data for name, data in contents(".").items() if not name.endswith(".lock")} == before


def test_a_damaged_record_or_a_stray_separator_holds_back_only_its_row(made, coded):
    coded("coded.csv", TYPED | {2: {"final_codes": "ok", "made_record": ""}, 3: "ok"})
    rows = read_csv("coded.csv")
    rows[4].insert(rows[0].index("final_codes"), "A0401")
    rows[4][-1] = "x"
    write_csv("coded.csv", rows)
    held_back(made("review", "coded.csv"), "2 row(s)", "cell Z4: made_record is empty", "row 5: there are more cells")
    assert logged() == EXPECTED


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(
    "titles", [("Review reason", "Final codes", "Comment"), ("reviewer", "final_codes", "comment")]
)
def test_the_users_own_columns_keep_their_names_and_are_no_decisions(made, coded, name, titles):
    book = openpyxl.Workbook()
    book.active.append([*COMPLAINTS[0], *titles])
    for row in COMPLAINTS[1:]:
        book.active.append([row[0], row[1], row[2], row[3], row[4].lstrip("="), "mine", "A24", "my note"])
    book.save("in.xlsx")
    coded(name, inputs=["in.xlsx"])
    assert review(name, "decisions.csv").appended == []
    suffix = " (MADE)" if "comment" in titles else ""
    fill(name, {0: {f"final_codes{suffix}": "ok", f"reviewer{suffix}": "QA 1"}})
    assert review(name, "decisions.csv").appended == EXPECTED[:1]
    if name != "coded.jsonl":
        first, second, *_ = read_records(name, replace(COLUMNS, labels=titles[1]))
        assert [second.cells[title] for title in titles] == ["mine", "A24", "my note"]
        assert [first.report.problems, second.report.problems] == [[("", "A0401; E2330")], [("", "A24")]]


def test_a_sheet_that_is_coded_again_takes_its_decisions_in_the_usual_columns(coded):
    coded("first.csv", {1: "A24"})
    coded("second.csv", TYPED, inputs=["first.csv"])
    assert "final_codes (2)" in read_csv("second.csv")[0]
    assert review("second.csv", "decisions.csv").appended == EXPECTED


def test_the_audit_counts_only_its_own_rows_with_their_broader_codes(made, coded):
    coded("coded.xlsx", {0: "A24; E2403", 2: "ok", 4: "A24; E2330"}, target=Target(0.8))
    assert "1 of 1 were right as suggested, and the mean Jaccard is 1.00. Decide the other 1" in (
        made("review", "coded.xlsx").out
    )
    # Suggested: A07, A0705, E24, E2403. Decided: those and A070504.
    fill("coded.xlsx", {3: "A070504; E2403"})
    [audit] = review("coded.xlsx", "decisions.csv").audits.values()
    assert audit.jaccards == [1, 4 / 5]
    assert "mean Jaccard is 0.90" in str(audit)
    assert "more audited rows" in str(audit)
    coded("next.csv", {2: "A24; E2330"}, rows=[COMPLAINTS[0], *([f"N{row[0]}", *row[1:]] for row in COMPLAINTS[1:])])
    assert "whole log: 1 of 3 were right as suggested, and the mean Jaccard is 0.60." in made("review", "next.csv").out


@pytest.mark.parametrize(
    ("jaccard", "verdict"), [(1.0, "The target of 0.8 is met"), (0.5, "0.8 is missed"), (0.8, "more audited rows")]
)
def test_an_audit_is_held_against_the_promise(jaccard, verdict):
    assert verdict in str(AuditResult(30, [jaccard] * 30, promise=0.8))


def test_a_promise_of_exact_rows_is_held_against_the_share_that_is_exact():
    assert "exactly right is at most 0.6" in str(AuditResult(60, [1, 0.9] * 30, exact_promise=0.8))
    assert "The target of 0.8 is met" in str(AuditResult(60, [1, 0.9] * 30, promise=0.8))


def test_each_bound_of_an_audit_fails_in_at_most_a_tenth_of_trials():
    random = np.random.default_rng(0)
    bounds = np.array([AuditResult(25, list((random.random(25) < 0.7) * 1.0)).bounds() for _ in range(40)])
    assert np.mean(bounds[:, 0] > 0.7) <= 0.1
    assert np.mean(bounds[:, 1] < 0.7) <= 0.1
    assert bounds[:, 0].mean() > 0.4


def test_a_rows_audit_mark_depends_on_the_row_and_the_model_alone(taxonomy):
    def drawn(numbers, share=0.1, model="first"):
        rows = [["Text"], *([f"Report {number}"] for number in numbers)]
        reports = coded_sheet(taxonomy, rows=rows, columns=Columns("Text")).reports
        for report in reports:
            report.reasons = report.reasons[:0]
        return {int(report.text.split()[1]) for report in choose_audit(reports, share, model)}

    sample = drawn(range(140))
    assert drawn(range(139, -1, -1)) == sample
    assert drawn(range(-40, 140)) - set(range(-40, 0)) == sample
    assert drawn(range(140), model="second") != sample
    assert drawn(range(140), share=0) == set()
    assert drawn(range(140), share=1) == set(range(140))
    # Three standard deviations of 2,000 draws at a tenth are 40.
    assert 160 < len(drawn(range(2000))) < 240


def test_a_row_that_needs_review_is_never_drawn(taxonomy):
    reports = coded_sheet(taxonomy).reports
    assert choose_audit(reports, 1) == reports[2:]
