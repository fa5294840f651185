"""Trains the clause retriever's queries and projection, on embeddings that stay as they are.

A text's logit for a code is `SCALE` times the best cosine between the code's query and the text's projected clauses.
The loss is the cross-entropy of a softmax over each annex. It is NumPy, so that an ONNX embedder needs no PyTorch.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .clause_features import annex_softmax, annex_totals

SCALE = 20
STEPS = 300
PHRASES_A_STEP = 64
REPORTS_A_STEP = 24
REPORTS_A_CODE_SET = 12  # so that one maker's many like reports do not decide what a code means
MAX_REPORTS = 4_000
_QUERY_RATE = 5e-4
_PROJECTION_RATE = 2e-4
_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.999


class Weights(NamedTuple):
    """What is trained."""

    queries: np.ndarray  # labels by dimensions
    projection: np.ndarray  # of every embedding


class Lessons(NamedTuple):
    """Phrases or reports, and their codes."""

    clauses: Sequence[np.ndarray]  # each one's embeddings
    leaves: sparse.csr_array  # by labels
    prior: np.ndarray | float = 0  # added to the logits, so that the queries need not learn what it explains


def unit(vectors: np.ndarray) -> np.ndarray:
    """Returns the rows at length 1."""
    return vectors / _lengths(vectors)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _through_unit(gradient: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Turns the gradient of `unit(vectors)` into that of the vectors."""
    lengths = _lengths(vectors)
    along = np.einsum("ij,ij->i", gradient, vectors)[:, None] / lengths**2
    return (gradient - along * vectors) / lengths


def telling_reports(leaves: sparse.csr_array, is_patient: np.ndarray) -> list[int]:
    """Returns the rows of the reports to learn from: a few for each set of codes of either annex."""
    seen: Counter[tuple[int, ...]] = Counter()
    rows = []
    for row in np.random.default_rng(0).permutation(leaves.shape[0]).tolist():
        labels = np.sort(leaves.indices[leaves.indptr[row] : leaves.indptr[row + 1]])
        sets = [tuple(labels[is_patient[labels] == annex].tolist()) for annex in (False, True)]
        if any(codes and seen[codes] < REPORTS_A_CODE_SET for codes in sets):
            seen.update(sets)
            rows.append(row)
        if len(rows) == MAX_REPORTS:
            break
    return rows


class Batch:
    """The lessons of one step. Each kind weighs the same, and a report's two annexes share its weight."""

    def __init__(self, parts: Sequence[tuple[Lessons, np.ndarray]], is_patient: np.ndarray) -> None:
        clauses = [lessons.clauses[row] for lessons, rows in parts for row in rows.tolist()]
        self.is_patient = is_patient
        self.embeddings = np.concatenate(clauses, dtype=np.float32)
        self.sizes = np.array(list(map(len, clauses)))
        targets = []
        priors = []
        for lessons, rows in parts:
            leaves = lessons.leaves[rows].toarray().astype(np.float32)
            shares = leaves / annex_totals(leaves, is_patient).clip(1)
            targets.append(shares / shares.sum())
            priors.append(np.broadcast_to(lessons.prior, leaves.shape))
        self.targets = np.concatenate(targets)
        self.priors = np.concatenate(priors, dtype=np.float32)

    def gradients(self, weights: Weights) -> Weights:
        """Returns those of the loss."""
        projected = self.embeddings @ weights.projection
        clauses = unit(projected)
        queries = unit(weights.queries)
        cosines = clauses @ queries.T
        best = np.array([of_text.max(axis=0) for of_text in np.split(cosines, self.sizes.cumsum()[:-1])])
        chances = annex_softmax(SCALE * best + self.priors, self.is_patient)
        of_best = SCALE * (chances * annex_totals(self.targets, self.is_patient) - self.targets)
        of_cosines = np.repeat(of_best, self.sizes, axis=0) * (cosines == np.repeat(best, self.sizes, axis=0))
        return Weights(
            queries=_through_unit(of_cosines.T @ clauses, weights.queries),
            projection=self.embeddings.T @ _through_unit(of_cosines @ queries, projected),
        )


class _Adam:
    def __init__(self, values: np.ndarray, rate: float) -> None:
        self.values = values
        self.rate = rate
        self.mean = np.zeros_like(values)
        self.squares = np.zeros_like(values)

    def update(self, gradient: np.ndarray, step: int) -> None:
        self.mean += (1 - _MOMENTUM) * (gradient - self.mean)
        self.squares += (1 - _SQUARES_MOMENTUM) * (gradient**2 - self.squares)
        debiased = (1 - _SQUARES_MOMENTUM**step) ** 0.5 / (1 - _MOMENTUM**step)
        decay = min(1, 2 * (1 - (step - 1) / STEPS))
        self.values -= self.rate * decay * debiased * self.mean / (np.sqrt(self.squares) + 1e-8)


def train(start: Weights, phrases: Lessons, reports: Lessons, is_patient: np.ndarray) -> Weights:
    """Returns the weights after `STEPS` steps. There may be no reports."""
    random = np.random.default_rng(0)
    weights = Weights(start.queries.copy(), start.projection.copy())
    optimizers = _Adam(weights.queries, _QUERY_RATE), _Adam(weights.projection, _PROJECTION_RATE)
    kinds = [kind for kind in ((phrases, PHRASES_A_STEP), (reports, REPORTS_A_STEP)) if len(kind[0].clauses)]
    for step in range(1, STEPS + 1):
        batch = Batch(
            [(lessons, random.integers(len(lessons.clauses), size=size)) for lessons, size in kinds], is_patient
        )
        for optimizer, gradient in zip(optimizers, batch.gradients(weights), strict=True):
            optimizer.update(gradient, step)
    return Weights(unit(weights.queries), weights.projection)
