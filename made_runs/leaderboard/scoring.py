"""Scores an entry's stored rows. `add` and `verify` both do it here, and get the figures of `made score`."""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np

from made_dataset.storage.release import Release
from made_metric import align
from made_metric.accuracy import label_groups, macro_f1_ceilings
from made_uq_metric import LabelValues

from ..evaluation.gold import Gold
from ..evaluation.groups import group_scores, groups_by_novelty
from ..evaluation.intervals import MIN_CLUSTERS_OF_GROUP, Z, interval_around, jackknife
from ..evaluation.metrics import METRICS, Shown, shown_in, values_of
from ..evaluation.near_copies import Clusters
from ..evaluation.pairing import Paired
from ..evaluation.results import Scores
from ..evaluation.sample import Contributions
from ..predictions import Prediction
from .records import DETAILS, RANKED_METRICS, RESAMPLES, SIGNAL_FIGURES, ReleaseFacts, Results
from .rows import Row, score_sums


def added_metrics() -> list[str]:
    """Returns the metrics that the standings have gained since the format was made. Entries hold these too."""
    return [metric.key for metric in shown_in(Shown.IN_STANDINGS) if metric.key not in RANKED_METRICS]


def _day(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None


def facts_of(release: Release, gold: Gold) -> ReleaseFacts:
    """Returns what a board records of a release, whose test split is `gold`."""
    references = list(gold.references.values())
    sets = align(references, references, gold.labels)[1]
    sizes = {f"macro_f1{suffix}": len(columns) for suffix, columns in label_groups(sets, gold.buckets).items()}
    ceilings = macro_f1_ceilings(sets, gold.buckets)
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
        n_labels={key: size for key, size in sizes.items() if key in RANKED_METRICS},
        ceilings={key: ceiling for key, ceiling in ceilings.items() if key in RANKED_METRICS},
    )


def _only(scores: Scores, keys: Collection[str]) -> Scores:
    values = {key: value for key, value in scores.values.items() if key in keys}
    return Scores(scores.n_reports, values, {key: ends for key, ends in scores.intervals.items() if key in keys})


class EntryScorer:
    """Scores rows against `gold`, the test split of their release."""

    def __init__(self, gold: Gold) -> None:
        self.gold = gold

    def contributions(self, rows: Sequence[Row]) -> Contributions:
        """Takes ECE+ and the Brier scores from the sums that rows store in place of their scores."""
        predictions = [Prediction(row.idx, row.predictions, None, row.uncertainties, row.uncertainty) for row in rows]
        no_scores = LabelValues.absent(len(rows), len(self.gold.labels))
        contributions = Contributions(Paired(predictions, no_scores, self.gold))
        contributions.score_sums = score_sums(rows, contributions)
        return contributions

    def jackknife(self, contributions: Contributions, keys: Collection[str]) -> dict[str, np.ndarray]:
        return jackknife(contributions, contributions.paired.clusters, keys)

    def stretch(self, clusters: Clusters) -> float:
        """With large clusters, 95% takes more than 1.96 deviations. Resampled values are stretched by that much."""
        return clusters.critical_value / Z

    def _resampled(self, contributions: Contributions, values: dict[str, float]) -> dict[str, np.ndarray]:
        """Returns the metrics on each resample, without those that most resamples leave undefined.

        Resamples understate how much a macro-F1 or an ECE+ varies. So its values are instead sums of the jackknife's
        changes over each resample. These have the jackknife's variance, for one entry and for the difference of two.
        Whoever reads the values needs no clusters.
        """
        clusters = contributions.paired.clusters
        changes = {key: change - change.mean() for key, change in self.jackknife(contributions, values).items()}
        metrics = [METRICS[key] for key in values if key not in changes and METRICS[key].has_interval]
        # Unlike NumPy's newer generators, this one is promised to give the same numbers in every version.
        generator = np.random.RandomState(0)
        found = {key: np.full(RESAMPLES, np.nan) for key in values}
        for number in range(RESAMPLES):
            drawn = generator.randint(len(clusters), size=len(clusters), dtype=np.int64)
            for key, value in values_of(contributions.sample(clusters.members(drawn)), metrics).items():
                found[key][number] = value
            for key in changes.keys() & values.keys():
                found[key][number] = values[key] - changes[key][drawn].sum()
        defined = {key: array for key, array in found.items() if np.isnan(array).mean() <= 0.5}
        return {key: values[key] + self.stretch(clusters) * (array - values[key]) for key, array in defined.items()}

    def scores(self, contributions: Contributions, keys: Sequence[str]) -> tuple[Scores, dict[str, np.ndarray]]:
        """Returns these metrics with their intervals, and their values on each resample."""
        values = values_of(contributions.sample(), (METRICS[key] for key in keys))
        has_enough = len(contributions.paired.clusters) >= MIN_CLUSTERS_OF_GROUP
        resampled = self._resampled(contributions, values) if values and has_enough else {}
        intervals = {
            key: interval_around(key, values[key], Z * float(np.nanstd(array, ddof=1)), contributions)
            for key, array in resampled.items()
        }
        return Scores(len(contributions.paired.rows), values, intervals), resampled

    def _side_of_cutoff(self, part: Sequence[Row], whole: Scores) -> Scores | None:
        if len(part) == whole.n_reports:
            return _only(whole, RANKED_METRICS)
        return self.scores(self.contributions(part), RANKED_METRICS)[0] if part else None

    def add_details(self, results: Results, contributions: Contributions) -> None:
        """Adds the scores by novelty, and those of the signals."""
        paired = contributions.paired
        for name, group in group_scores(contributions, groups_by_novelty(paired)).items():
            results.novelty[name] = _only(group, ("jaccard", "aurc"))
        for name in paired.other_signals:
            results.signals[name] = self.signal_scores(Contributions(paired, name))

    def signal_scores(self, contributions: Contributions) -> Scores:
        scores, _ = self.scores(contributions, SIGNAL_FIGURES)
        scores.n_reports, _ = contributions.n_with_uncertainty
        return scores

    def metric_keys(self) -> list[str]:
        """Returns the metrics that are scored on all the reports together."""
        return list(dict.fromkeys([*RANKED_METRICS, *DETAILS, *added_metrics()]))

    def results(self, rows: Sequence[Row], cutoff: date | None) -> Results:
        """Scores a row for each report, in the order of `gold`: all together, and on each side of `cutoff`."""
        contributions = self.contributions(rows)
        scores, resampled = self.scores(contributions, self.metric_keys())
        ranked = (*RANKED_METRICS, *added_metrics())
        packed = {key: array.astype("<f4").tobytes() for key, array in resampled.items() if key in ranked}
        results = Results(scores, None, None, contributions.warnings(), packed)
        days = self.gold.column("date_received")
        if cutoff and None not in days.values():
            results.after_cutoff = self._side_of_cutoff([row for row in rows if days[row.idx] > cutoff], scores)
            results.before_cutoff = self._side_of_cutoff([row for row in rows if days[row.idx] <= cutoff], scores)
        self.add_details(results, contributions)
        return results
