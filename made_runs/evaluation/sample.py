"""What a metric's function is given: a model's answers to a sample of the reports.

A sample is the whole test set, a group within it, or one of a bootstrap's resamples. So one function gives a metric's
score, its score in each group, and its interval. To keep a thousand resamples quick, what each report contributes is
worked out once, and a sample only adds it up. Nothing is computed before some metric asks for it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from made_metric.accuracy import f1_of, f1_terms, ill_formed_shares, label_groups
from made_metric.inputs import bucket_columns, ratio_or_none
from made_uq_metric.reliability import Reliability, reliability
from made_uq_metric.uncertainty import (
    curve_of_ties,
    curve_scores,
    entry_is_correct,
    flattery,
    positive_scores,
    report_precisions,
)

from .pairing import Paired


@dataclass
class ScoreSums:
    """What the metrics of calibration need of a model's scores. A leaderboard stores no more than this.

    The dicts are by the suffix of a bucket's metrics, such as "_tail", with "" for all labels.
    """

    has_scores: np.ndarray  # for each report
    positive_scores: sparse.csr_array  # reports by labels: the scores of the true labels
    positives: sparse.csr_array  # those true labels, in the reports that have scores
    squared_errors: dict[str, np.ndarray]  # for each report
    totals: dict[str, float]  # of the scores
    binned: Reliability | None = None

    @classmethod
    def of(cls, paired: Paired) -> "ScoreSums | None":
        """Returns None for a model that gives no scores."""
        if not paired.scores.given.any():
            return None
        binned = reliability(paired.scores, *paired.sets, paired.gold.buckets)
        totals = {bucket: binned.score_total(bucket) for bucket in binned.excess}
        of_positives, positives = positive_scores(paired.scores, paired.sets[1])
        return cls(paired.scores.given, of_positives, positives, binned.squared_errors, totals, binned)

    @cached_property
    def by_label(self) -> sparse.csc_array:
        """`positives` above `positive_scores`, as labels by reports."""
        return sparse.hstack([self.positives, self.positive_scores], format="csr").T


class Ranks(NamedTuple):
    """Some values, as their places among the distinct ones, lowest first. NaN comes last."""

    places: np.ndarray
    n_known: int  # distinct values other than NaN

    @classmethod
    def of(cls, values: np.ndarray) -> "Ranks":
        distinct, places = np.unique(values, return_inverse=True)
        return cls(places.astype(np.min_scalar_type(len(distinct))), int(np.count_nonzero(~np.isnan(distinct))))


class Contributions:
    """What each of a model's answers contributes to the metrics.

    A `signal` is judged in place of that of `paired`.
    """

    def __init__(self, paired: Paired, signal: str | None = None) -> None:
        self.paired = paired
        self.predicted, self.gold = paired.sets
        self.label_uncertainty, self.uncertainty = paired.uncertainty_of(signal) if signal else paired.uncertainty

    def sample(self, rows: np.ndarray | None = None) -> "Sample":
        """Returns the reports at these positions, which may repeat, or else all of them."""
        return Sample(self, np.arange(self.gold.n_reports) if rows is None else rows)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The labels of each bucket, level and annex, by the suffix of its metrics' keys. "" has all labels."""
        return label_groups(self.gold, self.paired.gold.buckets)

    @cached_property
    def f1_terms(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Reports by labels: the hits, and the predicted plus the true labels."""
        hits, sizes = f1_terms(self.predicted, self.gold)
        return hits.astype(float), sizes.astype(float)

    @cached_property
    def by_label(self) -> sparse.csc_array:
        """`f1_terms` above the true labels, as labels by reports. SciPy would transpose them for each resample."""
        return sparse.hstack([*self.f1_terms, self.gold.within], format="csr").T

    @cached_property
    def report_ranks(self) -> Ranks:
        return Ranks.of(self.uncertainty)

    @cached_property
    def oracle_ranks(self) -> Ranks:
        return Ranks.of(-self.paired.quality)

    @cached_property
    def label_ranks(self) -> Ranks:
        return Ranks.of(self.label_uncertainty)

    @cached_property
    def label_is_right(self) -> np.ndarray:
        return entry_is_correct(self.predicted, self.gold)

    @cached_property
    def score_sums(self) -> ScoreSums | None:
        return ScoreSums.of(self.paired)

    @cached_property
    def precisions(self) -> dict[str, np.ndarray]:
        """Each report's precision at each k, by the metric's key. It is empty for a model without scores."""
        scores = self.paired.scores
        return report_precisions(scores, self.predicted, self.gold) if scores.given.any() else {}

    @cached_property
    def ill_formed(self) -> dict[str, float | None]:
        return ill_formed_shares(self.predicted, self.paired.gold.paths)

    @property
    def n_with_uncertainty(self) -> tuple[int, int]:
        """How many reports have an uncertainty, and how many predicted labels."""
        return int((~np.isnan(self.uncertainty)).sum()), int((~np.isnan(self.label_uncertainty)).sum())

    @cached_property
    def coverage(self) -> dict[str, float | None]:
        """How many reports and labels the paper's metrics rest on, and each bucket's sum of scores by true label."""
        sums = self.score_sums
        n_reports, n_labels = self.n_with_uncertainty
        found: dict[str, float | None] = {
            "n_labels": self.gold.n_labels,
            "prr_n_samples": n_reports,
            "spearman_n_pairs": n_labels,
            "ece_plus_n_labels": int(np.count_nonzero(sums.positives.sum(axis=0))) if sums else 0,
            "ece_plus_n_samples": int(sums.has_scores.sum()) if sums else 0,
        }
        true = self.gold.within.sum(axis=0)
        for bucket, columns in bucket_columns(self.paired.gold.buckets, self.gold).items():
            total = sums.totals.get(bucket) if sums else None
            found[f"score_mass{bucket}"] = None if total is None else ratio_or_none(total, true[columns].sum())
        return found

    def warnings(self) -> list[str]:
        """Says where one of the paper's metrics gains from what the answers leave out or inflate."""
        return flattery(self.coverage, self.gold.n_reports, len(self.predicted.rows))


class LabelCounts(NamedTuple):
    """For each label, on how many of a sample's reports it is right, predicted and true."""

    right: np.ndarray
    predicted: np.ndarray
    true: np.ndarray


class Sample:
    """A model's answers to some reports, in which a report may be drawn several times.

    `jaccard`, `uncertainty`, `predicted`, `true` and `scores` have an entry or a row for each draw. They are all that
    most new metrics need.

    Attributes:
        whole: What each report of the whole set contributes.
        rows: The positions of the drawn reports in the whole set.
    """

    def __init__(self, whole: Contributions, rows: np.ndarray) -> None:
        self.whole = whole
        self.rows = rows

    @cached_property
    def jaccard(self) -> np.ndarray:
        """Each report's Jaccard."""
        return self.whole.paired.jaccard[self.rows]

    @cached_property
    def quality(self) -> np.ndarray:
        """Each report's Jaccard within the vocabulary, by which uncertainty is judged."""
        return self.whole.paired.quality[self.rows]

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """Each report's uncertainty, or NaN."""
        return self.whole.uncertainty[self.rows]

    @cached_property
    def predicted(self) -> sparse.csr_array:
        """Reports by labels, with 1 for a predicted label."""
        return self.whole.predicted.within[self.rows]

    @cached_property
    def true(self) -> sparse.csr_array:
        """Reports by labels, with 1 for a true label."""
        return self.whole.gold.within[self.rows]

    @cached_property
    def scores(self) -> np.ndarray:
        """Reports by labels, with NaN where the model gave no score. On a leaderboard, all are NaN."""
        return self.whole.paired.scores.matrix[self.rows]

    @cached_property
    def weights(self) -> np.ndarray:
        """How often each report of the whole set was drawn."""
        return np.bincount(self.rows, minlength=self.whole.gold.n_reports).astype(float)

    @cached_property
    def label_counts(self) -> LabelCounts:
        hits, sizes, true = (self.whole.by_label @ self.weights).reshape(3, -1)
        return LabelCounts(hits, sizes - true, true)

    @cached_property
    def label_f1(self) -> np.ndarray:
        counts = self.label_counts
        return f1_of(counts.right, counts.predicted + counts.true)

    @cached_property
    def label_ece_plus(self) -> np.ndarray:
        """For each label, one minus its mean score where it is true, or NaN if it never is."""
        sums = self.whole.score_sums
        if sums is None:
            return np.full(self.whole.gold.n_labels, np.nan)
        positives, totals = (sums.by_label @ self.weights).reshape(2, -1)
        return np.where(positives > 0, 1 - totals / np.maximum(positives, 1), np.nan)

    @cached_property
    def report_ranks(self) -> np.ndarray:
        """Each report's place in the order of uncertainty, which tied reports share."""
        return self.whole.report_ranks.places[self.rows]

    @cached_property
    def has_uncertainty(self) -> np.ndarray:
        return self.report_ranks < self.whole.report_ranks.n_known

    @cached_property
    def rejection_scores(self) -> dict[str, float | None]:
        """The stable PRR, AURC and AUGRC, which follow from one curve. It is empty without any uncertainty."""
        if not self.has_uncertainty.any():
            return {}
        orders = (self.report_ranks, self.whole.oracle_ranks.places[self.rows])
        curve, oracle = (curve_of_ties(np.bincount(order), np.bincount(order, self.quality)) for order in orders)
        return curve_scores(curve, oracle)

    @cached_property
    def label_ties(self) -> tuple[np.ndarray, np.ndarray]:
        """For each distinct uncertainty, lowest first: how many predicted labels have it, and how many are right."""
        places = self.whole.label_ranks.places
        weights = self.weights[self.whole.predicted.rows]
        return np.bincount(places, weights), np.bincount(places, weights * self.whole.label_is_right)
