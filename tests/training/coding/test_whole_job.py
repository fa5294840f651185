"""An analyst's whole job: from a coded history, through a new sheet and two reviewers, to a final table and trends.

The reviewers are scripted. Where they give a report's codes, those are the ones that its source has.
"""

import csv
import shutil
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from made_dataset.readers.records import read_records
from made_dataset.sample import write_complaints
from made_dataset.terminology import read_terminology
from made_runs.coding.trends import trends
from tests.coded_sheets import choices, fill, rows_of, write_annexes, write_csv

HEADER = ["Complaint", "Received", "Device", "Event type", "Description", "Codes"]
NAMED = (
    *("--text-column", "Description", "--id-column", "Complaint", "--date-column", "Received"),
    *("--device-column", "Device", "--label-column", "Codes"),
)
QUEUE = "Review queue"
PICK = "pick device problem"


@pytest.fixture
def synthetic(made, terminology):
    """Gives a history, later reports and the files of the terminology."""
    with write_complaints(Path("all.csv"), 260).open(encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    codes = read_terminology(terminology)
    for row in rows:
        found = {codes.lookup(term, annex) for term in row[-1].split("; ") for annex in "AE"}
        row[-1] = "; ".join(sorted(found - {None}))
    rows = [row for row in rows if row[-1]]
    return rows[:-70], rows[-70:], [terminology, write_annexes("annexes.csv")]


@pytest.fixture
def sutures(real, annexes):
    """Likewise: FDA's reports of 2021, and then the first of 2022."""
    codes = read_terminology(annexes)
    years = []
    for year in (2021, 2022):
        reports = {row.id: row.report for row in read_records(real / "reports" / "sutures" / f"{year}.xlsx")}
        rows = [
            [
                key,
                str(own.date_received),
                own.brand_name.split()[0],
                own.event_type,
                own.description(),
                "; ".join(found),
            ]
            for key, own in reports.items()
            if own.description() and (found := codes.assign(own)[0])
        ]
        years.append(sorted(rows, key=lambda row: row[1]))
    return years[0][-300:], years[1][:120], [annexes]


def suggested(row):
    return [code for annex in "ae" for code in (row[f"annex_{annex}_codes"] or "").split()]


def decide(book, true_codes):
    """Returns what Ann and Bob enter on the queue, and what follows from it for each report."""
    reports = {row["Complaint"]: row for row in rows_of(book["Reports"])}
    outcomes = {name: ("accepted", suggested(row)) for name, row in reports.items()}
    ann = {}
    bob = {}
    for number, row in enumerate(rows_of(book[QUEUE])):
        name = row["id"]
        right = true_codes[name]
        picked = choices(book[QUEUE], number, PICK)[1]
        signs = [code for code in suggested(reports[name]) if code[0] == "E"]
        cases = [
            (right, None, ("decided", right.split("; "))),
            (None, f"{right}; F26; G02002", ("decided", [*right.split("; "), "F26", "G02002"])),
            (right, right, ("decided", right.split("; "))),
            ({PICK: picked}, None, ("decided", [picked.split()[0], *signs])),
            (right, "A040101; A24; E2403", ("conflict", [])),
            (None, "duplicate", ("excluded", [])),
            (None, None, ("open", [])),
            ("A04O1", None, ("open", [])),
        ]
        ann[number], bob[number], outcomes[name] = cases[number % len(cases)]
    return ann, bob, outcomes


@pytest.mark.parametrize("source", ["synthetic", "sutures"])
def test_the_counts_at_the_end_equal_a_tally_of_what_the_reviewers_did(made, request, source):
    history, later, terminology = request.getfixturevalue(source)
    write_csv("history.csv", [HEADER, *history])
    write_csv("new.csv", [HEADER[:-1], *(row[:-1] for row in later)])
    given = [word for path in terminology for word in ("--terminology", path)]
    assert made("build", "history.csv", *NAMED, *given, "--no-near-duplicates", "--out", "history").status == 0
    assert made("baseline", "--dataset", "history", "--model", "linear", "--out", "model").status == 0
    assert made("predict", "model", "new.csv", "--review-rate", 0.3, "--out", "coded.xlsx").status == 0

    *entered, outcomes = decide(openpyxl.load_workbook("coded.xlsx"), {row[0]: row[-1] for row in later})
    for reviewer, cells in zip(("Ann", "Bob"), entered, strict=True):
        fill(shutil.copy("coded.xlsx", f"{reviewer}.xlsx"), cells, QUEUE)
        made("review", f"{reviewer}.xlsx", "--reviewer", reviewer)
    assert "held back" in made("review", "Ann.xlsx", "Bob.xlsx", "--out", "final.xlsx").err

    statuses = Counter(status for status, _ in outcomes.values())
    assert len(statuses) == 5
    final = openpyxl.load_workbook("final.xlsx")
    assert [(row["Complaint"], row["status"], row["final_codes"]) for row in rows_of(final["Final codes"])] == [
        (name, outcomes[name][0], "; ".join(sorted(outcomes[name][1])) or None) for name, *_ in later
    ]
    pairs = [(row[2], row[1][:7], code) for row in later for code in outcomes[row[0]][1]]
    assert Counter((row["Device"], row["month"], row["code"]) for row in rows_of(final["By code"])) == Counter(pairs)

    # A report counts once for each of its codes, and for each broader code that the terminology lists above them.
    codes = read_terminology(*terminology).all_annexes
    tally = Counter(
        (product, code, row[1][:7])
        for row in later
        for code in {step for own in outcomes[row[0]][1] for path in codes[own].paths for step in path}
        for product in (row[2], "All products")
    )
    found = trends("final.xlsx", "trends.xlsx")
    counted = {
        (product, code, month): count
        for product in {product for product, _, _ in tally}
        for code in {code for _, code, _ in tally}
        for month, count in found.count(code, product).items()
        if count
    }
    assert counted == tally
    assert sum(found.count().values()) == statuses["decided"] + statuses["accepted"]
    assert sum(found.not_counted.values()) == statuses["open"] + statuses["conflict"] + statuses["excluded"]
