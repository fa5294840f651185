import datetime
import json
from pathlib import Path

import openpyxl
import pytest
import xlwt

from made_dataset import Report, inspect_rows
from tests.helpers import EXPORT_HEADER, as_csv, export_row

TEXT = "Event Description: THE “TIP”\xa0BROKE, é. Manufacturer Narrative: SECRET. Event Description: IT LEAKED."
ROWS = [
    EXPORT_HEADER,
    export_row(11, text=TEXT + " Event Description: IT  LEAKED.", patient=" No Clinical Signs, Symptoms or Conditions"),
    export_row(12, "2023/02/03", "Event Description: FIRST LINE", " Crack; Device Issue;Fluid Leak"),
    [""] * 15,
    [""] * 14 + ["SECOND LINE. Manufacturer Narrative: MORE"],
    ["The MAUDE database houses reports", " and so on"] + [""] * 13,
    ["More", "disclaimer", "", "", "", "", " in the date's column"] + [""] * 8,
]
HEAD = "Device Information: (acme; maker)\nEvent Type: injury\nDescription of Event: "
EXPECTED = [
    (11, "2023-01-15", HEAD + "the “tip” broke, é. it leaked.", ["A0401", "E2403"], []),
    (12, "2023-02-03", HEAD + "first line second line.", ["A0404", "A050401", "E2330"], ["Device Issue"]),
]


@pytest.fixture
def read(terminology):
    return lambda path: [
        (row["idx"], str(row["date_received"]), row["text"], row["assigned"], row["unmapped_terms"])
        for row in inspect_rows([path], [terminology])
    ]


@pytest.mark.parametrize(
    ("separator", "encoding"),
    [(",", "utf-8"), (";", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16"), ("|", "utf-16-le")],
)
def test_text_reads_the_same_with_any_separator_and_encoding(tmp_path, read, separator, encoding):
    (tmp_path / "export.xlsx").write_bytes(as_csv(ROWS, separator).encode(encoding))
    assert read(tmp_path / "export.xlsx") == EXPECTED


def test_titles_other_case_and_reordered_columns_change_nothing(tmp_path, read):
    rows = [
        ['A title with a stray " in it'],
        [],
        [name.upper() for name in ROWS[0]][::-1],
        *(r[::-1] for r in ROWS[1:5]),
    ]
    (tmp_path / "export.csv").write_text("sep=,\n" + as_csv(rows, newline="\n"), encoding="utf-8")
    assert read(tmp_path / "export.csv") == EXPECTED


def test_excel_97_under_a_csv_name(tmp_path, read):
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet1")
    for number, row in enumerate(ROWS):
        for column, cell in enumerate(row):
            sheet.write(number, column, 44941.2 if (number, column) == (1, 6) else cell)
    book.save(tmp_path / "export.csv")
    assert read(tmp_path / "export.csv") == EXPECTED


def test_every_sheet_of_a_workbook_is_read(tmp_path, read):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    first = [*ROWS[1][:6], datetime.datetime(2023, 1, 15, 5), *ROWS[1][7:]]
    for rows in ([ROWS[0], first], [ROWS[0], *ROWS[2:]]):
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "export.xlsx")
    assert read(tmp_path / "export.xlsx") == EXPECTED


@pytest.mark.parametrize(
    "dates",
    [
        ("1/15/2023 5:00 AM", "2/3/2023"),
        ("15/01/2023 05:00", "03/02/2023"),
        ("15.01.23", "03.02.23"),
        ("15-Jan-23", "February 3, 2023"),
        ("44941,2083", "20230203"),
        ("2023-01-15T05:00:00Z", "2023-2-3"),
    ],
)
def test_dates_as_spreadsheets_write_them(tmp_path, read, dates):
    (tmp_path / "e.csv").write_text(as_csv([EXPORT_HEADER, *map(export_row, (1, 2), dates)]), encoding="utf-8")
    assert [row[1] for row in read(tmp_path / "e.csv")] == ["2023-01-15", "2023-02-03"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", ["is empty"]),
        ("name,age\nx,3\n", ["not a file of reports", "Web Address"]),
        ("<!DOCTYPE html><p>Denied", ["web page"]),
        (as_csv([EXPORT_HEADER]), ["holds no reports"]),
        (as_csv([EXPORT_HEADER[:-1], export_row(1)[:-1]]), ["'Event Text' is missing"]),
        (as_csv(ROWS[:2])[:-30], ["cut off", "row 2"]),
        (as_csv([EXPORT_HEADER, export_row(1)])[:-50], ["cut off", "row 2"]),
        (as_csv([EXPORT_HEADER, export_row(1, "03/04/2023")]), ["row 2", "day or the month"]),
        (as_csv([EXPORT_HEADER, export_row(1, "2023/13/45")]), ["row 2", "is no date"]),
        (as_csv([EXPORT_HEADER, export_row(1), export_row("")]), ["row 3", "MDRFOI__ID"]),
        (as_csv([EXPORT_HEADER, export_row(1), export_row(2)[1:]]), ["row 3", "not under 'Web Address'"]),
        (as_csv([EXPORT_HEADER, [*export_row(1), "REST"]]), ["row 2", "more cells than columns"]),
    ],
    ids=range(12),
)
def test_bad_text_is_refused_with_its_place(made, content, words):
    Path("bad.csv").write_bytes(content.encode())
    made("inspect", "bad.csv").refused("bad.csv", *words)


@pytest.mark.parametrize("name", ["cut.xlsx", "cut.xls"])
def test_a_cut_off_workbook_is_refused(made, name):
    book = openpyxl.Workbook() if name.endswith("x") else xlwt.Workbook()
    if not name.endswith("x"):
        book.add_sheet("Sheet1")
    book.save(name)
    Path(name).write_bytes(Path(name).read_bytes()[:2000])
    made("inspect", name).refused(name, "cut off")


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        (
            {
                "generic_name": "PUMP",
                "brand_name": "X",
                "manufacturer": "Y",
                "operator": "NURSE",
                "event_type": "Death",
            },
            "Device Information: pump (x; y) operated by nurse\nEvent Type: death\nDescription of Event: it broke",
        ),
        ({"generic_name": "PUMP", "manufacturer": "Y"}, "Device Information: pump (y)\nDescription of Event: it broke"),
        ({"brand_name": " "}, "Description of Event: it broke"),
    ],
)
def test_a_part_of_the_template_without_a_value_is_left_out(fields, text):
    assert Report(1, description_blocks=["IT\r\nBROKE "], **fields).text() == text


@pytest.mark.parametrize(
    ("name", "count", "all_mapped"),
    [
        ("deaths-2025", 6869, True),
        ("web-export/mammography-2024.csv", 130, True),
        ("web-export/ecmo-2021.csv", 16, True),
        ("web-export/mixed-2023.csv", 500, True),
        ("openfda/pedicle-screws.json", 105, False),
        ("openfda/api-page.json", 46, False),
    ],
)
def test_real_files_give_their_counts(made, real, annexes, name, count, all_mapped):
    seen = json.loads(made("inspect", real / "reports" / name, "--terminology", annexes, "--json").out)
    assert seen["reports"] == count
    assert (seen["unmapped_terms"] == {}) == all_mapped
