"""The `evaluate` module for MADE's uncertainty metrics."""

import warnings
from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from made_metric.batches import ALL_INPUTS, CITATION, PackedBatches, unpack_inputs

from .uncertainty import uncertainty_scores

INPUTS = """
Args:
    predictions, references: a list of codes for each report, or a multi-hot matrix.
    scores: optional, confidences in [0, 1]: a dict (or None) for each report, or a matrix.
    uncertainties: optional, label uncertainties on any scale, in the same forms.
    uncertainty: optional, a number (or None) for each report.
    labels: the vocabulary, which also names a matrix's columns. Default, with a warning: the codes that occur.
    buckets: optional, a bucket's name to its codes.
    undefined: optional, the value of an undefined score in place of None, such as float("nan").
Returns:
    prr, prr_stable, spearman, ece_plus; aurc, auroc, label_auroc, brier, ece, ECE+ by bucket, precision at 1, 3
    and 5, and counts. What is undefined is None.
"""


class MadeUQ(PackedBatches, evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Whether a multi-label model knows when it is wrong: PRR, Spearman's rho and ECE+.",
            citation=CITATION,
            inputs_description=INPUTS,
            features=datasets.Features({name: datasets.Value("large_binary") for name in ALL_INPUTS}),
        )

    def _compute(
        self,
        labels: Sequence[str] | None = None,
        buckets: dict[str, Sequence[str]] | None = None,
        paths: Any = None,
        **packed: Any,
    ) -> dict[str, Any]:
        inputs = unpack_inputs(packed, labels)
        scores = uncertainty_scores(**inputs, labels=labels, buckets=buckets)
        for text in scores.pop("warnings"):
            warnings.warn(text, stacklevel=2)
        return scores
