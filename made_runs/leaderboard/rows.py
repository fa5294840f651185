"""As much of a model's predictions as the board's metrics need, as gzipped JSON Lines.

A classifier gives a thousand scores a report. ECE+ needs only those of the true labels, and the Brier score only sums
of the others.
"""

import gzip
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from made_core.errors import InputError
from made_core.stored import MIB, damaged_file
from made_dataset.parsing.lines import numbered_lines
from made_metric.inputs import buckets_with_columns

from ..evaluation.gold import Gold
from ..evaluation.pairing import Paired
from ..predictions import Probability

MAX_UNPACKED = 256 * MIB
_BATCH = 1024
_SUM_DECIMALS = 9

Sum = Annotated[float, msgspec.Meta(ge=0)]


class RowScores(msgspec.Struct, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    """A report's scores, of which an absent one is 0."""

    true: list[Probability]  # of its true labels, in the vocabulary's order
    others: Sum  # of the scores of all the other labels
    others_squared: Sum
    by_bucket: dict[str, tuple[Sum, Sum]] | None = None  # both sums, where not 0. Rows of version 1 lack it.


class Row(msgspec.Struct, omit_defaults=True, gc=False, forbid_unknown_fields=True):
    """A row in the authors' format, with `calibration` in place of its `scores`."""

    idx: int
    predictions: list[str]
    uncertainties: dict[str, float] | None = None
    uncertainty: float | None = None
    calibration: RowScores | None = None


def _sums(scores: np.ndarray) -> list[tuple[float, float]]:
    """Returns each row's sum, and its sum of squares."""
    sums = scores.sum(axis=1).round(_SUM_DECIMALS)
    squares = np.einsum("ij,ij->i", scores, scores).round(_SUM_DECIMALS)
    return list(zip(sums.tolist(), squares.tolist(), strict=True))


def _row_scores(paired: Paired) -> list[RowScores | None]:
    given = paired.scores.given
    if not given.any():
        return [None] * len(given)
    buckets = buckets_with_columns(paired.gold.buckets, paired.sets[1])
    found: list[RowScores | None] = []
    for start in range(0, len(given), _BATCH):
        batch = slice(start, start + _BATCH)
        scores = np.fmax(paired.scores.matrix[batch], 0, dtype=float)
        is_true = paired.sets[1].within[batch].toarray() > 0
        others = np.where(is_true, 0, scores)
        totals = _sums(others)
        of_buckets = {name: _sums(others[:, columns]) for name, columns in buckets.items()}
        for row, has_scores in enumerate(given[batch]):
            by_bucket = {name: sums[row] for name, sums in of_buckets.items() if any(sums[row])}
            found.append(RowScores(scores[row, is_true[row]].tolist(), *totals[row], by_bucket) if has_scores else None)
    return found


def reduced_rows(paired: Paired) -> list[Row]:
    """Returns the rows to store. Their uncertainties are those that the scorer uses, wherever it takes them from."""
    of_entries, of_reports = paired.uncertainty
    if np.isinf(of_reports).any():
        idx = paired.rows[np.isinf(of_reports).argmax()].idx
        raise InputError(f"The uncertainties of report {idx} are too large to average. Scale them down.")
    of_labels = np.split(of_entries, np.cumsum([len(row.predictions) for row in paired.rows])[:-1])
    rows = []
    for row, values, of_report, scores in zip(
        paired.rows, of_labels, of_reports.tolist(), _row_scores(paired), strict=True
    ):
        by_code = zip(row.predictions, values.tolist(), strict=True)
        known = {code: value for code, value in by_code if not math.isnan(value)}
        rows.append(Row(row.idx, row.predictions, known or None, None if math.isnan(of_report) else of_report, scores))
    return rows


def encode_rows(rows: Sequence[Row]) -> bytes:
    return msgspec.json.Encoder().encode_lines(rows)


def compress(lines: bytes) -> bytes:
    """Compresses without a time stamp, so that the same predictions give the same file."""
    return gzip.compress(lines, compresslevel=6, mtime=0)


def read_rows(path: Path, gold: Gold) -> list[Row]:
    """Reads stored rows, which must be those of the reports of `gold`, in its order."""
    decoder = msgspec.json.Decoder(Row)
    vocabulary = set(gold.labels)
    references = iter(gold.references.items())
    rows = []
    size = 0
    for number, text in numbered_lines(path):
        size += len(text)
        if size > MAX_UNPACKED:
            raise damaged_file(path, f"it unpacks to more than the limit of {MAX_UNPACKED // MIB} MiB")
        try:
            row = decoder.decode(text)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise damaged_file(path, f"line {number}: {error}") from None
        idx, labels = next(references, (None, []))
        if row.idx != idx:
            raise damaged_file(path, f"line {number}: report {row.idx} is not the test set's next")
        if row.calibration and len(row.calibration.true) != len(vocabulary.intersection(labels)):
            raise damaged_file(path, f"line {number}: it does not have a score for each true label")
        rows.append(row)
    if len(rows) != len(gold.references):
        raise damaged_file(path, f"it has {len(rows):,} rows for {len(gold.references):,} test reports")
    return rows
