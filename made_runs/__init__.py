"""What a model leaves behind: runs and predictions files, and their scores. Nothing here needs PyTorch.

`reporting.page.write_report` and `decisions.calibrating.calibrate` are not imported here, to keep scoring quick.
"""

from .evaluation import (
    Gold,
    Paired,
    compare,
    compare_signals,
    compute_metrics,
    label_rows,
    load_paired,
    report_rows,
    score,
    score_paired,
    score_predictions,
    write_label_table,
    write_report_table,
)
from .generations import Generation
from .model import BatchModel, Model, Outputs, ScoreModel
from .predictions import Prediction, Predictions, read_predictions, write_predictions
from .reporting.console import score_table
from .run import Run, read_generations
from .signals import SignalInput
from .writer import write_run

__all__ = [
    "BatchModel",
    "Generation",
    "Gold",
    "Model",
    "Outputs",
    "Paired",
    "Prediction",
    "Predictions",
    "Run",
    "ScoreModel",
    "SignalInput",
    "compare",
    "compare_signals",
    "compute_metrics",
    "label_rows",
    "load_paired",
    "read_generations",
    "read_predictions",
    "report_rows",
    "score",
    "score_paired",
    "score_predictions",
    "score_table",
    "write_label_table",
    "write_predictions",
    "write_report_table",
    "write_run",
]
