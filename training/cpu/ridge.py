"""Ridge regression for many labels at once, on sparse features. scikit-learn solves one label at a time."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import linalg, sparse
from xxhash import xxh3_64_hexdigest

from made_core.files import write_array
from made_core.parallel import in_threads
from made_core.progress import progress

MAX_EXACT = 8_000  # reports. The exact way takes their square in memory, and their cube in time.
BLOCK = 32  # labels solved together: one pass over the features serves them all
# Reports multiplied at a time, stored by feature. Their block of scores then stays in the processor's cache while the
# weights are read in order, which takes half the time or less.
CHUNK = 16_384
MAX_STEPS = 12
TOLERANCE = 1e-3
STEPS_FROM_A_START = 4


def _gram(features: sparse.csr_array) -> np.ndarray:
    """The few frequent features cause most of the work, which is far quicker done densely."""
    is_frequent = np.bincount(features.indices, minlength=features.shape[1]) > max(features.shape[0] // 50, 50)
    frequent = features[:, np.flatnonzero(is_frequent)].toarray()
    rare = features[:, np.flatnonzero(~is_frequent)]
    gram = frequent @ frequent.T
    gram += (rare @ rare.T).toarray()
    return gram


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def _conjugate_gradients(
    chunks: Sequence[sparse.csc_array],
    diagonal: np.ndarray,
    moments: np.ndarray,
    penalty: float,
    weights: np.ndarray,
    enough: np.ndarray,
) -> np.ndarray:
    """Conjugate gradients on (X'X + penalty I) w = X'y, until a step takes less than `enough` off the error."""

    def times(matrix: np.ndarray) -> np.ndarray:
        product = penalty * matrix
        for chunk in chunks:
            product += chunk.T @ (chunk @ matrix)
        return product

    residual = moments - times(weights) if weights.any() else moments
    direction = residual / diagonal
    size = _dot(residual, direction)
    for _ in range(STEPS_FROM_A_START if weights.any() else MAX_STEPS):
        image = times(direction)
        step = size / np.maximum(_dot(direction, image), 1e-30)
        weights += step * direction
        if np.mean(step * size / enough) < 1:
            break
        residual -= step * image
        scaled = residual / diagonal
        previous_size = size
        size = _dot(residual, scaled)
        direction = scaled + size / np.maximum(previous_size, 1e-30) * direction
    return weights


class Ridge:
    """Fits any subset of the reports, so that folds share the work.

    Args:
        features: Reports by features.
        targets: Reports by labels.
        penalty: The weight of the L2 penalty.
    """

    def __init__(self, features: sparse.csr_array, targets: sparse.csr_array, penalty: float) -> None:
        self.features = features
        self.targets = targets.astype(np.float32)
        self.penalty = penalty
        self.is_exact = features.shape[0] <= MAX_EXACT

    @cached_property
    def gram(self) -> np.ndarray:
        return _gram(self.features)

    def weights(self, rows: np.ndarray, start: np.ndarray | None = None, work: Path | None = None) -> np.ndarray:
        """Returns the weights, features by labels, that fit these rows.

        A large problem improves `start` in place, and keeps each solved block in the folder `work` to outlive a kill.
        """
        if self.is_exact:
            system = self.gram[np.ix_(rows, rows)]
            system[np.diag_indices(len(rows))] += self.penalty
            factor = linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
            return self.features[rows].T @ linalg.cho_solve(factor, self.targets[rows].toarray(), check_finite=False)

        parts = np.array_split(rows, len(rows) // CHUNK + 1)
        chunks = [self.features[part].tocsc() for part in parts]
        targets = self.targets
        weights = np.zeros((self.features.shape[1], targets.shape[1]), np.float32) if start is None else start
        diagonal = np.sum([chunk.power(2).sum(axis=0) for chunk in chunks], axis=0)[:, None] + np.float32(self.penalty)
        enough = TOLERANCE * np.maximum(targets[rows].sum(axis=0), 1)

        def solve(first: int) -> None:
            block = slice(first, first + BLOCK)
            path = work and work / f"ridge-{xxh3_64_hexdigest(rows.tobytes())}-{first}.npy"
            if path and path.exists():
                weights[:, block] = np.load(path, allow_pickle=False)
                return
            wanted = targets[:, block]
            moments = np.zeros_like(weights[:, block], order="C")
            for part, chunk in zip(parts, chunks, strict=True):
                moments += chunk.T @ wanted[part].toarray()
            weights[:, block] = _conjugate_gradients(
                chunks, diagonal, moments, self.penalty, weights[:, block].copy(), enough[block]
            )
            if path:
                write_array(path, weights[:, block])

        blocks = range(0, targets.shape[1], BLOCK)
        list(progress(in_threads(solve, blocks), "Fitting ridge", total=len(blocks), unit="block"))
        return weights


def fit_ridge(features: sparse.csr_array, targets: sparse.csr_array, penalty: float) -> np.ndarray:
    """Returns the weights, features by labels, that fit all the reports."""
    return Ridge(features, targets, penalty).weights(np.arange(features.shape[0]))
