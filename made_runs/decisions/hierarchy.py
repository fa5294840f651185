"""The taxonomy's paths as operations on matrices of reports by labels."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from made_dataset.taxonomy import Taxonomy
from made_dataset.text.multi_hot import multi_hot

Edges = Sequence[tuple[int, int]]


def _greatest(values: np.ndarray, edges: Edges) -> np.ndarray:
    """For each label, the greatest value among those with an edge to it; 0 where there is none."""
    by_label = np.ascontiguousarray(values.T)
    greatest = np.zeros_like(by_label)
    for source, target in edges:
        np.maximum(greatest[target], by_label[source], out=greatest[target])
    return greatest.T


class Hierarchy:
    """The parents and ancestors among `labels`. Its methods take and return matrices of reports by those labels."""

    def __init__(self, labels: Sequence[str], taxonomy: Taxonomy) -> None:
        column_of = {label: column for column, label in enumerate(labels)}
        paths_by_label = [
            [[column_of[code] for code in path if code in column_of] for path in taxonomy.paths(label)]
            for label in labels
        ]
        all_paths = [path for paths in paths_by_label for path in paths]
        self._to_parents = sorted({(path[-1], path[-2]) for path in all_paths if len(path) > 1})
        self._to_ancestors = sorted({(path[-1], ancestor) for path in all_paths for ancestor in path[:-1]})
        # A code with several paths may be in a set through any one of them.
        self._to_implied = [
            (label, ancestor)
            for label, ancestor in self._to_ancestors
            if all(ancestor in path for path in paths_by_label[label])
        ]
        self._ancestors = multi_hot((set(taxonomy.propagate([label])) - {label} for label in labels), labels)
        self.is_root = np.diff(self._ancestors.indptr) == 0

    def of_parents(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each label, the greatest value of its parents."""
        return _greatest(values, [(parent, child) for child, parent in self._to_parents])

    def of_children(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each label, the greatest value of its children."""
        return _greatest(values, self._to_parents)

    def of_descendants(self, values: np.ndarray) -> np.ndarray:
        """Returns, for each label, the greatest value of all labels below it."""
        return _greatest(values, self._to_ancestors)

    def coherent(self, probabilities: np.ndarray) -> np.ndarray:
        """Raises probabilities so that no label is less likely than one that implies it."""
        return np.maximum(probabilities, _greatest(probabilities, self._to_implied))

    def above(self, sets: sparse.csr_array) -> sparse.csr_array:
        """Marks the ancestors of each set's labels."""
        return (sets.astype(np.int32) @ self._ancestors) > 0

    def leaves(self, sets: sparse.csr_array) -> sparse.csr_array:
        """Marks the labels of each set that are above no other one of it."""
        return (sets > 0) > self.above(sets)

    def closed(self, chosen: np.ndarray) -> np.ndarray:
        """Adds to each set the ancestors of its most specific labels, as gold sets have them."""
        return chosen | self.above(self.leaves(sparse.csr_array(chosen))).toarray()
