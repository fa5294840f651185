"""How often the 95% intervals hold the score to expect, on test sets with near-copies like the slice's. Synthetic."""

import argparse
from collections import defaultdict

import numpy as np
import scoring
from scoring import CLUSTER_SIZES, NAMED_BUCKETS

from made_core.progress import progress
from made_runs import Gold, Paired, Prediction
from made_runs.evaluation.intervals import contrast
from made_runs.evaluation.near_copies import Clusters
from made_uq_metric import LabelValues

# About as many as the slice has, which has no extreme tail.
LABELS = scoring.LABELS[:973:2]
SHARES = scoring.SHARES[:973:2]
SHOWN = (
    "macro_f1",
    *(f"macro_f1_{bucket}" for bucket in ("head", "medium", "tail")),
    *("jaccard", "micro_f1", "recall", "recall_tail", "aurc", "augrc", "prr_stable", "spearman", "ece_plus", "brier"),
)
COPIED = 0.9  # the share of a cluster's reports that have its labels and its predictions
SKILL = np.linspace(1, 0.3, len(LABELS))  # a model is worse on rare labels


def models(rng: np.random.Generator, sizes: np.ndarray, strengths: list[float]) -> list[Paired]:
    """Returns some models' answers on one test set. As on real reports, the larger clusters are the easier ones."""
    names = np.repeat(np.arange(len(sizes)), sizes)
    keys = np.arange(len(names))
    source = np.where(rng.random(len(keys)) < COPIED, (sizes.cumsum() - sizes)[names], keys)
    ease = rng.beta(1.5 + np.log(sizes), 0.7)[names, None]
    is_true = (rng.random((len(keys), len(LABELS)), np.float32) < SHARES)[source]
    gold = Gold({key: LABELS[row].tolist() for key, row in enumerate(is_true)}, LABELS.tolist(), NAMED_BUCKETS)
    luck = rng.random(is_true.shape, np.float32)[source]
    found = []
    for strength in strengths:
        chance = np.where(is_true, strength * ease * SKILL, SHARES * (1 - ease))
        is_predicted = luck < chance
        scores = np.where(is_predicted, 1 - luck / 2, chance / 4)
        doubts = (1 - ease[:, 0] + rng.normal(0, 0.2, len(keys)))[source].tolist()
        rows = [Prediction(key, LABELS[row].tolist(), uncertainty=doubts[key]) for key, row in enumerate(is_predicted)]
        paired = Paired(rows, LabelValues(scores, np.ones(len(keys), bool)), gold)
        paired.clusters = Clusters.of_names(names, keys)
        found.append(paired)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=500)
    parser.add_argument("--resamples", type=int, default=100)
    parser.add_argument("--draw-sizes", action="store_true", help="so that a test set may lack the largest cluster")
    parser.add_argument("--by-report", action="store_true", help="resample single reports, as if none were a copy")
    parser.add_argument("--difference", action="store_true", help="of two models, in place of one model's scores")
    options = parser.parse_args()
    rng = np.random.default_rng(2)
    strengths, signs = ([1, 0.9], [1, -1]) if options.difference else ([1.0], [1])

    found = defaultdict(list)  # for each metric, each simulation's estimate and half its interval
    for seed in progress(range(options.simulations), "Simulating"):
        sizes = rng.choice(CLUSTER_SIZES, len(CLUSTER_SIZES)) if options.draw_sizes else CLUSTER_SIZES
        answers = models(rng, sizes, strengths)
        if options.by_report:
            for paired in answers:
                paired.clusters = Clusters.of_singles(len(paired.rows))
        for metric, result in contrast(answers, signs, options.resamples, seed).items():
            found[metric].append(result)

    for metric in SHOWN:
        estimates, halves = np.array(found[metric], dtype=float).T
        print(f"{metric}: covered in {np.mean(np.abs(estimates - estimates.mean()) <= halves):.1%}")


if __name__ == "__main__":
    main()
