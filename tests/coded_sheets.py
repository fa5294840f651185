"""Coded sheets with known suggestions, and what a person does to them. The reports are synthetic."""

import csv
import re
from pathlib import Path

import openpyxl
from openpyxl.formula.translate import Translator

from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_runs.coding.output.files import write_sheet
from made_runs.coding.rules.coded_report import CodedReport
from made_runs.coding.rules.filing import Answer, Code
from made_runs.coding.rules.reasons import Reason, Why
from made_runs.coding.sheet import CodedSheet
from made_runs.coding.threshold.review_threshold import Threshold
from tests.helpers import DATA, as_csv, read_lines, write_lines

COMPLAINTS = [
    ["Complaint", "Received", "Device", "Type", "Description"],
    ["000101", "2025-03-04", "Pump", "Injury", "The tip broke off; Zoë was in pain."],
    ["000102", "2025-03-05", "Pump", "Malfunction", '=the line was "leaking",\nnobody hurt'],
    ["1E5", "2025-03-06", "Meter", "Malfunction", "The housing was cracked."],
    ["000104", "2025-03-07", "Meter", "Malfunction", "The battery failed."],
    ["000105", "2025-03-08", "Meter", "Malfunction", "No alarm sounded."],
]
COLUMNS = Columns("Description", id="Complaint", device="Device", event_type="Type", date="Received")
# The first two rows are queued, the next two audited, and the last is accepted.
SUGGESTIONS = [("A0401", "E2330"), ("A050401", "E2403"), ("A0404", "E2403"), ("A0705", "E2403"), ("A160102", "E2403")]


def write_annexes(path):
    """A few terms to add to the synthetic ones: two with their FDA numbers, and some of the other five annexes."""
    terms = [
        ("A04|A0401", "Break", 1069),
        ("E23|E2330", "Pain", 1994),
        ("B01", "Testing of Actual/Suspected Device", 10),
        ("C07", "Mechanical Problem Identified", 180),
        ("D15", "Cause Not Established", 4315),
        ("F26", "No Health Consequences or Impact", 2199),
        ("G02", "Electrical and Magnetic", ""),
        ("G02|G02002", "Battery", 420),
    ]
    rows = [[path.rpartition("|")[2], path, *facts] for path, *facts in terms]
    write_csv(path, [["IMDRF Code", "CodeHierarchy", "Term", "FDA Code"], *rows])
    return path


def coded_sheet(taxonomy, inputs=None, columns=COLUMNS, rows=COMPLAINTS, **facts):
    if inputs is None:
        Path("in.csv").write_text(as_csv(rows), encoding="utf-8", newline="")
        inputs = ["in.csv"]
    reports = []
    for number, record in enumerate(read_records(inputs, columns)):
        place = number % len(SUGGESTIONS)
        codes = {code[0]: [Code(code, taxonomy[code].term, None, 0.9, False)] for code in SUGGESTIONS[place]}
        answer = Answer(taxonomy.propagate(SUGGESTIONS[place]), uncertainty=0.5)
        runners_up = {"A": [Code("A040101", "Fracture", 1260, 0.2, False)], "E": []}
        reasons = [Reason(Why.UNCERTAIN)] if place < 2 else []
        reports.append(CodedReport(record, answer, codes, runners_up, reasons, audit=place in (2, 3)))
    facts = {
        "model": "baseline (0123abcd)",
        "inputs": list(map(Path, inputs)),
    } | facts
    about = {"Purpose": "Tests.", "Made": "Today."}
    return CodedSheet(reports, Threshold(0.4, "A threshold."), taxonomy, about=about, **facts)


def write_coded(name, taxonomy, **options):
    sheet = coded_sheet(taxonomy, **options)
    write_sheet(sheet, Path(name))
    return sheet


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def write_csv(name, rows, separator=",", encoding="utf-8"):
    Path(name).write_text(as_csv(rows, separator), encoding=encoding, newline="")


def rows_of(page):
    titles, *rows = page.values
    return [dict(zip(titles, row, strict=True)) for row in rows]


def choices(page, row, title):
    """What the list of a cell on the queue offers, as Excel finds it. `row` counts the reports from 0."""
    cell = page.cell(row + 2, [cell.value for cell in page[1]].index(title) + 1)
    [rule] = [rule for rule in page.data_validations.dataValidation if cell.coordinate in rule.sqref]
    first = str(rule.sqref).partition(":")[0]
    formula = Translator(f"={rule.formula1}", first).translate_formula(cell.coordinate)
    [cells] = page[re.search(r"COUNTA\((.*?)\)", formula)[1]]
    return [cell.value for cell in cells if cell.value]


def write_log_of_version_1(name, *rows):
    """Each row has its cells by their column. The others are empty."""
    header = read_csv(DATA / "stored" / "decisions-v1" / "decisions.csv")[0]
    usual = {"decided_at": "2025-09-01T00:00:00Z", "status": "queued", "made_log_version": 1}
    write_csv(name, [header, *([(usual | row).get(title, "") for title in header] for row in rows)])
    return name


def fill(name, typed, sheet="Reports"):
    """`typed` has, by the number of the report from 0, its final_codes or its cells by their column."""
    typed = {row: cells if isinstance(cells, dict) else {"final_codes": cells} for row, cells in typed.items()}
    changes = [(row, title, value) for row, cells in typed.items() for title, value in cells.items()]
    if name.endswith(".xlsx"):
        book = openpyxl.load_workbook(name)
        titles = [cell.value for cell in book[sheet][1]]
        for row, title, value in changes:
            book[sheet].cell(row + 2, titles.index(title) + 1).value = value
        book.save(name)
    elif name.endswith(".csv"):
        rows = read_csv(name)
        for row, title, value in changes:
            rows[row + 1][rows[0].index(title)] = value
        write_csv(name, rows)
    else:
        lines = read_lines(name)
        for row, title, value in changes:
            lines[row][title] = value
        write_lines(name, lines)
