"""The scores to beat: those of always guessing the most frequent labels."""

import os
from typing import Any

import numpy as np

from made_core.progress import log
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release
from made_dataset.vocabulary import multi_hot

from ..evaluation.gold import SCORED_SPLITS, Gold
from ..evaluation.pairing import short_names
from ..evaluation.scoring import score, score_predictions
from ..predictions import Prediction, Predictions
from ..run import Run
from .console import score_table

# Set to "validation" while settings are being chosen, so that no script shows a test score.
SUMMARY_SPLIT = "MADE_SUMMARY_SPLIT"


def frequent_labels(release: Release) -> list[str]:
    """The most frequent training labels, as many as give the best Jaccard on train when guessed for every report."""
    train = release.table("train", ["idx", "labels"])
    sample = train["labels"].take(seeded_sample(train["idx"].to_numpy(), 10_000)).to_pylist()
    ranked = sorted(release.labels, key=lambda label: -release.manifest["train_label_counts"][label])[:50]
    hits = multi_hot(sample, ranked).toarray().cumsum(axis=1)
    union = np.array([[len(codes)] for codes in sample]) + np.arange(1, len(ranked) + 1) - hits
    return ranked[: int((hits / union).mean(axis=0).argmax()) + 1]


def score_frequent_labels(run: Run, release: Release, split: str = "test") -> dict[str, Any]:
    """Scores that guess on the reports that `run` answered."""
    keys = set(run.asked(release, split, ["idx"])["idx"].to_pylist()) - run.failed(split)
    gold = Gold.of_release(release, split).only(keys)
    guess = frequent_labels(release)
    return score_predictions(Predictions.of((Prediction(idx, guess) for idx in gold.references), gold.labels), gold)


def run_summary(run: Run, release: Release) -> str:
    """Returns what a model prints when it is done: its scores, beside those of the frequent labels."""
    place = f"The run is in {run.folder}."
    split = os.environ.get(SUMMARY_SPLIT) or "test"
    if split not in SCORED_SPLITS:  # no reason to fail a finished run, nor to show what may be unwanted
        log.warning(f"No scores are shown: {SUMMARY_SPLIT} is {split!r}. Set it to {' or '.join(SCORED_SPLITS)}.")
        return place
    if not run.metadata.n_rows(split):
        return f"It has no {split} report to score.\n{place}"
    scores = score(run.folder, gold=Gold.of_release(release, split))
    to_beat = score_frequent_labels(run, release, split)
    table = score_table({short_names([str(run.folder)])[0]: scores, "frequent labels": to_beat})
    return f"{table}\n{place}"
