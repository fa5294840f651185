"""The taxonomy's paths as operations on matrices of reports by labels."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from made_dataset.building.vocabulary import multi_hot
from made_dataset.taxonomy import Taxonomy

Edges = Sequence[tuple[int, int]]


def _greatest(values: np.ndarray, edges: Edges) -> np.ndarray:
    """For each label, the greatest value among those with an edge to it; 0 where there is none."""
    own = np.ascontiguousarray(values.T)
    found = np.zeros_like(own)
    for source, target in edges:
        np.maximum(found[target], own[source], out=found[target])
    return found.T


class Hierarchy:
    def __init__(self, labels: Sequence[str], taxonomy: Taxonomy) -> None:
        index = {label: column for column, label in enumerate(labels)}
        paths = [[[index[code] for code in path if code in index] for path in taxonomy.paths(own)] for own in labels]
        self._to_parents = sorted({(path[-1], path[-2]) for own in paths for path in own if len(path) > 1})
        self._to_ancestors = sorted({(path[-1], above) for own in paths for path in own for above in path[:-1]})
        # A code with several paths may be in a set through any one of them.
        self._to_implied = [edge for edge in self._to_ancestors if all(edge[1] in path for path in paths[edge[0]])]
        self._ancestors = multi_hot((set(taxonomy.propagate([own])) - {own} for own in labels), labels)
        self.is_root = np.diff(self._ancestors.indptr) == 0

    def of_parents(self, values: np.ndarray) -> np.ndarray:
        return _greatest(values, [(parent, child) for child, parent in self._to_parents])

    def of_children(self, values: np.ndarray) -> np.ndarray:
        return _greatest(values, self._to_parents)

    def of_descendants(self, values: np.ndarray) -> np.ndarray:
        return _greatest(values, self._to_ancestors)

    def coherent(self, probabilities: np.ndarray) -> np.ndarray:
        """No label is less likely than one that implies it."""
        return np.maximum(probabilities, _greatest(probabilities, self._to_implied))

    def above(self, sets: sparse.csr_array) -> sparse.csr_array:
        """Marks the ancestors of each set's labels."""
        return (sets.astype(np.int32) @ self._ancestors) > 0

    def leaves(self, sets: sparse.csr_array) -> sparse.csr_array:
        """The labels of each set that are above no other one of it."""
        return (sets > 0) > self.above(sets)

    def closed(self, chosen: np.ndarray) -> np.ndarray:
        """With the ancestors of its most specific labels, as gold sets have them."""
        return chosen | self.above(self.leaves(sparse.csr_array(chosen))).toarray()
