"""Ridge regression for many labels at once, on sparse features."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

from made_dataset.parallel import cores
from made_dataset.progress import progress

BLOCK = 64  # labels solved together: one pass over the features serves them all
TOLERANCE, MAX_STEPS = 0.02, 60


def _solve(features: sparse.csr_array, targets: np.ndarray, penalty: float) -> np.ndarray:
    """Conjugate gradients on the dual, (X X' + penalty I) a = y, without ever forming X X'."""
    dual, residual, direction = np.zeros_like(targets), targets.copy(), targets.copy()
    size = start = np.einsum("ij,ij->j", residual, residual)
    for _ in range(MAX_STEPS):
        if (size <= TOLERANCE**2 * start).all():
            break
        image = features @ (features.T @ direction) + penalty * direction
        step = size / np.maximum(np.einsum("ij,ij->j", direction, image), 1e-30)
        dual += step * direction
        residual -= step * image
        before, size = size, np.einsum("ij,ij->j", residual, residual)
        direction = residual + size / np.maximum(before, 1e-30) * direction
    return features.T @ dual


def fit_ridge(features: sparse.csr_array, targets: sparse.csr_array, penalty: float) -> np.ndarray:
    """Weights, features by labels. scikit-learn solves one label at a time, which takes several times longer."""
    weights = np.empty((features.shape[1], targets.shape[1]), dtype=np.float32)
    columns, starts = targets.astype(np.float32).tocsc(), range(0, targets.shape[1], BLOCK)

    def solve(start: int) -> None:
        block = slice(start, start + BLOCK)
        weights[:, block] = _solve(features, columns[:, block].toarray(order="C"), penalty)

    with ThreadPoolExecutor(cores()) as pool:
        list(progress(pool.map(solve, starts), "Training", total=len(starts), unit="block"))
    return weights
