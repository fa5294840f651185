"""The paper's published results."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from made_dataset.storage.release import Release
from made_metric.inputs import BUCKETS

from ..evaluation.results import Scope

PAPER_METRICS = ("macro_f1", *(f"macro_f1_{name}" for name in BUCKETS), "jaccard", "prr", "spearman", "ece_plus")
PAPER_REPORTS = 10_288


@dataclass(frozen=True)
class PublishedRow:
    """One of the paper's models."""

    paradigm: str
    model: str
    hub_name: str  # in lower case, without its owner
    values: dict[str, float]  # those of `PAPER_METRICS` that the paper gives


@cache
def paper_results() -> list[PublishedRow]:
    """Returns the rows that Agarwal et al. publish for their test reports."""
    with Path(__file__).with_name("paper_results.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [
        PublishedRow(
            row["paradigm"], row["model"], row["id"], {key: float(row[key]) for key in PAPER_METRICS if row[key]}
        )
        for row in rows
    ]


def published_row(paradigm: str, model: str) -> PublishedRow | None:
    """Returns the paper's row for a model, given as a Hub repository or a folder, if it has one."""
    name = model.replace("\\", "/").rstrip("/").rpartition("/")[2].lower()
    return next((row for row in paper_results() if (row.paradigm, row.hub_name) == (paradigm, name)), None)


def is_paper_test_set(release: Release, scope: Scope) -> bool:
    """Whether scores on this release may stand beside the paper's: on its test set, and with no selection from it."""
    return scope.is_whole_test_split and release.metadata.is_paper_test_set
