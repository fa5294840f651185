"""Stages 3 to 5: keep the usable reports, drop duplicates, and split by date. Only narrow columns are read."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import get_args

import duckdb
import numpy as np
import pyarrow as pa

from made_core.errors import InputError

from ..report import OWN_KEYS
from ..reviews.corrections import Reason
from ..storage.manifest import YearCount
from .correcting import Corrections, find_corrections
from .settings import PAPER_DATES, BuildSettings, require_order
from .staging import Part, Staged

DATED_SPLITS = ("train", "validation", "test_full")
# With `--split auto`, the shares of the reports that come before validation and before test.
AUTO_SHARES = (0.7, 0.85)
MEMORY_LIMIT = "1GB"  # beyond it, DuckDB works on disk

_STAGED = """
CREATE VIEW staged AS SELECT *, file_index AS part, file_row_number AS position FROM read_parquet(getvariable('parts'))
"""
_JUDGE = """
CREATE VIEW judged AS SELECT *, CASE
    WHEN dropped_as IS NOT NULL THEN dropped_as
    WHEN date_received IS NULL THEN 'no_date'
    WHEN date_received NOT BETWEEN DATE '{first}' AND DATE '{last}' THEN 'outside_dates'
    WHEN description_length = 0 THEN 'no_description'
    WHEN assigned = '' THEN 'no_label'
    WHEN n_unmapped > 0 AND {drop_partly_mapped} THEN 'partly_mapped'
END AS reason FROM (
    SELECT * REPLACE (
        coalesce(date_received, stand_in_date) AS date_received,
        coalesce(decided_codes, assigned) AS assigned,
        coalesce(decided_unmapped, n_unmapped) AS n_unmapped
    ), decided_codes IS NOT NULL AS is_decided
    FROM staged LEFT JOIN corrections USING (part, position)
)
"""
_REASONS = ("no_date", "outside_dates", "no_description", "no_label", "partly_mapped")

_ONE_A_KEY = """
CREATE TABLE keyed AS
SELECT part::INTEGER AS part, position::INTEGER AS position, idx, date_received, description_hash, assigned,
    copy_hash, product_code, n_unmapped > 0 AS partly_mapped, is_decided
FROM judged WHERE reason IS NULL
QUALIFY row_number() OVER (
    PARTITION BY idx
    ORDER BY is_decided DESC, date_changed DESC NULLS LAST, len(assigned) - len(replace(assigned, ' ', '')) DESC,
        description_length DESC, row_hash
) = 1
"""

_ONE_A_DESCRIPTION = """
CREATE TABLE kept AS FROM keyed
QUALIFY row_number() OVER (PARTITION BY description_hash ORDER BY is_decided DESC, date_received, idx) = 1
"""

_IN_ORDER = """
SELECT part, position, idx, date_received, description_hash, copy_hash, sets.id AS label_set,
    coalesce(products.id, -1) AS product, is_decided
FROM kept JOIN sets USING (assigned) LEFT JOIN products USING (product_code) ORDER BY date_received, idx
"""


@dataclass
class Rows:
    """Reports in order of date, then key: where each is staged, and what later stages decide by."""

    part: np.ndarray
    position: np.ndarray
    idx: np.ndarray
    date_received: np.ndarray
    description_hash: np.ndarray
    copy_hash: np.ndarray
    label_set: np.ndarray  # indexes `Selection.label_sets`
    product: np.ndarray  # equal for equal product codes
    is_decided: np.ndarray  # a person decided its codes in a review

    def __len__(self) -> int:
        return len(self.idx)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Rows":
        return Rows(**{name: column[chosen] for name, column in vars(self).items()})

    def day(self, row: int) -> date:
        return self.date_received[row].item()


@dataclass
class Selection:
    rows: Rows
    label_sets: list[list[str]]  # the distinct sets of assigned codes
    dropped: dict[str, int]
    partly_mapped_by_year: dict[str, YearCount]
    received: tuple[date | None, date | None]  # the first and last date in the input
    corrections: Corrections = field(default_factory=Corrections)

    def why_so_few(self) -> str:
        first, last = self.received
        dropped = ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in self.dropped.items() if n)
        received = f"The input was received from {first} to {last}" if first else "The input has no dates"
        return received + (f" (dropped: {dropped})." if dropped else ".")


@contextmanager
def _database(parts: Sequence[Part], **config: str) -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config={"memory_limit": MEMORY_LIMIT, "autoinstall_known_extensions": False, **config}) as db:
        db.execute("SET enable_progress_bar = false")
        db.execute("SET VARIABLE parts = ?", [[_literal_glob(part.path) for part in parts]])
        try:
            yield db
        except duckdb.IOException as error:
            if os.strerror(errno.ENOSPC) in str(error):
                raise OSError(errno.ENOSPC, "") from None
            raise


def newest_date(parts: Sequence[Part]) -> date:
    """A date after today is a typing error."""
    with _database(parts) as db:
        query = "SELECT max(date_received) FROM read_parquet(getvariable('parts')) WHERE date_received <= ?"
        [(newest,)] = db.execute(query, [date.today()]).fetchall()
    if newest is None:
        raise InputError("No report in the input has a date. Check that these are the right files.")
    return newest


def count_unknown_terms(parts: Sequence[Part], first: date, last: date) -> tuple[int, dict[str, int], set[str]]:
    """Of FDA's reports in a period: their number, how many have each term without a code, and the codes they have."""
    with _database(parts) as db:
        db.execute(
            "CREATE VIEW fda AS FROM read_parquet(getvariable('parts')) "
            f"WHERE idx < {OWN_KEYS} AND date_received BETWEEN DATE '{first}' AND DATE '{last}'"
        )
        [(reports,)] = db.sql("SELECT count(DISTINCT idx) FROM fda").fetchall()
        counts = db.sql(
            "SELECT term, count(DISTINCT idx) FROM (SELECT idx, unnest(unmapped_terms) AS term FROM fda) "
            "GROUP BY term ORDER BY 2 DESC, term"
        ).fetchall()
        codes = db.sql("SELECT DISTINCT unnest(string_split(assigned, ' ')) FROM fda").fetchall()
    return reports, dict(counts), {code for (code,) in codes}


def select(staged: Staged, first: date, last: date, drop_partly_mapped: bool) -> Selection:
    with _database(staged.parts, temp_directory=str(staged.scratch / "duckdb")) as db:
        db.execute(_STAGED)
        corrections = find_corrections(db, staged.parts)
        db.from_arrow(corrections.changes).create("corrections")
        db.execute(_JUDGE.format(first=first, last=last, drop_partly_mapped=drop_partly_mapped))
        counts = dict(db.sql("SELECT reason, count(*) FROM judged GROUP BY reason").fetchall())
        [received] = db.sql("SELECT min(date_received), max(date_received) FROM judged").fetchall()
        [(keys,)] = db.execute(_ONE_A_KEY).fetchall()
        [(descriptions,)] = db.execute(_ONE_A_DESCRIPTION).fetchall()
        db.execute("DROP TABLE keyed")
        for table, column in (("sets", "assigned"), ("products", "product_code")):
            number = f"(row_number() OVER (ORDER BY {column}) - 1)::INTEGER"
            db.execute(f"CREATE TABLE {table} AS SELECT {column}, {number} AS id FROM kept GROUP BY {column}")
        ordered = pa.table(db.sql(_IN_ORDER))
        label_sets = [codes.split() for (codes,) in db.sql("SELECT assigned FROM sets ORDER BY id").fetchall()]
        years = db.sql("SELECT year(date_received), count(*), count_if(partly_mapped) FROM kept GROUP BY 1 ORDER BY 1")
        by_year = {str(year): YearCount(n, int(partly)) for year, n, partly in years.fetchall()}
    dropped = {reason: counts.get(reason, 0) for reason in _REASONS}
    dropped |= {reason: counts[reason] for reason in get_args(Reason) if reason in counts}
    dropped |= {"duplicate_key": counts.get(None, 0) - keys, "duplicate_description": keys - descriptions}
    rows = Rows(**{name: ordered[name].to_numpy() for name in ordered.column_names})
    return Selection(rows, label_sets, dropped, by_year, received, corrections)


def _literal_glob(path: Path) -> str:
    """DuckDB reads every path as a pattern."""
    return "".join(f"[{character}]" if character in "[*?" else character for character in str(path))


def split_dates(selection: Selection, settings: BuildSettings) -> dict[str, date]:
    """All four dates. Those that `--split auto` chooses fall between days, as near as can be to its shares."""
    given = settings.dates()
    rows = selection.rows
    if len(given) == len(PAPER_DATES):
        return given
    days = np.unique(rows.date_received)
    if len(days) < 3:
        raise InputError(f"--split auto needs usable reports from three days or more. {selection.why_so_few()}")
    before = np.searchsorted(rows.date_received, days) / len(rows)
    validation, test = (int(np.abs(before - share).argmin()) for share in AUTO_SHARES)
    validation = min(max(validation, 1), len(days) - 2)
    chosen = days[[0, validation, max(test, validation + 1), -1]].tolist()
    dates = dict(zip(PAPER_DATES, chosen, strict=True)) | given
    require_order(dates, given)
    return dates


def has_too_few_days(selection: Selection, settings: BuildSettings) -> bool:
    """Whether the decisions of a day or two are all there is, as in a log of reports that had no dates."""
    rows = selection.rows
    is_short = len(rows) >= len(DATED_SPLITS) > len(np.unique(rows.date_received))
    return is_short and not settings.dates() and bool(rows.is_decided.any())


def split_by_order(selection: Selection) -> tuple[dict[str, Rows], dict[str, date]]:
    """Returns splits that are cut within days, and their four dates. A day's reports are in order of their hash."""
    rows = selection.rows
    validation = min(round(AUTO_SHARES[0] * len(rows)), len(rows) - 2)
    test = min(max(round(AUTO_SHARES[1] * len(rows)), validation + 1), len(rows) - 1)
    splits = dict(zip(DATED_SPLITS, (rows[:validation], rows[validation:test], rows[test:]), strict=True))
    return splits, dict(zip(PAPER_DATES, map(rows.day, (0, validation, test, -1)), strict=True))


def split(selection: Selection, dates: dict[str, date]) -> dict[str, Rows]:
    bounds = np.array(list(dates.values()), dtype="datetime64[D]") + np.array([0, 0, 0, 1])
    cuts = np.searchsorted(selection.rows.date_received, bounds)
    for i, name in enumerate(DATED_SPLITS):
        if cuts[i] == cuts[i + 1]:
            raise InputError(
                f"The {name} split, {bounds[i]} to {bounds[i + 1] - 1}, would be empty. {selection.why_so_few()} Set "
                "--train-from, --validation-from, --test-from and --test-until, or let --split auto choose them."
            )
    return {name: selection.rows[cuts[i] : cuts[i + 1]] for i, name in enumerate(DATED_SPLITS)}
