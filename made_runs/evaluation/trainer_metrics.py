"""The benchmark's metrics in the form that a Transformers `Trainer` asks for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from made_core.errors import InputError
from made_dataset.storage.release import Release

from ..model import Outputs
from ..user_input import checked_scores
from .gold import Gold
from .pairing import pair
from .scoring import numbers_of, score_paired


def compute_metrics(release: Release, thresholds: float | Sequence[float] = 0.5) -> Callable[[Any], dict[str, float]]:
    """Makes a `compute_metrics` function for a classifier that is trained on `release.for_training(...)`.

    Args:
        release: Gives the labels, their buckets and their hierarchy.
        thresholds: The probability from which a label is predicted: one number, or one for each label.

    Returns:
        A function from logits and multi-hot labels to the figures of `made score`, such as `macro_f1`,
        `macro_f1_tail`, `jaccard` and `prr_stable`. Those that are undefined are left out.

    Examples:
        >>> Trainer(model, arguments, compute_metrics=compute_metrics(release), ...)
    """
    labels = release.labels
    codes = np.array(labels)
    paths = {code: term.paths for code, term in release.taxonomy.items()}
    if np.shape(thresholds) not in ((), (len(labels),)):
        raise InputError(f"`thresholds` must be one number, or one for each of the {len(labels)} labels.")

    def metrics(evaluation: Any) -> dict[str, float]:
        logits, targets = evaluation[0], evaluation[1]
        if isinstance(logits, tuple):  # with hidden states or a cache
            logits = logits[0]
        keys = range(len(targets))
        scores = checked_scores(expit(np.asarray(logits, dtype=np.float32)), "The model's output", keys, labels)
        is_gold = checked_scores(targets, "The multi-hot `labels`", keys, labels) > 0.5
        references = {key: codes[row].tolist() for key, row in zip(keys, is_gold, strict=True)}
        gold = Gold(references, labels, release.buckets, paths=paths if any(paths.values()) else None)
        outputs = Outputs.of_scores(labels, keys, scores, scores >= np.asarray(thresholds))
        return numbers_of(score_paired(pair(outputs.for_scoring(), gold)))

    return metrics
