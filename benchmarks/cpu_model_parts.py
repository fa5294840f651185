"""What each group of the CPU model's features adds on validation. The test split is not read for that.

With --without-phrases it trains the whole model with an empty phrase book instead, as a run for `made compare`.

Example: python benchmarks/cpu_model_parts.py --dataset work/slice --seeds 1
"""

import argparse
from collections.abc import Sequence
from statistics import fmean
from unittest.mock import patch

import made_dataset
from made_dataset.phrases import book
from made_runs import score_predictions
from made_runs.evaluation import Gold, flat, metric_of
from made_training.cpu import ridge
from made_training.cpu.baseline import train_baseline
from made_training.cpu.stack import vectors
from made_training.cpu.stack.folds import held_out_reports, out_of_fold_features, training_examples
from made_training.cpu.stack.label_sets import HeldOut, NewDeviceRule, cross_fitted_label_sets
from made_training.cpu.stack.network import Network
from made_training.cpu.stack.training import StackSettings, corpus_of
from made_training.cpu.stack.training_set import whole_gold

# Groups of features, in the order in which they are added.
PARTS = ("ridge", "neighbours", "terms", "keywords", "hierarchy", "device", "priors", "phrases")
METRICS = ("macro_f1", "macro_f1_medium", "macro_f1_tail", "jaccard", "prr_stable", "brier")


class Trial:
    """Computes the features once, and trains the network and the label sets on any part of them."""

    def __init__(self, release: made_dataset.Release, seeds: int) -> None:
        self.seeds = seeds
        self.vocabulary = release.labels
        self.gold = Gold.of_release(release, "validation")
        corpus = corpus_of(release, StackSettings())
        self.task = corpus.reports.task
        self.folds = out_of_fold_features(corpus, corpus.rows, seed=0)
        validation = release.table("validation")
        self.candidates = corpus.final_extractor(self.folds.weights)(validation["text"].to_pylist())
        self.validation_gold = whole_gold(validation, self.task).toarray() > 0

    def show(self, name: str, without: Sequence[str] = ()) -> None:
        scores = []
        for seed in range(self.seeds):
            network = Network.fit(training_examples(self.folds.in_time + self.folds.of_families, seed), seed, without)
            new_devices = NewDeviceRule.fit(held_out_reports(self.folds.of_families, network), self.task)
            probabilities = self.candidates.probabilities(network)
            validation = HeldOut(probabilities, self.candidates.found.text[:, 0], self.validation_gold)
            sets = cross_fitted_label_sets(validation, self.task, new_devices)
            outputs = sets.outputs(self.vocabulary, list(self.gold.references))
            scores.append(flat(score_predictions(outputs.for_scoring(), self.gold)))
        means = (metric_of(key).format(fmean(score[key] for score in scores)) for key in METRICS)
        print(name, *means, sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--without-phrases", metavar="RUN", help="the folder for that run")
    options = parser.parse_args()
    release = made_dataset.load(options.dataset)
    if options.without_phrases:
        with patch.object(book, "shipped_entries", dict):
            train_baseline(release, options.without_phrases)
        return
    trial = Trial(release, options.seeds)
    print("Features", *METRICS, sep=" | ")
    for number, part in enumerate(PARTS):
        trial.show(f"+ {part}", PARTS[number + 1 :])
    with patch.object(ridge, "MAX_EXACT", 0), patch.object(vectors, "MAX_ENTRIES", 150 * release.size("train")):
        Trial(release, options.seeds).show("trained the way a large release is")


if __name__ == "__main__":
    main()
