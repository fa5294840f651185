"""The plain linear model: ridge regression on TF-IDF, with one logistic curve that makes its margins probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from made_core.files import write_arrays
from made_core.stored import naming_damage, read_arrays
from made_runs.model import ScoreModel
from made_runs.run import Run
from made_runs.thresholds import folds

from .ridge import fit_ridge
from .tfidf import Tfidf

PENALTY = 0.5
MAX_CALIBRATION_PAIRS = 2_000_000
# Where validation cannot fit a curve: a steep one through (0.5, 0.5).
_PLAIN_CURVE = np.array([8.0, 0, 0, 0, 0, -4.0])


def _curve_inputs(margins: np.ndarray, log_share: np.ndarray) -> list[np.ndarray]:
    """Ridge shrinks a rare label's margins most, so the curve depends on the label's frequency."""
    margins = np.clip(margins, 0, 1)
    root = np.sqrt(margins)
    return [margins, root, np.broadcast_to(log_share, margins.shape), margins * log_share, root * log_share]


def _fit_curve(margins: np.ndarray, gold: np.ndarray, log_share: np.ndarray) -> np.ndarray:
    stride = max(-(-margins.size // MAX_CALIBRATION_PAIRS), 1)
    margins = margins[::stride]
    gold = gold[::stride]
    if min(gold.sum(), (~gold).sum()) < 20:
        return _PLAIN_CURVE
    inputs = np.stack([column.ravel() for column in _curve_inputs(margins, log_share)], axis=1, dtype=float)
    fitted = LogisticRegression(solver="newton-cholesky").fit(inputs, gold.ravel())
    return np.append(fitted.coef_, fitted.intercept_)


def _apply_curve(curve: np.ndarray, margins: np.ndarray, log_share: np.ndarray) -> np.ndarray:
    terms = zip(curve[:-1].tolist(), _curve_inputs(margins, log_share), strict=True)
    return expit(sum(weight * column for weight, column in terms) + float(curve[-1])).astype(np.float32)


@dataclass
class LinearModel:
    """Ridge weights over TF-IDF features, and the curve that calibrates their margins."""

    tfidf: Tfidf
    weights: np.ndarray
    log_share: np.ndarray  # of the training reports that have each label
    curve: np.ndarray

    @classmethod
    def fit(cls, texts: Sequence[str], gold: sparse.csr_array) -> "LinearModel":
        """Trains on `texts` and `gold`, which is reports by labels. Call `calibrate` next."""
        tfidf = Tfidf.fit(texts)
        log_share = np.log(np.maximum(gold.sum(axis=0), 0.5) / len(texts)).astype(np.float32)
        return cls(tfidf, fit_ridge(tfidf(texts), gold, PENALTY), log_share, _PLAIN_CURVE)

    def margins(self, texts: Sequence[str]) -> np.ndarray:
        """Returns the ridge's outputs, texts by labels."""
        return self.tfidf(texts) @ self.weights if len(texts) else self.weights[:0]

    def calibrate(self, texts: Sequence[str], gold: np.ndarray) -> np.ndarray:
        """Fits the curve on these held-out reports, and returns their scores, each from a curve fitted without it."""
        return self.calibrate_margins(self.margins(texts), gold)

    def calibrate_margins(self, margins: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Does the same from margins, which may be those of models that were fitted without the reports."""
        self.curve = _fit_curve(margins, gold, self.log_share)
        scores = np.empty_like(margins)
        for held in folds(len(margins), 2):
            curve = _fit_curve(margins[~held], gold[~held], self.log_share)
            scores[held] = _apply_curve(curve, margins[held], self.log_share)
        return scores

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Returns probabilities, texts by labels."""
        return _apply_curve(self.curve, self.margins(texts), self.log_share)

    def save(self, folder: Path) -> None:
        self.tfidf.save(folder)
        write_arrays(folder / "linear.npz", {"weights": self.weights, "log_share": self.log_share, "curve": self.curve})

    @classmethod
    def load(cls, folder: Path) -> "LinearModel":
        tfidf = Tfidf.load(folder)
        with naming_damage(folder / "linear.npz"):
            model = cls(tfidf, **read_arrays(folder / "linear.npz"))
            model.scores([""])  # fails where the shapes do not fit together
        return model


def load(run: Run, options: Any) -> ScoreModel:
    """Returns the model of a finished linear run."""
    return ScoreModel(run.task(), LinearModel.load(run.model_folder).scores, "linear model")
