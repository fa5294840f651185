"""What the report page knows of each run: its result, its labels' figures and its most confident mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from made_dataset.taxonomy import Taxonomy
from made_runs.evaluation.breakdowns import LabelRow, label_rows
from made_runs.evaluation.intervals import Resampled
from made_runs.evaluation.pairing import Paired
from made_runs.evaluation.results import Result
from made_uq_metric.uncertainty import WRONG_BELOW

from .standings import RANKED_BY

MAX_TEXT = 6_000  # characters


@dataclass
class Node:
    """A line in the tree of a report's predicted and true codes."""

    code: str
    term: str
    depth: int
    verdict: str  # "right", "wrong", "missed", or "" for an ancestor that is on neither side
    uncertainty: float | None


@dataclass
class Mistake:
    """A report that is more wrong than right."""

    idx: int
    text: str
    jaccard: float
    uncertainty: float
    tree: list[Node]


def label_tree(predicted: dict[str, float | None], gold: list[str], taxonomy: Taxonomy) -> list[Node]:
    """Lays out a report's predicted and gold codes: each once, under the one of its paths that it has most of."""
    codes = {*predicted, *gold}

    def share_present(path: Sequence[str]) -> float:
        return sum(step in codes for step in path) / len(path)

    paths = {code: max(taxonomy.paths(code), key=share_present) for code in codes}
    with_ancestors = {path[:length] for path in paths.values() for length in range(1, len(path) + 1)}
    verdicts = {(True, True): "right", (True, False): "wrong", (False, True): "missed"}
    nodes = []
    for path in sorted(with_ancestors):
        code = path[-1]
        term = taxonomy[code].term if code in taxonomy else "(not a code)"
        depth = len(path) - 1
        if paths.get(code) == path:
            nodes.append(Node(code, term, depth, verdicts[code in predicted, code in gold], predicted.get(code)))
        else:
            nodes.append(Node(code, term, depth, "", None))
    return nodes


@dataclass
class ScoredRun:
    """A run or a predictions file, with its result."""

    name: str
    paired: Paired
    result: Result
    resampled: Resampled | None

    @property
    def paradigm(self) -> str:
        if self.paired.run is None:
            return "predictions file"
        metadata = self.paired.run.metadata
        words = [metadata.paradigm]
        if metadata.calibrated:
            words.append("calibrated")
        if metadata.decided_for:
            words.append(f"decided for {metadata.decided_for}")
        return ", ".join(words)

    @property
    def n_answered(self) -> int:
        """The reports that it has a row for."""
        return len(self.paired.gold.references) - self.paired.n_missing

    @cached_property
    def labels(self) -> list[LabelRow]:
        return label_rows(self.paired)

    def mistakes(self, texts: dict[int, str], taxonomy: Taxonomy, count: int) -> list[Mistake]:
        """Returns the least uncertain of the reports that are more wrong than right."""
        paired = self.paired
        of_entry, of_report = paired.uncertainty
        wrong = np.flatnonzero((paired.quality < WRONG_BELOW) & ~np.isnan(of_report))
        surest = wrong[np.argsort(of_report[wrong], kind="stable")][:count]
        mistakes = []
        for number in surest:
            row = paired.rows[number]
            values = [None if np.isnan(value) else value for value in of_entry[paired.sets[0].rows == number].tolist()]
            predicted = dict(zip(row.predictions, values, strict=True))
            text = texts[row.idx]
            if len(text) > MAX_TEXT:
                text = f"{text[:MAX_TEXT]} [...]"
            tree = label_tree(predicted, paired.gold.references[row.idx], taxonomy)
            mistakes.append(Mistake(row.idx, text, paired.quality[number], of_report[number], tree))
        return mistakes


def scored_reports(runs: Sequence[ScoredRun]) -> dict[int, list[str]]:
    """Returns the gold labels of every report that some run is scored on."""
    return {row.idx: run.paired.gold.references[row.idx] for run in runs for row in run.paired.rows}


def partial_runs(runs: Sequence[ScoredRun]) -> set[str]:
    """Returns the names of the runs that lack a row for one of the scored reports."""
    n_reports = len(scored_reports(runs))
    return {run.name for run in runs if run.n_answered < n_reports}


def legend_names(runs: Sequence[ScoredRun]) -> list[str]:
    """Returns each run's name for a legend, which says so if the run is partial."""
    partial = partial_runs(runs)
    return [f"{run.name} (partial)" if run.name in partial else run.name for run in runs]


def best_first(runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    """Orders runs as the standings do: by macro-F1, with the partial ones last."""
    partial = partial_runs(runs)
    return sorted(runs, key=lambda run: (run.name in partial, -run.result.values.get(RANKED_BY, 0)))
