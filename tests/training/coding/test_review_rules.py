"""The rules of the queue, through `made predict`. The sheets are made up."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Columns
from made_dataset.report import description_of
from made_dataset.sample import write_complaints
from made_runs import Prediction
from made_runs.coding.rules.reasons import Why, alarming_words
from made_training.coding import code_reports
from tests.helpers import DATA, as_csv, read_lines

SHEETS = DATA / "sheets"
FLAGS = ("--text-column", "Description", "--id-column", "Complaint", "--event-type-column", "Event type")
CALLS = Columns("Description", id="Complaint No", event_type="Type")
LEAK = "Synthetic report. Before use, on day 58, the line was leaking. The patient came to no harm. No more is known."
# The tests' model has too few validation reports for a promise of 0.8.
TARGET = 0.6


def kinds(report):
    return [reason.kind for reason in report.reasons]


def accepted(path):
    return [row["Complaint"] for row in read_lines(path) if not row["needs_review"]]


def coded(run, folder, rows, columns, **options):
    (folder / "in.csv").write_text(as_csv(rows), encoding="utf-8")
    return code_reports(run, folder / "in.csv", columns=columns, **options)


def test_an_unknown_event_type_needs_review_is_listed_and_can_be_mapped(made, cpu_run):
    command = ("predict", cpu_run.folder, SHEETS / "event-types.csv", *FLAGS, "--target-jaccard", TARGET)
    [listed] = [line for line in made(*command, "--out", "o.jsonl").out.splitlines() if line.startswith("Unknown")]
    assert accepted("o.jsonl") == ["E-12"]
    assert all(word in listed for word in ("Fatal (1)", "Décès (1)", "Serious incident (1)", "--map-event-type"))
    assert "Malfunction (" not in listed
    assert "Death (" not in listed

    made(*command, "--map-event-type", "FATAL=death", "--map-event-type", "si = M", "--out", "o.jsonl")
    rows = read_lines("o.jsonl")
    assert accepted("o.jsonl") == ["E-10", "E-12"]
    assert (rows[1]["Event type"], rows[1]["review_reason"][0]) == ("Fatal", "Event type: death")

    made(*command, "--always-review", "none", "--out", "o.jsonl")
    assert accepted("o.jsonl") == ["E-1", "E-12"]
    for mapping in (["Fatal"], ["Fatal=Deth"], ["=Death"], ["Fatal=Death", "--map-event-type", "fatal=Injury"]):
        made(*command, "--map-event-type", *mapping, "--out", "o.csv").refused("--map-event-type")


def test_a_blank_type_needs_review_only_in_a_sheet_that_has_a_column_for_it(cpu_run, tmp_path):
    rows = [["Text", "Type"], [LEAK, "Malfunction"], [LEAK, ""], [LEAK, "Other"]]
    for part in (rows, [rows[0], rows[2]]):
        typed = coded(cpu_run, tmp_path, part, Columns("Text", event_type="Type"), review_rate=0)
        assert [kinds(report) for report in typed.reports] == [[] if kind else [Why.NO_TYPE] for _, kind in part[1:]]
    untyped = coded(cpu_run, tmp_path, [["Text"], [LEAK]], Columns("Text"), review_rate=0)
    assert kinds(untyped.reports[0]) == []
    assert "No event types were found" in " ".join(untyped.warnings)


@pytest.mark.parametrize("heading", ["Event type", "TYPE OF EVENT", "Class"])
def test_a_column_that_is_plainly_the_event_type_needs_no_option(cpu_run, tmp_path, heading):
    rows = [[heading, "Text"], ["Death", LEAK], ["Injury", LEAK], ["Malfunction", LEAK]]
    sheet = coded(cpu_run, tmp_path, rows, Columns("Text"), review_rate=0)
    assert [report.reasons[:1] for report in sheet.reports] == [["Event type: death"], ["Event type: injury"], []]
    assert "event types" not in " ".join(sheet.warnings)


def test_death_in_any_other_cell_needs_review(cpu_run, tmp_path):
    rows = [["Outcome", "Text"], ["Death", LEAK], ["Replaced", LEAK]]
    sheet = coded(cpu_run, tmp_path, rows, Columns("Text"), review_rate=0)
    assert [kinds(report) for report in sheet.reports] == [[Why.HARM_IN_A_CELL], []]


def test_harm_in_everyday_words_needs_review_and_is_quoted(cpu_run, tmp_path):
    with (SHEETS / "everyday-harm.csv").open(encoding="utf-8") as file:
        told = {row["Description"]: row["Right result"] for row in csv.DictReader(file)}
    rows = [["Text"], [LEAK], *([f"{LEAK} {text}"] for text in told)]
    plain, *reports = coded(cpu_run, tmp_path, rows, Columns("Text"), review_rate=0).reports
    assert not plain.needs_review
    for (text, result), report in zip(told.items(), reports, strict=True):
        if result == "review":
            assert any(words.split()[0] in text.lower() for words in alarming_words(report.reasons)), text
        else:
            assert not {Why.DEATH, Why.HARM}.intersection(kinds(report)), text


def test_a_row_whose_own_codes_differ_needs_review(cpu_run, tmp_path):
    codes = ["A050401; E2403", "A050401", "A0401; E2403", "A050401; A0404; E2403", "A050401; E2403; Gremlins"]
    rows = [["Text", "Codes"], *([LEAK, cell] for cell in codes)]
    sheet = coded(cpu_run, tmp_path, rows, Columns("Text", labels="Codes"), review_rate=0)
    assert [report.reasons for report in sheet.reports] == [
        [],
        [],
        ["The row's own codes differ: it has A0401, it lacks A050401"],
        ["The row's own codes differ: it has A0404"],
        ['The row\'s own codes differ: it has "Gremlins", which is no code'],
    ]


@pytest.fixture(scope="module")
def calls(cpu_run):
    sheet = code_reports(cpu_run, SHEETS / "call-centre.xlsx", columns=CALLS, review_rate=0.3)
    return {int(report.record.id): report for report in sheet.reports}


def test_a_described_death_or_arrest_needs_review_whatever_its_type(calls, cpu_run):
    of_harm = {
        number: reason.heading
        for number, report in calls.items()
        for reason in report.reasons
        if "describe" in reason and report.record.report.event_type == "Malfunction"
    }
    assert calls[130].reasons[0].kind is Why.UNACCOUNTED  # chemotherapy on a nurse's hand
    assert of_harm == {131: "The text describes serious harm", 132: "The text describes a death"}
    unchecked = code_reports(cpu_run, SHEETS / "call-centre.xlsx", columns=CALLS, always_review="none")
    assert not any("describe" in reason for report in unchecked.reports for reason in report.reasons)
    assert "were not checked" in unchecked.about["Always reviewed"]


def test_another_language_and_nothing_to_code_need_review(calls):
    assert all(Why.UNACCOUNTED in kinds(calls[number]) for number in (133, 134, 135, 137, 138))
    assert all(calls[number].needs_review for number in (136, 139))  # by their type
    assert Why.NOTHING_TO_CODE in kinds(calls[140])


class Credulous:
    """Gives every report a leak, a burn, pain, bleeding and an infection."""

    def __init__(self, task):
        self.labels = task.taxonomy.propagate(["A050401", "E1704", "E2330", "E0506", "E1906"])
        self.labels = [code for code in self.labels if code in task.labels]

    def predict(self, texts):
        return [Prediction(0, self.labels, scores=dict.fromkeys(self.labels, 0.9), uncertainty=0.01) for _ in texts]


def test_a_code_that_the_text_denies_is_not_suggested(cpu_run):
    model = Credulous(cpu_run.task())
    sheet = code_reports(cpu_run, SHEETS / "call-centre.xlsx", columns=CALLS, review_rate=0, model=model)
    reports = {int(report.record.id): report for report in sheet.reports}
    shown = {
        number: {code.code for code in (*report.suggested, *report.runners_up["A"], *report.runners_up["E"])}
        for number, report in reports.items()
    }
    assert {"A050401", "E2330", "E0506", "E1906"} <= shown[102]
    assert not {"A050401", "A0504"} & (shown[103] | shown[125])
    assert not {"E1704", "E2330", "E0506", "E1906"} & shown[111]
    assert not {"E2330", "E0506", "E1906"} & shown[129]
    assert "The text denies a code that the model gave: A050401" in reports[103].reasons
    assert reports[102].codes["A"][0].words == ("rn states tubing leaking at luer conn, pt ok",)


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    with write_complaints(tmp_path_factory.mktemp("own") / "own.csv", 150).open(encoding="utf-8") as file:
        return [[row["Description"], row["Device"], row["Codes"]] for row in csv.DictReader(file)]


def test_the_promise_holds_or_is_not_made(cpu_run, tmp_path, complaints):
    def sheet_of(rows):
        columns = Columns("Text", device="Device", labels="Codes")
        return coded(cpu_run, tmp_path, [["Text", "Device", "Codes"], *rows], columns, target_jaccard=TARGET)

    whole = sheet_of(complaints)
    kept = [report for report in whole.reports if report.passes_without_own_codes]
    assert len(kept) > 40
    assert sum(report.agreement for report in kept) / len(kept) > TARGET
    assert "of the accepted rows to need no correction (95% interval: " in whole.findings()["Exactly right"]

    cut = sheet_of([[text[:80], device, codes] for text, device, codes in complaints])
    assert cut.review_rate == 1
    assert "far shorter" in cut.findings()["Promise"]
    drills = sheet_of([[text, "dental drill", codes] for text, _, codes in complaints])
    assert drills.review_rate == 1
    assert sum(Why.OTHER_DEVICE in kinds(report) for report in drills.reports) > 40


def test_other_rows_and_their_order_change_no_result_and_no_audit_mark(cpu_run, tmp_path, complaints, calls):
    def results(rows):
        sheet = coded(cpu_run, tmp_path, [header, *rows], columns, target_jaccard=TARGET, audit=0.3)
        return {report.record.id: replace(report, record=None) for report in sheet.reports}

    header = ["Id", "Text", "Device"]
    columns = Columns("Text", id="Id", device="Device")
    rows = [[f"C-{number}", text, device] for number, (text, device, _) in enumerate(complaints[:140])]
    others = [[f"X-{number}", report.text, "Pump"] for number, report in calls.items()][:30]
    others += [[f"Y-{number}", text[:80], device] for number, (text, device, _) in enumerate(complaints[140:])]
    alone = results(rows)
    assert 5 < sum(row.audit for row in alone.values()) < sum(not row.needs_review for row in alone.values())
    assert results(rows[::-1]) == alone
    mixed = results(others + rows)
    assert {name: mixed[name] for name in alone} == alone


@pytest.mark.parametrize("name", ["baseline", "stack"])
def test_an_older_run_takes_the_harmless_wording_from_its_dataset_or_accepts_nothing(tmp_path, monkeypatch, name):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", tmp_path / "v1"))

    def coded_with(**options):
        rows = [["Text"], ["Synthetic report. The patient came to no harm. The tip broke off. RHC."]]
        return coded(name, tmp_path, rows, Columns("Text"), review_rate=0, **options)

    assert coded_with().reports[0].reasons[0] == 'Not known to be harmless: "rhc"'
    Path("made").rename("moved")
    sheet = coded_with()
    assert Why.NO_HARMLESS_REPORTS in kinds(sheet.reports[0])
    assert "No row is accepted" in " ".join(sheet.warnings)
    assert coded_with(dataset="moved").reports[0].reasons[0].kind is Why.UNACCOUNTED


def test_reports_that_the_model_was_trained_on_are_marked(cpu_run, release, tmp_path):
    known = description_of(release.table("train")["text"][0].as_py())
    rows = [["Text", "Codes"], [known.upper(), "A0401"], [LEAK.replace("58", "580"), "A050401; E2403"], ["", "A24"]]
    sheet = coded(cpu_run, tmp_path, rows, Columns("Text", labels="Codes"))
    assert [report.trained_on for report in sheet.reports] == [True, False, False]
    note = sheet.findings()["Trained on"]
    assert "trained on 1 of these" in note
    assert "On the 1 others, the mean Jaccard with the input's codes is 1.00" in note


def test_the_about_sheet_tells_of_a_hidden_sheet(made, cpu_run):
    made("predict", cpu_run.folder, SHEETS / "hidden-sheet.xlsx", "--text-column", "Description", "--out", "o.xlsx")
    about = [str(cell) for row in openpyxl.load_workbook("o.xlsx")["About"].values for cell in row]
    assert sum("is hidden" in text for text in about) == 1


def test_the_share_that_is_exactly_right_can_be_promised(made, cpu_run):
    write_complaints(Path("new.csv"), 30, seed=5)
    command = ("predict", cpu_run.folder, "new.csv", *FLAGS, "--target-exact", 0.3, "--out", "o.csv")
    told = made(*command).out
    assert "at least 30% of the accepted rows are exactly right" in Path("o.csv.about.md").read_text()
    assert "Exactly right: Expect about" in told
    made(*command, "--target-jaccard", 0.8).refused("only one")
