"""Label sets for an aim, from a score for every label: balanced, for macro-F1, or with a guaranteed recall."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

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
RECALL = "recall"
BUCKET_RECALL = "bucket-recall"
MIN_PROBABILITY = 0.01  # for macro-F1. Less likely labels cost Jaccard, and gained nothing on validation
CONFIDENCE = 0.9  # with which a bucket's recall is guaranteed
_LIKELIEST_OF_ANNEX = 0.15


class Aim(NamedTuple):
    """What label sets are chosen for."""

    name: str
    recall: float = 0  # for the two aims that name one

    @classmethod
    def of(cls, text: str) -> "Aim":
        """Reads what follows `--for`."""
        if text in (BALANCED, MACRO_F1):
            return cls(text)
        found = re.fullmatch(rf"({RECALL}|{BUCKET_RECALL})=(0?\.\d+)", text)
        if not found or not 0 < float(found[2]) < 1:
            raise InputError(
                f"Label sets cannot be decided for {text!r}. Give {BALANCED}, {MACRO_F1}, or a recall between 0 and 1, "
                f"as in {RECALL}=0.9 or {BUCKET_RECALL}=0.8."
            )
        return cls(found[1], float(found[2]))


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
    """Returns the fewest held-out reports that can support a guarantee of this recall."""
    return math.ceil(recall / (1 - recall) - 1e-9)


def bucket_threshold(scores: np.ndarray, gold: np.ndarray, recall: float) -> float | None:
    """Returns the highest threshold at which the recall, pooled over these labels, is `recall` with `CONFIDENCE`.

    The bound is Clopper and Pearson's. A report's labels tend to be found or missed together, so they do not count
    as trials of their own: the number of trials is Kish's effective number of reports. None means too few of those.
    """
    sizes = gold.sum(axis=1)
    if not sizes.any():
        return None
    trials = sizes.sum() ** 2 / (sizes**2).sum()
    positives = np.sort(scores[gold])[::-1]
    hits = trials * np.arange(1, len(positives) + 1) / len(positives)
    # The chance of so many hits or more, if the true recall were no higher than the one asked for.
    enough = np.flatnonzero(betainc(hits, trials - hits + 1, recall) <= 1 - CONFIDENCE)
    return float(positives[enough[0]]) if len(enough) else None


def _is_telling(scores: np.ndarray, threshold: float) -> bool:
    """A threshold that gives reports over half of a bucket's labels says nothing about them."""
    return (scores >= threshold).mean() <= 0.5


def _supported_recall(scores: np.ndarray, gold: np.ndarray, refused: float) -> str:
    """Returns a clause on the highest recall below `refused` that these labels can be guaranteed, if there is one."""
    for recall in np.arange(math.ceil(refused * 20) - 1, 0, -1) / 20:
        threshold = bucket_threshold(scores, gold, recall)
        if threshold is not None and _is_telling(scores, threshold):
            return f". Validation supports a recall of {recall:g} there"
    return ""


def _fit_bucket(scores: np.ndarray, gold: np.ndarray, recall: float) -> tuple[float, str | None]:
    """Returns the threshold for one bucket's labels, which is infinite for none, and why it has no guarantee."""
    threshold = bucket_threshold(scores, gold, recall)
    if threshold is not None and _is_telling(scores, threshold):
        return threshold, None
    supported = _supported_recall(scores, gold, recall)
    if threshold is not None:
        return np.inf, f"for that recall, reports would need over half of its labels{supported}"
    has_label = gold.any(axis=1)
    if not has_label.any():
        return np.inf, "no validation report has one of its labels"
    estimate = recall_threshold(scores[has_label], gold[has_label], recall)
    cause = f"only {has_label.sum():,} validation report(s) have one of its labels{supported}"
    return (estimate if _is_telling(scores, estimate) else np.inf), cause


def _bucket_thresholds(
    scores: np.ndarray, gold: np.ndarray, recall: float, task: Task
) -> tuple[list[float], dict[str, str]]:
    """Returns each label's threshold, and why a bucket is refused."""
    thresholds = np.full(len(task.labels), np.inf)
    is_guaranteed = np.zeros(len(task.labels), dtype=bool)
    refused = {}
    for bucket, codes in task.buckets.items():
        if not codes:
            continue
        columns = np.isin(task.labels, codes)
        thresholds[columns], cause = _fit_bucket(scores[:, columns], gold[:, columns], recall)
        is_guaranteed[columns] = cause is None
        if cause:
            refused[bucket] = cause
    # A refused bucket is a hard one, so it is treated at least as generously as any other.
    lowest = thresholds[is_guaranteed].min(initial=recall_threshold(scores, gold, recall))
    return np.where(is_guaranteed, thresholds, np.minimum(thresholds, lowest)).tolist(), refused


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
    refused_buckets: dict[str, str] = field(default_factory=dict)  # why `bucket-recall` does not hold in each

    @classmethod
    def fit(
        cls, aim: str, outputs: Outputs, gold: np.ndarray, task: Task, *, is_calibrated: bool = False
    ) -> "LabelSetRule":
        """Fits the thresholds and the expected error, on held-out reports with a score for every label.

        With `is_calibrated`, the scores are probabilities that were fitted on these reports.
        """
        rule = cls(aim, [], None if is_calibrated else Fusion.fit([outputs], gold, task, n_knots=2))
        probabilities = rule._probabilities(outputs, task)
        name, recall = Aim.of(aim)
        if name == BALANCED:
            rule.thresholds = for_the_tail(scaled_by_doubt(probabilities), gold, np.array(task.label_counts)).tolist()
        elif name == MACRO_F1:
            rule.thresholds = expected_f1_thresholds(probabilities).tolist()
        else:
            # On the scores, since a guarantee needs an order that was not fitted on these reports.
            scores = _path_scores(outputs, Hierarchy(task.labels, task.taxonomy))
            if name == RECALL:
                rule.thresholds = [recall_threshold(scores, gold, recall)] * len(task.labels)
            else:
                rule.thresholds, rule.refused_buckets = _bucket_thresholds(scores, gold, recall, task)
        chosen = rule._chosen(outputs, probabilities, task)
        rule.error = Logistic.fit(_error_inputs(outputs, probabilities, chosen), jaccard_errors(chosen, gold), 1)
        return rule

    def for_batch(self, outputs: Outputs, task: Task) -> "LabelSetRule":
        """Returns the rule for these reports taken together. Only that for macro-F1 depends on them."""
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
        chosen = _path_scores(outputs, hierarchy) >= self.thresholds
        # With a threshold for each bucket, a rare label can pass where its ancestors do not.
        return hierarchy.closed(chosen) if Aim.of(self.aim).name == BUCKET_RECALL else chosen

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
