import csv
import shutil
import socket
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest

from made_core.stored import read_json
from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_dataset.report import description_of, device_of
from made_dataset.reviews.decision import Decision
from made_dataset.reviews.log import open_log
from made_dataset.sample import write_complaints
from made_runs import Run
from made_runs.coding import answers, inputs, pipeline
from made_runs.decisions.calibrating import calibrate
from made_training import few_shot
from made_training.coding import code_reports
from tests.coded_sheets import write_annexes
from tests.helpers import DATA, EXPORT_HEADER, as_csv, contents, export_row, read_lines, write_json
from tests.openai_stand_in import serve_openai

BROKE = "Synthetic report. At home, on day 3, the tip broke off. The patient came to no harm. The device was returned."
HURT = BROKE.replace("came to no harm", "was in pain")
ROWS = [
    ["Nº", "Type", "What happened", "Note"],
    ["007", "Malfunction", BROKE, "=1+1"],
    ["Zoë/2", "Serious Injury", BROKE, "café; naïve"],
    ["3", "Malfunction", " ", "@SUM(A1)"],
    ["4", "D", "Preheat the oven, and whisk flour with butter.", "-5"],
]
FLAGS = ("--text-column", "What happened", "--id-column", "Nº", "--event-type-column", "Type", "--review-rate", 0)


@pytest.fixture
def predict(made, cpu_run):
    Path("in.csv").write_text(as_csv(ROWS), encoding="utf-8")
    return lambda *arguments: made("predict", cpu_run.folder, *arguments)


@pytest.fixture
def no_connection(monkeypatch):
    tried = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: tried.append(address) or 1 / 0)
    yield
    assert not tried


def as_workbook(path, sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        page = book.create_sheet(name)
        for row in rows:
            page.append(row)
        for cell in (cell for row in page for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)


def test_every_row_comes_back_in_order_with_codes_and_reasons(predict, no_connection):
    assert "3 (75%) need review" in predict("in.csv", *FLAGS, "--out", "out.jsonl").out
    rows = read_lines("out.jsonl")
    assert [[row[name] for name in ROWS[0]] for row in rows] == [[cell.lstrip() for cell in row] for row in ROWS[1:]]
    assert rows[0]["annex_a_codes"] == ["A0401"]
    assert rows[0]["annex_e_codes"] == ["E2403"]
    assert len(rows[0]["annex_a_runners_up"]) == 3
    assert "A0401" in rows[0]["nearest_training_reports"][0]["codes"]
    assert [row["review_reason"] for row in rows] == [
        [],
        ["Event type: serious injury"],
        ["Empty text"],
        ["Event type: death", "No code that can be filed"],
    ]
    assert "does not replace" in Path("out.jsonl.about.md").read_text()
    assert not list(Path().glob(".*"))
    predict("in.csv", *FLAGS, "--always-review", "none", "--out", "out.jsonl")
    assert [row["needs_review"] for row in read_lines("out.jsonl")] == [False, False, True, True]


def test_the_same_sheet_saved_in_other_ways_gives_the_same_codes(cpu_run, tmp_path):
    titled = [["Complaints, 2025"], [], ROWS[0], ROWS[1], [], ["", "", "", ""], *ROWS[2:]]
    forms = {
        "titled.csv": as_csv(titled).encode("utf-8-sig"),
        "semicolons.csv": as_csv(titled, ";").encode("cp1252"),
        "shouted.txt": as_csv(ROWS, "\t").upper().encode("utf-16"),
        "plain.csv": as_csv(ROWS).encode(),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
    as_workbook(tmp_path / "titled.xlsx", {"Sheet": titled})
    reports = code_reports(cpu_run, tmp_path, columns=Columns("what_happened", event_type="TYPE")).reports
    assert [(own.answer, own.reasons) for own in reports] == [(own.answer, own.reasons) for own in reports[:4]] * 5


def test_mistakes_are_named_and_no_input_is_overwritten(predict):
    as_workbook("two.xlsx", {"Old": [["Complaints"], *ROWS], "New": ROWS[:2]})
    before = contents(".")
    predict("in.csv", "--text-column", "Story", "--out", "o.csv").refused("'Story'", "Nº, Type, What happened, Note")
    predict("two.xlsx", *FLAGS, "--device-column", "Kit", "--out", "o.csv").refused("no column 'Kit'", "Nº, Type")
    predict("two.xlsx", *FLAGS, "--sheet", "Newer", "--out", "o.csv").refused("Old, New")
    predict("in.csv", "--out", "o.csv").refused("--text-column", "What happened")
    predict("in.csv", *FLAGS, "--out", "o.pdf").refused(".xlsx, .csv, .jsonl")
    predict("in.csv", *FLAGS, "--threshold-from", "in.csv", "--out", "o.csv").refused("--label-column")
    for given in ("in.csv", "*.csv", "."):
        predict(given, *FLAGS, "--out", "./in.csv").refused("also an input")
    assert contents(".") == before
    assert "Reports: 1," in predict("two.xlsx", *FLAGS, "--sheet", "new", "--out", "o.csv").out
    assert "Reports: 5," in predict("two.xlsx", *FLAGS, "--out", "o.csv").out


def test_text_stays_text_in_a_workbook_and_in_csv(predict):
    as_workbook(
        "in.xlsx", {"Notes": [["nothing"]], "2025": [[*ROWS[0], "Day"], [*ROWS[1], datetime(2025, 3, 4)], ROWS[3]]}
    )
    predict("in.xlsx", *FLAGS, "--audit", 1, "--out", "out.xlsx")
    book = openpyxl.load_workbook("out.xlsx")
    assert book.sheetnames == ["Reports", "Review queue", "About", "Codes", "Notes", "2025"]
    assert [cell.value for cell in book["Reports"][2]][:6] == [*ROWS[1], datetime(2025, 3, 4), False]
    assert not [cell for page in book for row in page for cell in row if cell.data_type == "f"]
    assert [row[:2] for row in book["Review queue"].values] == [("row in Reports", "id"), (3, "3"), (2, "007")]
    about = dict(book["About"].values)
    assert "never suggested" in about["Annexes"]
    assert "does not replace" in about["Purpose"]

    predict("in.csv", *FLAGS, "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["Note"] for row in csv.DictReader(file)] == ["'=1+1", "café; naïve", "'@SUM(A1)", "-5"]


def test_markup_stays_text_in_a_workbook(predict):
    texts = ["<r>a & <b></r>", "{=A1}", "https://example.org", "_x000D_"]
    Path("odd.csv").write_text(as_csv([["Text"], *([text] for text in texts)]))
    predict("odd.csv", "--text-column", "Text", "--out", "out.xlsx")
    assert [own.cells["Text"] for own in read_records(["out.xlsx"], Columns("Text", sheet="Reports"))] == texts


def test_a_cell_that_excel_cannot_hold_is_cut_with_a_warning(predict):
    Path("long.csv").write_text(as_csv([["Text"], ["it broke. " * 4000]]))
    assert "cut at Excel's limit" in predict("long.csv", "--text-column", "Text", "--out", "out.xlsx").err


def test_too_many_reports_are_refused(predict, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_REPORTS", 3)
    predict("in.csv", *FLAGS, "--out", "o.csv").refused("limit of 3")


def test_fdas_formats_need_no_column_names_and_their_codes_are_compared(predict):
    rows = [
        export_row(7, text=HURT),
        export_row(7, text=HURT, device="", patient=""),
        export_row(8, text=HURT, device="Fluid/Blood Leak"),
    ]
    Path("export.csv").write_text(as_csv([EXPORT_HEADER, *rows]), encoding="utf-8")
    predict("export.csv", "--out", "o.jsonl")
    same, uncoded, other = read_lines("o.jsonl")
    assert (same["agreement"], same["confident_disagreement"], same["Brand Name"]) == (1, [], "ACME")
    assert uncoded["agreement"] is None
    assert other["agreement"] == round(2 / 7, 3)


def test_the_threshold_can_come_from_ones_own_rows_but_not_from_trained_ones(cpu_run, tmp_path, sample):
    own, columns = write_complaints(tmp_path / "own.csv", 60), Columns("Description", labels="Codes")
    sheet = code_reports(cpu_run, own, columns=columns, review_rate=0.3, threshold_from=own)
    assert sum("Uncertain" in report.reasons for report in sheet.reports) == pytest.approx(18, abs=1)
    assert "coded rows of your own" in sheet.threshold.account
    (tmp_path / "new.csv").write_text(as_csv([["Description"], [BROKE]]))
    assert (
        code_reports(cpu_run, tmp_path / "new.csv", columns=columns, review_rate=0.3, threshold_from=own).threshold
        == sheet.threshold
    )
    trained = write_json(tmp_path / "trained.json", read_json(sample[0])["results"][:20])
    sheet = code_reports(cpu_run, own, columns=columns, target_jaccard=0.99, threshold_from=[own, trained])
    assert sheet.review_rate == 1
    assert "among the training reports" in " ".join(sheet.warnings)


def test_a_killed_prediction_goes_on_from_its_batches(predict, monkeypatch):
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(pipeline, "write_sheet", lambda *_: 1 / 0)
        predict("in.csv", *FLAGS, "--out", "o.jsonl")
    monkeypatch.setattr(answers, "answers_of", None)
    assert predict("in.csv", *FLAGS, "--out", "o.jsonl").status == 0
    assert read_lines("o.jsonl")[0]["annex_a_codes"] == ["A0401"]


def assert_codes_as_the_run_did(run, **options):
    """A log holds a report's device as the model saw it, so its rows give the texts of the run's test split."""
    expected = {row["idx"]: row for row in read_lines(run.predictions_file("test"))}
    rows = [row for row in run.release().table("test").to_pylist() if row["idx"] in expected]
    with open_log("new.csv") as log:
        log.append(list(map(as_decision, rows)))
    sheet = code_reports(run, "new.csv", review_rate=0.5, **options)
    assert sheet.threshold.value is not None
    for report, row in zip(sheet.reports, rows, strict=True):
        assert report.answer.labels == expected[row["idx"]]["predictions"]
        assert report.answer.uncertainty == pytest.approx(expected[row["idx"]].get("uncertainty"), abs=1e-3)


def as_decision(row):
    text = row["text"]
    return Decision(text=description_of(text), device=device_of(text), event_type=row["event_type"])


@pytest.fixture
def stored(made, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA / "stored" / "v1", "stored"))


@pytest.mark.parametrize("name", ["stack", "baseline", "discriminative-lora", "generative"])
def test_a_run_of_any_paradigm_codes_as_it_did_and_opens_no_connection(stored, no_connection, name):
    if name not in ("stack", "baseline"):
        pytest.importorskip("torch")
    assert_codes_as_the_run_did(Run(name))


def test_a_run_that_was_stored_with_two_annexes_lists_all_that_are_at_hand(made, stored, monkeypatch):
    def listed(*flags):
        made("predict", "stack", "new.csv", "--text-column", "Text", "--out", "o.xlsx", *flags)
        book = openpyxl.load_workbook("o.xlsx")
        return {row[0][0] for row in list(book["Codes"].values)[1:]}, "--terminology" in dict(book["About"].values)[
            "Annexes"
        ]

    monkeypatch.setenv("MADE_CACHE", "empty")
    Path("new.csv").write_text(as_csv([["Text"], [BROKE]]))
    assert listed() == (set("AE"), True)
    assert listed("--terminology", write_annexes("annexes.csv")) == (set("ABCDEFG"), False)


def test_a_calibrated_run_codes_as_it_did(stored, no_connection):
    assert_codes_as_the_run_did(calibrate("baseline", "run"))


def test_a_local_prompted_run_codes_and_opens_no_connection(stored, no_connection):
    pytest.importorskip("torch")
    flags = ("--shots=1", "--shortlist=3", "--max_new_tokens=2", "--max_eval_samples=1", "--output_dir=run")
    few_shot.main(["--model=generative/model", *flags])
    Path("new.csv").write_text(as_csv([["Text"], [BROKE]]))
    [report] = code_reports("run", "new.csv", columns=Columns("Text")).reports
    assert report.needs_review
    assert not report.answer.failure


def test_a_served_run_names_its_host_and_asks_first(made, stored):
    with serve_openai() as server:
        address = server.url.replace("//", "//me:hunter2@") + "/v1"
        few_shot.main(["--model=m", f"--base_url={address}", "--max_eval_samples=4", "--output_dir=run"])
        assert b"hunter2" not in b"".join(contents("run").values())
        assert_codes_as_the_run_did(Run("run"), allow_remote=True)
        server.requests.clear()
        made("predict", "run", "new.csv", "--out", "o.csv").refused(
            server.url.removeprefix("http://"), "--allow-remote"
        )
        assert not server.requests
        server.fault = lambda number, _: 422 if number == 1 else None
        for status, sent in ((1, 4), (0, 5)):
            assert made("predict", "run", "new.csv", "--out", "o.csv", "--allow-remote").status == status
            assert len(server.requests) == sent
