"""Predictions beside their gold labels: scores, intervals and comparisons."""

from .breakdowns import LabelRow, ReportRow, label_rows, report_rows, write_label_table, write_report_table
from .comparing import compare, compare_signals
from .gold import Gold
from .metrics import METRICS, Metric, metric_of
from .pairing import Paired, load_paired, pair
from .results import card_values, flat
from .sample import Sample
from .scoring import compute_metrics, metric_values, score, score_paired, score_predictions, signal_values

__all__ = [
    "METRICS",
    "Gold",
    "LabelRow",
    "Metric",
    "Paired",
    "ReportRow",
    "Sample",
    "card_values",
    "compare",
    "compare_signals",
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
