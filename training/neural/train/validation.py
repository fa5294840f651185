"""The benchmark's metrics for a model in training, as `made score --split validation` gives them for a finished run."""

from collections.abc import Iterable

import numpy as np

from made_runs.evaluation import Gold, metric_values, pair
from made_runs.generations import Generation
from made_runs.model import Outputs
from made_runs.thresholds import cross_fitted_sets
from made_runs.writer import gold_matrix, validation_gold

from .job import Job


class ValidationScorer:
    def __init__(self, job: Job) -> None:
        self.task = job.task
        paths = {code: term.paths for code, term in self.task.taxonomy.items()}
        references = validation_gold(job.run, job.release)
        self.gold = Gold(references, self.task.labels, self.task.buckets, paths=paths if any(paths.values()) else None)

    def _metrics(self, outputs: Outputs) -> dict[str, float]:
        return metric_values(pair(outputs.for_scoring(), self.gold))

    def of_scores(self, scores: np.ndarray, rule: str) -> dict[str, float]:
        """Scores a classifier's probabilities, with labels chosen by the run's own `rule`, cross-fitted.

        At 0.5, a model would predict no rare label for most of its training, and the figures would say little about
        the finished run.
        """
        labels = self.task.labels
        targets = gold_matrix(self.gold.references, labels)
        chosen = cross_fitted_sets(rule, scores, targets, np.array(self.task.label_counts))
        return self._metrics(Outputs.of_scores(labels, list(self.gold.references), scores, chosen))

    def of_generations(self, generations: Iterable[Generation]) -> dict[str, float]:
        """Scores a generative model's answers, which may come in any order."""
        by_key = {generation.idx: generation for generation in generations}
        in_order = [by_key[key] for key in self.gold.references]
        return self._metrics(Outputs.of_generations(self.task.labels, in_order, "entropy"))
