"""The columns of the tables of details that both pages have: by novelty, and by frequency bucket."""

from collections.abc import Sequence

from made_runs.evaluation.groups import LIKENESS_GROUPS
from made_runs.evaluation.metrics import METRICS, Metric

from .standings import Contender

# What each metric that is shown by bucket means.
BY_BUCKET = {
    "recall": "Recall is the share of a bucket's true labels that the model found.",
    "precision": "Precision is the share of its predicted labels that are true. Either can be bought with the other.",
    "relative_brier": "Relative Brier is the squared error of the confidence for each true label of a bucket: 0 is "
    "perfect, and a model that gives every label a confidence of 0 has 1.",
    "calibration_error": "Calibration error is how far the confidences are from the shares that turn out true, on the "
    "same scale.",
    "ece_plus": "ECE+ looks at true labels only, so inflated confidence flatters it.",
}


def bucket_metrics(wholes: Sequence[str], contenders: Sequence[Contender]) -> list[Metric]:
    """Returns the parts by bucket of these metrics, as far as some model has them."""
    parts = [metric for whole in wholes for metric in METRICS.values() if metric.parent == whole]
    return [metric for metric in parts if any(one.values.get(metric.key) is not None for one in contenders)]


def novelty_groups(contenders: Sequence[Contender]) -> dict[str, int]:
    """Returns the groups that have reports, from the newest to the most familiar, with the first model's counts."""
    counts = {name: scores.n_reports for one in reversed(contenders) for name, scores in one.novelty.items()}
    return {name: counts[name] for name in LIKENESS_GROUPS if name in counts}
