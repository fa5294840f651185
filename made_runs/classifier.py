"""Finishes the run of any model that gives a score for every label."""

from collections.abc import Mapping

import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.files import replacing
from made_dataset.release import Release

from .predictions import Prediction, classifier_prediction, write_predictions
from .run import Run
from .task import Task
from .thresholds import cross_fitted_decisions, fit_thresholds

# Enough for any metric, and half the size of a double's digits.
_DECIMALS = 7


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
    with replacing(run.folder / "validation_scores.npy") as temporary, temporary.open("wb") as file:
        np.save(file, scores["validation"].astype(np.float32), allow_pickle=False)

    thresholds = np.array(task.thresholds)

    def test_row(idx: int, row: np.ndarray) -> Prediction:
        rounded = dict(zip(task.labels, row.astype(float).round(_DECIMALS).tolist(), strict=True))
        return classifier_prediction(idx, labels[row >= thresholds].tolist(), rounded)

    keys = run.asked(release, "test", ["idx"])["idx"].to_pylist()
    write_predictions(
        run.predictions_file("test"), (test_row(*pair) for pair in zip(keys, scores["test"], strict=True))
    )
