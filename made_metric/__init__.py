"""Accuracy of multi-label predictions: macro-F1 by bucket, and Jaccard.

The `evaluate` module is `made_metric.made_metric`. It is left out here because `evaluate` takes seconds to import.
"""

from .accuracy import accuracy_scores, label_f1
from .inputs import LabelSets, align, report_jaccard, row_jaccard, set_jaccard

__all__ = ["LabelSets", "accuracy_scores", "align", "label_f1", "report_jaccard", "row_jaccard", "set_jaccard"]
