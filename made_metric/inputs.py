"""Label sets, given as lists of codes or ids, or as a multi-hot matrix, in the one form that both metrics work on."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

BUCKETS = ("head", "medium", "tail", "extreme_tail")

# For each report its codes, its label ids or its row of a multi-hot matrix. Tensors, frames and Arrow columns fit too.
LabelInput = Iterable[Iterable[str | float]]
# What `as_rows` makes of a user's input, before its entries have been checked.
Rows = np.ndarray | list[Any]


@dataclass(frozen=True)
class LabelSets:
    """The label lists of some reports, as one entry for each report and code, in order and with repeats.

    Attributes:
        rows: Each entry's report, as its position.
        columns: Each entry's code, as its position in `codes`.
        n_reports: The number of reports, some of which may have no entry.
        n_labels: The size of the vocabulary.
        codes: The vocabulary, followed by the codes that were met outside it.
    """

    rows: np.ndarray
    columns: np.ndarray
    n_reports: int
    n_labels: int
    codes: list[str]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Reports by codes, 1 where the report has the code."""
        ones = np.ones(len(self.rows), dtype=np.int32)
        matrix = sparse.csr_array((ones, (self.rows, self.columns)), shape=(self.n_reports, len(self.codes)))
        matrix.data[:] = 1  # repeats were summed
        return matrix

    @cached_property
    def within(self) -> sparse.csr_array:
        """`matrix` without the codes outside the vocabulary."""
        return self.matrix[:, : self.n_labels]


def as_rows(value: object, name: str) -> Rows:
    """A numeric 2-D array where `value` is a tensor, frame or matrix of numbers, else a list of its rows."""
    if isinstance(value, sparse.sparray | sparse.spmatrix):
        return value.toarray()
    if hasattr(value, "detach"):
        value = value.detach().cpu().float().numpy()
    elif hasattr(value, "to_pylist"):
        value = value.to_pylist()
    elif hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "biuf":
        return value
    if isinstance(value, str | bytes | dict) or not hasattr(value, "__iter__"):
        raise ValueError(f"`{name}` must hold one entry for each report, not be a {type(value).__name__}.")
    return [row.tolist() if hasattr(row, "tolist") else row for row in value]


def _is_multi_hot(rows: Rows) -> bool:
    if isinstance(rows, list) and len({len(row) for row in rows}) != 1:
        return False
    matrix = np.asarray(rows)
    return matrix.dtype == bool or (matrix.dtype.kind in "iuf" and bool(((matrix == 0) | (matrix == 1)).all()))


def _are_ids(row: Collection[object]) -> bool:
    return all(isinstance(one, int | np.integer) and not isinstance(one, bool) for one in row) and (
        len(set(row)) == len(row)
    )


def as_label_rows(value: object, name: str) -> Rows:
    """Returns a boolean matrix, or for each report a list of codes or of label ids."""
    rows = as_rows(value, name)
    if isinstance(rows, list):
        for number, row in enumerate(rows):
            if not isinstance(row, list | tuple | set | frozenset):
                raise ValueError(f"`{name}[{number}]` is {row!r}; give each report a list of codes, such as ['A04'].")
        if all(isinstance(code, str) for code in chain.from_iterable(rows)):
            return rows
    elif _is_multi_hot(rows):
        return rows.astype(bool, copy=False)
    # [0, 1] may be two ids or a row of a matrix, and only the vocabulary can tell. A longer row would repeat an id.
    if all(map(_are_ids, rows)):
        return [[int(one) for one in row] for row in rows]
    if not _is_multi_hot(rows):
        raise ValueError(
            f"`{name}` must be lists of codes, lists of label ids, or a multi-hot matrix of 0 and 1. "
            "Turn scores into decisions first."
        )
    return np.array(rows, dtype=bool)


def has_ids(rows: Rows) -> bool:
    """Whether what `as_label_rows` returned holds label ids."""
    return isinstance(rows, list) and isinstance(next(chain.from_iterable(rows), None), int)


def without_ids(rows: Rows, name: str, labels: Sequence[str] | None) -> Rows:
    """Turns the label ids that `as_label_rows` returned, if it did, into codes."""
    if not has_ids(rows):
        return rows
    if _is_multi_hot(rows) and (labels is None or len(labels) == len(rows[0])):
        return np.array(rows, dtype=bool)
    if labels is None:
        raise ValueError(f"`{name}` holds label ids. Give `labels`, the vocabulary that they are places in.")
    if outside := [one for row in rows for one in row if not 0 <= one < len(labels)]:
        raise ValueError(f"`{name}` has the label id {outside[0]}, but there are {len(labels)} labels.")
    return [[str(labels[one]) for one in row] for row in rows]


def _vocabulary(labels: Sequence[str] | None, sides: list[Rows]) -> list[str]:
    if labels is not None:
        codes = [str(label) for label in labels]
        if repeated := [code for code, count in Counter(codes).items() if count > 1]:
            raise ValueError(f"`labels` repeats {repeated[0]!r}.")
        return codes
    matrices = [side for side in sides if isinstance(side, np.ndarray)]
    if len(matrices) == len(sides):
        return [str(column) for column in range(matrices[0].shape[1])]
    if matrices:
        raise ValueError("Give `labels`, so that the columns of the matrix can be matched with the codes.")
    return sorted({code for side in sides for row in side for code in row})


def _entries(side: Rows, name: str, index: dict[str, int], n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(side, np.ndarray):
        if side.shape[1] != n_labels:
            raise ValueError(f"`{name}` has {side.shape[1]} columns, but there are {n_labels} labels.")
        return np.divmod(np.flatnonzero(side), max(n_labels, 1))
    columns = [index.setdefault(code, len(index)) for row in side for code in row]
    return np.repeat(np.arange(len(side)), [len(row) for row in side]), np.array(columns, dtype=np.int64)


def align(
    predictions: LabelInput | LabelSets, references: LabelInput | LabelSets, labels: Sequence[str] | None = None
) -> tuple[LabelSets, LabelSets]:
    """Returns the predicted and the gold label sets over the same columns.

    Without `labels`, the vocabulary is every code on either side.
    """
    if isinstance(predictions, LabelSets) and isinstance(references, LabelSets):
        return predictions, references  # aligned already
    given = {"predictions": predictions, "references": references}
    sides = {name: without_ids(as_label_rows(side, name), name, labels) for name, side in given.items()}
    n_reports = len(sides["references"])
    if len(sides["predictions"]) != n_reports:
        raise ValueError(f"There are {len(sides['predictions'])} predictions for {n_reports} references.")
    if n_reports == 0:
        raise ValueError("There are no reports to score.")
    index = {code: column for column, code in enumerate(_vocabulary(labels, list(sides.values())))}
    n_labels = len(index)
    entries = [_entries(side, name, index, n_labels) for name, side in sides.items()]
    predicted, gold = (LabelSets(rows, columns, n_reports, n_labels, list(index)) for rows, columns in entries)
    return predicted, gold


def mean_or_none(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def set_jaccard(first: Iterable[str], second: Iterable[str], *, empty: float = 0.0) -> float:
    """Returns the share of two sets' codes that both have, or `empty` if neither has any."""
    left = set(first)
    right = set(second)
    return len(left & right) / len(left | right) if left or right else empty


def row_jaccard(
    first: np.ndarray | sparse.csr_array, second: np.ndarray | sparse.csr_array, *, empty: float = 0.0
) -> np.ndarray:
    """Returns `set_jaccard` for each row of two matrices of reports by labels, which hold 0 and 1."""
    shared = (first * second).sum(axis=1)
    union = first.sum(axis=1) + second.sum(axis=1) - shared
    return np.where(union > 0, shared / np.maximum(union, 1), empty)


def report_jaccard(predicted: LabelSets, gold: LabelSets, *, within: bool = False, empty: float = 0.0) -> np.ndarray:
    """Returns each report's Jaccard, or `empty` for an empty union. `within` leaves out codes not in the vocabulary."""
    if within:
        return row_jaccard(predicted.within, gold.within, empty=empty)
    return row_jaccard(predicted.matrix, gold.matrix, empty=empty)


def bucket_columns(buckets: Mapping[str, Sequence[str]] | None, sets: LabelSets) -> dict[str, np.ndarray]:
    """Returns the columns of the vocabulary and of each bucket, by the suffix of their metrics' keys: "" or "_tail".

    The paper's four buckets are always there, and are empty where they are not given.
    """
    index = {code: column for column, code in enumerate(sets.codes[: sets.n_labels])}
    columns = {"": np.arange(sets.n_labels)}
    for name, codes in {**dict.fromkeys(BUCKETS, ()), **(buckets or {})}.items():
        if isinstance(codes, str):
            raise ValueError(f"`buckets` maps a name to a list of codes, but {name!r} maps to {codes!r}.")
        columns[f"_{name}"] = np.array([index[str(code)] for code in codes if str(code) in index], dtype=int)
    return columns


def ratio_or_none(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
