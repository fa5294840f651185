"""The review threshold: its promise in a simulation, and what `made predict` accepts of real reports."""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import real_data

from made_dataset import Columns, Release
from made_dataset.report import description_of
from made_runs import Gold, Prediction, Predictions, Run, score_predictions
from made_runs.coding.review_threshold import threshold_for_jaccard
from made_runs.coding.sheet import CodedReport, CodedSheet
from made_runs.reporting.console import flat
from made_training.coding import code_reports

TARGET = 0.8


def simulation(trials: int = 2_000) -> None:
    """A report of uncertainty u is right with chance top - slope * u, so the mean under t is top - slope * t / 2."""
    random = np.random.default_rng(0)
    for top, slope, size in ((1, 0.8, 850), (0.9, 0.4, 850), (0.82, 0.1, 5_000), (0.799, 0, 850), (1, 0.8, 200)):
        found = []
        for _ in range(trials):
            doubts = random.random(size)
            found.append(threshold_for_jaccard(doubts, (random.random(size) < top - slope * doubts) * 1.0, TARGET))
        violated = np.mean([own is not None and top - slope * own / 2 < TARGET for own in found])
        accepted = np.mean([own or 0 for own in found])
        print(f"Truth {top} - {slope} u, {size} reports: violated in {violated:.1%}; accepts {accepted:.0%} on average")


def _accepted(name: str, reports: list[CodedReport], total: int) -> None:
    jaccards = np.array([report.agreement for report in reports if not report.needs_review])
    mean = (
        f"{jaccards.mean():.3f} +- {1.96 * jaccards.std(ddof=1) / len(jaccards) ** 0.5:.3f}"
        if len(jaccards) > 1
        else "-"
    )
    print(f"  {name}: {len(jaccards)} accepted, {len(jaccards) / total:.1%} of all; their Jaccard is {mean}")


def show(name: str, sheet: CodedSheet, gold: Gold | None = None) -> None:
    print(f"{name}: {sheet.review_rate:.1%} of {len(sheet.reports):,} need review. {sheet.findings()['Reasons']}")
    _accepted("all", sheet.reports, len(sheet.reports))
    _accepted("with information", [own for own in sheet.reports if not own.says_nothing], len(sheet.reports))
    if gold:
        answers = zip(gold.references, (report.answer for report in sheet.reports), strict=True)
        rows = (Prediction(idx, own.labels, uncertainty=own.uncertainty) for idx, own in answers)
        scores = flat(score_predictions(Predictions.of(rows, gold.labels), gold))
        print(" ", {key: round(scores[key], 3) for key in ("macro_f1", "jaccard", "prr_stable")})


def on_the_test_split(run: Run, release: Release, path: Path) -> None:
    """As a plain spreadsheet, from which the template gives the release's own text again."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Device", "Type", "Text", "Codes"])
        for row in release.table("test").to_pylist():
            device = row["text"].partition("\n")[0].partition("(")[2][:-1]
            writer.writerow([device, row["event_type"], description_of(row["text"]), "; ".join(row["assigned"])])
    whole = Columns("Text", device="Device", event_type="Type", labels="Codes")
    for name, columns in (("The test split", whole), ("Its descriptions alone", Columns("Text", labels="Codes"))):
        sheet = code_reports(run, path, columns=columns, target_jaccard=TARGET, always_review="none")
        show(name, sheet, Gold.of_release(release))
    print(sheet.threshold.account)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a run on the slice")
    run = Run(parser.parse_args().run)
    simulation()
    with TemporaryDirectory() as folder:
        on_the_test_split(run, run.release(), Path(folder, "test.csv"))
    mixed = real_data() / "reports" / "web-export" / "mixed-2023.csv"
    show(mixed.name, code_reports(run, mixed, target_jaccard=TARGET, always_review="none"))


if __name__ == "__main__":
    main()
