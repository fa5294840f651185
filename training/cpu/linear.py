"""The plain linear model: ridge regression on TF-IDF, with one logistic curve that makes its margins probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from made_core.errors import InputError
from made_core.files import write_arrays, write_json
from made_core.progress import progress
from made_core.stored import naming_damage, read_arrays, read_json
from made_runs.model import ScoreModel
from made_runs.run import Run
from made_runs.thresholds import cross_fitted

from .ridge import fit_ridge

MAX_FEATURES = 100_000
# Word pairs of every report would not fit in memory, and a sample finds the frequent ones as well.
MAX_FIT_REPORTS = 50_000
PENALTY = 0.5
MAX_CALIBRATION_PAIRS = 2_000_000
# Where validation cannot fit a curve: a steep one through (0.5, 0.5).
_PLAIN_CURVE = np.array([8.0, 0, 0, 0, 0, -4.0])


def _vectorizer(vocabulary: Sequence[str] | None = None, min_df: int = 1) -> TfidfVectorizer:
    return TfidfVectorizer(
        ngram_range=(1, 2),
        sublinear_tf=True,
        dtype=np.float32,
        vocabulary=vocabulary,
        min_df=min_df,
        max_features=MAX_FEATURES,
    )


class Tfidf:
    """TF-IDF over words and word pairs, from its vocabulary and each term's inverse document frequency."""

    def __init__(self, terms: Sequence[str], idf: Sequence[float]) -> None:
        self.terms = list(terms)
        self.idf = list(idf)
        self._vectorizer = _vectorizer(self.terms)
        self._vectorizer.idf_ = np.array(self.idf, dtype=np.float32)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Tfidf":
        """Learns the vocabulary from an even sample of `texts`."""
        sample = texts[:: math.ceil(len(texts) / MAX_FIT_REPORTS)]
        try:
            fitted = _vectorizer(min_df=2 if len(sample) > 100 else 1).fit(sample)
        except ValueError:
            raise InputError("The training reports have no words in common. Check the release's `text`.") from None
        return cls(fitted.get_feature_names_out().tolist(), fitted.idf_.tolist())

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Returns a row of unit length for each text."""
        return sparse.csr_array(self._vectorizer.transform(texts))

    def save(self, folder: Path) -> None:
        write_json(folder / "tfidf.json", {"terms": self.terms, "idf": self.idf})

    @classmethod
    def load(cls, folder: Path) -> "Tfidf":
        with naming_damage(folder / "tfidf.json"):
            return cls(**read_json(folder / "tfidf.json"))


def _curve_inputs(margins: np.ndarray, log_share: np.ndarray) -> list[np.ndarray]:
    """Ridge shrinks a rare label's margins most, so the curve depends on the label's frequency."""
    margins = np.clip(margins, 0, 1)
    root = np.sqrt(margins)
    return [margins, root, np.broadcast_to(log_share, margins.shape), margins * log_share, root * log_share]


def _fit_curve(margins: np.ndarray, gold: np.ndarray, log_share: np.ndarray) -> np.ndarray:
    stride = max(math.ceil(margins.size / MAX_CALIBRATION_PAIRS), 1)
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

    def calibrate(self, margins: np.ndarray, gold: np.ndarray) -> np.ndarray:
        """Fits the curve on held-out reports, and returns their scores, each from a curve fitted without it."""
        self.curve = _fit_curve(margins, gold, self.log_share)

        def out_of_fold(held: np.ndarray) -> np.ndarray:
            curve = _fit_curve(margins[~held], gold[~held], self.log_share)
            return _apply_curve(curve, margins[held], self.log_share)

        return cross_fitted(out_of_fold, np.concatenate, len(margins), n_folds=2)

    def scores_of_margins(self, margins: np.ndarray) -> np.ndarray:
        """Returns the probabilities that the curve gives these margins."""
        return _apply_curve(self.curve, margins, self.log_share)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Returns probabilities, texts by labels."""
        return self.scores_of_margins(self.margins(texts))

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


def out_of_fold_margins(texts: Sequence[str], gold: sparse.csr_array, folds: Sequence[np.ndarray]) -> np.ndarray:
    """Returns the margins of the folds' rows, in order of row. Each fold's model is fitted on all the other reports."""
    rows = np.sort(np.concatenate([np.zeros(0, int), *folds]))
    margins = np.zeros((len(rows), gold.shape[1]), np.float32)
    for held in progress(folds, "Cross-fitting", unit="fold"):
        known = np.setdiff1d(np.arange(len(texts)), held)
        model = LinearModel.fit([texts[row] for row in known], gold[known])
        margins[np.searchsorted(rows, held)] = model.margins([texts[row] for row in held])
    return margins


def load(run: Run, options: object) -> ScoreModel:
    """Returns the model of a finished linear run."""
    return ScoreModel(run.task(), LinearModel.load(run.model_folder).scores, "linear model")
