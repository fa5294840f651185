"""Finishes the run of any model that gives a score for every label."""

from collections.abc import Mapping, Sequence

import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.files import replacing
from made_dataset.release import Release

from .predictions import Prediction, classifier_prediction, write_predictions
from .run import VALIDATION_SCORES, Run
from .task import Task
from .thresholds import cross_fitted_decisions, fit_thresholds

# Enough for any metric, and half the size of a double's digits.
_DECIMALS = 7


def dense_scores(labels: Sequence[str], scores: np.ndarray) -> dict[str, float]:
    return dict(zip(labels, scores.astype(float).round(_DECIMALS).tolist(), strict=True))


def write_validation_scores(run: Run, scores: np.ndarray) -> None:
    """In binary: as JSON, those of the paper's validation split would be 2.7 GB."""
    with replacing(run.folder / VALIDATION_SCORES) as temporary, temporary.open("wb") as file:
        np.save(file, scores.astype(np.float32), allow_pickle=False)


def write_classifier_predictions(
    run: Run, release: Release, task: Task, scores: Mapping[str, np.ndarray], rule: str
) -> None:
    """`scores` has a matrix for validation and for test, over the reports that the run asked for.

    A model without thresholds gets them here, from validation.
    """
    labels, counts = np.array(task.labels), np.array(task.label_counts)
    validation = run.asked(release, "validation", ["idx", "labels"]).to_pydict()
    gold = multi_hot(validation["labels"], task.labels).astype(bool).toarray()
    if task.thresholds is None:
        task.thresholds = fit_thresholds(rule, scores["validation"], gold, counts).tolist()
    task.save(run.model_folder)

    decisions = cross_fitted_decisions(rule, scores["validation"], gold, counts)
    rows = zip(validation["idx"], decisions, validation["labels"], strict=True)
    write_predictions(
        run.predictions_file("validation"),
        (Prediction(idx, labels[chosen].tolist(), labels=codes) for idx, chosen, codes in rows),
    )
    write_validation_scores(run, scores["validation"])

    thresholds = np.array(task.thresholds)

    def test_row(idx: int, row: np.ndarray) -> Prediction:
        return classifier_prediction(idx, labels[row >= thresholds].tolist(), dense_scores(task.labels, row))

    keys = run.asked(release, "test", ["idx"])["idx"].to_pylist()
    write_predictions(
        run.predictions_file("test"), (test_row(*pair) for pair in zip(keys, scores["test"], strict=True))
    )
