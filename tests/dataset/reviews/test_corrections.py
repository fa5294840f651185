"""Builds from corrections, from the log of decisions, and from MADE's own coded sheets."""

import json
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Columns, load, verify
from made_dataset.readers.records import read_records
from made_dataset.readers.sheets.joining import holding_records
from made_dataset.reviews.decision import Decision
from made_dataset.reviews.log import open_log
from made_dataset.terminology import read_terminology
from tests.coded_sheets import write_log_of_version_1
from tests.helpers import DATA, EXPORT_HEADER, as_csv, export_row, record, write_json

SHEETS = DATA / "sheets"
HISTORY = SHEETS / "correction-history.csv"
TEXT = ("--text-column", "Description", "--date-column", "Received")
NAMED = (*TEXT, "--id-column", "Complaint", "--label-column", "Codes")
CRACKED = "no leak found. screen is cracked"
HEADER = ["Complaint", "Received", "Description", "Codes"]
OTHERS = [[f"C-{n}", f"2025-0{n}-05", f"other {n}", "A24"] for n in (2, 3, 4)]


@pytest.fixture
def build(made, terminology):
    def run(*arguments):
        return made("build", *arguments, "--terminology", terminology, "--no-near-duplicates", "--overwrite")

    return run


@pytest.fixture
def learned(made, terminology):
    """Gives a function that returns the codes that a build would take from a file, by the description."""
    taxonomy = read_terminology(terminology)

    def codes(name, columns):
        records = holding_records(read_records(name, columns), taxonomy)
        return {record.report.description(): taxonomy.assign(record.report)[0] for record in records}

    return codes


def built():
    """The release's rows, by their description."""
    release = load()
    rows = [row for split in ("train", "validation", "test_full") for row in release.table(split).to_pylist()]
    return {row["text"].rpartition("Description of Event: ")[2]: row for row in rows}


def sheet(name, rows):
    Path(name).write_text(as_csv(rows), encoding="utf-8")
    return name


def decision(text, codes, **fields):
    decided_at = datetime(2025, 9, 1, tzinfo=UTC)
    return Decision(text=text, decided_codes=tuple(codes.split()), decided_at=decided_at, **fields)


def logged(*decisions, name="log.csv"):
    with open_log(name) as log:
        log.append(decisions)
    return name


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ([HISTORY, SHEETS / "correction-fix.csv"], "correction-fix.csv, row 2"),
        ([SHEETS / "correction-appended.csv"], "correction-appended.csv, row 10"),
    ],
)
def test_a_correction_replaces_a_code_and_the_conflict_is_reported(build, files, place):
    outcome = build(*files, *NAMED)
    assert built()[CRACKED]["assigned"] == ["A0404", "E2403"]
    assert len(built()) == 8
    conflict = f"C-1: A0404; E2403 ({place}) replaces A050401; E2403 ({files[0].name}, row 2)"
    assert conflict in outcome.out
    assert "dropped 1 corrected" in outcome.out
    assert load().manifest["conflicts"] == [conflict]
    assert not load().metadata.decided_keys


def test_a_correction_may_take_a_code_away_and_needs_no_date(build):
    build(HISTORY, sheet("fix.csv", [HEADER, ["c-1", "", CRACKED.upper(), "E2403"]]), *NAMED)
    assert built()[CRACKED]["assigned"] == ["E2403"]
    assert built()[CRACKED]["date_received"] == date(2025, 1, 5)


def test_a_repeated_row_is_no_conflict(build):
    outcome = build(HISTORY, shutil.copy(HISTORY, "copy.csv"), *NAMED)
    assert "replace" not in outcome.out
    assert "8 duplicate key" in outcome.out


@pytest.mark.parametrize(
    ("first", "second", "apart", "other", "expected", "said"),
    [
        # A row for each code, or for each annex.
        ("A0401", "A0404", False, "A24", "A0401 A0404", ""),
        ("A0401", "A0404", False, "A24; Pain", "A0401 A0404", ""),
        ("A0401; A0404", "Pain; Headache", True, "A24", "A0401 A0404 E0116 E2330", ""),
        ("A0401", "A0404", True, "A24", "A0401 A0404", "rows 2 and 6"),
        # The whole answer, stated anew.
        ("A0401", "A0404", True, "A24; Pain", "A0404", "replaces A0401"),
        ("Break, Pain", "Crack, Pain", False, "A24", "A0404 E2330", "replaces A0401; E2330"),
        ("A0401; A0404", "A0404", False, "A24", "A0404", "replaces A0401; A0404"),
    ],
)
def test_rows_add_up_or_correct_each_other(learned, caplog, first, second, apart, other, expected, said):
    one, two = (["C-1", "2025-01-05", "one", codes] for codes in (first, second))
    others = [[*row[:3], other] for row in OTHERS]
    name = sheet("s.csv", [HEADER, one, *others, two] if apart else [HEADER, one, two, *others])
    assert learned(name, Columns("Description", id="Complaint", labels="Codes"))["one"] == expected.split()
    assert said in caplog.text
    assert ("replace" in caplog.text) == bool(said)


def test_a_decision_goes_before_a_sheet_and_fda_whatever_the_order(build):
    fda = sheet("fda.csv", [EXPORT_HEADER, export_row(7, "2024/01/15")])
    log = write_log_of_version_1(
        "log.csv",
        # It was coded without its id and date.
        {"text": CRACKED, "decided_codes": "A0404; E2403", "reviewer": "QA", "decided_at": "2025-09-03T00:00:00Z"},
        {"text": CRACKED, "decided_codes": "A0401", "reviewer": "QA", "report_id": "C-1"},
        {"text": "Event 7.", "decided_codes": "A24", "report_id": "7"},
        {"text": "A new one.", "decided_codes": "A1203", "suggested_codes": "A0705"},
    )
    digests = set()
    for files in ([log, fda, HISTORY], [HISTORY, fda, log]):
        outcome = build(*files, *NAMED)
        digests.add(load().digest)
    rows = built()
    assert len(digests) == 1
    assert len(rows) == 10
    assert verify() == {load().name: []}
    found = [(rows[text]["assigned"], str(rows[text]["date_received"])) for text in (CRACKED, "event 7.", "a new one.")]
    assert found == [(["A0404", "E2403"], "2025-01-05"), (["A24"], "2024-01-15"), (["A1203"], "2025-09-01")]
    assert "A24 (log.csv, row 4) replaces A0401; E2330 (FDA's report 7)" in outcome.out
    assert "dropped 3 merged decision" in outcome.out
    assert "3 report(s) were decided" in outcome.out
    assert load().metadata.decided_keys == sorted(rows[text]["idx"] for text in (CRACKED, "event 7.", "a new one."))


def test_in_logs_of_version_1_a_persons_newest_decision_holds(build):
    row = {"text": CRACKED, "reviewer": "QA"}
    newer = write_log_of_version_1("a.csv", row | {"decided_codes": "A0404", "decided_at": "2025-09-09T00:00:00Z"})
    older = write_log_of_version_1("b.csv", row | {"decided_codes": "A0401"})
    build(newer, older, HISTORY, *NAMED)
    assert built()[CRACKED]["assigned"] == ["A0404"]


@pytest.mark.parametrize("options", [(), ("--text-column", "text", "--label-column", "suggested_codes")])
def test_the_log_needs_no_options_and_no_dates(build, made, options):
    log = logged(*(decision(f"text {n}", "A0401", suggested_codes=("A24",)) for n in range(20)))
    assert "the splits share days" in build(log, *options).out
    assert [load().size(split) for split in ("train", "validation", "test")] == [14, 3, 3]
    assert {tuple(row["assigned"]) for row in built().values()} == {("A0401",)}
    assert verify() == {"2025q3": []}
    made("publish", "me/made", "--dry-run", "--out", "up").refused("confidential")


def test_the_stored_log_is_built_and_inspected(build, made):
    stored = DATA / "stored" / "decisions-v1" / "decisions.csv"
    build(stored, HISTORY, *NAMED)
    text = 'no leak found; the "screen" is cracked, at 5 °c.'
    row = built()[text]
    assert row["text"] == f"Device Information: (pump x)\nEvent Type: malfunction\nDescription of Event: {text}"
    assert (row["assigned"], row["date_received"]) == (["A0404", "E2403"], date(2025, 3, 4))
    assert load().manifest["own_ids"][str(row["idx"])] == "000101"
    assert built()["- door latch broke"]["date_received"] == date(2025, 7, 2)
    [seen] = json.loads(made("inspect", stored, "--json").out)["files"]
    assert (seen["format"], seen["records"]) == ("decisions", 2)


def test_a_log_without_decisions_adds_nothing(build):
    assert build(HISTORY, logged(), *NAMED).status == 0
    assert len(built()) == 8
    build("log.csv").refused("The input has no dates")


def test_decisions_are_not_thinned_out_and_those_outside_the_dates_are_counted(build):
    fda = write_json("fda.json", [record(key, f"2024{1 + key % 12:02}05") for key in range(1, 60)])
    copies = [decision(f"copy {n}", "A0401 E2330", date=date(2024, 1, 2)) for n in range(12)]
    log = logged(*copies, decision("too late", "A24"))
    outcome = build(fda, log, "--train-size", 10, "--label-floor", 1, "--test-until", "2024-12-31")
    assert {f"copy {n}" for n in range(12)} <= set(built())
    assert load().size("train") == 12
    assert "1 of the 13 decided report(s) are left out" in outcome.err


def test_a_log_in_a_workbook_is_refused(build):
    book = openpyxl.Workbook()
    for line in Path(logged()).read_text(encoding="utf-8-sig").splitlines():
        book.active.append(line.split(","))
    book.save("log.xlsx")
    for options in ((), NAMED, ("--text-column", "text", "--label-column", "suggested_codes")):
        build("log.xlsx", *options).refused("saved as a workbook")


CODED = ["needs_review", "review_reason", "annex_a_codes", "annex_a_terms", "annex_e_codes", "input_row", "final_codes"]
TYPED = ["ok", "", "ok; not A0401; Crack", "", "Pain", "OK"]


def coded_sheet(own_codes=""):
    rows = [
        [f"C-{n}", f"2025-0{n}-05", f"'- text {n}", own_codes, "TRUE", "", "A0401", "Break", "E2403", n, typed]
        for n, typed in enumerate(TYPED, 1)
    ]
    return sheet("coded.csv", [[*HEADER, *CODED], *rows])


DECIDED = {
    "- text 1": ["A0401", "E2403"],
    "- text 3": ["A0404", "E2403"],
    "- text 5": ["E2330"],
    "- text 6": ["A0401", "E2403"],
}


@pytest.mark.parametrize(
    "labels", [[], ["final_codes"], ["annex_a_codes", "annex_e_codes"], ["Annex A terms"], ["Not on this sheet"]]
)
def test_of_our_own_output_only_what_a_person_decided_counts(learned, caplog, labels):
    assert learned(coded_sheet(), Columns("Description", labels=labels)) == DECIDED
    assert "a person has decided 4 of its 6 rows" in caplog.text


def test_the_codes_that_a_coded_sheet_came_with_count_until_they_are_corrected(build):
    build(coded_sheet("A24"), *NAMED)
    found = {text: row["assigned"] for text, row in built().items()}
    assert found == DECIDED | {"- text 2": ["A24"], "- text 4": ["A24"]}
    assert len(load().metadata.decided_keys) == 4


def test_output_that_nobody_has_decided_on_is_refused(build):
    stored = DATA / "stored" / "v1"
    build(stored / "coded.csv", *TEXT, "--label-column", "annex_a_codes").refused("decided 0 of its 8", "final_codes")
    for name in ("coded.csv", "coded.jsonl"):
        build(stored / name).refused("made review")


def test_a_coded_export_of_fda_takes_its_decisions(build):
    rows = [[*export_row(n, f"2023/0{n}/15"), "", "", "A24", "", "", n, typed] for n, typed in enumerate(TYPED[:3], 1)]
    build(sheet("coded.csv", [[*EXPORT_HEADER, *CODED], rows[0], rows[1], [*rows[2][:-1], "Crack"]]), "--split", "auto")
    assert [row["assigned"] for row in built().values()] == [["A24"], ["A0401", "E2330"], ["A0404"]]
    assert load().metadata.decided_keys == [1, 3]


def test_an_export_and_a_build_from_it_remember_that_the_rows_are_the_users_own(build, made):
    fda = sheet("fda.csv", [EXPORT_HEADER, *(export_row(key, f"2024/0{key}/15") for key in (1, 2, 3))])
    note = Path("made-export", "made_origin.json")

    def is_own_after_export(*inputs, keep_note=True):
        build(*inputs, "--split", "auto", "--release", "mine")
        made("export", "--overwrite")
        if not keep_note:
            note.unlink()  # as in an older export
        made("build", "made-export", "--out", "again", "--overwrite")
        return load("again").has_own_reports

    assert is_own_after_export(HISTORY, *NAMED, keep_note=False)
    # Here every row has FDA's key, and only a person's codes are private.
    assert is_own_after_export(fda, logged(decision("Event 1.", "A24")))
    assert note.read_bytes() == (DATA / "stored" / "export-origin-v1" / note.name).read_bytes()
    assert not is_own_after_export(fda)
