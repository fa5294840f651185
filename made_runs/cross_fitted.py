"""What a model for coding says about each report of its own history, when it has not met that report.

The predictions are cross-fitted: the reports are parted into folds, with near-copies in one fold, and each fold is
predicted by a model that was fitted on the others. They are those of the trained model, before any later calibration.
"""

from pathlib import Path

import msgspec

from made_core.files import replacing
from made_core.stored import read_record

FORMAT_VERSION = 1
NAME = "cross_fitted.json"  # in the model's folder
LEAST_SCORE = 0.002


class CrossFittedReport(msgspec.Struct):
    """One report that the model learned from.

    Attributes:
        key: Its `idx` in the release.
        id: Its id in the user's own sheet, or else its key.
        cluster: The key of the first report of its group of near-copies, which share a fold.
        text: The beginning of its description.
        codes: The codes that it was given, without their ancestors.
        labels: Those codes with their ancestors.
        predictions: The predicted codes, with their ancestors.
        scores: Each code's probability, where that is at least `LEAST_SCORE`.
        uncertainty: The expected error, which is 1 - Jaccard. The linear model has none.
    """

    key: int
    id: str
    cluster: int
    text: str
    codes: list[str]
    labels: list[str]
    predictions: list[str]
    scores: dict[str, float]
    uncertainty: float | None


class _Stored(msgspec.Struct):
    format_version: int
    reports: list[CrossFittedReport]


def write_cross_fitted(model_folder: Path, reports: list[CrossFittedReport]) -> None:
    """Saves the reports in a model's folder."""
    with replacing(model_folder / NAME) as temporary:
        temporary.write_bytes(msgspec.json.encode(_Stored(FORMAT_VERSION, reports)))


def read_cross_fitted(model_folder: Path) -> list[CrossFittedReport] | None:
    """Returns the reports in order of date, or None for a model that has stored none."""
    path = model_folder / NAME
    return read_record(path, _Stored, FORMAT_VERSION).reports if path.exists() else None
