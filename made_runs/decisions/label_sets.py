"""Label sets for an aim, from a score for every label: balanced, for macro-F1, or with a promised recall."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from made_core.errors import InputError
from made_uq_metric.signals import expected_jaccard

from ..model import DECIMALS, Outputs
from ..predictions import Prediction, Signal
from ..signals import DISAGREEMENT, PLAUSIBLE, report_signal
from ..task import Task
from ..thresholds import for_the_tail
from .fusion import Fusion
from .hierarchy import Hierarchy
from .regression import Logistic, bounded_logit, error_features, jaccard_errors

BALANCED = "balanced"
MACRO_F1 = "macro-f1"
MIN_PROBABILITY = 0.01  # for macro-F1. Less likely labels cost Jaccard, and gained nothing on validation
_LIKELIEST_OF_ANNEX = 0.15


def recall_of(aim: str) -> float | None:
    """Returns the recall that an aim such as `recall=0.9` asks for, or None for another aim. Refuses what is none."""
    if aim in (BALANCED, MACRO_F1):
        return None
    found = re.fullmatch(r"recall=(0?\.\d+)", aim)
    if not found or not 0 < float(found[1]) < 1:
        raise InputError(
            f"Label sets cannot be decided for {aim!r}. Give {BALANCED}, {MACRO_F1}, or a recall between 0 and 1, as "
            "in recall=0.9."
        )
    return float(found[1])


def expected_f1_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Returns each label's threshold with the best expected F1 on these reports. It needs no gold labels.

    Choosing the k likeliest reports has an expected F1 of about 2 * (their sum) / (k + the sum over all). A report
    raises that exactly if its probability is over half of it, so half of the best F1 selects the best k.
    """
    sums = np.cumsum(-np.sort(-probabilities, axis=0), axis=0, dtype=float)
    sizes = np.arange(1, len(probabilities) + 1)[:, None]
    best_f1 = (2 * sums / (sizes + sums[-1])).max(axis=0)
    return np.maximum(best_f1 / 2, MIN_PROBABILITY)


def recall_threshold(scores: np.ndarray, gold: np.ndarray, recall: float) -> float:
    """Returns the highest threshold whose expected recall on a new report is `recall`, by conformal risk control.

    That is the highest at which the reports' recalls, with one more report of recall 0, have that mean (Angelopoulos
    and others, 2022). A report without labels has a recall of 1. With too few reports, only 0 qualifies.
    """
    sizes = gold.sum(axis=1)
    rows, columns = np.nonzero(gold)
    order = np.argsort(-scores[rows, columns])
    total_recall = (sizes == 0).sum() + np.cumsum(1 / sizes[rows[order]])
    enough = np.flatnonzero(total_recall >= recall * (len(gold) + 1) - 1e-9)
    return float(scores[rows, columns][order[enough[0]]]) if len(enough) else 0.0


def reports_for_recall(recall: float) -> int:
    """Returns the fewest held-out reports that can support a promise of this recall."""
    return math.ceil(recall / (1 - recall) - 1e-9)


def _path_scores(outputs: Outputs, hierarchy: Hierarchy) -> np.ndarray:
    """Raises each label's score to its descendants', so that every threshold gives closed sets, and nested ones."""
    scores = outputs.score_matrix().astype(float).round(DECIMALS)  # as a run stores them
    return np.maximum(scores, hierarchy.of_descendants(scores))


def scaled_by_doubt(probabilities: np.ndarray) -> np.ndarray:
    """A doubtful label pays sooner where the rest of the set is doubtful too, as there is less Jaccard to lose."""
    expected = expected_jaccard(probabilities, probabilities > 0.3)
    return probabilities * np.sqrt(0.7 / (expected + 0.1))[:, None].astype(np.float32)


def _likeliest_of_each_annex(probabilities: np.ndarray, task: Task) -> np.ndarray:
    """Nearly every report has a code of each annex, so the likeliest is worth giving unless it is quite unlikely."""
    chosen = np.zeros(probabilities.shape, dtype=bool)
    annexes = np.array([label[0] for label in task.labels])
    reports = np.arange(len(probabilities))
    for annex in np.unique(annexes):
        best = np.where(annexes == annex, probabilities, -1).argmax(axis=1)
        chosen[reports, best] = probabilities[reports, best] > _LIKELIEST_OF_ANNEX
    return chosen


def balanced_sets(
    probabilities: np.ndarray, thresholds: np.ndarray | float, task: Task, hierarchy: Hierarchy
) -> np.ndarray:
    """Returns the label sets of the aim `balanced`, as a mask. The thresholds are for `scaled_by_doubt`."""
    chosen = scaled_by_doubt(probabilities) >= thresholds
    return hierarchy.closed(chosen | _likeliest_of_each_annex(probabilities, task))


def _error_inputs(outputs: Outputs, probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """A model's own expected error is among them, since it can know more than its scores tell."""
    earlier_errors = np.array([row.uncertainty if outputs.dense is not None else None for row in outputs.rows], float)
    disagreements = np.array([report_signal(row, DISAGREEMENT) for row in outputs.rows], float)
    features = error_features(probabilities, chosen, bounded_logit(earlier_errors), disagreements)
    # In second place, where stored weights have it.
    return np.insert(features, 1, bounded_logit(expected_jaccard(probabilities, chosen, PLAUSIBLE)), axis=1)


@dataclass
class LabelSetRule:
    """The step that gives a report other labels, and the expected error of those. The scores stay."""

    aim: str
    thresholds: list[float]
    curve: Fusion | None  # makes probabilities of the scores, unless they are that already
    error: Logistic | None = None

    @classmethod
    def fit(
        cls, aim: str, outputs: Outputs, gold: np.ndarray, task: Task, *, is_calibrated: bool = False
    ) -> "LabelSetRule":
        """Fits the thresholds and the expected error.

        Args:
            aim: `balanced`, `macro-f1`, or a recall such as `recall=0.9`.
            outputs: For held-out reports, with a score for every label.
            gold: Reports by labels, true for their real labels.
            task: The labels, their training counts and the taxonomy.
            is_calibrated: The scores are probabilities that were fitted on these reports.
        """
        decision = cls(aim, [], None if is_calibrated else Fusion.fit([outputs], gold, task, n_knots=2))
        probabilities = decision._probabilities(outputs, task)
        if recall := recall_of(aim):
            # On the scores, since the promise needs an order that was not fitted on these reports.
            scores = _path_scores(outputs, Hierarchy(task.labels, task.taxonomy))
            decision.thresholds = [recall_threshold(scores, gold, recall)] * len(task.labels)
        elif aim == MACRO_F1:
            decision.thresholds = expected_f1_thresholds(probabilities).tolist()
        else:
            counts = np.array(task.label_counts)
            decision.thresholds = for_the_tail(scaled_by_doubt(probabilities), gold, counts).tolist()
        chosen = decision._chosen(outputs, probabilities, task)
        decision.error = Logistic.fit(_error_inputs(outputs, probabilities, chosen), jaccard_errors(chosen, gold), 1)
        return decision

    def for_batch(self, outputs: Outputs, task: Task) -> "LabelSetRule":
        """Returns the decision for these reports taken together. Only that for macro-F1 depends on them."""
        if self.aim != MACRO_F1:
            return self
        return replace(self, thresholds=expected_f1_thresholds(self._probabilities(outputs, task)).tolist())

    def _probabilities(self, outputs: Outputs, task: Task) -> np.ndarray:
        return self.curve([outputs], task) if self.curve else outputs.score_matrix()

    def _chosen(self, outputs: Outputs, probabilities: np.ndarray, task: Task) -> np.ndarray:
        hierarchy = Hierarchy(task.labels, task.taxonomy)
        if self.aim == BALANCED:
            return balanced_sets(probabilities, np.array(self.thresholds), task, hierarchy)
        if self.aim == MACRO_F1:
            return hierarchy.closed(probabilities >= self.thresholds)
        return _path_scores(outputs, hierarchy) >= self.thresholds

    def apply(self, outputs: Outputs, task: Task) -> Outputs:
        """Returns the outputs with the new sets, their expected errors, and a classifier's signals for them."""
        scores = outputs.score_matrix()
        if np.isnan(scores).any():
            raise InputError("This run's label sets need a score for every label, and the model gave only some.")
        probabilities = self._probabilities(outputs, task)
        chosen = self._chosen(outputs, probabilities, task)
        if self.error:
            errors = self.error(_error_inputs(outputs, probabilities, chosen))
        else:
            errors = 1 - expected_jaccard(probabilities, chosen)
        codes = np.array(task.labels)
        rows = []
        for row, mask, error in zip(outputs.rows, chosen, errors.tolist(), strict=True):
            # An earlier signal's values for labels were those of the earlier set.
            signals = {name: Signal(signal.report) for name, signal in (row.signals or {}).items()}
            rows.append(Prediction(row.idx, codes[mask].tolist(), uncertainty=error, signals=signals))
        return replace(outputs, rows=rows, dense=scores).with_classifier_signals(None)
