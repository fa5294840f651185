"""What a model leaves behind: runs and predictions files, and their scores. Nothing here needs PyTorch.

`reporting.page.write_report` and `decisions.calibrating.calibrate` are not imported here, to keep scoring quick.
"""

from .evaluation.comparing import compare
from .evaluation.gold import Gold
from .evaluation.label_table import label_rows, write_label_table
from .evaluation.pairing import Paired, load_paired
from .evaluation.report_table import report_rows, write_report_table
from .evaluation.scoring import score, score_paired, score_predictions
from .evaluation.trainer_metrics import compute_metrics
from .generations import Generation
from .model import BatchModel, Model, Outputs, ScoreModel
from .predictions import Prediction, Predictions, read_predictions, write_predictions
from .reporting.console import score_table
from .run import Run, read_generations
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
    "compare",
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
