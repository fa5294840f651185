"""What each column of the two pages means, for a reader who has not seen the docs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from made_dataset.building.vocabulary import BUCKETS

from ..paper import COLUMNS

ACCURACY = "Accuracy: are the labels right?"
UNCERTAINTY = "Uncertainty: does it know when it is wrong?"


@dataclass(frozen=True)
class Metric:
    """A column of scores."""

    key: str  # as in flat scores
    group: str
    hint: str  # under its heading
    meaning: str  # in the key
    lower_is_better: bool = False

    @property
    def name(self) -> str:
        """Its heading."""
        return COLUMNS[self.key]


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
        "prr",
        UNCERTAINTY,
        "per report",
        "Prediction rejection ratio: what is gained by setting aside the reports that the model is least sure of. "
        "0 is chance and 1 is perfect. A weak model can have a high PRR, so read it beside Jaccard.",
    ),
    Metric(
        "prr_stable",
        UNCERTAINTY,
        "all reports",
        "PRR that counts reports without an uncertainty too, and does not depend on their order.",
    ),
    Metric(
        "spearman",
        UNCERTAINTY,
        "per label",
        "Spearman's correlation of a predicted label's uncertainty with its being right. Negative means that the "
        "doubtful labels are the wrong ones; 0 is chance.",
        lower_is_better=True,
    ),
    Metric(
        "ece_plus",
        UNCERTAINTY,
        "true labels",
        "How far the confidence in true labels falls short of 1, averaged over labels. Inflated confidence "
        "flatters it.",
        lower_is_better=True,
    ),
    Metric(
        "brier",
        UNCERTAINTY,
        "all labels",
        "The mean squared error of the confidence in every label, true or not. Inflated confidence makes it worse.",
        lower_is_better=True,
    ),
)
METRICS = {metric.key: metric for metric in _METRICS}


def in_page_words(warning: str) -> str:
    """Puts the headings of the columns in place of the keys that a scorer's warning names."""
    return re.sub(r"\b(prr_stable|brier)\b", lambda key: f"“{COLUMNS[key[0]]}”", warning)


def metrics_among(keys: Iterable[str]) -> list[Metric]:
    """Returns the metrics that have one of these keys, in the order of the columns."""
    wanted = set(keys)
    return [metric for metric in _METRICS if metric.key in wanted]
