"""The review queue: its promise in a simulation and on real reports. `harmless.py` measures its check for harm."""

import argparse
import csv
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import real_data

from made_dataset import Columns, Release
from made_dataset.report import description_of
from made_runs import Gold, Prediction, Predictions, Run, score_predictions
from made_runs.coding.rules.coded_report import CodedReport
from made_runs.coding.sheet import CodedSheet
from made_runs.coding.threshold.review_threshold import threshold_for_target
from made_runs.evaluation import flat
from made_training.coding import code_reports

TARGET = 0.8
EXACT_TARGET = 0.6
CUTS = (800, 400, 200, 80)  # characters
WHOLE = Columns("Text", device="Device", event_type="Type", labels="Codes")
DESCRIPTIONS = Columns("Text", labels="Codes")


def simulation(trials: int = 2_000) -> None:
    """A report of uncertainty u is right with chance top - slope * u, so the mean under t is top - slope * t / 2."""
    random = np.random.default_rng(0)
    for top, slope, size in ((1, 0.8, 850), (0.9, 0.4, 850), (0.82, 0.1, 5_000), (0.799, 0, 850), (1, 0.8, 200)):
        found = []
        for _ in range(trials):
            doubts = random.random(size)
            found.append(threshold_for_target(doubts, (random.random(size) < top - slope * doubts) * 1.0, TARGET))
        violated = np.mean([own is not None and top - slope * own / 2 < TARGET for own in found])
        accepted = np.mean([own or 0 for own in found])
        print(f"Truth {top} - {slope} u, {size} reports: violated in {violated:.1%}; accepts {accepted:.0%} on average")


def _accepted(name: str, accepted: list[CodedReport], total: int) -> None:
    jaccards = np.array([report.agreement for report in accepted if report.agreement is not None])
    mean = "-"
    if len(jaccards) > 1:
        mean = f"{jaccards.mean():.3f} +- {1.96 * jaccards.std(ddof=1) / len(jaccards) ** 0.5:.3f}"
        mean += f", and {(jaccards == 1).mean():.1%} are exactly right"
    print(f"  {name}: {len(accepted)} accepted, {len(accepted) / total:.1%} of all; their Jaccard is {mean}")


def _cannot_be_filed(report: CodedReport) -> bool:
    """Stated afresh, so that it checks the rules and does not repeat them."""
    for annex, alone in (("A", "A24"), ("E", "E2403")):
        codes = report.codes[annex]
        if not codes or (len(codes) > 1 and any(code.code == alone for code in codes)):
            return True
        if any(code.retired or (code.confidence or 0) < 0.3 for code in codes):
            return True
    return False


def show(name: str, sheet: CodedSheet, gold: Gold | None = None) -> None:
    """The sheets carry their codes only to be scored, so a difference from those does not count as a reason."""
    accepted = [report for report in sheet.reports if report.passes_without_own_codes]
    print(f"{name}: {len(sheet.reports):,} reports. {sheet.threshold.exactly_right}")
    reasons = Counter(reason.heading for report in sheet.reports for reason in report.reasons)
    print(" ", "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common(6)))
    _accepted("all", accepted, len(sheet.reports))
    if accepted:
        _accepted("with information", [own for own in accepted if not own.says_nothing], len(sheet.reports))
        print(f"  accepted, and cannot be filed: {sum(map(_cannot_be_filed, accepted))}")
    if gold:
        answers = zip(gold.references, (report.answer for report in sheet.reports), strict=True)
        rows = (Prediction(idx, own.labels, uncertainty=own.uncertainty) for idx, own in answers)
        scores = flat(score_predictions(Predictions.of(rows, gold.labels), gold))
        print(" ", {key: round(scores[key], 3) for key in ("macro_f1", "jaccard", "prr_stable")})


def write_test_split(release: Release, path: Path, characters: int | None = None) -> Path:
    """As a plain spreadsheet, from which the template gives the release's own text again, or its beginning."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Device", "Type", "Text", "Codes"])
        for row in release.table("test").to_pylist():
            device = row["text"].partition("\n")[0].partition("(")[2][:-1]
            text = description_of(row["text"])[:characters]
            writer.writerow([device, row["event_type"], text, "; ".join(row["assigned"])])
    return path


def write_descriptions(whole: Path) -> Path:
    """Leaves out the device and the event type, since a plain column of types would be used unasked."""
    path = whole.with_name("descriptions.csv")
    with whole.open(encoding="utf-8", newline="") as source, path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(row[2:] for row in csv.reader(source))
    return path


def mixed_reports() -> Path:
    return real_data() / "reports" / "web-export" / "mixed-2023.csv"


def promise(run: Run, folder: Path) -> None:
    def coded(path: Path, columns: Columns | None, **goal: float) -> CodedSheet:
        return code_reports(run, path, columns=columns, always_review="none", **(goal or {"target_jaccard": TARGET}))

    release = run.release()
    for characters in (None, *CUTS):
        path = write_test_split(release, folder / "test.csv", characters)
        name = f"The test split, cut to {characters} characters" if characters else "The test split"
        gold = None if characters else Gold.of_release(release)
        show(name, coded(path, WHOLE), gold)
        if not characters:
            show(f"{name}, for {EXACT_TARGET:.0%} exactly right", coded(path, WHOLE, target_exact=EXACT_TARGET))
            show(f"{name}, from the descriptions alone", coded(write_descriptions(path), DESCRIPTIONS), gold)
    show(mixed_reports().name, coded(mixed_reports(), None))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", help="a run, whose promise is measured on its test split and on new devices")
    parser.add_argument("--trials", type=int, default=2_000, help="of each simulation; 0 leaves them out")
    options = parser.parse_args()
    if options.trials:
        simulation(options.trials)
    if options.run:
        with TemporaryDirectory() as folder:
            promise(Run(options.run), Path(folder))


if __name__ == "__main__":
    main()
