"""Stacking: the network is trained on out-of-fold features, of reports that their extractor was not fitted on.

Folds in time show it what to trust on later reports of known devices. Folds of device families show it the same for
devices that are new.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from made_core.parallel import in_threads
from made_core.progress import progress
from made_dataset.report import DESCRIPTION_PREFIX, description_of
from made_runs.task import Task
from made_runs.thresholds import folds

from ..ridge import Ridge
from .deciding import HeldOutFamilies
from .evidence import BATCH, CandidateFeatures, FeatureExtractor
from .families import Fold, family_folds
from .features import Reader
from .network import Examples, Network
from .priors import Groups, event_types

PENALTY = 1.0
# Where there are too many reports to solve each fold, there is one: the newest reports, and a share of the families.
MAX_HELD_OUT = 8_000
FAMILY_SHARE = 0.05
# The network also meets reports as spreadsheets have them, without the device or the event type.
BARE_SHARE = 0.1
EASY_KEPT = 0.15  # of the wrong candidates for which next to nothing speaks
# A wrong candidate is easy where all of these are below their bound.
_EASY_BELOW = {"ridge.score": 0.05, "terms.precision": 0.05, "hierarchy.named_below": 0.05, "strict.rarity": 4}


@dataclass
class ScoredBatch:
    """The out-of-fold features of some training reports."""

    rows: np.ndarray
    candidates: CandidateFeatures
    gold: np.ndarray  # those reports by labels


@dataclass
class OutOfFold:
    """What `out_of_fold_features` returns."""

    extractor: FeatureExtractor  # fitted on all the reports
    in_time: list[ScoredBatch]
    of_families: list[ScoredBatch]


class Corpus:
    """The training reports, read once, so that extractors can be fitted on any part of them.

    The arguments are those of `out_of_fold_features`.
    """

    def __init__(
        self, task: Task, texts: Sequence[str], gold: sparse.csr_array, families: np.ndarray, embedder: Any = None
    ) -> None:
        self.task = task
        self.reader = Reader.fit(texts, task, embedder)
        self.vectors = self.reader.read_all(texts)
        self.groups = Groups(families, event_types(texts))
        is_seen = np.array(task.label_counts) > 0
        self.gold = sparse.csr_array(gold * is_seen)
        self.gold.eliminate_zeros()
        self.ridge = Ridge(self.vectors.vectors, self.gold[:, : np.flatnonzero(is_seen).max(initial=0) + 1], PENALTY)

    def extractor(self, rows: np.ndarray, weights: np.ndarray) -> FeatureExtractor:
        """Returns the extractor that knows only these reports. `weights` are the ridge's for them."""
        return FeatureExtractor(self.task, self.reader, self.vectors[rows], self.gold[rows], weights, self.groups[rows])

    def final_extractor(self, weights: np.ndarray) -> FeatureExtractor:
        """Returns the extractor that knows all the reports, with its weights rounded as they are saved."""
        weights[:] = weights.astype(np.float16)
        return FeatureExtractor(self.task, self.reader, self.vectors, self.gold, weights, self.groups)


def held_out_rows(order: np.ndarray, every_fold: bool) -> list[np.ndarray]:
    """Returns the rows of each fold, as stretches of `order`: all five, or only the last."""
    if every_fold:
        return [np.sort(order[held]) for held in folds(len(order)) if not held.all()]
    return [np.sort(order[-min(MAX_HELD_OUT, len(order) // 3) :])]


def training_examples(batches: Sequence[ScoredBatch], seed: int) -> Examples:
    """Returns the network's examples. Some easy negatives are kept, with a weight that makes up for the rest."""
    if not batches:
        return Examples([], np.empty((0, 0)), np.empty(0, bool), np.empty(0))
    random = np.random.default_rng(seed)
    names = batches[0].candidates.names
    parts = []
    for batch in batches:
        values = batch.candidates.values
        is_right = batch.gold[batch.candidates.reports, batch.candidates.labels]
        is_weak = np.all([values[:, names.index(name)] < bound for name, bound in _EASY_BELOW.items()], axis=0)
        is_easy = is_weak & ~is_right
        kept = ~is_easy | (random.random(len(is_easy)) < EASY_KEPT)
        parts.append((values[kept], is_right[kept], np.where(is_easy[kept], 1 / EASY_KEPT, 1).astype(np.float32)))
    return Examples(names, *map(np.concatenate, zip(*parts, strict=True)))


def held_out_families(batches: Sequence[ScoredBatch], network: Network) -> HeldOutFamilies | None:
    """Returns the network's probabilities for the reports of these batches, if there are any."""
    if not batches:
        return None
    return HeldOutFamilies(
        probabilities=np.concatenate(
            [batch.candidates.probabilities(network, batch.gold.shape[1]) for batch in batches]
        ),
        nearest=np.concatenate([batch.candidates.found.text[:, 0] for batch in batches]),
        gold=np.concatenate([batch.gold for batch in batches]),
    )


def _single_fold(order: np.ndarray, families: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns, for a large release: all held-out rows, those that are scored as later ones, and as new families."""
    [newest] = held_out_rows(order, every_fold=False)
    dealt = family_folds(families, seed, round(1 / FAMILY_SHARE))
    dealt = [fold for fold in dealt if len(fold.held_out) < 4 * FAMILY_SHARE * len(order)]
    # The fold with the most families, which has the most reports to score for its size.
    fold = max(dealt, key=lambda fold: len(fold.scored) / len(fold.held_out), default=Fold(order[:0], order[:0]))
    return np.union1d(newest, fold.held_out), np.setdiff1d(newest, fold.held_out), fold.scored


def out_of_fold_features(
    task: Task,
    texts: Sequence[str],
    gold: sparse.csr_array,
    order: np.ndarray,
    families: np.ndarray,
    seed: int = 0,
    embedder: Any = None,
    work: Path | None = None,
) -> OutOfFold:
    """Fits the feature extractor, and computes the features that the network is trained on.

    Args:
        task: Has the labels. Those with a count of 0 stay unknown to every extractor, even where `gold` has them.
        texts: The training reports.
        gold: Reports by labels.
        order: The reports' rows in order of time. The folds in time are stretches of it.
        families: Each report's, from `device_families`.
        seed: For which reports of a family are scored, and which lose their device.
        embedder: A `SentenceEmbedder`, if any.
        work: A folder in which a large release keeps its progress.
    """
    corpus = Corpus(task, texts, gold, families, embedder)
    ridge = corpus.ridge
    everything = np.arange(len(texts))
    is_bare = np.random.default_rng(seed).random(len(texts)) < BARE_SHARE

    def score(extractor: FeatureExtractor, rows: np.ndarray) -> ScoredBatch:
        shown = [DESCRIPTION_PREFIX + description_of(texts[row]) if is_bare[row] else texts[row] for row in rows]
        return ScoredBatch(rows, extractor(shown), gold[rows].toarray() > 0)

    def batches_of(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]

    def score_fold(fold: Fold) -> list[ScoredBatch]:
        known = np.setdiff1d(everything, fold.held_out)
        extractor = corpus.extractor(known, ridge.weights(known))
        return [score(extractor, rows) for rows in batches_of(fold.scored)]

    def score_in_threads(extractor: FeatureExtractor, rows: np.ndarray) -> list[ScoredBatch]:
        batches = batches_of(rows)
        scored = in_threads(lambda batch: score(extractor, batch), batches)
        return list(progress(scored, "Held-out reports", total=len(batches), unit="batch"))

    if ridge.is_exact:
        time_folds = [Fold(rows, rows) for rows in held_out_rows(order, every_fold=True)]
        all_folds = time_folds + family_folds(families, seed)
        scored = list(progress(in_threads(score_fold, all_folds), "Folds", total=len(all_folds), unit="fold"))
        in_time = [batch for batches in scored[: len(time_folds)] for batch in batches]
        of_families = [batch for batches in scored[len(time_folds) :] for batch in batches]
        weights = ridge.weights(everything)
    else:
        held_out, later_rows, family_rows = _single_fold(order, families, seed)
        known = np.setdiff1d(everything, held_out)
        weights = ridge.weights(known, work=work)
        extractor = corpus.extractor(known, weights)
        in_time = score_in_threads(extractor, later_rows)
        of_families = score_in_threads(extractor, family_rows)
        del extractor  # it holds a copy of most of the vectors
        weights = ridge.weights(everything, weights, work)
    return OutOfFold(corpus.final_extractor(weights), in_time, of_families)
