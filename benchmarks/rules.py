"""Scores runs under three sets of rules, so that a model gets no credit for what its thresholds and signal did.

The paper's rules: a threshold for each label and summed entropy, or for a model that writes its labels, those and their
entropy. The common rule: `made decide --for balanced`, with the expected error as the signal. And each run's own.

Example: python benchmarks/rules.py runs/baseline runs/linear runs/generative-cpu --work work
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from made_runs import Paired, Run, load_paired, score_paired, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.decisions.deciding import decide
from made_runs.evaluation.scoring import flat
from made_runs.reporting.console import HEADLINE

COLUMNS = [metric for metric in HEADLINE if metric != "macro_f1_extreme_tail"]


def under_the_papers_rules(run: Run, out: Path) -> Paired:
    validation = run.validation_scores()
    if validation is None:
        return load_paired(run.folder, signal="entropy")
    release = run.release()
    test = load_paired(run.folder).scores.matrix
    rules: dict[str, Any] = {"thresholds": "per_label", "signal": "entropy"}
    write_run(out, release, name=run.folder.name, validation=validation, test=test, overwrite=True, **rules)
    return load_paired(out)


def under_the_common_rule(run: Run, out: Path) -> Paired:
    if run.validation_scores() is None:
        run = calibrate(run.folder, f"{out}-calibrated", overwrite=True)
    return load_paired(decide(run.folder, out, "balanced", overwrite=True).folder)


def under_its_own_rules(run: Run, out: Path) -> Paired:
    return load_paired(run.folder)


RULES: dict[str, Callable[[Run, Path], Paired]] = {
    "paper": under_the_papers_rules,
    "common": under_the_common_rule,
    "own": under_its_own_rules,
}


def cells(paired: Paired) -> list[str]:
    """Returns each column's score, with half the width of its 95% interval."""
    scores = score_paired(paired, bootstrap=1000)
    found = flat(scores)
    shown = []
    for name in COLUMNS:
        low, high = scores["intervals"][name]
        shown.append(f"{found[name]:.3f} ± {(high - low) / 2:.3f}".replace("0.", "."))
    return shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Run)
    parser.add_argument("--work", type=Path, required=True, help="gets the derived runs, as RULES/RUN")
    options = parser.parse_args()
    for rules, apply in RULES.items():
        print(f"\n| Rules: {rules} | {' | '.join(COLUMNS)} |")
        print("|---" * (len(COLUMNS) + 1) + "|")
        for run in options.runs:
            paired = apply(run, options.work / rules / run.folder.name)
            print(f"| {run.folder.name} | {' | '.join(cells(paired))} |", flush=True)


if __name__ == "__main__":
    main()
