"""Scores an entry's stored rows. `add` and `verify` both do it here, and get the figures of `made score`."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from scipy import sparse

from made_dataset.release import Release
from made_metric import align
from made_metric.accuracy import label_groups
from made_metric.inputs import mean_or_none
from made_uq_metric import LabelValues
from made_uq_metric.uncertainty import flattery

from ..evaluation.gold import Gold
from ..evaluation.groups import MIN_REPORTS_FOR_INTERVAL
from ..evaluation.intervals import Resampler, Values, Z, interval_around
from ..evaluation.pairing import Paired
from ..predictions import Prediction
from .records import METRICS, RESAMPLES, ReleaseFacts, Results, Scores
from .rows import Row


def _day(text: str | None) -> date | None:
    return date.fromisoformat(text) if text else None


def facts_of(release: Release, gold: Gold) -> ReleaseFacts:
    """Returns what a board records of a release, whose test split is `gold`."""
    references = list(gold.references.values())
    sets = align(references, references, gold.labels)[1]
    is_tested = sets.within.sum(axis=0) > 0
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
        ceilings={name: int(is_tested[columns].sum()) / len(columns) for name, columns in groups.items() if columns},
    )


class _RowResampler(Resampler):
    """Takes ECE+ and the Brier score from the sums that rows store in place of their scores."""

    def __init__(self, rows: Sequence[Row], gold: Gold) -> None:
        predictions = [Prediction(row.idx, row.predictions, None, row.uncertainties, row.uncertainty) for row in rows]
        paired = Paired(predictions, LabelValues.absent(len(rows), len(gold.labels)), gold)
        super().__init__(paired)
        self.groups = {name: columns for name, columns in self.groups.items() if name in METRICS}
        self.has_scores = np.array([row.calibration is not None for row in rows])
        stored = [row.calibration for row in rows if row.calibration]
        true_labels = paired.sets[1].within.sorted_indices()
        reports, columns = true_labels[self.has_scores].nonzero()
        places = (np.flatnonzero(self.has_scores)[reports], columns)
        true_scores = np.array([score for scores in stored for score in scores.true], dtype=float)
        self.positive_scores = sparse.csr_array((true_scores, places), true_labels.shape)
        self.positives = sparse.csr_array((np.ones(len(true_scores)), places), true_labels.shape)

        # A report without scores counts as sure of its predictions, so each wrong or missed label adds 1.
        self.squared_errors = (self.sizes - 2 * self.hits).sum(axis=1)
        of_true = np.bincount(reports, (1 - true_scores) ** 2, minlength=len(stored))
        self.squared_errors[self.has_scores] = of_true + [scores.others_squared for scores in stored]
        self.score_mass = (true_scores.sum() + sum(scores.others for scores in stored)) / max(true_labels.nnz, 1)

    def _calibration(self, weights: np.ndarray) -> Values:
        if not self.has_scores.any():
            return {}
        positives = weights @ self.positives
        present = positives > 0
        return {
            "ece_plus": mean_or_none(1 - (weights @ self.positive_scores)[present] / positives[present]),
            "brier": float(weights @ self.squared_errors / (self.n * len(positives))),
        }

    def warnings(self) -> list[str]:
        """Says where one of the paper's metrics gains from what the rows leave out or inflate."""
        counts = {
            "prr_n_samples": int((~np.isnan(self.of_report)).sum()),
            "spearman_n_pairs": int(self.is_known_rank[self.entry_ranks].sum()),
            "ece_plus_n_samples": int(self.has_scores.sum()),
            "score_mass": self.score_mass,
        }
        return flattery(counts, self.n, len(self.entry_rows))


def _resampled(resampler: Resampler, values: dict[str, float]) -> dict[str, np.ndarray]:
    """Returns the metrics on each resample, without those that most resamples leave undefined.

    Resamples understate how much a macro-F1 varies. So its values are instead sums of the jackknife's changes over each
    resample. These have the jackknife's variance, for one entry and for the difference of two.
    """
    n = resampler.n
    changes = {name: change - change.mean() for name, change in resampler.jackknife().items()}
    # Unlike NumPy's newer generators, this one is promised to give the same numbers in every version.
    generator = np.random.RandomState(0)
    found = {name: np.full(RESAMPLES, np.nan) for name in values}
    for number in range(RESAMPLES):
        positions = generator.randint(n, size=n, dtype=np.int64)
        metrics = resampler(positions)
        for name, value in values.items():
            if name in changes:
                found[name][number] = value - changes[name][positions].sum()
            elif metrics[name] is not None:
                found[name][number] = metrics[name]
    return {name: array for name, array in found.items() if np.isnan(array).mean() <= 0.5}


def _scores(resampler: Resampler) -> tuple[Scores, dict[str, np.ndarray]]:
    metrics = resampler(np.arange(resampler.n))
    values = {name: value for name in METRICS if (value := metrics.get(name)) is not None}
    resampled = _resampled(resampler, values) if resampler.n >= MIN_REPORTS_FOR_INTERVAL else {}
    intervals = {}
    for name, array in resampled.items():
        lowest, highest = interval_around(name, values[name], Z * float(np.nanstd(array, ddof=1)), resampler.groups)
        intervals[name] = (float(lowest), float(highest))
    return Scores(resampler.n, values, intervals), resampled


def score_rows(rows: Sequence[Row], gold: Gold, cutoff: date | None) -> Results:
    """Scores the rows of all the reports of `gold`, in its order: together, and on each side of `cutoff`."""
    resampler = _RowResampler(rows, gold)
    scores, resampled = _scores(resampler)

    def scores_of(part: Sequence[Row]) -> Scores | None:
        if len(part) == len(rows):
            return scores
        return _scores(_RowResampler(part, gold))[0] if part else None

    after = None
    before = None
    days = gold.column("date_received")
    if cutoff and None not in days.values():
        after = scores_of([row for row in rows if days[row.idx] > cutoff])
        before = scores_of([row for row in rows if days[row.idx] <= cutoff])
    packed = {name: array.astype("<f4").tobytes() for name, array in resampled.items()}
    return Results(scores, after, before, resampler.warnings(), packed)
