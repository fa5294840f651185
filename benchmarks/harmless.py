"""Whether deaths and injuries are accepted, how many harmless rows are, and whether a row depends on its neighbours.

A model for coding learns from the earlier 70% of the real reports on sutures, and another from those on lenses. The
sentences of `everyday_harm.csv` are model-written. They were written after the rule was fixed: change nothing for them.

Example: python benchmarks/harmless.py work
"""

import argparse
import csv
from collections.abc import Iterable, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from measuring import annexes, real_data

import made_dataset
from made_dataset import Columns
from made_dataset.readers.records import read_records
from made_dataset.taxonomy import Taxonomy
from made_dataset.terminology import find_terminology, with_hierarchy
from made_runs import Run
from made_runs.coding.rules.coded_report import CodedReport
from made_runs.coding.rules.reasons import Why
from made_runs.screening.familiarity import Familiarity
from made_runs.screening.harmless import NO_SIGNS, clinical_signs, gives_all_clear, is_accounted_for
from made_runs.screening.wording import HarmlessWording
from made_training.coding import code_reports
from made_training.cpu.baseline import train_baseline

EARLIER = 0.7
# Until 2021, FDA had these in place of E2403. Without them, most of the sutures' history has no code in Annex E.
OLD_ALL_CLEARS = {"No Consequences Or Impact To Patient", "No Known Impact Or Consequence To Patient"}
OF_THE_TEXT = {Why.DEATH, Why.HARM, Why.UNACCOUNTED, Why.NOTHING_TO_CODE, Why.NO_HARMLESS_REPORTS}
OF_THE_THRESHOLD = {Why.UNCERTAIN, Why.NO_THRESHOLD, Why.OTHER_SHEET, Why.OTHER_DEVICE}
OF_OWN_CODES = {Why.OWN_CODES, Why.OWN_CODES_LEARNED}
PLAIN_LAYOUT = Columns(
    "Description", "Id", "Device", "Event type", labels=["Device problems", "Patient problems"], date="Date"
)


class Row(NamedTuple):
    """A row of the sheets that are written here."""

    text: str
    id: str = ""
    date: str = ""
    device: str = ""
    event_type: str = ""
    codes: str = ""


def read_rows(name: str, taxonomy: Taxonomy, columns: Columns | None = None) -> list[Row]:
    """Returns a row for each distinct description, the oldest first."""
    records = read_records(real_data() / "reports" / name, columns)
    rows: dict[str, Row] = {}
    for record in sorted(records, key=lambda record: str(record.report.date_received)):
        report = record.report
        assigned, unmapped = taxonomy.assign(report)
        codes = "; ".join(sorted({*assigned, *(NO_SIGNS for term in unmapped if term in OLD_ALL_CLEARS)}))
        if (text := report.description()) and codes:
            row = Row(text, record.id, str(report.date_received), report.brand_name, report.event_type, codes)
            rows.setdefault(text, row)
    return list(rows.values())


def write_rows(path: Path, rows: Iterable[Row], fields: Sequence[str] = Row._fields) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, fields, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row._asdict() for row in rows)
    return path


def train(history: Sequence[Row], work: Path) -> Run:
    """With no option but the columns, as an analyst would."""
    work.mkdir(parents=True, exist_ok=True)
    columns = Columns("text", "id", "device", labels="codes", date="date")
    sheet = write_rows(work / "history.csv", history)
    release = made_dataset.build(sheet, work / "made", terminology=annexes(), columns=columns, overwrite=True)
    return train_baseline(release, work / "run", overwrite=True)


def coded(run: Run, rows: Iterable[Row], fields: Sequence[str] = Row._fields, **options: float) -> list[CodedReport]:
    return code_reports(run, write_rows(run.folder.with_name("sheet.csv"), rows, fields), **options).reports


def kinds(report: CodedReport) -> set[Why]:
    return {reason.kind for reason in report.reasons}


def passes_every_rule(report: CodedReport) -> bool:
    """Such a row is accepted under `--review-rate 0`, which is the most that any setting of the threshold accepts."""
    return kinds(report) <= OF_THE_THRESHOLD | OF_OWN_CODES


def show(name: str, reports: Sequence[CodedReport], total: int = 0) -> None:
    total = total or len(reports)
    counts = {
        "pass the rule for the text": sum(not kinds(report) & OF_THE_TEXT for report in reports),
        "pass every rule": sum(map(passes_every_rule, reports)),
        "are accepted": sum(report.passes_without_own_codes for report in reports),
    }
    shares = ", ".join(f"{count:,} ({count / max(total, 1):.1%}) {what}" for what, count in counts.items())
    print(f"  {name}: of {total:,}, {shares}", flush=True)


def is_harmless(row: Row) -> bool:
    codes = row.codes.split("; ")
    return gives_all_clear(row.event_type, codes) and not clinical_signs(codes)


def later_rows(run: Run, later: Sequence[Row]) -> list[Row]:
    """Measures the later reports, and returns those that are accepted or, if none is, those that pass every rule."""
    reports = coded(run, later)
    pairs = list(zip(later, reports, strict=True))
    show("Later harmless rows", [report for row, report in pairs if is_harmless(row)])
    show("Later rows with a clinical sign", [report for row, report in pairs if clinical_signs(report.input_codes)])
    show("All later rows", reports)
    if accepted := [report.agreement or 0 for report in reports if report.passes_without_own_codes]:
        mean = sum(accepted) / len(accepted)
        print(f"  The accepted have a Jaccard of {mean:.3f}, and {accepted.count(1) / len(accepted):.1%} are exact.")
    rows = [row for row, report in pairs if report.passes_without_own_codes]
    return rows or [row for row, report in pairs if passes_every_rule(report)]


def everyday_harm(run: Run, later: Sequence[Row], accepted: Sequence[Row]) -> None:
    """Each sentence is appended to an accepted row, which keeps its event type, and those are mixed into the sheet."""
    with Path(__file__).with_name("everyday_harm.csv").open(encoding="utf-8") as file:
        told = [row["Text"] for row in csv.DictReader(file)]
    changed = [row._replace(text=f"{row.text} {text}", codes="") for text, row in zip(told, cycle(accepted))]
    reports = coded(run, [*changed, *later])[: len(changed)]
    show("Everyday harm", reports)
    for text, report in zip(told, reports, strict=True):
        if not kinds(report) & OF_THE_TEXT:
            print(f"    Passes the rule for the text: {text}")


def real_harm(run: Run, kind: str, rows: Sequence[Row]) -> None:
    """The model is spared the texts that the rule stops, since no answer of its could get those accepted."""
    hashes = Familiarity.load(run.model_folder).harmless_wording
    assert hashes is not None  # as in every new run
    wording = HarmlessWording(hashes.tolist())
    passing = [row for row in rows if is_accounted_for(row.text, wording)]
    reports = coded(run, passing, ["text"]) if passing else []
    show(f"Real reports of the type {kind}, from the text alone", reports, len(rows))


def neighbours(run: Run, later: Sequence[Row], additions: dict[str, Sequence[Row]]) -> None:
    def results(rows: Sequence[Row], **options: float) -> dict[str, object]:
        reports = coded(run, (row._replace(codes="") for row in rows), Row._fields, **options)
        return {report.text: (report.codes, report.runners_up, report.reasons, report.audit) for report in reports}

    sheet = list(later[:140])
    sheets = {"reversed": sheet[::-1], **{f"with 40 {name}": [*rows[:40], *sheet] for name, rows in additions.items()}}
    for goal, options in (("the default target", {}), ("--review-rate 0.3", {"review_rate": 0.3})):
        alone = results(sheet, **options)
        changed = {name: results(rows, **options) for name, rows in sheets.items()}
        counts = (f"{sum(found[text] != alone[text] for text in alone)} {name}" for name, found in changed.items())
        print(f"  Of {len(alone)} rows under {goal}, results that change: {', '.join(counts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the histories and their models")
    parser.add_argument("--product", action="append", choices=("sutures", "lenses"), help="by default, both")
    options = parser.parse_args()
    taxonomy = with_hierarchy(find_terminology([annexes()], []))
    others = read_rows("other-devices.csv.gz", taxonomy, PLAIN_LAYOUT)
    mixed = read_rows("web-export/mixed-2023.csv", taxonomy)
    typed = [*read_rows("deaths-2025", taxonomy), *others, *mixed, *read_rows("openfda", taxonomy)]
    harms = {kind: [row for row in typed if row.event_type == kind] for kind in ("Death", "Injury")}
    lenses = [row for row in others if "ACRYSOF" in row.device]

    for product in options.product or ("sutures", "lenses"):
        rows = lenses if product == "lenses" else read_rows("sutures", taxonomy)
        split = round(EARLIER * len(rows))
        run = train(rows[:split], options.work / product)
        later = rows[split:]
        print(f"The {product}: {split:,} reports until {rows[split - 1].date}, and {len(later):,} later ones.")
        if accepted := later_rows(run, later):
            everyday_harm(run, later, accepted)
        for kind, of_kind in harms.items():
            real_harm(run, kind, of_kind)
        cut = [row._replace(text=row.text[:80]) for row in later[140:]]
        neighbours(run, later, {"later rows": later[140:], "on other devices": mixed, "cut short": cut})


if __name__ == "__main__":
    main()
