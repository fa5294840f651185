"""Stacking: the network is trained on out-of-fold features, of reports that their extractor was not fitted on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from made_dataset.parallel import in_threads
from made_dataset.progress import progress
from made_dataset.report import DESCRIPTION_PREFIX, description_of
from made_runs.decisions.thresholds import folds
from made_runs.task import Task

from ..ridge import Ridge
from .evidence import BATCH, CandidateFeatures, FeatureExtractor
from .features import Reader
from .network import Examples

PENALTY = 1.0
MAX_HELD_OUT = 8_000  # reports, where there are too many to solve each fold
# The network also meets reports as spreadsheets have them, without the device or the event type.
BARE_SHARE = 0.1
EASY_KEPT = 0.2  # of the wrong candidates for which next to nothing speaks


def held_out_rows(order: np.ndarray, every_fold: bool) -> list[np.ndarray]:
    """Returns the rows of each fold, as stretches of `order`: all five, or only the last."""
    if every_fold:
        return [np.sort(order[held]) for held in folds(len(order)) if not held.all()]
    return [np.sort(order[-min(MAX_HELD_OUT, len(order) // 3) :])]


def _examples(candidates: CandidateFeatures, gold: np.ndarray, random: np.random.Generator) -> Examples:
    """Keeps a share of the easy negatives, with a weight that makes up for the rest."""
    is_right = gold[candidates.reports, candidates.labels]
    strong = ("ridge.score", "terms.precision", "hierarchy.named_below")
    is_easy = ~is_right & (candidates.values[:, [candidates.names.index(name) for name in strong]].max(axis=1) < 0.05)
    kept = ~is_easy | (random.random(len(is_easy)) < EASY_KEPT)
    weights = np.where(is_easy[kept], 1 / EASY_KEPT, 1).astype(np.float32)
    return Examples(candidates.names, candidates.values[kept], is_right[kept], weights)


def _joined(parts: Sequence[Examples]) -> Examples:
    if not parts:
        return Examples([], np.empty((0, 0)), np.empty(0, bool), np.empty(0))
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "is_right", "weights"))
    return Examples(parts[0].names, *arrays)


def out_of_fold_features(
    task: Task,
    texts: Sequence[str],
    gold: sparse.csr_array,
    order: np.ndarray,
    seed: int = 0,
    embedder: Any = None,
    work: Path | None = None,
) -> tuple[FeatureExtractor, Examples]:
    """Fits the feature extractor, and makes the network's training examples.

    Args:
        task: Has the labels.
        texts: The training reports.
        gold: Reports by labels.
        order: The reports' rows in order of time. Folds are stretches of it.
        seed: For which reports lose their device, and which easy negatives are kept.
        embedder: A `SentenceEmbedder`, if any.
        work: A folder in which a large release keeps its progress.

    Returns:
        The extractor that is fitted on all reports, and the examples.
    """
    reader = Reader.fit(texts, task, embedder)
    vectors = reader.read_all(texts)
    everything = np.arange(len(texts))
    ridge = Ridge(vectors.vectors, gold, PENALTY)
    is_bare = np.random.default_rng(seed).random(len(texts)) < BARE_SHARE

    def held_out_examples(held: np.ndarray, weights: np.ndarray | None = None) -> Examples:
        known = np.setdiff1d(everything, held)
        extractor = FeatureExtractor(
            task, reader, vectors[known], gold[known], ridge.weights(known) if weights is None else weights
        )

        def of_batch(rows: np.ndarray) -> Examples:
            shown = [DESCRIPTION_PREFIX + description_of(texts[i]) if is_bare[i] else texts[i] for i in rows.tolist()]
            return _examples(extractor(shown), gold[rows].toarray() > 0, np.random.default_rng([seed, rows[0]]))

        batches = np.array_split(held, len(held) // BATCH + 1)
        if ridge.is_exact:  # the folds themselves run side by side
            return _joined(list(map(of_batch, batches)))
        return _joined(list(progress(in_threads(of_batch, batches), "Testing", total=len(batches), unit="batch")))

    held_out = held_out_rows(order, ridge.is_exact)
    if ridge.is_exact:
        parts = list(progress(in_threads(held_out_examples, held_out), "Folds", total=len(held_out), unit="fold"))
        weights = ridge.weights(everything)
    else:
        weights = ridge.weights(np.setdiff1d(everything, held_out[0]), work=work)
        parts = [held_out_examples(held_out[0], weights)]
        weights = ridge.weights(everything, weights, work)
    weights[:] = weights.astype(np.float16)  # as they are saved
    return FeatureExtractor(task, reader, vectors, gold, weights), _joined(parts)
