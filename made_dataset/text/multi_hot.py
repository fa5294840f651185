"""Sets of labels as a matrix of zeros and ones."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
from scipy import sparse


def multi_hot(label_sets: Iterable[Iterable[str]], labels: Sequence[str]) -> sparse.csr_array:
    """Returns a row for each set and a column for each label. Codes that are not among `labels` are left out."""
    index = {label: column for column, label in enumerate(labels)}
    columns = [sorted({index[code] for code in codes if code in index}) for codes in label_sets]
    flat = np.fromiter(chain.from_iterable(columns), dtype=np.int32)
    starts = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    return sparse.csr_array((np.ones(len(flat), dtype=np.int32), flat, starts), shape=(len(columns), len(labels)))
