"""What each column of the two pages means, for a reader who has not seen the docs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from made_dataset.vocabulary import BUCKETS
from made_runs.evaluation.metrics import metric_of

ACCURACY = "Accuracy: are the labels right?"
UNCERTAINTY = "Uncertainty: does it know when it is wrong?"
UNSTARRED = "Never starred: a worse model can gain"


@dataclass(frozen=True)
class Metric:
    """A column of scores."""

    key: str  # as in flat scores
    group: str
    hint: str  # under its heading
    meaning: str  # in the key

    @property
    def name(self) -> str:
        """Its heading."""
        return metric_of(self.key).heading

    @property
    def lower_is_better(self) -> bool:
        return metric_of(self.key).lower_is_better

    @property
    def earns_verdict(self) -> bool:
        """Whether a lead in it can get a mark."""
        return metric_of(self.key).earns_verdict


def _one_in(bucket: str) -> str:
    return f"1 in {BUCKETS[bucket]:,}"


_METRICS = (
    Metric(
        "macro_f1",
        ACCURACY,
        "all labels",
        "Each label's F1, the balance of finding it and not overusing it, averaged so that a rare label counts as much "
        "as a common one. From 0 to 1. It grows with the number of reports.",
    ),
    Metric(
        "macro_f1_head",
        ACCURACY,
        "common",
        f"Macro-F1 of the labels on at least {_one_in('head')} training reports.",
    ),
    Metric(
        "macro_f1_medium",
        ACCURACY,
        "uncommon",
        f"Macro-F1 of the labels on fewer than {_one_in('head')} training reports, down to {_one_in('medium')}.",
    ),
    Metric(
        "macro_f1_tail",
        ACCURACY,
        "rare",
        f"Macro-F1 of the labels on fewer than {_one_in('medium')} training reports, down to {_one_in('tail')}.",
    ),
    Metric(
        "macro_f1_extreme_tail",
        ACCURACY,
        "rarest",
        f"Macro-F1 of the labels on fewer than {_one_in('tail')} training reports.",
    ),
    Metric(
        "jaccard",
        ACCURACY,
        "per report",
        "The overlap of a report's predicted and true labels, averaged over reports. 1 is exactly the right labels.",
    ),
    Metric(
        "aurc",
        UNCERTAINTY,
        "error if sure",
        "The area under the risk-coverage curve: the error, 1 minus Jaccard, of the reports that the model is surest "
        "of, averaged over every share that could be kept. It takes right answers and a true sense of which they are. "
        "Making an answer worse cannot lower it.",
    ),
    Metric(
        "brier",
        UNCERTAINTY,
        "all labels",
        "The mean squared error of the confidence in every label, true or not. Inflated confidence makes it worse.",
    ),
    Metric(
        "prr",
        UNSTARRED,
        "per report",
        "Prediction rejection ratio: what is gained by setting aside the reports that the model is least sure of. "
        "0 is chance and 1 is perfect. A model raises it by spoiling the answers that it doubts.",
    ),
    Metric(
        "prr_stable",
        UNSTARRED,
        "all reports",
        "PRR that counts reports without an uncertainty too, and does not depend on their order.",
    ),
    Metric(
        "spearman",
        UNSTARRED,
        "per label",
        "Spearman's correlation of a predicted label's uncertainty with its being right. Negative means that the "
        "doubtful labels are the wrong ones; 0 is chance. Leaving out or rounding uncertainties can improve it.",
    ),
    Metric(
        "ece_plus",
        UNSTARRED,
        "true labels",
        "The expected calibration error on positives: how far the confidence in true labels falls short of 1, "
        "averaged over labels. Inflated confidence flatters it.",
    ),
)
METRICS = {metric.key: metric for metric in _METRICS}


def in_page_words(warning: str) -> str:
    """Puts the headings of the columns in place of the keys that a scorer's warning names."""
    return re.sub(r"\b(prr_stable|brier)\b", lambda key: f"“{METRICS[key[0]].name}”", warning)


def metrics_among(keys: Iterable[str]) -> list[Metric]:
    """Returns the metrics that have one of these keys, in the order of the columns."""
    wanted = set(keys)
    return [metric for metric in _METRICS if metric.key in wanted]
