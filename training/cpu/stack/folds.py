"""Stacking: the network is trained on out-of-fold features, of reports that their extractor was not fitted on.

Folds in time show it what to trust on later reports of known devices. Folds of device families show it the same for
devices that are new.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from made_core.parallel import in_threads
from made_core.progress import progress
from made_dataset.report import DESCRIPTION_PREFIX, description_of
from made_runs.thresholds import folds

from ..ridge import Ridge
from .families import Fold, event_types, family_folds
from .features import BATCH, CandidateFeatures, FeatureExtractor, FeatureSet, KnownReports
from .label_sets import HeldOut
from .model import RawScores, Scorer
from .network import MEMBERS, Examples, Network
from .training_set import TrainingSet

PENALTY = 1.0
# Where there are too many reports to solve each fold, there is one: the newest reports, and a share of the families.
MAX_HELD_OUT = 8_000
FAMILY_SHARE = 0.05
# The network also meets reports as spreadsheets have them, without the device or the event type.
BARE_SHARE = 0.1
# And it meets reports on known devices that match no phrase, as those do that are written in a company's own words.
# Otherwise it could learn to trust nothing else, and a person's decisions on such reports would teach it nothing.
JARGON_SHARE = 0.1
_CLAUSE_GROUPS = ("phrases.", "retriever.")
EASY_KEPT = 0.1  # of the wrong candidates for which next to nothing speaks
# A wrong candidate is easy where all of these that the model has are below their bound.
_EASY_BELOW = {
    "ridge.score": 0.05,
    "terms.precision": 0.05,
    "hierarchy.named_below": 0.05,
    "phrases.share": 0.5,
    "phrases.share_below": 0.6,
    "phrases.chance": 0.03,
    "retriever.chance": 0.03,
}


class Corpus:
    """The training reports, vectorized once, so that extractors can be fitted on any part of them.

    Labels that the task counts no reports for stay unknown to every extractor, even where the reports have them. A
    large release keeps its progress in the folder `work`.
    """

    def __init__(self, reports: TrainingSet, feature_set: FeatureSet, work: Path | None = None) -> None:
        self.reports = reports
        self.feature_set = feature_set
        self.work = work
        self.rows = np.arange(len(reports.texts))
        vectors = feature_set.vectorizer.in_batches(reports.texts)
        is_seen = np.array(reports.task.label_counts) > 0
        gold = sparse.csr_array(reports.gold * is_seen, dtype=np.float32)
        gold.eliminate_zeros()
        self.known = KnownReports(vectors.vectors, vectors.named, gold, reports.families, event_types(reports.texts))
        self.ridge = Ridge(vectors.vectors, gold[:, : np.flatnonzero(is_seen).max(initial=0) + 1], PENALTY)

    def extractor_without(self, held_out: np.ndarray, start: np.ndarray | None = None) -> FeatureExtractor:
        """Returns the extractor that knows all reports but these. A large ridge improves the weights `start`."""
        rows = np.setdiff1d(self.rows, held_out)
        known = self.known[rows]
        feature_set = self.feature_set.trained_on([self.reports.texts[row] for row in rows.tolist()], known.gold)
        return FeatureExtractor(feature_set, known, self.ridge.weights(rows, start, self.work))

    def final_extractor(self, start: np.ndarray | None = None) -> FeatureExtractor:
        """Returns the extractor that knows all the reports, with its weights rounded as they are saved."""
        weights = self.ridge.weights(self.rows, start, self.work)
        weights[:] = weights.astype(np.float16)
        return FeatureExtractor(self.feature_set.trained_on(self.reports.texts, self.known.gold), self.known, weights)

    def start_without(self, held_out: np.ndarray) -> np.ndarray | None:
        """Returns weights that have met none of these reports, where it saves time to go on from such."""
        if self.ridge.is_exact or 2 * len(held_out) > len(self.rows):
            return None
        return self.ridge.weights(np.setdiff1d(self.rows, held_out), work=self.work)

    def out_of_fold_scores(self, folds: Sequence[np.ndarray], network: Network, start: np.ndarray | None) -> RawScores:
        """Returns the scores of the folds' rows, in order of row, each by an extractor that lacks its fold.

        `start` must have met none of them, since it would give their codes away.
        """
        rows = np.sort(np.concatenate([self.rows[:0], *folds]))
        scores = RawScores.empty(len(rows), len(self.reports.task.labels))
        for held in progress(folds, "Cross-fitting", unit="fold"):
            extractor = self.extractor_without(held, None if start is None else start.copy())
            of_fold = Scorer(extractor, network)([self.reports.texts[row] for row in held])
            of_fold.nearest_rows = np.setdiff1d(self.rows, held)[of_fold.nearest_rows]
            scores[np.searchsorted(rows, held)] = of_fold
        return scores


@dataclass
class ScoredBatch:
    """The out-of-fold features of some training reports."""

    rows: np.ndarray
    candidates: CandidateFeatures
    gold: np.ndarray  # those reports by labels
    leaves: np.ndarray  # the same without ancestors
    withheld_from: np.ndarray  # for each report, as in `Examples`


@dataclass
class OutOfFold:
    """The features that the network is trained on."""

    in_time: list[ScoredBatch]
    of_families: list[ScoredBatch]
    weights: np.ndarray | None  # of a large release's one fold, for the final ridge to go on from


def training_examples(batches: Sequence[ScoredBatch], seed: int) -> Examples:
    """Returns the network's examples. Some easy negatives are kept, with a weight that makes up for the rest."""
    if not batches:
        return Examples([], np.empty((0, 0)), np.empty((0, 2), bool), np.empty(0), np.empty(0, int))
    random = np.random.default_rng(seed)
    names = batches[0].candidates.names
    bounds = {column: _EASY_BELOW[name] for column, name in enumerate(names) if name in _EASY_BELOW}
    of_clauses = np.array([name.startswith(_CLAUSE_GROUPS) and not name.endswith(".usual") for name in names])
    parts = []
    for batch in batches:
        is_jargon = (random.random(len(batch.rows)) < JARGON_SHARE) & (batch.withheld_from < 0)
        values = np.where(is_jargon[batch.candidates.reports, None] & of_clauses, 0, batch.candidates.values)
        cells = batch.candidates.reports, batch.candidates.labels
        targets = np.column_stack([batch.gold[cells], batch.leaves[cells]])
        is_easy = np.all([values[:, column] < bound for column, bound in bounds.items()], axis=0) & ~targets[:, 0]
        kept = ~is_easy | (random.random(len(is_easy)) < EASY_KEPT)
        weights = np.where(is_easy[kept], 1 / EASY_KEPT, 1).astype(np.float32)
        parts.append((values[kept], targets[kept], weights, batch.withheld_from[batch.candidates.reports[kept]]))
    return Examples(names, *map(np.concatenate, zip(*parts, strict=True)))


def held_out_reports(batches: Sequence[ScoredBatch], network: Network) -> HeldOut | None:
    """Returns the probabilities for held-out families, if there are any, each by the member that did not learn it."""
    if not batches:
        return None
    probabilities = [batch.candidates.probabilities(network, batch.withheld_from) for batch in batches]
    return HeldOut(
        probabilities=np.concatenate(probabilities),
        nearest=np.concatenate([batch.candidates.found.text[:, 0] for batch in batches]),
        gold=np.concatenate([batch.gold for batch in batches]),
    )


def _some_families(families: np.ndarray, seed: int) -> Fold:
    """Returns, for a large release, a fold with a small share of the reports and as many families as can be."""
    all_folds = family_folds(families, seed, round(1 / FAMILY_SHARE))
    small = [fold for fold in all_folds if len(fold.held_out) < 4 * FAMILY_SHARE * len(families)]
    nothing = np.zeros(0, int)
    return max(small, key=lambda fold: len(fold.scored) / len(fold.held_out), default=Fold(nothing, nothing))


def _withhold_families(batches: Sequence[ScoredBatch], families: np.ndarray) -> None:
    """Keeps each held-out family from one member of the network.

    A network learns a family's ways even from out-of-fold features. Judged on those, it would expect too much of itself
    on a device that is really new.
    """
    scored = [family for batch in batches for family in families[batch.rows].tolist()]
    members = {family: rank % MEMBERS for rank, (family, _) in enumerate(Counter(scored).most_common())}
    for batch in batches:
        batch.withheld_from = np.array([members[family] for family in families[batch.rows].tolist()])


def out_of_fold_features(corpus: Corpus, order: np.ndarray, seed: int) -> OutOfFold:
    """Computes the features that the network is trained on.

    Args:
        corpus: The training reports.
        order: Their rows in order of time. The folds in time are stretches of it.
        seed: For which reports of a family are scored, and which lose their device.
    """
    reports = corpus.reports
    is_bare = np.random.default_rng(seed).random(len(order)) < BARE_SHARE

    def shown(row: int) -> str:
        return DESCRIPTION_PREFIX + description_of(reports.texts[row]) if is_bare[row] else reports.texts[row]

    def score(extractor: FeatureExtractor, rows: np.ndarray) -> ScoredBatch:
        gold = reports.gold[rows]
        leaves = extractor.hierarchy.leaves(gold)
        candidates = extractor(list(map(shown, rows)))
        return ScoredBatch(rows, candidates, gold.toarray() > 0, leaves.toarray(), np.full(len(rows), -1))

    def batches_of(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]

    def score_fold(fold: Fold) -> list[ScoredBatch]:
        extractor = corpus.extractor_without(fold.held_out)
        return [score(extractor, rows) for rows in batches_of(fold.scored)]

    def score_in_threads(extractor: FeatureExtractor, rows: np.ndarray) -> list[ScoredBatch]:
        batches = batches_of(rows)
        scored = in_threads(lambda batch: score(extractor, batch), batches)
        return list(progress(scored, "Held-out reports", total=len(batches), unit="batch"))

    if corpus.ridge.is_exact:
        stretches = [np.sort(order[held]) for held in folds(len(order)) if not held.all()]
        all_folds = [Fold(rows, rows) for rows in stretches] + family_folds(reports.families, seed)
        scored = list(progress(in_threads(score_fold, all_folds), "Folds", total=len(all_folds), unit="fold"))
        in_time = [batch for batches in scored[: len(stretches)] for batch in batches]
        of_families = [batch for batches in scored[len(stretches) :] for batch in batches]
        weights = None
    else:
        newest = order[-min(MAX_HELD_OUT, len(order) // 3) :]
        families = _some_families(reports.families, seed)
        extractor = corpus.extractor_without(np.union1d(newest, families.held_out))
        in_time = score_in_threads(extractor, np.setdiff1d(newest, families.held_out))
        of_families = score_in_threads(extractor, families.scored)
        weights = extractor.weights
    _withhold_families(of_families, reports.families)
    return OutOfFold(in_time, of_families, weights)
