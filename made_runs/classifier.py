"""Finishes the run of any model that gives a score for every label."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from made_dataset.building.vocabulary import multi_hot
from made_dataset.files import write_array
from made_dataset.release import Release

from .decisions.thresholds import cross_fitted_decisions, fit_thresholds
from .predictions import Prediction, classifier_prediction, write_predictions
from .run import VALIDATION_SCORES, Run
from .task import Task

# Enough for any metric, and half the size of a double's digits.
_DECIMALS = 7


def dense_scores(labels: Sequence[str], scores: np.ndarray) -> dict[str, float]:
    return dict(zip(labels, scores.astype(float).round(_DECIMALS).tolist(), strict=True))


def write_validation_scores(run: Run, scores: np.ndarray) -> None:
    """In binary: as JSON, those of the paper's validation split would be 2.7 GB."""
    write_array(run.folder / VALIDATION_SCORES, scores.astype(np.float32, copy=False))


def calibrated_prediction(row: Prediction, scores: dict[str, float], error: float) -> Prediction:
    """A label's uncertainty is its chance of being wrong, which is certain for a code outside the vocabulary."""
    uncertainties = {code: 1 - scores.get(code, 0) for code in row.predictions}
    return msgspec.structs.replace(row, scores=scores, uncertainties=uncertainties, uncertainty=error)


def write_calibrated_predictions(
    run: Run,
    release: Release,
    split: str,
    labels: Sequence[str],
    scores: np.ndarray,
    chosen: np.ndarray,
    errors: np.ndarray,
) -> None:
    """For a model that makes its own decisions, and whose uncertainty is its expected error."""
    codes, reports = np.array(labels), run.asked(release, split, ["idx", "labels"]).to_pydict()
    rows = (Prediction(idx, codes[own].tolist()) for idx, own in zip(reports["idx"], chosen, strict=True))
    if split == "validation":
        write_validation_scores(run, scores)
        known = zip(rows, errors.tolist(), reports["labels"], strict=True)
        rows = (msgspec.structs.replace(row, uncertainty=error, labels=gold) for row, error, gold in known)
    else:
        scored = zip(rows, scores, errors.tolist(), strict=True)
        rows = (calibrated_prediction(row, dense_scores(labels, own), error) for row, own, error in scored)
    write_predictions(run.predictions_file(split), rows)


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
