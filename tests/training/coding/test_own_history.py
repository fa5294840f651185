"""From one's own coded sheet to a coded new one, with no option that the obvious makes needless. All is synthetic."""

import csv
import zipfile
from pathlib import Path

import pytest

import made_dataset
from made_dataset import Columns
from made_dataset.building.settings import make_settings
from made_dataset.sample import write_complaints
from made_runs.coding.rules.reasons import Why
from made_runs.coding.threshold.held_out import harm_missed
from made_runs.screening.familiarity import NAME, Familiarity
from made_runs.screening.passage import Passage
from made_runs.screening.wording import HarmlessWording
from made_training.coding import code_reports
from made_training.cpu.baseline import train_baseline
from tests.helpers import EXPORT_HEADER, as_csv, export_row, read_lines

COLUMNS = Columns("Description", id="Complaint", device="Device", labels="Codes", date="Received")
HEADER = ["Complaint", "Received", "Device", "Event type", "Description", "Codes"]
LEAK = "Synthetic report. At home, on day 580, the line was leaking. The patient came to no harm. No more is known."
# Each is coded as No Clinical Signs. Only the first is harmless.
PLANTED = [
    ["Malfunction", f"{LEAK} Zebedee Quillfeather rang."],
    ["Death", f"{LEAK} RHC."],
    ["Malfunction", f"{LEAK} She died at dusk."],
    ["Fatal", f"{LEAK} He passed away."],
    ["Fatal", f"{LEAK} Cortege."],
]
NEWEST = [f"{LEAK} Gremlins.", LEAK.replace("580", "581")]


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def write_rows(path, rows):
    Path(path).write_text(as_csv(rows), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    path = write_complaints(tmp_path_factory.mktemp("history") / "history.csv", 200)
    planted = [[f"P-{n}", "2025-07-01", "Catheter", *row, "A050401; E2403"] for n, row in enumerate(PLANTED)]
    newest = [["P-9", "2026-06-01", "Catheter", "Malfunction", text, "A050401; E2403"] for text in NEWEST]
    return write_rows(path, read_rows(path) + planted + newest)


@pytest.fixture(scope="module")
def run(history, terminology):
    release = made_dataset.build(history, history.with_name("made"), terminology=terminology, columns=COLUMNS)
    return train_baseline(release, history.with_name("run"))


def test_ones_own_sheets_train_a_model_for_coding_unless_dates_were_given(run, history, terminology, tmp_path):
    assert run.metadata.for_coding
    settings = make_settings(validation_from="2025-08-15", test_from="2025-09-15")
    dated = made_dataset.build(history, tmp_path / "made", terminology=terminology, columns=COLUMNS, settings=settings)
    assert not train_baseline(dated, tmp_path / "run", model="linear").metadata.for_coding


def test_a_run_remembers_the_columns_of_its_history(made, run):
    write_rows("new.csv", [HEADER, ["N-1", "2026-01-05", "Catheter", "Malfunction", LEAK, "A0401"]])
    made("predict", run.folder, "new.csv", "--out", "o.jsonl")
    assert read_lines("o.jsonl")[0]["input_codes"] == ["A0401"]
    [report] = code_reports(run, "new.csv").reports
    assert (report.record.id, report.record.report.brand_name) == ("N-1", "Catheter")

    write_rows("fewer.csv", [["Ref", "Description"], ["R-1", LEAK]])
    assert made("predict", run.folder, "fewer.csv", "--id-column", "Ref", "--out", "o.jsonl").status == 0
    assert read_lines("o.jsonl")[0]["annex_a_codes"] == ["A050401"]
    write_rows("export.csv", [EXPORT_HEADER, export_row(7, text=LEAK)])
    assert code_reports(run, "export.csv").reports[0].record.id == "7"
    write_rows("other.csv", [["Story"], [LEAK]])
    made("predict", run.folder, "other.csv", "--out", "o.csv").refused("'Description'", "Story", "--text-column")
    assert made("predict", run.folder, "other.csv", "--text-column", "Story", "--out", "o.csv").status == 0


def test_only_harmless_reports_vouch_for_their_words(run):
    wording = HarmlessWording(Familiarity.load(run.model_folder).harmless_wording.tolist())
    assert wording.unaccounted(Passage("Quillfeather rang. RHC. Dusk. Cortege.")) == ["rhc", "dusk", "cortege"]


def test_a_held_out_report_does_not_vouch_for_itself(run):
    known = Familiarity.load(run.model_folder)
    assert sorted(known.validation_accounted[-2:]) == [False, True]
    assert HarmlessWording(known.harmless_wording.tolist()).unaccounted(Passage("Gremlins.")) == []


def test_no_wrong_code_of_the_history_is_accepted_for_having_been_learned(run, history):
    reports = code_reports(run, history, review_rate=0).reports
    assert all(report.needs_review for report in reports)
    assert sum(report.reasons[0].kind is Why.OWN_CODES_LEARNED for report in reports) > 25


def test_a_coded_sheet_quotes_other_reports_only_when_asked(made, run):
    def workbook_text(*flags):
        made("predict", run.folder, "new.csv", "--out", "o.xlsx", *flags)
        with zipfile.ZipFile("o.xlsx") as book:
            return b"".join(map(book.read, book.namelist())).lower()

    write_rows("new.csv", [["Description"], [f"{LEAK} Zebedee rang."]])
    private = workbook_text()
    assert b"p-0 (" in private
    assert b"quillfeather" not in private
    assert b"quillfeather" in workbook_text("--with-excerpts")


def test_the_harmless_wording_holds_no_word_and_is_not_published_unasked(made, run):
    assert b"quillf" not in run.model_file(NAME).read_bytes().lower()
    benchmark = train_baseline(run.release(), "benchmark", model="linear", purpose="benchmark")
    made("publish", "me/m", "--run", benchmark.folder, "--dry-run", "--out", "up").refused("--with-text")


def test_the_harm_that_the_rules_would_miss_is_counted_on_the_validation_reports(run):
    signs = [row for row in run.validation_rows() if any(code[0] == "E" and code[:3] != "E24" for code in row.labels)]
    found = harm_missed(run)
    assert len(signs) <= found.harmful < len(run.validation_rows())
    assert len(found.missed) <= len(found.missed_without_type) < found.harmful / 2
