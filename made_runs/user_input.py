"""Checks the scores and the rows that a user's own model gives, and names what is wrong with them."""

import math
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from made_core.errors import InputError
from made_metric.inputs import as_rows

from .predictions import Prediction, plain_value


def _entries(given: object, name: str) -> np.ndarray | list[object]:
    try:
        return as_rows(given, name)
    except ValueError as error:
        raise InputError(str(error)) from None


def is_rows(given: object) -> bool:
    """Whether this is a list of predictions or of lists of codes, and not scores."""
    if not isinstance(given, list | tuple):
        return False
    first = next((row for row in given if not isinstance(row, list | tuple | set) or row), [""])
    is_codes = isinstance(first, list | tuple | set) and isinstance(next(iter(first)), str)
    return is_codes or isinstance(first, Prediction | Mapping)


def _require_known(codes: Iterable[str], labels: set[str], place: str) -> None:
    if unknown := [code for code in codes if code not in labels]:
        raise InputError(f"{place} has the label {unknown[0]!r}, which is not among the release's `labels`.")


def checked_scores(given: object, name: str, keys: Sequence[int], labels: Sequence[str]) -> np.ndarray:
    """Returns an array, a tensor, a frame or nested lists as a float32 matrix of the reports by the labels."""
    columns = list(getattr(given, "columns", ()))
    is_by_code = bool(columns) and all(isinstance(column, str) for column in columns)
    if is_by_code:
        _require_known(columns, set(labels), name)
        if len(set(columns)) < len(columns):
            raise InputError(f"{name} has two columns for one label. Give each label one.")
    try:
        # In one memory order, since sums over a frame's columns would round differently.
        scores = np.ascontiguousarray(_entries(given, name), dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a matrix of numbers, reports by labels, or a list of predictions.") from None
    if not len(keys) and not scores.size:
        return scores.reshape(0, len(labels))
    if scores.shape != (len(keys), len(labels)):
        raise InputError(
            f"{name} has the shape {scores.shape}, and must have ({len(keys)}, {len(labels)}): a row for each report, "
            "and a column for each of the release's `labels`, in their order."
        )
    if is_by_code:
        scores = scores.take([columns.index(label) for label in labels], axis=1)
    for row, column in np.argwhere(~((scores >= 0) & (scores <= 1)))[:1]:
        place = f"in row {row} (report {keys[row]}) for {labels[column]}"
        if np.isnan(scores[row, column]):
            raise InputError(f"{name} has NaN {place}. Give every label a score.")
        raise InputError(f"{name} has {scores[row, column]:g} {place}, outside [0, 1]. Pass logits through a sigmoid.")
    return scores


def _checked_row(given: object, place: str, key: int, labels: set[str]) -> Prediction:
    entry = given if isinstance(given, Prediction | Mapping) else {"predictions": given}
    try:
        fields = msgspec.to_builtins(entry if isinstance(entry, Prediction) else dict(entry), enc_hook=plain_value)
        row = msgspec.convert({"idx": key} | fields | {"labels": None}, Prediction)
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(
            f"{place} is no prediction: {error}. Give a `Prediction`, a dict like one, or codes."
        ) from None
    _require_known([*row.predictions, *(row.scores or ()), *(row.uncertainties or ())], labels, place)
    for code, score in (row.scores or {}).items():
        if not 0 <= score <= 1:
            raise InputError(f"{place} has {'NaN' if math.isnan(score) else score} for {code}. Scores are in [0, 1].")
    uncertainties = [row.uncertainty or 0, *(row.uncertainties or {}).values()]
    for signal in (row.signals or {}).values():
        uncertainties += [signal.report or 0, *signal.labels.values()]
    if not all(map(math.isfinite, uncertainties)):
        raise InputError(f"{place} has NaN or infinity as an uncertainty. Leave out one that the model does not give.")
    return row


def checked_rows(
    given: object, name: str, keys: Sequence[int], labels: Sequence[str], *, by_key: bool = True
) -> list[Prediction]:
    """Returns predictions, dicts like them, or lists of codes as one `Prediction` for each of `keys`, in order.

    With `by_key`, a row that has an `idx` may stand anywhere. Without, rows are taken by their position.
    """
    entries = _entries(given, name)
    if len(entries) != len(keys):
        raise InputError(f"{name} has {len(entries):,} rows for {len(keys):,} reports. Give one for each report.")
    vocabulary = set(labels)
    rows = [_checked_row(entry, f"{name}, row {i},", keys[i], vocabulary) for i, entry in enumerate(entries)]
    if not by_key:
        return [msgspec.structs.replace(row, idx=key) for row, key in zip(rows, keys, strict=True)]
    row_of = {row.idx: row for row in rows}
    if missing := [key for key in keys if key not in row_of]:
        raise InputError(f"{name} has no row for report {missing[0]}. Each row's `idx` must be that of its report.")
    return [row_of[key] for key in keys]
