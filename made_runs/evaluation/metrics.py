"""The table of metrics. Each has a function of a `Sample`, and a row that says what it is called and where it shows.

The console, the tables, the pages, the leaderboard and the cards all read this table, and intervals come from calling
the function on resamples. So a new metric takes nothing more.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import partial
from math import inf, isnan

import numpy as np

from made_dataset.vocabulary import BUCKETS
from made_metric.accuracy import f1_of
from made_metric.inputs import mean_or_none, ratio_or_none
from made_uq_metric.uncertainty import TOP_K, WRONG_BELOW, auroc_of_ties, prr_of_ranks, spearman_of_ties

from .sample import Sample


class Shown(Flag):
    """Where a metric is shown. Every one is also in the result of `score`, in `made score` and in `made compare`."""

    IN_DETAILS = 0
    IN_SUMMARIES = auto()  # what a model prints when it is done, and the main tables of results
    IN_STANDINGS = auto()  # of the report page and the leaderboard
    IN_CARDS = auto()
    EVERYWHERE = IN_SUMMARIES | IN_STANDINGS | IN_CARDS


@dataclass(frozen=True)
class Metric:
    """One figure of a result.

    Attributes:
        key: Its name in a result, such as `macro_f1_tail`.
        title: Its name in a sentence or a row.
        function: Gives its value on a `Sample`, or None where it is undefined. That of a metric with buckets also
            takes the `suffix` of a bucket's key.
        meaning: What it measures, for the key of the pages.
        hint: A word or two under its heading on the pages.
        short_title: Its name above a column, where `title` is too long.
        lower_is_better: Its direction.
        earns_verdict: Whether a lead in it shows a better model. It is false where a model gains by blanking
            answers, inflating scores or omitting uncertainties. Such a metric is shown, but never starred.
        judges_uncertainty: Whether it is about the model's confidence, and not only about its labels.
        shown: Where it is shown.
        digits: Decimals to show.
        bounds: The values that it can take, at which its interval is cut.
        has_interval: Whether it is resampled.
        parent: The key of the metric of which it is one bucket.
    """

    key: str
    title: str
    function: Callable[..., float | None]
    meaning: str = ""
    hint: str = ""
    short_title: str = ""
    lower_is_better: bool = False
    earns_verdict: bool = False
    judges_uncertainty: bool = False
    shown: Shown = Shown.EVERYWHERE
    digits: int = 3
    bounds: tuple[float, float] = (0, 1)
    has_interval: bool = True
    parent: str | None = None

    @property
    def heading(self) -> str:
        """Its name above a column."""
        return self.short_title or self.title

    def format(self, value: float | None, sign: str = "") -> str:
        """Returns a value as text, and a dash for one that is undefined. With `sign="+"`, a gain has its sign."""
        return "-" if value is None else f"{value:{sign}z.{self.digits}f}"

    def of_bucket(self, bucket: str) -> "Metric":
        """Returns the same metric on the labels of one frequency bucket."""
        name = bucket.replace("_", " ")
        return replace(
            self,
            key=f"{self.key}_{bucket}",
            title=f"{self.title}, {name}",
            function=partial(self.function, suffix=f"_{bucket}"),
            short_title=name.capitalize(),
            shown=Shown.IN_DETAILS,
            parent=self.key,
        )


def macro_f1(sample: Sample, suffix: str = "") -> float | None:
    return mean_or_none(sample.label_f1[sample.whole.columns[suffix]])


def micro_f1(sample: Sample) -> float:
    counts = sample.label_counts
    return float(f1_of(counts.right.sum(), counts.predicted.sum() + counts.true.sum()))


def jaccard(sample: Sample) -> float:
    return float(sample.jaccard.mean())


def recall(sample: Sample, suffix: str = "") -> float | None:
    columns = sample.whole.columns[suffix]
    return ratio_or_none(sample.label_counts.right[columns].sum(), sample.label_counts.true[columns].sum())


def precision(sample: Sample, suffix: str = "") -> float | None:
    columns = sample.whole.columns[suffix]
    return ratio_or_none(sample.label_counts.right[columns].sum(), sample.label_counts.predicted[columns].sum())


def precision_at(sample: Sample, k: int) -> float | None:
    of_reports = sample.whole.precisions.get(f"precision_at_{k}")
    return None if of_reports is None else float(of_reports[sample.rows].mean())


def prr(sample: Sample) -> float | None:
    known = sample.has_uncertainty
    return prr_of_ranks(sample.report_ranks[known], sample.quality[known])


def prr_stable(sample: Sample) -> float | None:
    return sample.rejection_scores.get("prr_stable")


def aurc(sample: Sample) -> float | None:
    return sample.rejection_scores.get("aurc")


def augrc(sample: Sample) -> float | None:
    return sample.rejection_scores.get("augrc")


def auroc(sample: Sample) -> float | None:
    if not sample.has_uncertainty.any():
        return None
    ranks = sample.report_ranks
    return auroc_of_ties(np.bincount(ranks), np.bincount(ranks, sample.quality >= WRONG_BELOW))


def spearman(sample: Sample) -> float | None:
    sizes, right = sample.label_ties
    n_known = sample.whole.label_ranks.n_known
    return spearman_of_ties(sizes[:n_known], right[:n_known])


def label_auroc(sample: Sample) -> float | None:
    sizes, right = sample.label_ties
    return auroc_of_ties(sizes, right) if sizes[: sample.whole.label_ranks.n_known].any() else None


def ece_plus(sample: Sample, suffix: str = "") -> float | None:
    errors = sample.label_ece_plus[sample.whole.columns[suffix]]
    return mean_or_none(errors[~np.isnan(errors)])


def brier(sample: Sample) -> float | None:
    sums = sample.whole.score_sums
    n_pairs = len(sample.rows) * sample.whole.gold.n_labels
    return ratio_or_none(sample.weights @ sums.squared_errors[""], n_pairs) if sums else None


def relative_brier(sample: Sample, suffix: str = "") -> float | None:
    sums = sample.whole.score_sums
    if sums is None or suffix not in sums.squared_errors:
        return None
    n_true = sample.label_counts.true[sample.whole.columns[suffix]].sum()
    return ratio_or_none(sample.weights @ sums.squared_errors[suffix], n_true)


def ece(sample: Sample) -> float | None:
    sums = sample.whole.score_sums
    if sums is None or sums.binned is None:
        return None
    return ratio_or_none(sums.binned.binned_error(sample.weights), len(sample.rows) * sample.whole.gold.n_labels)


def calibration_error(sample: Sample, suffix: str = "") -> float | None:
    sums = sample.whole.score_sums
    if sums is None or sums.binned is None:
        return None
    n_true = sample.label_counts.true[sample.whole.columns[suffix]].sum()
    return ratio_or_none(sums.binned.binned_error(sample.weights, suffix), n_true)


def _with_buckets(metric: Metric) -> list[Metric]:
    return [metric, *map(metric.of_bucket, BUCKETS)]


def _ill_formed(key: str, title: str) -> Metric:
    """These shares are faults to be counted in the whole set, so they get no interval."""
    return _detail(key, title, lambda sample: sample.whole.ill_formed[key], lower_is_better=True, has_interval=False)


_NOT_IN_CARDS = Shown.IN_SUMMARIES | Shown.IN_STANDINGS
_detail = partial(Metric, shown=Shown.IN_DETAILS)
_accuracy_detail = partial(_detail, earns_verdict=True)
_uncertainty = partial(Metric, judges_uncertainty=True)
_error = partial(_uncertainty, lower_is_better=True, shown=Shown.IN_DETAILS)

_MACRO_F1 = Metric(
    "macro_f1",
    "Macro-F1",
    macro_f1,
    "Each label's F1, the balance of finding it and not overusing it, averaged so that a rare label counts as much as "
    "a common one. From 0 to 1. It grows with the number of reports.",
    hint="all labels",
    earns_verdict=True,
)


def _macro_f1_of(bucket: str, hint: str, frequency: str) -> Metric:
    one_in = {name: f"1 in {reports:,}" for name, reports in BUCKETS.items() if reports}
    meaning = f"Macro-F1 of the labels on {frequency.format(**one_in)}."
    return replace(_MACRO_F1.of_bucket(bucket), meaning=meaning, hint=hint, shown=_NOT_IN_CARDS)


_ROWS = (
    _MACRO_F1,
    _macro_f1_of("head", "common", "at least {head} training reports"),
    _macro_f1_of("medium", "uncommon", "fewer than {head} training reports, down to {medium}"),
    _macro_f1_of("tail", "rare", "fewer than {medium} training reports, down to {tail}"),
    _macro_f1_of("extreme_tail", "rarest", "fewer than {tail} training reports"),
    Metric(
        "jaccard",
        "Jaccard",
        jaccard,
        "The overlap of a report's predicted and true labels, averaged over reports. 1 is exactly the right labels.",
        hint="per report",
        earns_verdict=True,
    ),
    _uncertainty(
        "prr",
        "PRR",
        prr,
        "Prediction rejection ratio: what is gained by setting aside the reports that the model is least sure of. "
        "0 is chance and 1 is perfect. A model raises it by spoiling the answers that it doubts.",
        hint="per report",
        bounds=(-inf, inf),
    ),
    _uncertainty(
        "prr_stable",
        "PRR, stable",
        prr_stable,
        "PRR that counts reports without an uncertainty too, and does not depend on their order.",
        hint="all reports",
        bounds=(-inf, 1),
    ),
    _error(
        "aurc",
        "AURC",
        aurc,
        "The area under the risk-coverage curve: the error, 1 minus Jaccard, of the reports that the model is surest "
        "of, averaged over every share that could be kept. It takes right answers and a true sense of which they are. "
        "Making an answer worse cannot lower it.",
        hint="error if sure",
        earns_verdict=True,
        shown=_NOT_IN_CARDS,
    ),
    _error("augrc", "AUGRC", augrc, hint="reports", earns_verdict=True),
    _error(
        "spearman",
        "Spearman rho",
        spearman,
        "Spearman's correlation of a predicted label's uncertainty with its being right. Negative means that the "
        "doubtful labels are the wrong ones; 0 is chance. Leaving out or rounding uncertainties can improve it.",
        hint="per label",
        short_title="\N{GREEK SMALL LETTER RHO}",
        shown=Shown.EVERYWHERE,
        bounds=(-1, 1),
    ),
    *_with_buckets(
        _error(
            "ece_plus",
            "ECE+",
            ece_plus,
            "The expected calibration error on positives: how far the confidence in true labels falls short of 1, "
            "averaged over labels. Inflated confidence flatters it.",
            hint="true labels",
            shown=Shown.EVERYWHERE,
        )
    ),
    *_with_buckets(_detail("recall", "Recall", recall)),
    *_with_buckets(_detail("precision", "Precision", precision)),
    *_with_buckets(_error("calibration_error", "Calibration error", calibration_error, bounds=(0, inf))),
    *_with_buckets(_error("relative_brier", "Relative Brier", relative_brier, earns_verdict=True, bounds=(0, inf))),
    _error(
        "brier",
        "Brier score",
        brier,
        "The mean squared error of the confidence in every label, true or not. Inflated confidence makes it worse.",
        hint="all labels",
        short_title="Brier",
        earns_verdict=True,
        shown=Shown.IN_STANDINGS,
        digits=5,  # a mean over all pairs of report and label is small
    ),
    _error("ece", "ECE, all pairs", ece, short_title="ECE", digits=5),
    _detail("auroc", "AUROC, wrong reports", auroc, hint="reports", short_title="AUROC, reports"),
    _detail("label_auroc", "AUROC, wrong labels", label_auroc, short_title="AUROC, labels"),
    Metric("micro_f1", "Micro-F1", micro_f1, earns_verdict=True, shown=Shown.IN_CARDS),
    *(
        _accuracy_detail(f"precision_at_{k}", f"Precision at {k}", partial(precision_at, k=k), short_title=f"P@{k}")
        for k in TOP_K
    ),
    *(
        _accuracy_detail(f"macro_f1_{part}", f"Macro-F1, {name}", partial(macro_f1, suffix=f"_{part}"))
        for part, name in (
            *((f"level_{level}", f"level {level}") for level in (1, 2, 3)),
            *((f"annex_{annex.lower()}", f"Annex {annex}") for annex in "AE"),
        )
    ),
    _ill_formed("share_breaking_hierarchy", "Share that breaks the hierarchy"),
    _ill_formed("share_outside_vocabulary", "Share outside the vocabulary"),
    _ill_formed("share_not_a_code", "Share that is no code"),
)
METRICS = {metric.key: metric for metric in _ROWS}  # in the order in which they are shown


def shown_in(place: Shown) -> list[Metric]:
    """Returns the metrics that are shown in one place."""
    return [metric for metric in METRICS.values() if place in metric.shown]


def metrics_for(buckets: Iterable[str]) -> list[Metric]:
    """Returns every metric, with its parts for any buckets beside the paper's four."""
    with_buckets = dict.fromkeys(metric.parent for metric in METRICS.values() if metric.parent)
    others = [METRICS[key].of_bucket(bucket) for bucket in buckets if bucket not in BUCKETS for key in with_buckets]
    return [*METRICS.values(), *others]


def metric_of(key: str) -> Metric:
    """Returns a metric's row. A bucket that is not one of the paper's four gets the row of its whole metric."""
    if key in METRICS:
        return METRICS[key]
    wholes = [metric for metric in METRICS.values() if key.startswith(f"{metric.key}_")]
    return max(wholes, key=lambda metric: len(metric.key), default=_detail(key, key, lambda _: None))


def values_of(sample: Sample, metrics: Iterable[Metric]) -> dict[str, float]:
    """Returns the value of each metric that is defined on a sample, by its key."""
    values = {metric.key: metric.function(sample) for metric in metrics}
    return {key: float(value) for key, value in values.items() if value is not None and not isnan(value)}
