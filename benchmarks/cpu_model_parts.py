"""What each part of the CPU model adds, on validation. The test split is not read."""

import argparse
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

import made_dataset
from made_dataset.building.vocabulary import multi_hot
from made_dataset.embedding import SentenceEmbedder
from made_runs import Gold, Prediction, Predictions, score_predictions
from made_runs.classifier import calibrated_prediction, dense_scores
from made_runs.reporting.console import figure, flat
from made_runs.task import Task
from made_training.cpu import ridge
from made_training.cpu.stack import features as reading
from made_training.cpu.stack.deciding import cross_fitted
from made_training.cpu.stack.folds import out_of_fold_features
from made_training.cpu.stack.network import Network

# In the order in which they are added.
PARTS = ("ridge", "neighbours", "terms", "definitions", "keywords", "hierarchy", "device")
METRICS = ("macro_f1", "macro_f1_medium", "macro_f1_tail", "jaccard", "prr_stable", "brier")


class Trial:
    def __init__(self, release: made_dataset.Release, seeds: int, embedder: Any = None) -> None:
        self.task, self.gold, self.seeds = Task.of_release(release), Gold.of_release(release, "validation"), seeds
        train = release.table("train").to_pydict()
        labelled, order = multi_hot(train["labels"], release.labels), np.arange(self.task.n_train)
        extractor, self.examples = out_of_fold_features(self.task, train["text"], labelled, order, embedder=embedder)
        self.evidence = extractor(release.table("validation")["text"].to_pylist())

    def _scores(self, seed: int, without: tuple[str, ...]) -> dict[str, Any]:
        evidence, labels = self.evidence, self.task.labels
        gold = multi_hot(self.gold.references.values(), labels).toarray() > 0
        probabilities, network = np.zeros(gold.shape, np.float32), Network.fit(self.examples, seed, without)
        probabilities[evidence.reports, evidence.labels] = network(evidence.names, evidence.values)
        held = cross_fitted(probabilities, evidence.found.text[:, 0], gold, self.task)
        rows = (
            calibrated_prediction(Prediction(idx, np.array(labels)[own].tolist()), dense_scores(labels, scores), error)
            for idx, own, scores, error in zip(self.gold.references, held.chosen, held.scores, held.errors, strict=True)
        )
        return flat(score_predictions(Predictions.of(rows, labels), self.gold))

    def show(self, name: str, without: tuple[str, ...] = ()) -> None:
        found = [self._scores(seed, without) for seed in range(self.seeds)]
        print(name, *(figure(fmean(own[key] for own in found), key) for key in METRICS), sep=" | ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--embedder")
    options = parser.parse_args()
    release = made_dataset.load(options.dataset)
    print("Evidence", *METRICS, sep=" | ")
    trial = Trial(release, options.seeds)
    for number, part in enumerate(PARTS):
        trial.show(f"+ {part}", PARTS[number + 1 :])
    if options.embedder:
        Trial(release, options.seeds, SentenceEmbedder(options.embedder)).show("+ embeddings")
    with patch.object(ridge, "MAX_EXACT", 0), patch.object(reading, "MAX_ENTRIES", 150 * release.size("train")):
        Trial(release, options.seeds).show("trained the way a large release is")


if __name__ == "__main__":
    main()
