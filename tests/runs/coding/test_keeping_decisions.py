"""A decision's way from a coded sheet through the log to a build. The reports and the reviewers are made up."""

import itertools
import random
import shutil
from pathlib import Path

import pytest

from made_dataset import Columns, build
from made_dataset.building.settings import BuildSettings
from made_dataset.readers.records import read_records
from made_dataset.readers.sheets.joining import holding_records
from made_dataset.reviews.log import read_decisions
from made_dataset.reviews.states import report_states
from made_runs.coding.review import review
from tests.coded_sheets import COLUMNS, COMPLAINTS, fill, read_csv, write_coded, write_csv, write_log_of_version_1
from tests.helpers import DATA, record, write_json

LOG = "decisions.csv"
FIRST = COMPLAINTS[1][4]
REDACTED = "The tip broke off; [name] was in pain."
HISTORY = [[*COMPLAINTS[0], "Codes"], *([*row, "A24"] for row in COMPLAINTS[1:])]
LABELLED = Columns("Description", id="Complaint", device="Device", event_type="Type", date="Received", labels="Codes")
UNTOUCHED = {row[0]: "A24" for row in COMPLAINTS[1:]}
OTHERS = {name: codes for name, codes in UNTOUCHED.items() if name != "000101"}


@pytest.fixture
def sheet(taxonomy):
    """Gives a function that types into a reviewer's copy of one coded sheet, and returns the copy's name."""
    write_coded("blank.csv", taxonomy)
    write_csv("history.csv", HISTORY)

    def typed_in(name, typed, reviewer="", row=0, **cells):
        if not Path(name).exists():
            shutil.copy("blank.csv", name)
        fill(name, {row: {"final_codes": typed, "reviewer": reviewer, **cells}})
        return name

    return typed_in


@pytest.fixture
def learned(taxonomy):
    """Gives a function that returns the codes that hold in some inputs, by the id or else the text of each row."""

    def codes(*inputs, columns=LABELLED):
        records = holding_records(read_records(inputs, columns), taxonomy)
        found = {row.id or row.report.description(): " ".join(taxonomy.assign(row.report)[0]) for row in records}
        assert len(found) == len(records)
        return found

    return codes


def state(log=LOG):
    [only] = report_states(read_decisions(log)).values()
    return only.status, " ".join(only.codes)


def built(terminology, *inputs, columns=LABELLED):
    settings = BuildSettings(near_duplicates=False)
    release = build(inputs, "out", terminology=terminology, columns=columns, settings=settings, overwrite=True)
    rows = [row for split in ("train", "validation", "test_full") for row in release.table(split).to_pylist()]
    return release, rows


def test_a_change_of_mind_replaces_ones_own_decision_also_back_to_the_first(sheet):
    for name, reviewer in (("named.csv", "Ann"), ("unnamed.csv", "")):
        for codes in ("A0401", "A0404", "A0401", "A0404", "A0401"):
            assert len(review(sheet(name, codes, reviewer), f"log-{name}").appended) == 1
            assert review(name, f"log-{name}").appended == []
            assert state(f"log-{name}") == ("decided", codes)


def test_a_change_is_announced_and_an_old_copy_does_not_undo_it(made, sheet):
    review(sheet("a.csv", "A0401", "Ann"), LOG)
    shutil.copy("a.csv", "backup.csv")
    outcome = made("review", sheet("a-2.csv", "A0404", "Ann"))
    assert "a-2.csv, cell S2: A0404 replaces A0401 (Ann, in a.csv)" in outcome.out
    for old in ("a.csv", "backup.csv"):
        assert "may be an old copy" in made("review", old).err
    assert state() == ("decided", "A0404")
    review(sheet("backup.csv", "settle: A0401", "Ann"), LOG)
    assert state() == ("decided", "A0401")


def test_a_name_that_is_typed_later_logs_nothing_twice(sheet):
    review(sheet("a.csv", "A0401"), LOG)
    review(sheet("a.csv", "ok", row=1), LOG, reviewer="QA")
    sheet("a.csv", "A0401", "Ann")
    assert review(sheet("a.csv", "ok", "Ann", row=1), LOG).appended == []
    assert review(sheet("a.csv", "A0404", "Ann"), LOG).conflicts == []


@pytest.mark.parametrize("names", [("Ann", "Bob"), ("", ""), ("Ann", "")])
def test_two_people_who_differ_are_in_conflict_whatever_the_order(sheet, learned, names):
    copies = sheet("a.csv", "A0401", names[0]), sheet("b.csv", "A0404", names[1])
    for number, calls in enumerate(([copies], [copies[::-1]], copies, copies[::-1])):
        log = f"log-{number}.csv"
        for files in [*calls, *calls]:
            result = review(files, log)
        assert len(result.conflicts) == 1
        assert len(read_decisions(log)) == 2
        assert learned("history.csv", log) == OTHERS
    assert learned("history.csv", *copies) == OTHERS


def test_a_colleagues_copy_that_is_saved_under_the_same_name_replaces_nothing(made, sheet):
    review(sheet("coded.csv", "A0401", "Ann"), LOG)
    outcome = made("review", sheet("coded.csv", "A0404", "Bob"))
    assert "report 000101: A0401 (Ann, in coded.csv) against A0404 (Bob, in coded.csv)" in outcome.out


@pytest.mark.parametrize(
    ("name", "typed", "reviewer", "expected"),
    [
        ("b.csv", "A0401", "Bob", ("decided", "A0401")),
        ("b.csv", "withdraw", "Bob", ("decided", "A0401")),
        ("b.csv", "Settle: A0404", "Bob", ("decided", "A0404")),
        ("c.csv", "settle ok; not A0401; A040101", "Cy", ("decided", "A040101 E2330")),
        ("c.csv", "settle: duplicate", "Cy", ("excluded", "")),
        ("c.csv", "settle: withdraw", "Cy", ("open", "")),
        ("c.csv", "A0401", "Cy", ("conflict", "")),  # a majority settles nothing
    ],
)
def test_a_conflict_ends_when_someone_gives_way_or_settles_it(sheet, name, typed, reviewer, expected):
    review([sheet("a.csv", "A0401", "Ann"), sheet("b.csv", "A0404", "Bob")], LOG)
    review(sheet(name, typed, reviewer), LOG)
    assert state() == expected
    assert review(["a.csv", "b.csv", name], LOG).appended == []


def test_a_settlement_covers_only_what_was_logged_by_then(sheet):
    review([sheet("c.csv", "settle: A24", "Cy"), sheet("a.csv", "A0401", "Ann"), sheet("b.csv", "A0404", "Bob")], LOG)
    assert state() == ("decided", "A24")
    review(sheet("d.csv", "settle: A0705", "Di"), LOG)
    review("c.csv", LOG)
    assert state() == ("conflict", "")
    review(sheet("c.csv", "settle: A24", "Cy", comment="Talked it over."), LOG)
    assert state() == ("decided", "A24")


def test_no_order_of_the_logs_rows_and_no_clock_changes_what_holds(sheet):
    for name, typed, reviewer in [("a", "A0401", "Ann"), ("a", "A0705", "Ann"), ("b", "A0404", "Bob")]:
        review(sheet(f"{name}.csv", typed, reviewer), LOG)
    header, *rows = read_csv(LOG)
    rows[0][header.index("decided_at")] = "2099-01-01T00:00:00Z"
    write_csv(LOG, [header, *rows])
    [settlement] = review(sheet("c.csv", "settle: A24", "Cy"), LOG).appended
    assert settlement.decided_at.year < 2099
    header, *rows = read_csv(LOG)
    for order in itertools.permutations(range(4)):
        write_csv("sorted.csv", [header, *(rows[number] for number in order)])
        assert state("sorted.csv") == ("decided", "A24")


def test_whatever_two_people_type_and_log_the_state_is_that_of_their_last_answers(sheet):
    generator = random.Random(0)
    last = {}
    for _ in range(20):
        reviewer = generator.choice(["Ann", "Bob"])
        last[reviewer] = generator.choice(["A0401", "A0404", "duplicate", "withdraw"][: 3 + (reviewer in last)])
        sheet(f"{reviewer}.csv", last[reviewer], reviewer)
        review([f"{name}.csv" for name in generator.sample(list(last), len(last))], LOG)
        expected = {
            (): ("open", ""),
            ("duplicate",): ("excluded", ""),
            ("A0401",): ("decided", "A0401"),
            ("A0404",): ("decided", "A0404"),
        }
        assert state() == expected.get(tuple(set(last.values()) - {"withdraw"}), ("conflict", ""))


def test_a_cleared_decision_is_announced_and_a_withdrawn_one_gives_the_old_codes_back(made, sheet, learned):
    review(sheet("a.csv", "A0401"), LOG)
    assert "stays in force. To take one back, type withdraw" in made("review", sheet("a.csv", "")).err
    assert learned("history.csv", LOG)["000101"] == "A0401"
    assert "under another name, or from another file" in review(sheet("b.csv", "withdraw", "Bob"), LOG).mistakes[0]
    result = review(sheet("a.csv", "Withdraw"), LOG)
    assert result.statuses == {"open": 4, "accepted": 1}
    assert learned("history.csv", LOG) == UNTOUCHED
    assert learned(LOG, columns=None) == {}


@pytest.mark.parametrize("typed", ["duplicate", "Not a complaint."])
def test_a_report_can_be_left_out(made, sheet, learned, typed):
    assert "1 left out" in made("review", sheet("a.csv", typed)).out
    assert learned("history.csv", LOG) == OTHERS
    assert learned("history.csv", "a.csv") == OTHERS


@pytest.mark.parametrize("typed", ["duplicate of 000102", "A0401; duplicate", "settle"])
def test_a_verdict_among_other_words_is_held_back(sheet, typed):
    result = review(sheet("a.csv", typed), LOG)
    assert result.appended == []
    assert "cell S2" in result.mistakes[0]


@pytest.mark.parametrize("id_column", ["Complaint", None])
@pytest.mark.parametrize("second_id", ["000101", "000199"])
def test_marking_a_duplicate_keeps_its_original(taxonomy, sheet, learned, id_column, second_id):
    rows = [*HISTORY[:2], [second_id, *HISTORY[1][1:]]]
    write_csv("history.csv", rows)
    write_coded("a.csv", taxonomy, rows=rows, columns=Columns("Description", id=id_column))
    result = review(sheet("a.csv", "duplicate", row=1), LOG)
    assert result.statuses == {"open": 1, "excluded": 1}
    assert learned("history.csv", LOG)["000101"] == "A24"
    assert review(sheet("a.csv", "A0401"), LOG).statuses == {"decided": 1, "excluded": 1}
    assert learned("history.csv", LOG)["000101"] == "A0401"


def test_reports_with_one_text_and_two_ids_are_decided_apart(taxonomy, sheet, learned):
    rows = [*HISTORY[:2], ["000199", *HISTORY[1][1:]]]
    write_csv("history.csv", rows)
    write_coded("a.csv", taxonomy, rows=rows)
    fill("a.csv", {0: "A0401", 1: "A0404"})
    assert review("a.csv", LOG).conflicts == []
    assert learned("history.csv", LOG) == {"000101": "A0401", "000199": "A0404"}


def test_an_audit_waits_for_a_conflict_and_leaves_out_what_is_no_complaint(sheet):
    sheet("a.csv", "ok", "Ann", row=2)
    review([sheet("a.csv", "not a complaint", "Ann", row=3), sheet("b.csv", "A24", "Bob", row=2)], LOG)
    [audit] = review("a.csv", LOG).audits.values()
    assert (audit.drawn, audit.jaccards) == (1, [])
    [audit] = review(sheet("b.csv", "ok", "Bob", row=2), LOG).audits.values()
    assert (audit.drawn, audit.jaccards) == (1, [1])


@pytest.mark.parametrize("columns", [COLUMNS, Columns("Description")])
@pytest.mark.parametrize("text", [REDACTED, "[removed]"])
def test_a_redacted_report_is_still_the_same_one(taxonomy, sheet, learned, columns, text):
    write_coded("a.csv", taxonomy, columns=columns)
    review(sheet("a.csv", "A0404", Description=text), LOG)
    assert "Zoë" not in Path(LOG).read_text(encoding="utf-8")
    for decided in ([LOG], ["a.csv"], ["a.csv", LOG]):
        assert learned("history.csv", *decided) == OTHERS | {"000101": "A0404"}
    assert list(learned(LOG, columns=None).values()) == ["A0404"]


def test_a_text_that_is_redacted_after_it_was_logged_is_not_logged_twice(made, sheet):
    review(sheet("a.csv", "A0404"), LOG)
    outcome = made("review", sheet("a.csv", "A0404", Description=REDACTED))
    assert "0 new" in outcome.out
    assert "The log keeps the earlier text" in outcome.err


def test_a_history_that_is_redacted_after_coding_keeps_its_decision_and_its_text(sheet, terminology):
    review(sheet("a.csv", "A0404"), LOG)
    write_csv("history.csv", [[cell.replace(FIRST, REDACTED) for cell in row] for row in HISTORY])
    _, rows = built(terminology, "history.csv", LOG)
    assert [row["assigned"] for row in rows] == [["A0404"], *[["A24"]] * 4]
    assert rows[0]["text"].endswith(REDACTED.lower())


def test_a_text_that_excel_cut_and_a_log_in_another_code_page_find_their_reports(taxonomy, sheet, learned):
    rows = [*HISTORY[:3], [*HISTORY[3][:4], "The housing was cracked. " * 1400, "A24"]]
    rows[2] = [*rows[2][:4], "Únik ze čerpadla", "A24"]
    write_csv("history.csv", rows)
    write_coded("a.xlsx", taxonomy, rows=rows)
    fill("a.xlsx", {1: "A0401", 2: "A0404"})
    assert "cut at Excel's limit" in review("a.xlsx", LOG, reviewer="Dvořák").warnings[1]
    Path(LOG).write_bytes(Path(LOG).read_text(encoding="utf-8-sig").encode("cp1252", "replace"))
    assert learned("history.csv", LOG) == {"000101": "A24", "000102": "A0401", "1E5": "A0404"}
    assert review("a.xlsx", LOG, reviewer="Dvořák").appended == []


def test_a_decision_changes_only_the_codes(taxonomy, sheet, terminology):
    events = [record(key, f"2020010{key}", patient=["An Old Term"]) for key in (1, 2, 3, 4, 5)]
    events[1] = record(2, "20200102", device=(), patient=())
    write_json("fda.json", events)
    write_coded("a.csv", taxonomy, rows=[["Text"], *([f"Event {n}."] for n in (1, 2, 3))], columns=Columns("Text"))
    fill("a.csv", {0: "A0404", 1: "A0705", 2: "A24"})
    shutil.copy("a.csv", "b.csv")
    review(["a.csv", sheet("b.csv", "A0404", row=2)], LOG)
    built_release, rows = built(terminology, "fda.json", LOG, columns=None)
    assert [(row["idx"], row["assigned"]) for row in rows] == [
        (1, ["A0404"]),
        (2, ["A0705"]),
        (4, ["A0401"]),
        (5, ["A0401"]),
    ]
    for row in rows:
        assert (
            row["text"]
            == f"Device Information: (acme; maker)\nEvent Type: injury\nDescription of Event: event {row['idx']}."
        )
        assert (row["product_code"], row["event_type"], row["date_received"].day) == ("ZZA", "Injury", row["idx"])
    assert [row["unmapped_terms"] for row in rows] == [[], [], ["An Old Term"], ["An Old Term"]]
    assert built_release.metadata.decided_keys == [1, 2]
    assert built_release.manifest["dropped"]["in_conflict"] == 1
    assert built_release.manifest["open_conflicts"] == [
        "the report of in.csv, row 4: A0404 (no reviewer, in b.csv) against A24 (no reviewer, in a.csv)"
    ]


def test_a_decision_outlasts_an_earlier_report_with_the_same_text(sheet, terminology):
    write_csv("history.csv", [*HISTORY, ["000001", "2025-01-01", *HISTORY[1][2:]]])
    review(sheet("a.csv", "A0404"), LOG)
    _, rows = built(terminology, "history.csv", LOG)
    assert [row["assigned"] for row in rows] == [["A0404"], *[["A24"]] * 4]


def test_a_redacted_sheet_that_is_coded_again_keeps_its_reports(taxonomy, sheet, learned):
    write_coded("b.csv", taxonomy, inputs=[sheet("a.csv", "", Description="[removed]")])
    review(sheet("b.csv", "A0404"), LOG)
    assert learned("history.csv", LOG) == OTHERS | {"000101": "A0404"}


def test_a_decision_without_an_id_stays_replaced_when_its_text_gets_a_second_id(taxonomy, sheet, learned):
    write_coded("a.csv", taxonomy, columns=Columns("Description"))
    review(sheet("a.csv", "A0705", "Ann"), LOG)
    write_coded("b.csv", taxonomy, rows=[*HISTORY[:2], ["000199", *HISTORY[1][1:]]])
    review(sheet("b.csv", "A0401", "Ann"), LOG)
    review(sheet("b.csv", "A0404", "Ann", row=1), LOG)
    assert learned(LOG, columns=None) == {"000101": "A0401", "000199": "A0404"}


def test_a_log_of_version_1_works_as_it_is_and_takes_new_rows(sheet, learned):
    # Written by 0.1.0. QA 1 redacted the first text and corrected the second row, and QA 2 differs on the third.
    shutil.copytree(DATA / "stored" / "decisions-v1-two-reviewers", ".", dirs_exist_ok=True)
    before = Path(LOG).read_bytes()
    expected = {"000101": "A0401 E2330", "000102": "A050401 E2403", "000104": "A24", "000105": "A24"}
    assert learned("history.csv", LOG) == expected
    result = review("a.csv", LOG)
    assert result.appended == []
    assert str(*result.conflicts) == "report 1E5: A0401; E2403 (QA 2) against A0404; E2403 (QA 1); see a.csv, cell S4"
    fill("a.csv", {0: "A0705", 1: "Crack; E2403", 2: "settle: ok"})
    assert review("a.csv", LOG).conflicts == []
    assert Path(LOG).read_bytes().startswith(before)
    assert learned("history.csv", LOG) == expected | {"000101": "A0705", "000102": "A0404 E2403", "1E5": "A0404 E2403"}


def test_a_cut_text_in_a_log_of_version_1_finds_its_report_by_the_id_alone(sheet, learned):
    text = "The housing was cracked. " * 1400
    write_csv("history.csv", [HISTORY[0], [*HISTORY[1][:4], text, "A24"]])
    write_log_of_version_1(LOG, {"text": text[:32_744], "report_id": "000101", "decided_codes": "A0404"})
    assert learned("history.csv", LOG) == {"000101": "A0404"}


def test_another_report_with_the_same_id_keeps_its_codes(taxonomy, sheet):
    write_coded("a.csv", taxonomy, rows=[HISTORY[0], ["000101", "2025-04-01", "", "", f"{FIRST} Twice.", ""]])
    review(sheet("a.csv", "A0404"), LOG)
    holding = holding_records(read_records(["history.csv", LOG], LABELLED), taxonomy)
    assert [row.report.problems for row in holding if row.id == "000101"] == [[("", "A24")], [("", "A0404")]]


def test_a_stored_log_of_version_2_is_still_read(sheet, learned):
    stored = DATA / "stored" / "decisions-v2" / "decisions.csv"
    statuses = [found.status for found in report_states(read_decisions(stored)).values()]
    assert statuses == ["decided", "decided", "conflict", "excluded", "open"]
    assert learned("history.csv", stored) == {"000101": "A0401 E2330", "000102": "A24", "000105": "A24"}


def test_a_named_encoding_is_that_of_the_log_too(made, sheet):
    review(sheet("a.csv", "A0401", "Dvořák"), LOG)
    for name in ("a.csv", LOG):
        write_csv(name, read_csv(sheet(name, "A0404", "Dvořák") if name != LOG else name), ";", "cp1250")
    assert review("a.csv", LOG, encoding="cp1250").conflicts == []
    assert [decision.reviewer for decision in read_decisions(LOG, "cp1250")] == ["Dvořák"] * 2
