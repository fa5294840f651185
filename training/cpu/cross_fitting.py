"""Models for coding: they train on every report, and each held-out report is predicted without its fold."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy import sparse

from made_core.progress import progress
from made_dataset.building.coding_release import CodingRelease
from made_dataset.storage.release import Release
from made_runs.predictions import Prediction
from made_runs.run import Run
from made_runs.task import Task

from .linear import LinearModel
from .stack.families import device_families
from .stack.folds import Corpus
from .stack.model import RawScores, StackModel
from .stack.network import Network
from .stack.terminology import unseen_codes, whole_gold, with_codes


def refit_stack(release: CodingRelease, network: Network, embedder: Any, work: Path) -> tuple[StackModel, RawScores]:
    """Fits the feature extractor on every report.

    Args:
        release: The reports, and their folds.
        network: It was trained without the validation reports.
        embedder: A `SentenceEmbedder`, if any.
        work: A folder in which a large release keeps its progress.

    Returns:
        The model without its decider, and each validation report's scores by an extractor that lacks its fold.
    """
    task = Task.of_release(release)
    whole = with_codes(task, unseen_codes(task))
    train = release.table("train", ["text", "labels", "assigned", "product_code"])
    texts = train["text"].to_pylist()
    families = device_families(texts, train["product_code"].to_pylist())
    corpus = Corpus(whole, texts, whole_gold(train, whole), families, embedder)
    everything = np.arange(len(texts))
    start = None
    if not corpus.ridge.is_exact:
        # Every fold goes on from here. Weights that had met its reports would give their codes away.
        start = corpus.ridge.weights(np.setdiff1d(everything, release.validation_rows), work=work)

    scores = RawScores.empty(len(release.validation_rows), len(whole.labels))
    for number, held in enumerate(progress(release.folds, "Cross-fitting", unit="fold")):
        rows = release.validation_rows[held]
        known = np.setdiff1d(everything, rows)
        weights = corpus.ridge.weights(known, None if start is None else start.copy(), work / f"fold-{number}")
        of_fold = StackModel(task, corpus.extractor(known, weights), network).raw_scores([texts[row] for row in rows])
        scores.probabilities[held] = of_fold.probabilities
        scores.nearest_rows[held] = known[of_fold.nearest_rows]
        scores.similarities[held] = of_fold.similarities
    weights = corpus.ridge.weights(everything, start, work / "all")
    return StackModel(task, corpus.final_extractor(weights), network), scores


def linear_margins(release: CodingRelease, texts: Sequence[str], gold: sparse.csr_array) -> np.ndarray:
    """Returns each validation report's margins, by a linear model of all `texts` and their `gold` but its fold."""
    margins = np.zeros((len(release.validation_rows), gold.shape[1]), np.float32)
    for held in progress(release.folds, "Cross-fitting", unit="fold"):
        rows = release.validation_rows[held]
        known = np.setdiff1d(np.arange(len(texts)), rows)
        model = LinearModel.fit([texts[row] for row in known], gold[known])
        margins[held] = model.margins([texts[row] for row in rows])
    return margins


def _mean_jaccard(rows: Sequence[Prediction]) -> float:
    pairs = ((set(row.predictions), set(row.labels or ())) for row in rows)
    return fmean(len(predicted & gold) / max(len(predicted | gold), 1) for predicted, gold in pairs)


def coding_summary(run: Run, release: Release) -> str:
    """Returns what a model for coding prints when it is done, in place of test scores."""
    lines = [f"It learned from all {run.task().n_train:,} reports, so it has no benchmark scores."]
    if rows := run.validation_rows():
        keys = set(release.metadata.decided_keys)
        decided = [row for row in rows if row.idx in keys]
        line = f"Each predicted without its own fold, {len(rows):,} of the newest have a Jaccard of "
        line += f"{_mean_jaccard(rows):.2f}"
        if 0 < len(decided) < len(rows):
            line += f", and the {len(decided):,} decided ones among them {_mean_jaccard(decided):.2f}"
        lines += [f"{line}.", "The review threshold is set on these predictions."]
    lines.append(f"The run is in {run.folder}. Type next: made predict {run.folder} FILE --out coded.xlsx")
    return "\n".join(lines)
