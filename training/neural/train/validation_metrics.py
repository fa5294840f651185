"""The benchmark's metrics for a model in training, as `made score --split validation` gives them for a finished run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from accelerate.utils import gather_object

from made_runs.evaluation import metric_values
from made_runs.evaluation.gold import Gold
from made_runs.evaluation.pairing import pair
from made_runs.model import Outputs
from made_runs.thresholds import cross_fitted_decisions
from made_runs.writer import gold_matrix, validation_gold

from .job import Job


def _scorer(job: Job) -> tuple[Gold, Callable[[Outputs], dict[str, float]]]:
    paths = {code: term.paths for code, term in job.task.taxonomy.items()}
    references = validation_gold(job.run, job.release)
    gold = Gold(references, job.task.labels, job.task.buckets, paths=paths if any(paths.values()) else None)
    return gold, lambda outputs: metric_values(pair(outputs.for_scoring(), gold))


def classifier_metrics(job: Job) -> Callable[[np.ndarray], dict[str, float]]:
    """Returns a function from the validation reports' probabilities to the metrics.

    Labels are decided by the run's own rule, cross-fitted. At 0.5, a model would predict no rare label for most of its
    training, and the figures would say little about the finished run.
    """
    gold, score = _scorer(job)
    labels = job.task.labels
    targets = gold_matrix(gold.references, labels)
    counts = np.array(job.task.label_counts)

    def metrics(scores: np.ndarray) -> dict[str, float]:
        chosen = cross_fitted_decisions(job.options.thresholds, scores, targets, counts)
        return score(Outputs.of_scores(labels, list(gold.references), scores, chosen))

    return metrics


def generative_metrics(job: Job, generate: Callable[[Sequence[int], Sequence[str]], Any]) -> Callable[[], Any]:
    """Returns a function that decodes the validation reports, each rank its share, and gives all ranks the metrics."""
    gold, score = _scorer(job)
    reports = job.run.asked(job.release, "validation", ["idx", "text"]).to_pydict()
    share = slice(job.training.process_index, None, job.training.world_size)

    def metrics() -> dict[str, float]:
        generations = gather_object(generate(reports["idx"][share], reports["text"][share]))
        by_key = {generation.idx: generation for generation in generations}
        return score(Outputs.of_generations(job.task.labels, [by_key[key] for key in gold.references], "entropy"))

    return metrics
