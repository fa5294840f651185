"""The `evaluate` module for MADE's accuracy metrics.

`evaluate` copies only the siblings that this file imports itself, so it imports one that it does not use.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from .accuracy import accuracy_scores
from .batches import CITATION, PackedBatches, unpack_inputs
from .inputs import LabelSets

INPUTS = """
Args:
    predictions, references: a list of codes for each report, or a multi-hot matrix.
    labels: the vocabulary, which also names a matrix's columns. Default, with a warning: the codes that occur.
    buckets: optional, a bucket's name to its codes.
    paths: optional, each code's lists of codes from a root down to it.
    undefined: optional, the value of an undefined score in place of None, such as float("nan").
Returns:
    macro_f1, macro_f1_head, macro_f1_medium, macro_f1_tail, macro_f1_extreme_tail, jaccard;
    micro_f1, macro-F1 by level and annex, the shares of ill-formed predictions, and counts. What is undefined is None.
"""


class MadeMetric(PackedBatches, evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Macro-F1, overall and by label frequency, and Jaccard for multi-label classification.",
            citation=CITATION,
            inputs_description=INPUTS,
            features=datasets.Features(
                {name: datasets.Value("large_binary") for name in ("predictions", "references")}
            ),
        )

    def _compute(
        self,
        labels: Sequence[str] | None = None,
        buckets: dict[str, Sequence[str]] | None = None,
        paths: Any = None,
        **packed: Any,
    ) -> dict[str, Any]:
        inputs = unpack_inputs(packed, labels)
        return accuracy_scores(**inputs, labels=labels, buckets=buckets, paths=paths)
