"""Scores runs under equal rules, so that a model gets no credit for what its thresholds and signal did.

The paper's rules: `per_label` thresholds and summed entropy, or for a model that writes its labels, those and their
entropy. The common rule: `made decide --for balanced`, with the expected error as the signal. And each run's own.

Example: python benchmarks/rules.py runs/pooled runs/generative --work work --difference pooled generative
"""

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from made_runs import Paired, Run, load_paired, score_paired, write_run
from made_runs.decisions.calibrating import calibrate
from made_runs.decisions.deciding import decide
from made_runs.decisions.steps import MIN_REPORTS
from made_runs.evaluation import flat
from made_runs.evaluation.answer_notes import answer_notes
from made_runs.evaluation.intervals import contrast

COLUMNS = {
    "macro_f1": "Macro-F1",
    "macro_f1_tail": "Tail",
    "jaccard": "Jaccard",
    "aurc": "AURC",
    "prr": "PRR",
    "prr_stable": "PRR, stable",
    "spearman": "\N{GREEK SMALL LETTER RHO}",
}
RESAMPLES = 1000


def under_the_papers_rules(run: Run, out: Path) -> Paired:
    validation = run.validation_scores()
    if validation is None:
        return load_paired(run.folder, signal="entropy")
    test = load_paired(run.folder).scores.matrix
    write_run(
        out,
        run.release(),
        name=run.folder.name,
        validation=validation,
        test=test,
        thresholds="per_label",
        signal="entropy",
        overwrite=True,
    )
    return load_paired(out)


def under_the_common_rule(run: Run, out: Path) -> Paired | None:
    """Returns None for a run that has too few validation predictions to fit the rule on."""
    if run.metadata.n_rows("validation") < MIN_REPORTS:
        return None
    if run.validation_scores() is None:
        run = calibrate(run.folder, f"{out}-calibrated", overwrite=True)
    return load_paired(decide(run.folder, out, "balanced", overwrite=True).folder)


def under_its_own_rules(run: Run, out: Path) -> Paired:
    return load_paired(run.folder)


RULES: dict[str, Callable[[Run, Path], Paired | None]] = {
    "paper": under_the_papers_rules,
    "common": under_the_common_rule,
    "own": under_its_own_rules,
}


def figure(value: float) -> str:
    """Writes -0.25 as the results page does."""
    return f"{value:.3f}".replace("0.", ".").replace("-", "\N{MINUS SIGN}")


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(titles)
    print("|---" * len(titles) + "|")


def score_cells(paired: Paired) -> list[str]:
    """Returns each column's score with half the width of its 95% interval, and then the labels a report."""
    scores = score_paired(paired, bootstrap=RESAMPLES)
    found = flat(scores)
    cells = []
    for name in COLUMNS:
        cell = "" if found[name] is None else figure(found[name])
        if interval := scores["intervals"].get(name):
            # The longer side, since an interval ends at what its metric can be.
            cell += f" ± {figure(max(abs(end - found[name]) for end in interval))}"
        cells.append(cell)
    return [*cells, f"{len(paired.sets[0].rows) / len(paired.rows):.1f}"]


def difference_cells(first: Paired, second: Paired) -> list[str]:
    """Returns how many reports both have, and on those the first's scores minus the second's, with paired intervals."""
    shared = {row.idx for row in first.rows} & {row.idx for row in second.rows}
    found = contrast([first.only(shared), second.only(shared)], [1, -1], RESAMPLES, 0)
    cells = [f"{len(shared):,}"]
    for name in COLUMNS:
        estimate, half = found.get(name, (0, None))
        if half is None:
            cells.append("")
        else:
            cells.append(f"{figure(estimate)} ({figure(estimate - half)} to {figure(estimate + half)})")
    return cells


def print_tables(rules: str, scored: Mapping[str, Paired], differences: list[tuple[str, str]]) -> None:
    print_header(f"Rules: {rules}", *COLUMNS.values(), "Labels a report")
    for name, paired in scored.items():
        print_row([name, *score_cells(paired)])
    if differences:
        print_header(f"Differences, rules: {rules}", "Reports", *COLUMNS.values())
    for first, second in differences:
        if first in scored and second in scored:
            print_row([f"{first} minus {second}", *difference_cells(scored[first], scored[second])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", type=Run, help="of one release")
    parser.add_argument("--work", type=Path, required=True, help="gets the derived runs, as RULES/RUN")
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    parser.add_argument(
        "--difference",
        nargs=2,
        action="append",
        default=[],
        metavar=("FIRST", "SECOND"),
        help="two runs, by their folders' names, whose paired difference is printed under each set of rules",
    )
    options = parser.parse_args()
    runs = {run.folder.name: run for run in options.runs}
    if len(runs) < len(options.runs):
        parser.error("two runs have folders of one name")
    if unknown := {name for names in options.difference for name in names} - set(runs):
        parser.error(f"--difference names {min(unknown)}, and the runs are {', '.join(runs)}")
    for name, run in runs.items():
        for note in answer_notes(run):
            print(f"{name}: {note}")
    for rules in options.rules:
        results = {name: RULES[rules](run, options.work / rules / name) for name, run in runs.items()}
        print_tables(rules, {name: paired for name, paired in results.items() if paired}, options.difference)


if __name__ == "__main__":
    main()
