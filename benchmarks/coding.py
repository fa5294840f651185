"""The CPU time and memory of coding a large workbook to xlsx, beside those of the model's own prediction.

    python benchmarks/coding.py WORK [--run RUN] [--rows 20000] [--rows limit] [--input xlsx|csv]

The rows are real reports. There are about 12,000 distinct ones, so a larger sheet repeats them, with new ids. A repeat
also gets a reference number in its text, since `made predict` would answer an identical text only once. The peer is a
process that loads the same model and scores the same texts, and keeps nothing. Without `--run`, the CPU model is
trained on the broad set first, which has harmless reports and so puts every rule to work.
"""

import argparse
import csv
import json
import sys
from collections.abc import Iterator
from datetime import date
from itertools import count, islice
from pathlib import Path

import xlsxwriter
from measuring import GIB, MADE, annexes, measure, real_data

from made_dataset import Columns, Report, build
from made_dataset.building.settings import make_settings
from made_dataset.readers.records import read_records
from made_runs.coding.inputs import MAX_REPORTS

HEADER = ("Id", "Received", "Device", "Event type", "Description")
FLAGS = (
    *("--id-column", "Id", "--date-column", "Received", "--device-column", "Device"),
    *("--event-type-column", "Event type", "--text-column", "Description"),
)
SHEET_COLUMNS = Columns("Description", "Id", "Device", "Event type", ["Device problems", "Patient problems"], "Date")
PEER = """
import json, sys
from made_training import load_model

model = load_model(sys.argv[1])
with open(sys.argv[2], encoding="utf-8") as file:
    texts = sorted(json.load(file), key=len)
for start in range(0, len(texts), model.batch_size):
    batch = texts[start : start + model.batch_size]
    model.outputs(list(range(len(batch))), batch)
"""

Row = tuple[str, date | None, str, str, str]


def real_reports() -> list[Report]:
    """Returns one report for each distinct description: deaths, injuries and malfunctions."""
    folder = real_data() / "reports"
    exports = read_records([folder / name for name in ("deaths-2025", "sutures", "web-export")])
    sheets = read_records([folder / "other-devices.csv.gz", folder / "more-devices.csv.gz"], SHEET_COLUMNS)
    distinct = {record.report.description(): record.report for record in (*exports, *sheets)}
    return [report for description, report in distinct.items() if description]


def rows_of(reports: list[Report]) -> Iterator[Row]:
    for number in count():
        # A prime step mixes the files, so that a small sheet has all kinds of report.
        report = reports[number * 104_729 % len(reports)]
        text = " ".join(dict.fromkeys(block.strip() for block in report.description_blocks)).strip()[:32_000]
        if number >= len(reports):
            text += f" REF {number}."
        yield f"C-{number:06}", report.date_received, report.brand_name.strip(), report.event_type, text


def write_input(rows: list[Row], path: Path) -> None:
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
        return
    options = {"default_date_format": "dd/mm/yyyy", "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(path, options) as book:
        page = book.add_worksheet("Complaints")
        for number, row in enumerate([HEADER, *rows]):
            page.write_row(number, 0, row)


def train_on_the_broad_set(work: Path, run: Path) -> None:
    names = ("deaths-2025", "sutures", "openfda", "web-export/ecmo-2021.csv", "web-export/mammography-2024.csv")
    settings = make_settings(
        None,
        train_from="2009-01-01",
        validation_from="2025-05-01",
        test_from="2025-06-01",
        test_until="2025-10-31",
        drop_partly_mapped=True,
        downsample=False,
    )
    inputs = [real_data() / "reports" / name for name in (*names, "other-devices.csv.gz")]
    build(inputs, work / "broad", terminology=annexes(), settings=settings, columns=SHEET_COLUMNS, overwrite=True)
    measure(*MADE, "baseline", "--dataset", work / "broad", "--for", "benchmark", "--out", run)


def compare(run: Path, rows: list[Row], work: Path, form: str) -> None:
    sheet = work / f"rows-{len(rows)}.{form}"
    write_input(rows, sheet)
    texts = [Report(0, brand_name=row[2], event_type=row[3], description_blocks=[row[4]]).text() for row in rows]
    (work / "texts.json").write_text(json.dumps(texts), encoding="utf-8")
    out = work / f"coded-{len(rows)}.xlsx"
    out.unlink(missing_ok=True)
    alone = measure(sys.executable, "-c", PEER, run, work / "texts.json")
    coding = measure(*MADE, "predict", run, sheet, *FLAGS, "--out", out)
    print(
        f"{len(rows):,} rows from {form}: coding {coding.cpu_seconds:.1f} s of CPU and {coding.memory / GIB:.2f} GiB; "
        f"prediction alone {alone.cpu_seconds:.1f} s and {alone.memory / GIB:.2f} GiB; "
        f"ratio {coding.cpu_seconds / alone.cpu_seconds:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--rows", action="append", help="A number, or `limit`; repeatable. Default: 20000 and limit.")
    parser.add_argument("--input", choices=("xlsx", "csv"), default="xlsx")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    run = options.run or options.work / "cpu"
    if not run.exists():
        train_on_the_broad_set(options.work, run)
    reports = real_reports()
    print(f"{len(reports):,} distinct real reports. A sheet with more rows repeats them.")
    for size in options.rows or ("20000", "limit"):
        rows = list(islice(rows_of(reports), MAX_REPORTS if size == "limit" else int(size)))
        compare(run, rows, options.work, options.input)


if __name__ == "__main__":
    main()
