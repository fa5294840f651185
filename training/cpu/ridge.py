"""Ridge regression for many labels at once, on sparse features. scikit-learn solves one label at a time."""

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
CHUNK = 4_096  # rows of a product that are computed at a time, so that they stay in the processor's cache
MAX_STEPS = 9  # on real reports, more gain next to nothing once the final fit has gone on from these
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


class _Chunked:
    """A sparse matrix for quick products. Each chunk of its rows is stored by column, and reads its factor in order."""

    def __init__(self, matrix: sparse.csr_array | sparse.csc_array) -> None:
        self._chunks = [matrix[start : start + CHUNK].tocsc() for start in range(0, matrix.shape[0], CHUNK)]

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        return np.concatenate([chunk @ dense for chunk in self._chunks])


class _NormalEquations:
    """(X'X + penalty I) w = X'y, for the features X of some reports."""

    def __init__(self, features: sparse.csr_array, penalty: float) -> None:
        self._penalty = penalty
        self._diagonal = features.power(2).sum(axis=0)[:, None] + np.float32(penalty)
        self._features = _Chunked(features)
        self._transposed = _Chunked(features.T)

    def solve(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Improves `weights` by conjugate gradients, until a step takes little off the error."""
        enough = TOLERANCE * np.maximum(targets.sum(axis=0), 1)
        has_start = weights.any()
        errors = targets - self._features @ weights if has_start else targets
        residual = self._transposed @ errors - self._penalty * weights
        direction = residual / self._diagonal
        size = _dot(residual, direction)
        for steps_left in reversed(range(STEPS_FROM_A_START if has_start else MAX_STEPS)):
            scores = self._features @ direction
            step = size / np.maximum(_dot(scores, scores) + self._penalty * _dot(direction, direction), 1e-30)
            weights += step * direction
            if not steps_left or np.mean(step * size / enough) < 1:
                break
            residual -= step * (self._transposed @ scores + self._penalty * direction)
            scaled = residual / self._diagonal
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

        equations = _NormalEquations(self.features[rows], self.penalty)
        targets = self.targets[rows]
        weights = np.zeros((self.features.shape[1], targets.shape[1]), np.float32) if start is None else start

        def solve(first: int) -> None:
            block = slice(first, first + BLOCK)
            path = work and work / f"ridge-{xxh3_64_hexdigest(rows.tobytes())}-{first}.npy"
            if path and path.exists():
                weights[:, block] = np.load(path, allow_pickle=False)
                return
            weights[:, block] = equations.solve(targets[:, block].toarray(), weights[:, block].copy())
            if path:
                write_array(path, weights[:, block])

        blocks = range(0, targets.shape[1], BLOCK)
        list(progress(in_threads(solve, blocks), "Fitting ridge", total=len(blocks), unit="block"))
        return weights


def fit_ridge(features: sparse.csr_array, targets: sparse.csr_array, penalty: float) -> np.ndarray:
    """Returns the weights, features by labels, that fit all the reports."""
    return Ridge(features, targets, penalty).weights(np.arange(features.shape[0]))
