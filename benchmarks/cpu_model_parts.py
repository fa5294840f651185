"""What each part of the CPU model adds: on validation, and on held-out device families. The test split is not read."""

import argparse
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np

import made_dataset
from made_dataset.text.embedding import SentenceEmbedder
from made_runs import Gold, score_predictions
from made_runs.decisions.calibrator import jaccard_errors
from made_runs.evaluation import flat, metric_of
from made_runs.task import Task
from made_training.cpu import ridge
from made_training.cpu.stack import features
from made_training.cpu.stack.deciding import Decider, FarRule, cross_fitted
from made_training.cpu.stack.families import device_families
from made_training.cpu.stack.folds import ScoredBatch, held_out_families, out_of_fold_features, training_examples
from made_training.cpu.stack.network import Network
from made_training.cpu.stack.terminology import unseen_codes, whole_gold, with_codes

# Groups of features, in the order in which they are added.
PARTS = ("ridge", "neighbours", "terms", "definitions", "keywords", "hierarchy", "device", "strict", "priors")
METRICS = ("macro_f1", "macro_f1_medium", "macro_f1_tail", "jaccard", "prr_stable", "brier")


class Trial:
    """Computes the features once, and trains the network and the decider on any part of them."""

    def __init__(self, release: made_dataset.Release, seeds: int, embedder: Any = None) -> None:
        self.seeds = seeds
        self.vocabulary = release.labels
        self.gold = Gold.of_release(release, "validation")
        task = Task.of_release(release)
        self.task = with_codes(task, unseen_codes(task))
        train = release.table("train")
        texts = train["text"].to_pylist()
        self.families = device_families(texts, train["product_code"].to_pylist())
        self.folds = out_of_fold_features(
            self.task, texts, whole_gold(train, self.task), np.arange(len(texts)), self.families, embedder=embedder
        )
        validation = release.table("validation")
        self.candidates = self.folds.extractor(validation["text"].to_pylist())
        self.validation_gold = whole_gold(validation, self.task).toarray() > 0

    def _fit(self, in_time: list[ScoredBatch], far: list[ScoredBatch], seed: int, without: tuple[str, ...]) -> Any:
        """Returns the network, and the arguments of `Decider.fit`."""
        network = Network.fit(training_examples(in_time + far, seed), seed, without)
        probabilities = self.candidates.probabilities(network, len(self.task.labels))
        rule = FarRule.fit(held_out_families(far, network), self.task)
        return network, (probabilities, self.candidates.found.text[:, 0], self.validation_gold, self.task, rule)

    def on_validation(self, name: str, without: tuple[str, ...] = (), family_folds: bool = True) -> None:
        scores = []
        for seed in range(self.seeds):
            _, arguments = self._fit(self.folds.in_time, self.folds.of_families if family_folds else [], seed, without)
            decisions = cross_fitted(*arguments).first_labels(len(self.vocabulary))
            outputs = decisions.outputs(self.vocabulary, list(self.gold.references))
            scores.append(flat(score_predictions(outputs.for_scoring(), self.gold)))
        print(
            name,
            *(metric_of(key).format(fmean(score[key] for score in scores)) for key in METRICS),
            sep=" | ",
            flush=True,
        )

    def on_families(self, name: str, without: tuple[str, ...] = (), family_folds: bool = True) -> None:
        """Each half of the families is scored by a network and a decider that were fitted on the other half."""
        by_size = np.argsort(-np.bincount(self.families + 1), kind="stable")
        halves = np.argsort(by_size)[self.families + 1] % 2
        parts = []
        for half in (0, 1):
            is_tested = halves == half
            in_time = [only(batch, ~is_tested) for batch in self.folds.in_time]
            far = [only(batch, ~is_tested) for batch in self.folds.of_families] if family_folds else []
            network, arguments = self._fit(in_time, far, 0, without)
            tested = held_out_families(self.folds.of_families, network)
            assert tested, "The release has too few device families."
            kept = is_tested[np.concatenate([batch.rows for batch in self.folds.of_families])]
            decisions = Decider.fit(*arguments)(tested.probabilities[kept], tested.nearest[kept], self.task)
            parts.append([jaccard_errors(decisions.chosen, tested.gold[kept]), decisions.errors])
        actual, expected = 1 - np.concatenate(parts, axis=1).mean(axis=1)
        print(name, f"{actual:.3f}", f"{expected:.3f}", sep=" | ", flush=True)


def only(batch: ScoredBatch, is_kept: np.ndarray) -> ScoredBatch:
    """Returns the batch with only the training reports that `is_kept` marks."""
    of_batch = is_kept[batch.rows]
    old = batch.candidates
    pairs = of_batch[old.reports]
    found = type(old.found)(*(array[of_batch] for array in vars(old.found).values()))
    reports = (np.cumsum(of_batch) - 1)[old.reports[pairs]]
    candidates = type(old)(old.names, old.values[pairs], reports, old.labels[pairs], found)
    return ScoredBatch(batch.rows[of_batch], candidates, batch.gold[of_batch])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="made")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--embedder")
    parser.add_argument("--families", action="store_true", help="score held-out device families, and not validation")
    options = parser.parse_args()
    release = made_dataset.load(options.dataset)
    trial = Trial(release, options.seeds)
    show = trial.on_families if options.families else trial.on_validation
    print("Features", *(("jaccard", "expected") if options.families else METRICS), sep=" | ")
    for number, part in enumerate(PARTS):
        show(f"+ {part}", PARTS[number + 1 :], family_folds=False)
    show("+ folds of families")
    if options.families:
        return
    if options.embedder:
        Trial(release, options.seeds, SentenceEmbedder(options.embedder)).on_validation("+ embeddings")
    with patch.object(ridge, "MAX_EXACT", 0), patch.object(features, "MAX_ENTRIES", 150 * release.size("train")):
        Trial(release, options.seeds).on_validation("trained the way a large release is")


if __name__ == "__main__":
    main()
