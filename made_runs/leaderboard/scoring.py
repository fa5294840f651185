"""Scores an entry's stored rows. `add` and `verify` both do it here, and get the figures of `made score`."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
from scipy import sparse

from made_dataset.storage.release import Release
from made_metric import align
from made_metric.accuracy import label_groups, macro_f1_ceilings
from made_metric.inputs import mean_or_none
from made_uq_metric import LabelValues
from made_uq_metric.uncertainty import flattery

from ..evaluation.clusters import Clusters
from ..evaluation.gold import Gold
from ..evaluation.groups import MIN_REPORTS_FOR_INTERVAL, group_scores, groups_by_novelty
from ..evaluation.intervals import Resampler, Values, Z, interval_around
from ..evaluation.pairing import Paired
from ..evaluation.signal_table import other_signals
from ..predictions import Prediction
from .records import DETAILS, ENTRY_VERSION, METRICS, RESAMPLES, SIGNAL_FIGURES, ReleaseFacts, Results, Scores
from .rows import Row, RowScores


def _day(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None


def facts_of(release: Release, gold: Gold) -> ReleaseFacts:
    """Returns what a board records of a release, whose test split is `gold`."""
    references = list(gold.references.values())
    sets = align(references, references, gold.labels)[1]
    groups = {name: columns for name, columns in label_groups(sets, gold.buckets).items() if name in METRICS}
    splits = release.metadata.splits
    return ReleaseFacts(
        name=release.name,
        digest=release.digest,
        synthetic=release.synthetic,
        is_paper_test_set=release.metadata.is_paper_test_set,
        n_train=release.size("train"),
        n_test=release.size("test"),
        train_until=_day(splits["train"].last),
        test_from=_day(splits["test"].first),
        test_until=_day(splits["test"].last),
        n_labels={name: len(columns) for name, columns in groups.items()},
        ceilings={name: ceiling for name, ceiling in macro_f1_ceilings(sets, gold.buckets).items() if name in METRICS},
    )


class _RowResampler(Resampler):
    """Takes ECE+ and the Brier scores from the sums that rows store in place of their scores."""

    def __init__(self, rows: Sequence[Row], gold: Gold) -> None:
        predictions = [Prediction(row.idx, row.predictions, None, row.uncertainties, row.uncertainty) for row in rows]
        self.paired = Paired(predictions, LabelValues.absent(len(rows), len(gold.labels)), gold)
        super().__init__(self.paired)
        self.groups = {name: columns for name, columns in self.groups.items() if name in METRICS}
        self.has_scores = np.array([row.calibration is not None for row in rows])
        stored = [row.calibration for row in rows if row.calibration]
        true_labels = self.paired.sets[1].within.sorted_indices()
        reports, columns = true_labels[self.has_scores].nonzero()
        places = (np.flatnonzero(self.has_scores)[reports], columns)
        true_scores = np.array([score for scores in stored for score in scores.true], dtype=float)
        self.positive_scores = sparse.csr_array((true_scores, places), true_labels.shape)
        self.positives = sparse.csr_array((np.ones(len(true_scores)), places), true_labels.shape)

        # Labels by reports, three times over. SciPy would transpose each of them again for every resample.
        self._by_label = sparse.hstack([self.positives, self.positive_scores, true_labels]).T.tocsr()

        # Both are by the endings of `buckets`.
        self.squared_errors: dict[str, np.ndarray] = {}
        self.score_sums: dict[str, float] = {}
        errors_of_true = sparse.csr_array(((1 - true_scores) ** 2, places), true_labels.shape)
        # A report without scores counts as sure of its predictions, so each wrong or missed label adds 1.
        errors_of_sets = self.sizes - 2 * self.hits
        for ending, others in _sums_of_others(stored, self.buckets).items():
            own = self.buckets[ending]
            errors = errors_of_sets[:, own].sum(axis=1)
            errors[self.has_scores] = errors_of_true[:, own].sum(axis=1)[self.has_scores] + others[:, 1]
            self.squared_errors[ending] = errors
            self.score_sums[ending] = self.positive_scores[:, own].sum() + others[:, 0].sum()

    def _calibration(self, weights: np.ndarray) -> Values:
        if not self.has_scores.any():
            return {}
        positives, scores, true = np.split(self._by_label @ weights, 3)
        shortfalls = 1 - scores / np.maximum(positives, 1)
        found: Values = {"brier": float(weights @ self.squared_errors[""] / (weights.sum() * len(positives)))}
        for ending, columns in self.buckets.items():
            found[f"ece_plus{ending}"] = mean_or_none(shortfalls[columns][positives[columns] > 0])
            if ending in self.squared_errors and (count := true[columns].sum()):
                found[f"relative_brier{ending}"] = float(weights @ self.squared_errors[ending] / count)
        return found

    def warnings(self, version: int) -> list[str]:
        """Says where one of the paper's metrics gains from what the rows leave out or inflate."""
        counts: dict[str, float] = {
            "prr_n_samples": int((~np.isnan(self.of_report)).sum()),
            "spearman_n_pairs": int(self.is_known_rank[self.entry_ranks].sum()),
            "ece_plus_n_samples": int(self.has_scores.sum()),
            "score_mass": 0,
        }
        predicted, true = (sets.within for sets in self.paired.sets)
        for ending, total in self.score_sums.items():
            own = self.buckets[ending]
            # Version 1 left out the reports without scores, which `made score` takes to be sure of their predictions.
            of_sure = predicted[~self.has_scores][:, own].sum() if version > 1 else 0
            if self.has_scores.any() and (n_true := true[:, own].sum()):
                counts[f"score_mass{ending}"] = (total + of_sure) / n_true
        return flattery(counts, self.n, len(self.entry_rows))


def _sums_of_others(stored: Sequence[RowScores], endings: Iterable[str]) -> dict[str, np.ndarray]:
    """Returns each row's sum and sum of squares over all labels and, if every row has them, over each bucket."""
    found = {"": [(scores.others, scores.others_squared) for scores in stored]}
    by_bucket = [scores.by_bucket for scores in stored if scores.by_bucket is not None]
    if len(by_bucket) == len(stored):
        for ending in filter(None, endings):
            found[ending] = [sums.get(ending.removeprefix("_"), (0, 0)) for sums in by_bucket]
    return {ending: np.array(sums, dtype=float).reshape(-1, 2) for ending, sums in found.items()}


def _resampled(
    resampler: Resampler, clusters: Clusters, values: dict[str, float], version: int
) -> dict[str, np.ndarray]:
    """Returns the metrics on each resample, without those that most resamples leave undefined.

    Resamples understate how much a macro-F1 or an ECE+ varies. So its values are instead sums of the jackknife's
    changes over each resample. These have the jackknife's variance, for one entry and for the difference of two.

    With large clusters, 95% takes more than 1.96 deviations. The values are stretched by that much, so that whoever
    reads them needs no clusters.
    """
    jackknife = resampler.jackknife(clusters)
    stretch = 1.0
    if version > 1:
        jackknife |= resampler.ece_plus_jackknife(clusters)
        stretch = clusters.critical_value / Z
    changes = {name: change - change.mean() for name, change in jackknife.items()}
    # Unlike NumPy's newer generators, this one is promised to give the same numbers in every version.
    generator = np.random.RandomState(0)
    found = {name: np.full(RESAMPLES, np.nan) for name in values}
    for number in range(RESAMPLES):
        drawn = generator.randint(len(clusters), size=len(clusters), dtype=np.int64)
        metrics = resampler(clusters.members(drawn))
        for name, value in values.items():
            if name in changes:
                found[name][number] = value - changes[name][drawn].sum()
            elif metrics.get(name) is not None:
                found[name][number] = metrics[name]
    defined = {name: array for name, array in found.items() if np.isnan(array).mean() <= 0.5}
    return {name: values[name] + stretch * (array - values[name]) for name, array in defined.items()}


def _scores(resampler: _RowResampler, names: Sequence[str], version: int) -> tuple[Scores, dict[str, np.ndarray]]:
    clusters = Clusters.of_singles(resampler.n) if version == 1 else resampler.paired.clusters
    metrics = resampler(np.arange(resampler.n))
    values = {name: value for name in names if (value := metrics.get(name)) is not None}
    resampled = _resampled(resampler, clusters, values, version) if len(clusters) >= MIN_REPORTS_FOR_INTERVAL else {}
    intervals = {}
    for name, array in resampled.items():
        lowest, highest = interval_around(name, values[name], Z * float(np.nanstd(array, ddof=1)), resampler.groups)
        intervals[name] = (float(lowest), float(highest))
    return Scores(resampler.n, values, intervals), resampled


def _side_of_cutoff(part: Sequence[Row], gold: Gold, whole: Scores, version: int) -> Scores | None:
    if len(part) < whole.n_reports:
        return _scores(_RowResampler(part, gold), METRICS, version)[0] if part else None
    values = {name: value for name, value in whole.values.items() if name in METRICS}
    return Scores(whole.n_reports, values, {name: ends for name, ends in whole.intervals.items() if name in METRICS})


def score_rows(rows: Sequence[Row], gold: Gold, cutoff: date | None, version: int = ENTRY_VERSION) -> Results:
    """Scores the rows of all the reports of `gold`, in its order: together, and on each side of `cutoff`.

    An earlier `version` gives the results of that format, by which its entries are verified.
    """
    resampler = _RowResampler(rows, gold)
    scores, resampled = _scores(resampler, METRICS if version == 1 else METRICS + DETAILS, version)
    packed = {name: array.astype("<f4").tobytes() for name, array in resampled.items() if name in METRICS}
    results = Results(scores, None, None, resampler.warnings(version), packed)
    days = gold.column("date_received")
    if cutoff and None not in days.values():
        results.after_cutoff = _side_of_cutoff([row for row in rows if days[row.idx] > cutoff], gold, scores, version)
        results.before_cutoff = _side_of_cutoff([row for row in rows if days[row.idx] <= cutoff], gold, scores, version)
    if version > 1:
        paired = resampler.paired
        for name, found in group_scores(paired, groups_by_novelty(paired)).items():
            results.novelty[name] = Scores.of_group(found)
        for name, found in other_signals(paired).items():
            results.signals[name] = {key: float(found[key]) for key in SIGNAL_FIGURES if found[key] is not None}
    return results
