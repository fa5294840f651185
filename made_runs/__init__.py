"""What a model leaves behind: runs and predictions files, and their scores. Nothing here needs PyTorch."""

from .generations import Generation, read_generations
from .gold import Gold
from .predictions import Prediction, Predictions, read_predictions, write_predictions
from .run import Run
from .scoring import score, score_predictions
from .tables import score_table

__all__ = [
    "Generation",
    "Gold",
    "Prediction",
    "Predictions",
    "Run",
    "read_generations",
    "read_predictions",
    "score",
    "score_predictions",
    "score_table",
    "write_predictions",
]
