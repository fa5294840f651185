"""Predictions beside their gold labels: scores, intervals and comparisons."""

from .comparing import compare
from .gold import Gold
from .label_table import label_rows, write_label_table
from .pairing import Paired, load_paired
from .report_table import report_rows, write_report_table
from .scoring import score, score_paired, score_predictions

__all__ = [
    "Gold",
    "Paired",
    "compare",
    "label_rows",
    "load_paired",
    "report_rows",
    "score",
    "score_paired",
    "score_predictions",
    "write_label_table",
    "write_report_table",
]
