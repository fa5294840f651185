"""Predictions beside their gold labels: scores, intervals and comparisons."""

from .comparing import compare
from .gold import Gold
from .label_table import label_rows, write_label_table
from .pairing import Paired, load_paired
from .scoring import score, score_paired, score_predictions

__all__ = [
    "Gold",
    "Paired",
    "compare",
    "label_rows",
    "load_paired",
    "score",
    "score_paired",
    "score_predictions",
    "write_label_table",
]
