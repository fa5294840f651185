"""Predictions beside their gold labels: scores, intervals and comparisons."""

from .comparing import compare
from .gold import Gold
from .label_table import label_rows, write_label_table
from .metrics import metric_of
from .pairing import Paired, load_paired, pair
from .report_table import report_rows, write_report_table
from .scoring import card_values, flat, metric_values, score, score_paired, score_predictions, signal_values
from .trainer_metrics import compute_metrics

__all__ = [
    "Gold",
    "Paired",
    "card_values",
    "compare",
    "compute_metrics",
    "flat",
    "label_rows",
    "load_paired",
    "metric_of",
    "metric_values",
    "pair",
    "report_rows",
    "score",
    "score_paired",
    "score_predictions",
    "signal_values",
    "write_label_table",
    "write_report_table",
]
