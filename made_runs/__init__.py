"""What a model leaves behind: runs and predictions files, and their scores. Nothing here needs PyTorch.

`made_runs.page.write_report` and `made_runs.calibrating.calibrate` are not imported here, to keep scoring quick.
"""

from .comparing import compare
from .generations import Generation, read_generations
from .gold import Gold
from .label_table import label_rows, write_label_table
from .pairing import Paired, load_paired
from .predictions import Prediction, Predictions, read_predictions, write_predictions
from .run import Run
from .scoring import score, score_paired, score_predictions
from .tables import score_table

__all__ = [
    "Generation",
    "Gold",
    "Paired",
    "Prediction",
    "Predictions",
    "Run",
    "compare",
    "label_rows",
    "load_paired",
    "read_generations",
    "read_predictions",
    "score",
    "score_paired",
    "score_predictions",
    "score_table",
    "write_label_table",
    "write_predictions",
]
