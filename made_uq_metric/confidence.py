"""A model's scores and uncertainties in the form that the arithmetic uses. NaN stands for "no value"."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from made_metric.inputs import LabelSets, Rows, as_rows

# For each report a dict by code, a whole row of a matrix, or None.
ValueInput = Iterable[Mapping[str, float] | Iterable[float] | None]


@dataclass
class LabelValues:
    """Scores or uncertainties for some of the pairs of report and code.

    Attributes:
        matrix: Reports by the vocabulary's labels, with NaN where there is no value.
        given: For each report, whether it has any value.
        outside: The values of codes outside the vocabulary, by the report's position and the code.
    """

    matrix: np.ndarray
    given: np.ndarray
    outside: dict[tuple[int, str], float] = field(default_factory=dict)

    @classmethod
    def absent(cls, n_reports: int, n_labels: int) -> "LabelValues":
        return cls(np.broadcast_to(np.nan, (n_reports, n_labels)), np.zeros(n_reports, dtype=bool))

    @classmethod
    def empty(cls, n_reports: int, n_labels: int) -> "LabelValues":
        """Like `absent`, but to be filled with `set_row`."""
        return cls(np.full((n_reports, n_labels), np.nan), np.zeros(n_reports, dtype=bool))

    @classmethod
    def stack(cls, blocks: list["LabelValues"], n_reports: int, n_labels: int) -> "LabelValues":
        """The first `n_reports` rows of the blocks. They are used up, so that memory holds the values only once."""
        if not any(block.given.any() for block in blocks):
            return cls.absent(n_reports, n_labels)
        whole = cls(np.empty((n_reports, n_labels)), np.empty(n_reports, dtype=bool))
        start = 0
        while blocks:
            block = blocks.pop(0)
            size = min(len(block.given), n_reports - start)
            whole.matrix[start : start + size] = block.matrix[:size]
            whole.given[start : start + size] = block.given[:size]
            whole.outside |= {(start + row, code): value for (row, code), value in block.outside.items()}
            start += size
        return whole

    @classmethod
    def parse(
        cls, value: "ValueInput | LabelValues | None", name: str, labels: Sequence[str], n_reports: int
    ) -> "LabelValues":
        """From None, a matrix, or for each report a dict, a full row or None."""
        if isinstance(value, LabelValues):
            return value
        if value is None:
            return cls.absent(n_reports, len(labels))
        rows = as_rows(value, name)
        if len(rows) != n_reports:
            raise ValueError(f"`{name}` has {len(rows)} entries for {n_reports} references.")
        if isinstance(rows, list):
            return cls._from_rows(rows, name, labels)
        if rows.shape[1] != len(labels):
            raise ValueError(f"`{name}` has {rows.shape[1]} columns, but there are {len(labels)} labels.")
        _require_finite(rows, name)
        return cls(rows, np.ones(n_reports, dtype=bool))

    @classmethod
    def _from_rows(cls, rows: Rows, name: str, labels: Sequence[str]) -> "LabelValues":
        index = {code: column for column, code in enumerate(labels)}
        values = cls.empty(len(rows), len(labels))
        for number, row in enumerate(rows):
            if row is None:
                continue
            if isinstance(row, list | tuple) and len(row) == len(labels):
                row = dict(zip(labels, row, strict=True))
            if not isinstance(row, Mapping):
                raise ValueError(f"`{name}[{number}]` must be a dict of code to number, or {len(labels)} numbers.")
            # Arrow fills the keys that a report lacks with None.
            present = {code: value for code, value in row.items() if value is not None}
            _require_finite(np.array(list(present.values())), f"{name}[{number}]")
            values.set_row(number, present, index)
        return values

    def set_row(self, row: int, values: Mapping[str, float], index: Mapping[str, int]) -> None:
        self.given[row] = bool(values)
        inside = [code for code in values if code in index]
        self.matrix[row, [index[code] for code in inside]] = [values[code] for code in inside]
        if len(inside) < len(values):
            self.outside.update({(row, code): value for code, value in values.items() if code not in index})

    def take(self, rows: np.ndarray) -> "LabelValues":
        """The values of these reports, in this order; -1 gives a report without any."""
        if np.array_equal(rows, np.arange(len(self.given))):
            return self
        if not self.given.any():
            return self.absent(len(rows), self.matrix.shape[1])
        by_row = defaultdict(list)
        for (row, code), value in self.outside.items():
            by_row[row].append((code, value))
        outside = {(new, code): value for new, old in enumerate(rows.tolist()) for code, value in by_row.get(old, ())}
        taken = LabelValues(self.matrix[rows], self.given[rows], outside)
        taken.matrix[rows < 0] = np.nan
        taken.given[rows < 0] = False
        return taken

    def at(self, sets: LabelSets) -> np.ndarray:
        """The value of each entry of `sets`."""
        values = np.full(len(sets.rows), np.nan)
        inside = sets.columns < sets.n_labels
        values[inside] = self.matrix[sets.rows[inside], sets.columns[inside]]
        for entry in np.flatnonzero(~inside):
            values[entry] = self.outside.get((int(sets.rows[entry]), sets.codes[sets.columns[entry]]), np.nan)
        return values


def _require_finite(values: np.ndarray, name: str) -> None:
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"`{name}` holds a value that is not a finite number. Leave out what the model does not give.")


def require_probabilities(scores: LabelValues) -> None:
    if not scores.given.any():
        return
    rows = np.flatnonzero(((scores.matrix < 0) | (scores.matrix > 1)).any(axis=1)).tolist()
    rows += [row for (row, _), value in scores.outside.items() if not 0 <= value <= 1]
    if rows:
        raise ValueError(f"`scores[{min(rows)}]` has a value outside [0, 1]. Pass logits through a sigmoid first.")


def _report_values(value: Iterable[float | None] | None, n_reports: int) -> np.ndarray:
    """The `uncertainty` input as an array: a number or None for each report."""
    if value is None:
        return np.full(n_reports, np.nan)
    rows = as_rows(value, "uncertainty")
    if len(rows) != n_reports or any(np.ndim(row) for row in rows):
        raise ValueError(f"`uncertainty` must hold one number, or None, for each of the {n_reports} references.")
    _require_finite(np.array([row for row in rows if row is not None]), "uncertainty")
    return np.array(rows, dtype=float)


def _mean_by_report(values: np.ndarray, predicted: LabelSets) -> np.ndarray:
    known = ~np.isnan(values)
    totals = np.bincount(predicted.rows[known], values[known], minlength=predicted.n_reports)
    counts = np.bincount(predicted.rows[known], minlength=predicted.n_reports)
    return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def _stated(uncertainties: ValueInput | None, predicted: LabelSets) -> tuple[np.ndarray, np.ndarray]:
    """The `uncertainties` of the predicted entries, and which reports have any. No others are ever used."""
    rows = None if uncertainties is None else as_rows(uncertainties, "uncertainties")
    if isinstance(rows, list) and len(rows) == predicted.n_reports and all(isinstance(r, dict | None) for r in rows):
        entries = zip(predicted.rows.tolist(), predicted.columns.tolist(), strict=True)
        values = [(rows[row] or {}).get(predicted.codes[column]) for row, column in entries]
        _require_finite(np.array([value for value in values if value is not None]), "uncertainties")
        given = [any(value is not None for value in (row or {}).values()) for row in rows]
        return np.array(values, dtype=float), np.array(given)
    parsed = LabelValues.parse(rows, "uncertainties", predicted.codes[: predicted.n_labels], predicted.n_reports)
    return parsed.at(predicted), parsed.given


def resolve(
    predicted: LabelSets,
    scores: LabelValues,
    uncertainties: ValueInput | None,
    uncertainty: Iterable[float | None] | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The uncertainty of each predicted entry and of each report, by the paper's order of preference."""
    stated, has_stated = _stated(uncertainties, predicted)
    from_scores = 1 - scores.at(predicted)
    of_report = _report_values(uncertainty, predicted.n_reports)
    for fallback in (stated, from_scores):
        of_report = np.where(np.isnan(of_report), _mean_by_report(fallback, predicted), of_report)
    return np.where(has_stated[predicted.rows], stated, from_scores), of_report
