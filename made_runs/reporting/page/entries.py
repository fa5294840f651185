"""What the page shows of each run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from made_dataset.taxonomy import Taxonomy

from ...evaluation.label_table import label_rows
from ...evaluation.pairing import Paired

WRONG_BELOW = 0.5  # Jaccard
MAX_TEXT = 6_000  # characters


@dataclass
class Node:
    code: str
    term: str
    depth: int
    verdict: str  # "right", "wrong", "missed", or "" for an ancestor that is on neither side
    uncertainty: float | None


@dataclass
class Mistake:
    idx: int
    text: str
    jaccard: float
    uncertainty: float
    tree: list[Node]


def label_tree(predicted: dict[str, float | None], gold: list[str], taxonomy: Taxonomy) -> list[Node]:
    """Each code once, under the one of its paths that the report has most of."""
    codes = {*predicted, *gold}
    paths = {
        code: max(taxonomy.paths(code), key=lambda path: sum(s in codes for s in path) / len(path)) for code in codes
    }
    verdicts = {(True, True): "right", (True, False): "wrong", (False, True): "missed"}
    nodes = []
    for path in sorted({own[:length] for own in paths.values() for length in range(1, len(own) + 1)}):
        code, is_own = path[-1], paths.get(path[-1]) == path
        term = taxonomy[code].term if code in taxonomy else "(not a code)"
        verdict = verdicts[code in predicted, code in gold] if is_own else ""
        nodes.append(Node(code, term, len(path) - 1, verdict, predicted.get(code) if is_own else None))
    return nodes


@dataclass
class Entry:
    name: str
    paired: Paired
    scores: dict[str, Any]  # flat

    @property
    def paradigm(self) -> str:
        info = self.paired.run.info if self.paired.run else {"paradigm": "predictions file"}
        return info["paradigm"] + ", calibrated" * bool(info.get("calibrated"))

    @cached_property
    def labels(self) -> list[dict[str, Any]]:
        return label_rows(self.paired)

    def interval(self, metric: str) -> list[float] | None:
        return self.scores.get("intervals", {}).get(metric)

    def mistakes(self, texts: dict[int, str], taxonomy: Taxonomy, count: int) -> list[Mistake]:
        """The least uncertain of the reports that are more wrong than right."""
        paired, (of_entry, of_report), found = self.paired, self.paired.uncertainty, []
        wrong = np.flatnonzero((paired.quality < WRONG_BELOW) & ~np.isnan(of_report))
        for number in wrong[np.argsort(of_report[wrong], kind="stable")][:count]:
            row, values = paired.rows[number], of_entry[paired.sets[0].rows == number].tolist()
            predicted = {code: None if np.isnan(v) else v for code, v in zip(row.predictions, values, strict=True)}
            text = texts[row.idx][:MAX_TEXT] + " [...]" * (len(texts[row.idx]) > MAX_TEXT)
            tree = label_tree(predicted, paired.gold.references[row.idx], taxonomy)
            found.append(Mistake(row.idx, text, paired.quality[number], of_report[number], tree))
        return found
