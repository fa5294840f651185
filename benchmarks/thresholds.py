"""What the guard in `per_label` changes: beside the paper's rule as it is, on runs and on a large synthetic split.

Example: python benchmarks/thresholds.py runs/cpu runs/linear
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from made_runs import Run, load_paired
from made_runs.thresholds import best_f1, per_label
from made_runs.writer import gold_matrix
from made_uq_metric.signals import binary_entropy
from made_uq_metric.uncertainty import spearman

# The sizes are about the paper's.
N_TRAIN = 300_000
N_VALIDATION = 70_000
N_TEST = 10_000
N_LABELS = 1_154
# For each synthetic model, the range of the distance between a label's positives and negatives, in standard deviations.
SEPARATIONS = {"strong": (2.5, 5.5), "weak": (1.0, 4.0)}


class Scored(NamedTuple):
    """Two matrices of reports by labels."""

    scores: np.ndarray
    gold: np.ndarray


def synthetic(separations: tuple[float, float]) -> tuple[Scored, Scored, np.ndarray]:
    """Returns validation, test and the training counts, for long-tailed labels that are each a little miscalibrated."""
    random = np.random.default_rng(0)
    frequency = np.exp(random.normal(np.log(0.0012), 2, (N_LABELS, 1))).clip(5 / N_TRAIN, 0.4)
    separation = random.uniform(*separations, (N_LABELS, 1)).astype(np.float32)
    bias = (logit(frequency) + random.normal(0, 1, (N_LABELS, 1))).astype(np.float32)

    def draw(n_reports: int) -> Scored:
        gold = random.random((N_LABELS, n_reports), dtype=np.float32) < frequency
        evidence = random.standard_normal(gold.shape, dtype=np.float32) + separation * gold - separation / 2
        return Scored(expit(separation * evidence + bias).T, gold.T)

    return draw(N_VALIDATION), draw(N_TEST), (N_TRAIN * frequency.ravel()).round()


def of_run(run: Run) -> tuple[Scored, Scored, np.ndarray]:
    task = run.task()
    scored = []
    for split in ("validation", "test"):
        paired = load_paired(run.folder, split=split)
        gold = {row.idx: paired.gold.references[row.idx] for row in paired.rows}
        scored.append(Scored(paired.scores.matrix, gold_matrix(gold, task.labels)))
    return scored[0], scored[1], np.array(task.label_counts)


def show(name: str, validation: Scored, test: Scored, label_counts: np.ndarray) -> None:
    unguarded = best_f1(*validation).thresholds
    for rule, thresholds in (("Unguarded", unguarded), ("`per_label`", per_label(*validation, label_counts))):
        chosen = test.scores >= thresholds
        hits = chosen & test.gold
        macro_f1 = np.mean(2 * hits.sum(axis=0) / np.maximum(chosen.sum(axis=0) + test.gold.sum(axis=0), 1))
        jaccard = np.mean(hits.sum(axis=1) / np.maximum((chosen | test.gold).sum(axis=1), 1))
        rho = spearman(binary_entropy(test.scores[chosen]), test.gold[chosen])
        figures = f"{macro_f1:.3f} | {jaccard:.3f} | {rho:+.3f} | {chosen.sum(axis=1).mean():.1f}"
        print(f"| {name} | {rule} | {np.mean(thresholds == unguarded):.0%} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="*", type=Run, help="runs that score every label")
    options = parser.parse_args()
    print("| Scores | Rule | The paper's thresholds | Macro-F1 | Jaccard | Spearman rho | Labels a report |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for run in options.runs:
        show(str(run.folder), *of_run(run))
    for name, separations in SEPARATIONS.items():
        show(f"Synthetic, {name}", *synthetic(separations))


if __name__ == "__main__":
    main()
