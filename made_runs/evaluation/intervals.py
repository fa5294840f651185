"""95% intervals for the score to expect on a test set of this size: the estimate, plus and minus about two deviations.

Near-copies are right or wrong together, so a resample draws whole clusters of them.

Percentiles of resamples would miss, because rare labels vanish from resamples and macro-F1 drops in all of them. For
the same reason resamples understate how much a rare label's F1 varies. So the deviation of a macro-F1, and
of ECE+, is the larger of the bootstrap's and the jackknife's, which errs high.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_core.progress import progress
from made_metric.accuracy import f1_of

from .metrics import Metric, metric_of, metrics_for, values_of
from .near_copies import Clusters
from .pairing import Paired
from .results import Interval, Scores
from .sample import Contributions, ScoreSums

Z = 1.96
MIN_CLUSTERS = 10
MIN_CLUSTERS_OF_GROUP = 20
MIN_RESAMPLES = 20
MAX_RESAMPLES = 100_000


def _values_at(matrix: sparse.csr_array, entries: sparse.coo_array) -> np.ndarray:
    return matrix[entries.row, entries.col] if entries.nnz else np.zeros(0)


def macro_f1_jackknife(contributions: Contributions, clusters: Clusters) -> dict[str, np.ndarray]:
    """For each macro-F1, how it changes when each cluster in turn is left out."""
    all_hits, all_sizes = contributions.f1_terms
    own = clusters.row_sums(all_sizes).tocoo()
    own_hits = _values_at(clusters.row_sums(all_hits), own)
    hits = all_hits.sum(axis=0)[own.col]
    sizes = all_sizes.sum(axis=0)[own.col]
    moved = f1_of(hits - own_hits, sizes - own.data) - f1_of(hits, sizes)
    changes = sparse.csc_array((moved, (own.row, own.col)), own.shape)
    return {
        f"macro_f1{suffix}": changes[:, columns].sum(axis=1) / len(columns)
        for suffix, columns in contributions.columns.items()
        if len(columns)
    }


def _ece_plus_jackknife(sums: ScoreSums, groups: dict[str, np.ndarray], clusters: Clusters) -> dict[str, np.ndarray]:
    """For each ECE+, how it changes when each cluster in turn is left out, and with it the labels only it has."""
    positives = sums.positives.sum(axis=0)
    totals = sums.positive_scores.sum(axis=0)
    means = totals / np.maximum(positives, 1)
    own = clusters.row_sums(sums.positives).tocoo()
    left = positives[own.col] - own.data
    totals_left = totals[own.col] - _values_at(clusters.row_sums(sums.positive_scores), own)
    moved = np.where(left > 0, totals_left / np.maximum(left, 1), 0) - means[own.col]
    changes, lost = (sparse.csc_array((values, (own.row, own.col)), own.shape) for values in (moved, left == 0))
    found = {}
    for suffix, columns in groups.items():
        if n_labels := np.count_nonzero(positives[columns]):
            total = means[columns].sum()
            labels_left = n_labels - lost[:, columns].sum(axis=1)
            means_left = (total + changes[:, columns].sum(axis=1)) / np.maximum(labels_left, 1)
            found[suffix] = np.where(labels_left > 0, total / n_labels - means_left, 0)
    return {f"ece_plus{suffix}": change for suffix, change in found.items()}


def jackknife(contributions: Contributions, clusters: Clusters, keys: Collection[str]) -> dict[str, np.ndarray]:
    """For each macro-F1 and ECE+ among `keys`, how it changes when each cluster in turn is left out."""
    found: dict[str, np.ndarray] = {}
    if "macro_f1" in keys:
        found |= macro_f1_jackknife(contributions, clusters)
    if "ece_plus" in keys and contributions.score_sums:
        groups = {suffix: columns for suffix, columns in contributions.columns.items() if f"ece_plus{suffix}" in keys}
        found |= _ece_plus_jackknife(contributions.score_sums, groups, clusters)
    return found


def interval_of_mean(values: np.ndarray, clusters: Clusters, lowest: float) -> Interval | None:
    """Returns the 95% interval of a mean, from how it changes when each cluster in turn is left out."""
    if len(clusters) < MIN_CLUSTERS_OF_GROUP:
        return None
    means = (values.sum() - clusters.sums(values)) / (len(values) - clusters.sizes)
    half = Z * np.sqrt((len(clusters) - 1) * np.var(means))
    return float(max(values.mean() - half, lowest)), float(min(values.mean() + half, 1))


def interval_around(key: str, estimate: float, half: float, contributions: Contributions) -> Interval:
    """Returns a metric's interval, within the values that it can take."""
    if estimate == 0 and (columns := contributions.columns.get(key.removeprefix("macro_f1"))) is not None:
        # With no hit, no resample has one. By the rule of three, up to three labels might have had one.
        half = 3 / len(columns)
    lowest, highest = metric_of(key).bounds
    return float(max(estimate - half, lowest)), float(min(estimate + half, highest))


def require_resamples(count: int, seed: int = 0) -> None:
    if not MIN_RESAMPLES <= count <= MAX_RESAMPLES or seed < 0:
        raise InputError(
            f"Intervals need at least {MIN_RESAMPLES} resamples and at most {MAX_RESAMPLES:,} (--bootstrap 1000 is "
            "usual), and a seed of 0 or more."
        )


def _is_all_or_none(metric: str, estimate: float) -> bool:
    """A recall or a precision of 0 or 1 is the same in every resample, however few labels it rests on."""
    return (metric_of(metric).parent or metric) in ("recall", "precision") and estimate in (0, 1)


class Resampled:
    """A model's metrics on each resample: by default all, or else those that are given.

    Models with the same reports, count and seed get the same resamples. So one pass for each gives the paired
    interval of any two.
    """

    def __init__(
        self, contributions: Contributions, count: int, seed: int, metrics: Iterable[Metric] | None = None
    ) -> None:
        require_resamples(count, seed)
        wanted = [metric for metric in metrics or metrics_for(contributions.paired.gold.buckets) if metric.has_interval]
        self.contributions = contributions
        self.clusters = contributions.paired.clusters
        self.estimates = values_of(contributions.sample(), wanted)
        self.jackknife = jackknife(contributions, self.clusters, self.estimates)

        defined = [metric for metric in wanted if metric.key in self.estimates]
        rng = np.random.default_rng(seed)
        resamples = []
        for _ in progress(range(count if defined else 0), "Resampling", unit="resample"):
            rows = self.clusters.members(rng.integers(len(self.clusters), size=len(self.clusters)))
            resamples.append(values_of(contributions.sample(rows), defined))
        self.values = {key: np.array([row.get(key) for row in resamples], dtype=float) for key in self.estimates}

    def scores(self) -> Scores:
        """Returns the estimates with their 95% intervals."""
        intervals = {
            key: interval_around(key, estimate, half, self.contributions)
            for key, estimate in self.estimates.items()
            if (half := margin_of([self], [1], key)) is not None and not _is_all_or_none(key, estimate)
        }
        return Scores(len(self.clusters.numbers), self.estimates, intervals)


def margin_of(runs: Sequence[Resampled], signs: Sequence[int], metric: str) -> float | None:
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
    runs = [Resampled(Contributions(paired), count, seed) for paired in models]
    found = {}
    for name in runs[0].estimates:
        if all(name in run.estimates for run in runs):
            estimate = sum(sign * run.estimates[name] for sign, run in zip(signs, runs, strict=True))
            found[name] = (estimate, margin_of(runs, signs, name))
    return found
