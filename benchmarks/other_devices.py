"""How the CPU model codes families of devices that it has never met, and how well it knows that.

Five families are part of the broad set, and each is coded by a model that was trained without it. Choose on those.
Three more are in no training set, and are only for reporting. Each distinct description counts once.

Example: python benchmarks/other_devices.py work --families reported
"""

import argparse
import csv
import gzip
import json
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from measuring import MADE, annexes, real_data

from made_dataset import Columns, Taxonomy, read_terminology
from made_dataset.readers.records import read_records
from made_dataset.taxonomy import DEVICE, NO_INFORMATION

FOR_CHOOSING = ("sutures", "lenses", "vascular", "pedicle screws", "mammography")
REPORTED = ("mixed-2023", "eye surgery", "ultrasonic shears")
MAX_REPORTS = 500  # of a family
LENS_BRAND = "ACRYSOF"
COLUMNS = Columns(
    ["Description"],
    id="Id",
    device=["Device"],
    event_type="Event type",
    labels=["Device problems", "Patient problems"],
    date="Date",
)
TEXT_OPTIONS = ("--text-column", "Description", "--device-column", "Device", "--event-type-column", "Event type")
BUILD_OPTIONS = (
    *TEXT_OPTIONS,
    *("--id-column", "Id", "--date-column", "Date"),
    *("--label-column", "Device problems", "--label-column", "Patient problems"),
    *("--train-from", "2009-01-01", "--validation-from", "2025-05-01"),
    *("--test-from", "2025-06-01", "--test-until", "2025-10-31"),
    *("--drop-partly-mapped", "--no-downsample", "--overwrite"),
)


class Scores(NamedTuple):
    """The first three are shares of the reports that have a specific device problem."""

    first_1: float
    first_3: float
    first_5: float
    jaccard: float
    expected_jaccard: float


def write_rows(path: Path, rows: Sequence[dict[str, str]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def files_by_family(work: Path) -> dict[str, Path]:
    """Returns each family's file or folder. Those that share a file are written to one of their own."""
    reports = real_data() / "reports"
    rows: dict[str, list[dict[str, str]]] = {}
    for name in ("other-devices.csv.gz", "more-devices.csv.gz"):
        with gzip.open(reports / name, "rt", encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                family = row.get("Family") or ("lenses" if LENS_BRAND in row["Device"] else "vascular")
                if row.get("Family") != "lenses":  # older lenses, which are not in the broad set
                    rows.setdefault(family, []).append(row)
    return {family: write_rows(work / f"{family}.csv", of_family) for family, of_family in rows.items()} | {
        "deaths": reports / "deaths-2025",
        "sutures": reports / "sutures",
        "pedicle screws": reports / "openfda" / "pedicle-screws.json",
        "one page of the API": reports / "openfda" / "api-page.json",
        "ecmo": reports / "web-export" / "ecmo-2021.csv",
        "mammography": reports / "web-export" / "mammography-2024.csv",
        "mixed-2023": reports / "web-export" / "mixed-2023.csv",
    }


def distinct_reports(source: Path, taxonomy: Taxonomy) -> list[dict[str, str]]:
    """Returns an even sample of the reports that have a text of their own, and a code for each of their terms."""
    by_text: dict[str, dict[str, str]] = {}
    is_from_fda = source.is_relative_to(real_data())
    for record in read_records([source], None if is_from_fda else COLUMNS):
        report = record.report
        codes, unmapped = taxonomy.assign(report)
        text = report.description()
        if text and codes and not unmapped:
            row = {"Description": text, "Device": report.device(), "Event type": report.event_type}
            by_text.setdefault(text, row | {"Codes": "; ".join(codes)})
    return list(by_text.values())[:: len(by_text) // (MAX_REPORTS + 1) + 1]


def scores_of(coded: Path) -> tuple[Scores, int, int]:
    """Returns a coded sheet's scores, its number of reports, and that of those with a specific device problem."""
    rows = [json.loads(line) for line in coded.read_text(encoding="utf-8").splitlines()]
    hits = []
    for row in rows:
        if right := {code for code in row["input_codes"] if code[0] == DEVICE} - NO_INFORMATION:
            shown = row["annex_a_codes"] + [other["code"] for other in row["annex_a_runners_up"]]
            hits.append([not right.isdisjoint(shown[:count]) for count in (1, 3, 5)])
    first_1, first_3, first_5 = map(fmean, zip(*hits, strict=True))
    jaccard = fmean(row["agreement"] for row in rows)
    expected = 1 - fmean(row["uncertainty"] for row in rows)
    return Scores(first_1, first_3, first_5, jaccard, expected), len(rows), len(hits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--families", choices=["choosing", "reported"], default="choosing")
    parser.add_argument("--embedder", help="as for made baseline")
    parser.add_argument("--run", type=Path, help="a run on the whole broad set, to code the reported families with")
    parser.add_argument("--made", type=shlex.split, default=MADE, help="another MADE's command, to compare with")
    options = parser.parse_args()
    if options.run and options.families != "reported":
        parser.error("A run on the whole broad set has met the families for choosing. Add --families reported.")
    work = options.work
    work.mkdir(parents=True, exist_ok=True)
    files = files_by_family(work)
    taxonomy = read_terminology(annexes())

    def made(*words: object) -> None:
        subprocess.run([*options.made, *map(str, words)], check=True, stdout=subprocess.DEVNULL)

    def train_without(family: str) -> Path:
        folder = work / f"without {family}"
        inputs = [path for name, path in files.items() if name not in (family, *REPORTED)]
        made("build", *inputs, *BUILD_OPTIONS, "--terminology", annexes(), "--out", folder / "made")
        embedder = ("--embedder", options.embedder) if options.embedder else ()
        made("baseline", "--dataset", folder / "made", *embedder, "--out", folder / "run", "--overwrite")
        return folder / "run"

    shared_run = (options.run or train_without("any")) if options.families == "reported" else None
    print("Family | Reports | With a device problem | First 1 | First 3 | First 5 | Jaccard | Expected")
    results = []
    for family in REPORTED if shared_run else FOR_CHOOSING:
        sheet = write_rows(work / f"{family}, distinct.csv", distinct_reports(files[family], taxonomy))
        coded = work / f"{family}, coded.jsonl"
        coded.unlink(missing_ok=True)
        run = shared_run or train_without(family)
        made("predict", run, sheet, *TEXT_OPTIONS, "--label-column", "Codes", "--always-review", "none", "--out", coded)
        scores, n_reports, n_specific = scores_of(coded)
        results.append(scores)
        print(family, n_reports, n_specific, *(f"{value:.3f}" for value in scores), sep=" | ", flush=True)
    print("Mean", "", "", *(f"{fmean(column):.3f}" for column in zip(*results, strict=True)), sep=" | ")


if __name__ == "__main__":
    main()
