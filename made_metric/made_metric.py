"""The `evaluate` module for MADE's accuracy metrics.

`evaluate` copies only the siblings that this file imports itself, so it imports one that it does not use.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate

from .accuracy import accuracy_scores
from .batches import PackedBatches, joined
from .inputs import LabelSets

CITATION = """\
@inproceedings{agarwal2026made,
  title = {{MADE}: A Living Benchmark for Multi-Label Text Classification with Uncertainty Quantification of
           Medical Device Adverse Events},
  author = {Agarwal and Wenzel and Baur and Zimmer and Harvey and Ma},
  booktitle = {ACL},
  year = {2026},
  url = {https://aclanthology.org/2026.acl-long.2148/}
}
"""

INPUTS = """
Args:
    predictions, references: a list of codes for each report, or a multi-hot matrix.
    labels: the vocabulary, which also names a matrix's columns. Default: every code on either side.
    buckets: optional, a bucket's name to its codes.
Returns:
    macro_f1, macro_f1_head, macro_f1_medium, macro_f1_tail, macro_f1_extreme_tail, jaccard, and counts.
    What is undefined is None.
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
        self, labels: Sequence[str] | None = None, buckets: dict[str, Sequence[str]] | None = None, **packed: Any
    ) -> dict[str, Any]:
        inputs = {name: joined(blobs, name, labels) for name, blobs in packed.items()}
        return accuracy_scores(**inputs, labels=labels, buckets=buckets)
