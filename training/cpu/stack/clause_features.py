"""Reading reports clause by clause, and the features that come from a score for each clause and code."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from made_dataset.phrases.clauses import split_clauses
from made_dataset.report import description_of
from made_dataset.taxonomy import PATIENT
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task

from .features import Features

DECAY = 0.98  # of a clause's weight, from one to the next: a report tells its problem first
_DENSE_REPORTS = 8


class Clauses:
    """The clauses of a batch of reports, in one flat list. A report without any has an empty one."""

    def __init__(self, texts: Sequence[str], most: int) -> None:
        by_report = [split_clauses(description_of(text), most) or [""] for text in texts]
        self.texts = [clause for clauses in by_report for clause in clauses]
        self._bounds = np.cumsum([0, *map(len, by_report)])
        positions = np.arange(len(self.texts)) - np.repeat(self._bounds[:-1], np.diff(self._bounds))
        self.weights = (DECAY**positions).astype(np.float32)

    def by_report(self, scores: np.ndarray | sparse.csr_array) -> Iterator[np.ndarray]:
        """Yields each report's rows of `scores`, which is clauses by labels."""
        # Dense for a few reports at a time, which then stay in the processor's cache.
        for first in range(0, len(self._bounds) - 1, _DENSE_REPORTS):
            bounds = self._bounds[first : first + _DENSE_REPORTS + 1]
            rows = scores[bounds[0] : bounds[-1]]
            yield from np.split(rows if isinstance(rows, np.ndarray) else rows.toarray(), bounds[1:-1] - bounds[0])

    def usual(self, scores: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Returns each label's mean, over the reports, of its best clause's score."""
        return np.mean([of_report.max(axis=0) for of_report in self.by_report(scores)], axis=0)

    def summing(self) -> sparse.csr_array:
        """Returns reports by clauses, with each clause's weight."""
        return sparse.csr_array((self.weights, np.arange(len(self.texts)), self._bounds))


def annex_totals(values: np.ndarray, is_patient: np.ndarray) -> np.ndarray:
    """Returns, for each value, the sum over its row and its annex."""
    of_patient = (values * is_patient).sum(axis=1, keepdims=True)
    of_device = (values * ~is_patient).sum(axis=1, keepdims=True)
    return np.where(is_patient, of_patient, of_device)


def annex_softmax(logits: np.ndarray, is_patient: np.ndarray) -> np.ndarray:
    """Returns a softmax over each annex's labels by themselves."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / annex_totals(odds, is_patient).clip(1e-35)


class ClauseFeatures:
    """Turns the scores of clauses into a group of features."""

    def __init__(self, group: str, task: Task) -> None:
        self._group = group
        self._hierarchy = Hierarchy(task.labels, task.taxonomy)
        self.is_patient = np.array([label.startswith(PATIENT) for label in task.labels])

    def _share_of_best(self, scores: np.ndarray) -> np.ndarray:
        """Returns each score as a share of the highest in its row and its annex."""
        of_patient = (scores * self.is_patient).max(axis=1, keepdims=True)
        of_device = (scores * ~self.is_patient).max(axis=1, keepdims=True)
        return scores / np.where(self.is_patient, of_patient + 1e-3, of_device + 1e-3)

    def __call__(self, by_report: Iterator[np.ndarray], whole: np.ndarray, usual: np.ndarray) -> Features:
        """Takes each report's clauses by labels, the reports' scores as whole texts, and each label's usual score."""
        best = np.zeros_like(whole)
        unrivalled = np.zeros_like(whole)  # high only where no other code explains the clause better
        for report, scores in enumerate(by_report):
            best[report] = scores.max(axis=0)
            unrivalled[report] = (scores * self._share_of_best(scores) ** 2).max(axis=0)
        clause_share = self._share_of_best(best)
        whole_share = self._share_of_best(whole)
        share = clause_share * whole_share
        below = self._hierarchy.of_descendants(best)
        features = {
            "clause": best,
            "whole": whole,
            "usual": usual,
            "clause_share": clause_share,
            "whole_share": whole_share,
            "share": share,
            "unrivalled": unrivalled,
            "below": below,
            "beside": self._hierarchy.of_parents(below),
            "share_below": self._hierarchy.of_descendants(share),
        }
        return {f"{self._group}.{name}": values for name, values in features.items()}

    def chances(self, logits: np.ndarray) -> Features:
        """Returns each label's chance of being the one to file in its annex, and the highest chance below it."""
        chances = annex_softmax(logits, self.is_patient)
        below = self._hierarchy.of_descendants(chances)
        return {f"{self._group}.chance": chances, f"{self._group}.chance_below": below}
