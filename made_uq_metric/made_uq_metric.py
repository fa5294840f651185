"""The `evaluate` module for MADE's uncertainty metrics."""

import warnings

import datasets
import evaluate

from made_metric.batches import ALL_INPUTS, CITATION, PackedBatches, Vocabulary, warn_of_missing_buckets
from made_metric.inputs import Rows

from .uncertainty import uncertainty_scores

INPUTS = """
Args:
    predictions, references: a list of codes or of label ids for each report, or a multi-hot matrix.
    scores: optional, confidences in [0, 1]: a dict (or None) for each report, or a matrix.
    uncertainties: optional, label uncertainties on any scale, in the same forms.
    uncertainty: optional, a number (or None) for each report.
    dataset, release: the benchmark's folder or repository, and one of its releases. Default: the release in ./made that
        the references fit. It gives the next two.
    labels: the vocabulary, which also names a matrix's columns. Without it or a release: the codes that occur.
    buckets: optional, a bucket's name to its codes.
    undefined: optional, the value of an undefined score in place of None, such as float("nan").
Returns:
    prr, prr_stable, spearman, ece_plus; aurc, augrc, auroc, label_auroc, brier, ece, calibration by bucket,
    precision at 1, 3 and 5, and counts. What is undefined is None.
"""


def _missing_inputs(scores: dict[str, float | None]) -> list[str]:
    """Says what each of the paper's metrics that is undefined would need."""
    needs = {
        "prr": "PRR needs `uncertainty`, `uncertainties` or `scores`, and reports that are not all equally right.",
        "spearman": "Rho needs `uncertainties` or `scores` that vary, for both right and wrong predicted labels.",
        "ece_plus": "ECE+ and the other measures of calibration need `scores`.",
    }
    return [f"`{name}` is undefined. {need}" for name, need in needs.items() if scores[name] is None]


class MadeUQ(PackedBatches, evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Whether a multi-label model knows when it is wrong: PRR, Spearman's rho and ECE+.",
            citation=CITATION,
            inputs_description=INPUTS,
            features=datasets.Features({name: datasets.Value("large_binary") for name in ALL_INPUTS}),
        )

    def _score(self, inputs: dict[str, Rows], vocabulary: Vocabulary) -> dict[str, float | None]:
        scores = uncertainty_scores(**inputs, labels=vocabulary.labels, buckets=vocabulary.buckets)
        for text in [*scores.pop("warnings"), *_missing_inputs(scores)]:
            warnings.warn(text, stacklevel=2)
        if scores["ece_plus"] is not None:
            warn_of_missing_buckets("ECE+", vocabulary.buckets)
        return scores
