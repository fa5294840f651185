"""The paper's published results."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from made_dataset.storage.release import Release
from made_metric.inputs import BUCKETS

from ..evaluation.metrics import METRICS

_OF_THE_PAPER = ("macro_f1", *(f"macro_f1_{name}" for name in BUCKETS), "jaccard", "prr", "spearman", "ece_plus")
PAPER_COLUMNS = {key: METRICS[key].heading for key in _OF_THE_PAPER}
PAPER_REPORTS = 10_288


def paper_results() -> list[dict[str, Any]]:
    """Returns the rows that Agarwal et al. publish for their 10,288 test reports. `id` is a model's name on the Hub."""
    with Path(__file__).with_name("paper_results.csv").open(encoding="utf-8") as file:
        return [
            row | {key: float(row[key]) if row.get(key) else None for key in PAPER_COLUMNS}
            for row in csv.DictReader(file)
        ]


def published_row(paradigm: str, model: str) -> dict[str, Any] | None:
    """Returns the paper's row for a model, given as a Hub repository or a folder, if it has one."""
    name = model.replace("\\", "/").rstrip("/").rpartition("/")[2].lower()
    return next((row for row in paper_results() if row["paradigm"] == paradigm and row["id"] == name), None)


def is_paper_test_set(release: Release, scores: Mapping[str, Any]) -> bool:
    """Whether scores on this release may stand beside the paper's: on its test set, and with no selection from it."""
    is_whole_test = scores.get("split", "test") == "test" and not scores.get("selection")
    return is_whole_test and bool(release.manifest.get("is_paper_test_set"))
