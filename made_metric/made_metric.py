"""The `evaluate` module for MADE's accuracy metrics.

`evaluate` copies only the siblings that this file imports itself, so it imports some that it does not use.
"""

import datasets
import evaluate

from .accuracy import accuracy_scores
from .batches import CITATION, PackedBatches, Vocabulary, warn_of_missing_buckets
from .inputs import Rows
from .releases import ReleaseLabels

INPUTS = """
Args:
    predictions, references: a list of codes or of label ids for each report, or a multi-hot matrix.
    dataset, release: the benchmark's folder or repository, and one of its releases. Default: the release in ./made that
        the references fit. It gives the next three.
    labels: the vocabulary, which also names a matrix's columns. Without it or a release: the codes that occur.
    buckets: optional, a bucket's name to its codes.
    paths: optional, each code's lists of codes from a root down to it.
    undefined: optional, the value of an undefined score in place of None, such as float("nan").
Returns:
    macro_f1, macro_f1_head, macro_f1_medium, macro_f1_tail, macro_f1_extreme_tail, jaccard;
    micro_f1, recall, precision, macro-F1 by level and annex, the shares of ill-formed predictions, and counts.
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

    def _score(self, inputs: dict[str, Rows], vocabulary: Vocabulary) -> dict[str, float | None]:
        scores = accuracy_scores(inputs["predictions"], inputs["references"], *vocabulary)
        warn_of_missing_buckets("Macro-F1", vocabulary.buckets)
        return scores
