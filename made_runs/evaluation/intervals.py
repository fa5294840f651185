"""95% intervals for the score to expect on a test set of this size: the estimate, plus and minus about two deviations.

Near-copies are right or wrong together, so a resample draws whole clusters of them.

Percentiles of resamples would miss, because rare labels vanish from resamples and macro-F1 drops in all of them. For
the same reason resamples understate how much a rare label's F1 varies. So the deviation of a macro-F1, and
of ECE+, is the larger of the bootstrap's and the jackknife's, which errs high.
"""

from collections.abc import Iterator, Mapping, Sequence, Sized
from functools import cached_property

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_core.progress import progress
from made_metric.accuracy import bucket_groups, f1_of, f1_terms, label_groups, recall_and_precision, report_jaccard
from made_metric.inputs import mean_or_none
from made_uq_metric.reliability import reliability
from made_uq_metric.uncertainty import (
    WRONG_BELOW,
    curve_of_ties,
    curve_scores,
    entry_is_correct,
    positive_scores,
    prr,
    report_precisions,
)

from .clusters import Clusters
from .metrics import metric_of
from .pairing import Paired

Z = 1.96
MIN_CLUSTERS = 10
MIN_RESAMPLES = 20
MAX_RESAMPLES = 100_000

Values = dict[str, float | None]


def _spearman_of_counts(sizes: np.ndarray, right: np.ndarray) -> float | None:
    total = sizes.sum()
    centred_ranks = np.cumsum(sizes) - (sizes + total) / 2
    n_right = right.sum()
    spread = (sizes @ centred_ranks**2) * n_right * (total - n_right) / max(total, 1)
    return float(right @ centred_ranks / np.sqrt(spread)) if spread > 0 else None


def _auroc_of_counts(sizes: np.ndarray, right: np.ndarray) -> float | None:
    wrong = sizes - right
    pairs = wrong.sum() * right.sum()
    return float(wrong @ (np.cumsum(right) - right / 2) / pairs) if pairs else None


def _values_at(matrix: sparse.csr_array, entries: sparse.coo_array) -> np.ndarray:
    return matrix[entries.row, entries.col] if entries.nnz else np.zeros(0)


class Resampler:
    """One model's metrics on any multiset of its reports, from sums that are computed once."""

    def __init__(self, paired: Paired) -> None:
        predicted, gold = paired.sets
        buckets = paired.gold.buckets
        self.n = gold.n_reports

        hits, sizes = f1_terms(predicted, gold)
        self.hits = hits.astype(float)
        self.sizes = sizes.astype(float)
        self.groups = {name: np.array(columns) for name, columns in label_groups(gold, buckets).items() if columns}
        # Transposed once, which SciPy would otherwise do for each resample.
        self._counts = sparse.hstack([self.hits, self.sizes, gold.within], format="csr").T
        self.buckets = {ending: np.array(columns, int) for ending, columns in bucket_groups(gold, buckets).items()}
        self.jaccard = report_jaccard(predicted, gold)
        self.quality = paired.quality

        of_entry, self.of_report = paired.uncertainty
        self.report_ranks = np.unique(self.of_report, return_inverse=True)[1]
        self.oracle_ranks = np.unique(-self.quality, return_inverse=True)[1]
        self.entry_rows = predicted.rows
        self.correct = entry_is_correct(predicted, gold)
        # NaN, for a label without an uncertainty, gets the last rank.
        distinct, self.entry_ranks = np.unique(of_entry, return_inverse=True)
        self.is_known_rank = ~np.isnan(distinct)

        has_scores = paired.scores.given.any()
        self.precisions = report_precisions(paired.scores, predicted, gold) if has_scores else {}
        self.reliability = reliability(paired.scores, predicted, gold, self.buckets) if has_scores else None
        self.positive_scores, self.positives = positive_scores(paired.scores, gold)

    @cached_property
    def _of_positives(self) -> sparse.csc_array:
        return sparse.hstack([self.positives, self.positive_scores], format="csr").T

    def _report_ranking(self, rows: np.ndarray) -> Values:
        uncertainty = self.of_report[rows]
        if np.isnan(uncertainty).all():
            return dict.fromkeys(("prr", "prr_stable", "aurc", "augrc", "auroc"))
        quality = self.quality[rows]
        ranks = self.report_ranks[rows]
        curve, oracle = (
            curve_of_ties(np.bincount(order), np.bincount(order, quality)) for order in (ranks, self.oracle_ranks[rows])
        )
        return {
            "prr": prr(uncertainty, quality),
            **curve_scores(curve, oracle),
            "auroc": _auroc_of_counts(np.bincount(ranks), np.bincount(ranks, quality >= WRONG_BELOW)),
        }

    def _label_ranking(self, weights: np.ndarray) -> Values:
        entry_weights = weights[self.entry_rows]
        # For each distinct uncertainty, in ascending order: how many predicted labels have it, and how many are right.
        sizes = np.bincount(self.entry_ranks, entry_weights)
        right = np.bincount(self.entry_ranks, entry_weights * self.correct)
        known = slice(np.count_nonzero(self.is_known_rank))
        return {
            "spearman": _spearman_of_counts(sizes[known], right[known]),
            "label_auroc": _auroc_of_counts(sizes, right) if sizes[known].any() else None,
        }

    def _calibration(self, weights: np.ndarray) -> Values:
        sums = self.reliability
        if sums is None:
            return {}
        pairs = weights.sum() * self.hits.shape[1]
        positives, totals = (self._of_positives @ weights).reshape(2, -1)
        errors = 1 - totals / np.maximum(positives, 1)
        present = {ending: errors[columns][positives[columns] > 0] for ending, columns in self.buckets.items()}
        return {
            **{f"ece_plus{ending}": mean_or_none(values) for ending, values in present.items()},
            "brier": float(weights @ sums.squared_error / pairs),
            "ece": float(np.abs(weights @ sums.scores - weights @ sums.positives).sum() / pairs),
            **{name: value for name, value in sums.per_true_label(weights).items() if "score_mass" not in name},
        }

    def __call__(self, rows: np.ndarray) -> Values:
        """Returns the metrics of the reports at these positions, which may repeat."""
        weights = np.bincount(rows, minlength=self.n).astype(float)
        hits, sizes, true = (self._counts @ weights).reshape(3, -1)
        f1 = f1_of(hits, sizes)
        return {
            **{name: float(f1[columns].mean()) for name, columns in self.groups.items()},
            "micro_f1": float(f1_of(hits.sum(), sizes.sum())),
            "jaccard": float(weights @ self.jaccard / len(rows)),
            **recall_and_precision(hits, sizes - true, true, self.buckets),
            **self._report_ranking(rows),
            **self._label_ranking(weights),
            **{name: float(weights @ values / len(rows)) for name, values in self.precisions.items()},
            **self._calibration(weights),
        }

    def jackknife(self, clusters: Clusters | None = None) -> dict[str, np.ndarray]:
        """For each macro-F1, how it changes when each cluster in turn is left out, or else each report."""
        clusters = clusters or Clusters.of_singles(self.n)
        own = clusters.row_sums(self.sizes).tocoo()
        own_hits = _values_at(clusters.row_sums(self.hits), own)
        hits = self.hits.sum(axis=0)[own.col]
        sizes = self.sizes.sum(axis=0)[own.col]
        moved = f1_of(hits - own_hits, sizes - own.data) - f1_of(hits, sizes)
        changes = sparse.csc_array((moved, (own.row, own.col)), own.shape)
        return {name: changes[:, columns].sum(axis=1) / len(columns) for name, columns in self.groups.items()}

    def ece_plus_jackknife(self, clusters: Clusters) -> dict[str, np.ndarray]:
        """For each ECE+, how it changes when each cluster in turn is left out, and with it the labels only it has."""
        positives = self.positives.sum(axis=0)
        totals = self.positive_scores.sum(axis=0)
        means = totals / np.maximum(positives, 1)
        own = clusters.row_sums(self.positives).tocoo()
        left = positives[own.col] - own.data
        totals_left = totals[own.col] - _values_at(clusters.row_sums(self.positive_scores), own)
        moved = np.where(left > 0, totals_left / np.maximum(left, 1), 0) - means[own.col]
        changes, lost = (sparse.csc_array((values, (own.row, own.col)), own.shape) for values in (moved, left == 0))
        found = {}
        for ending, columns in self.buckets.items():
            if n_labels := np.count_nonzero(positives[columns]):
                total = means[columns].sum()
                labels_left = n_labels - lost[:, columns].sum(axis=1)
                means_left = (total + changes[:, columns].sum(axis=1)) / np.maximum(labels_left, 1)
                found[f"ece_plus{ending}"] = np.where(labels_left > 0, total / n_labels - means_left, 0)
        return found


def require_resamples(count: int, seed: int = 0) -> None:
    if not MIN_RESAMPLES <= count <= MAX_RESAMPLES or seed < 0:
        raise InputError(
            f"Intervals need at least {MIN_RESAMPLES} resamples and at most {MAX_RESAMPLES:,} (--bootstrap 1000 is "
            "usual), and a seed of 0 or more."
        )


def _resamples(clusters: Clusters, count: int, seed: int) -> Iterator[np.ndarray]:
    require_resamples(count, seed)
    rng = np.random.default_rng(seed)
    for _ in progress(range(count), "Resampling", unit="resample"):
        yield clusters.members(rng.integers(len(clusters), size=len(clusters)))


def _is_all_or_none(metric: str, estimate: float) -> bool:
    """A recall or a precision of 0 or 1 is the same in every resample, however few labels it rests on."""
    return (metric_of(metric).parent or metric) in ("recall", "precision") and estimate in (0, 1)


class ResampledRun:
    """A run's metrics on each resample. Runs with the same reports, count and seed get the same resamples.

    So one pass for each run gives the paired interval of any two.
    """

    def __init__(self, paired: Paired, count: int, seed: int) -> None:
        resampler = Resampler(paired)
        estimates = resampler(np.arange(resampler.n))
        resamples = [resampler(rows) for rows in _resamples(paired.clusters, count, seed)]
        self.clusters = paired.clusters
        self.groups = resampler.groups
        self.estimates = {name: value for name, value in estimates.items() if value is not None}
        self.values = {name: np.array([row.get(name) for row in resamples], dtype=float) for name in self.estimates}
        self.jackknife = resampler.jackknife(paired.clusters) | resampler.ece_plus_jackknife(paired.clusters)

    def intervals(self) -> dict[str, list[float]]:
        """Returns each metric's 95% interval."""
        return {
            name: interval_around(name, estimate, half, self.groups)
            for name, estimate in self.estimates.items()
            if (half := margin_of([self], [1], name)) is not None and not _is_all_or_none(name, estimate)
        }


def margin_of(runs: Sequence[ResampledRun], signs: Sequence[int], metric: str) -> float | None:
    """Returns half the interval of a metric, summed over runs with these signs.

    It is None if most resamples lack the metric, or if so few reports differ that resamples show nothing.
    """
    values = np.dot(signs, [run.values[metric] for run in runs])
    if len(runs[0].clusters) < MIN_CLUSTERS or np.isnan(values).mean() > 0.5:
        return None
    deviation = float(np.nanstd(values, ddof=1))
    if metric in runs[0].jackknife:
        changes = np.dot(signs, [run.jackknife[metric] for run in runs])
        deviation = max(deviation, float(np.sqrt((len(changes) - 1) * np.var(changes))))
    return runs[0].clusters.critical_value * deviation + 1e-12


def contrast(
    models: Sequence[Paired], signs: Sequence[int], count: int, seed: int
) -> dict[str, tuple[float, float | None]]:
    """The estimate and half the interval of each metric, summed over the models with these signs.

    The models have the same reports, and share each resample.
    """
    runs = [ResampledRun(paired, count, seed) for paired in models]
    found = {}
    for name in runs[0].estimates:
        if all(name in run.estimates for run in runs):
            estimate = sum(sign * run.estimates[name] for sign, run in zip(signs, runs, strict=True))
            found[name] = (estimate, margin_of(runs, signs, name))
    return found


def interval_around(name: str, estimate: float, half: float, groups: Mapping[str, Sized]) -> list[float]:
    """Returns a metric's interval, within the values that it can take. `groups` has the labels of each macro-F1."""
    if name in groups and estimate == 0:
        # With no hit, no resample has one. By the rule of three, up to three labels might have had one.
        half = 3 / len(groups[name])
    lowest, highest = metric_of(name).bounds
    return [max(estimate - half, lowest), min(estimate + half, highest)]


def intervals(paired: Paired, count: int = 1000, seed: int = 0) -> dict[str, list[float]]:
    """Returns each metric's 95% interval from `count` resamples, by its flat name, such as `macro_f1_tail`."""
    return ResampledRun(paired, count, seed).intervals()
