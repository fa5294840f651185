"""How runs code 500 reports on devices of all kinds, and how well they know it. Choose nothing on this file."""

import argparse

import numpy as np
from measuring import real_data

from made_runs import Run
from made_training import code_reports


def show(run: Run) -> None:
    mixed = real_data() / "reports" / "web-export" / "mixed-2023.csv"
    sheet = code_reports(run, mixed, always_review="none")
    reports = [report for report in sheet.reports if report.agreement is not None]
    jaccards = np.array([report.agreement for report in reports])
    margin = 1.96 * jaccards.std(ddof=1) / len(jaccards) ** 0.5
    expected = 1 - np.mean([report.answer.uncertainty for report in reports])
    print(f"{run.folder}: Jaccard {jaccards.mean():.3f} +- {margin:.3f} on {len(reports)}; it expects {expected:.3f}.")

    task = run.task()
    golds = [set(task.taxonomy.propagate(report.input_codes)) for report in reports]
    needing = np.mean([bool(gold - set(task.labels)) for gold in golds])
    is_right = [
        code in gold
        for report, gold in zip(reports, golds, strict=True)
        for code in report.answer.labels
        if code in report.answer.unseen
    ]
    print(f"  {needing:.0%} need a code outside the vocabulary. It gave {len(is_right)} such, {sum(is_right)} right.")
    print(f"  {sheet.findings()['Agreement']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="runs whose uncertainty is their expected error")
    for folder in parser.parse_args().runs:
        show(Run(folder))


if __name__ == "__main__":
    main()
