"""Deciding on the queue without typing. The reports are made up."""

import shutil
from pathlib import Path

import openpyxl
import pytest

from made_dataset import Columns
from made_runs.coding.output.files import write_sheet
from made_runs.coding.review import review
from made_runs.coding.rules.filing import Code
from tests.coded_sheets import choices, coded_sheet, fill, rows_of, write_coded
from tests.helpers import DATA

QUEUE = "Review queue"
DEVICE = "pick device problem"
SIGN = "pick clinical sign"


@pytest.fixture
def coded(taxonomy):
    """The first row is suggested A0401 and E2330, and the second A050401 and E2403."""
    sheet = coded_sheet(taxonomy)
    for report in sheet.reports:
        report.runners_up["E"] = [Code("E0116", "Headache", None, 0.1, False)]
    write_sheet(sheet, Path("coded.xlsx"))
    return "coded.xlsx"


def decided(name):
    return [" ".join(decision.decided_codes) or decision.verdict for decision in review(name, "log.csv").appended]


def test_the_workbook_opens_on_a_queue_whose_rows_offer_their_own_codes(coded):
    book = openpyxl.load_workbook(coded)
    queue = book[QUEUE]
    assert book.active is queue
    assert [page.title for page in book if page.sheet_view.tabSelected] == [QUEUE]
    assert choices(queue, 0, DEVICE) == ["A0401 Break", "A040101 Fracture", "also A040101 Fracture"]
    # Nothing can stand beside No Clinical Signs.
    assert choices(queue, 1, SIGN) == ["E2403 No Clinical Signs, Symptoms or Conditions", "E0116 Headache"]
    # So the hidden choices are sorted with their rows.
    assert queue.auto_filter.ref == queue.dimensions


def test_the_queue_prints_on_the_width_of_one_page_in_readable_type(coded):
    queue = openpyxl.load_workbook(coded)[QUEUE]
    assert queue.print_area == "'Review queue'!$A$1:$G$5"
    points = sum(5.25 * queue.column_dimensions[letter].width for letter in "ABCDEFG")
    assert 11 * 730 / points > 7.5  # the type's size on a landscape page of US Letter


def test_a_workbook_with_nothing_to_review_opens_on_its_reports(taxonomy):
    sheet = coded_sheet(taxonomy)
    sheet.reports = sheet.reports[4:]
    write_sheet(sheet, Path("coded.xlsx"))
    assert openpyxl.load_workbook("coded.xlsx").active.title == "Reports"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({DEVICE: "A0401 Break"}, "A0401 E2330"),
        ({DEVICE: "A040101 Fracture"}, "A040101 E2330"),
        ({DEVICE: "A040101 Fracture", SIGN: "also E0116 Headache"}, "A040101 E0116 E2330"),
        ({DEVICE: "A040101 Fracture", "final_codes": "ok; A0404"}, "A040101 A0404 E2330"),
        ({DEVICE: "A040101 Fracture", "final_codes": "F26"}, "A040101 E2330 F26"),
        ({DEVICE: "A040101 Fracture", "final_codes": "E2403"}, "A040101 E2403"),
        ({DEVICE: "Crack", "final_codes": "settle:"}, "A0404 E2330"),
        ({DEVICE: "A040101 Fracture", "final_codes": "duplicate"}, "duplicate"),
    ],
)
def test_a_pick_replaces_the_suggestions_of_its_annex(coded, cells, expected):
    fill(coded, {0: cells}, QUEUE)
    assert decided(coded) == [expected]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({DEVICE: "E0116 Headache"}, "cell H2: E0116 is not of Annex A"),
        ({SIGN: "Hedache"}, "cell I2: 'Hedache' is no code. The nearest are: E0116"),
        ({DEVICE: "A040101 Fracture", "final_codes": "A0404; E2330"}, "cell G2: It differs from the cell under"),
    ],
)
def test_an_unclear_pick_holds_back_only_its_row(coded, cells, message):
    fill(coded, {0: cells, 1: "ok"}, QUEUE)
    result = review(coded, "log.csv")
    assert [decision.report_id for decision in result.appended] == ["000102"]
    assert message in result.mistakes[0]


def test_a_stored_workbook_with_picks_is_still_read(made):
    stored = shutil.copyfile(DATA / "stored" / "coded-v2-picks" / "coded.xlsx", "coded.xlsx")
    assert decided(stored) == ["A040101 E2330 F26", "A040101 A050401 E2403"]


def test_a_text_that_is_too_long_for_its_row_says_so(taxonomy):
    write_coded("coded.xlsx", taxonomy, rows=[["Text"], ["It broke. " * 300], ["It broke."]], columns=Columns("Text"))
    reasons = [row["review_reason"] for row in rows_of(openpyxl.load_workbook("coded.xlsx")[QUEUE])]
    assert ["longer than this row" in reason for reason in reasons] == [True, False]
