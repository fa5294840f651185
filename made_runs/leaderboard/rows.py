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
from scipy import sparse

from made_core.errors import InputError
from made_core.stored import MIB, damaged_file
from made_dataset.parsing.lines import numbered_lines
from made_metric.inputs import bucket_columns

from ..evaluation.gold import Gold
from ..evaluation.pairing import Paired
from ..evaluation.sample import Contributions, ScoreSums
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
    by_bucket: dict[str, tuple[Sum, Sum]] | None = None  # both sums, where not 0; None if they are not known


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
    columns_of = bucket_columns(paired.gold.buckets, paired.sets[1])
    buckets = {suffix.removeprefix("_"): columns for suffix, columns in columns_of.items() if suffix}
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


def score_sums(rows: Sequence[Row], contributions: Contributions) -> ScoreSums | None:
    """Returns what stored rows keep of a model's scores. `contributions` is of their label sets."""
    has_scores = np.array([row.calibration is not None for row in rows])
    stored = [row.calibration for row in rows if row.calibration]
    if not stored:
        return None
    true = contributions.gold.within.sorted_indices()
    reports, labels = true[has_scores].nonzero()
    places = (np.flatnonzero(has_scores)[reports], labels)
    of_true = np.array([score for scores in stored for score in scores.true], dtype=float)
    positive_scores, positives, errors_of_true = (
        sparse.csr_array((values, places), true.shape)
        for values in (of_true, np.ones(len(of_true)), (1 - of_true) ** 2)
    )
    sums = ScoreSums(has_scores, positive_scores, positives, {}, {})

    # A report without scores counts as sure of its predictions, so each wrong or missed label adds 1.
    hits, sizes = contributions.f1_terms
    errors_of_sets = sizes - 2 * hits
    sure = contributions.predicted.within[~has_scores]
    by_bucket = [scores.by_bucket for scores in stored if scores.by_bucket is not None]
    for suffix, columns in bucket_columns(contributions.paired.gold.buckets, contributions.gold).items():
        if not suffix:
            others = np.array([(scores.others, scores.others_squared) for scores in stored], dtype=float)
        elif len(by_bucket) == len(stored):
            others = np.array([own.get(suffix.removeprefix("_"), (0, 0)) for own in by_bucket], dtype=float)
        else:
            continue
        errors = errors_of_sets[:, columns].sum(axis=1)
        errors[has_scores] = errors_of_true[:, columns].sum(axis=1)[has_scores] + others[:, 1]
        sums.squared_errors[suffix] = errors
        sums.totals[suffix] = positive_scores[:, columns].sum() + others[:, 0].sum() + sure[:, columns].sum()
    return sums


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
