"""Trends: how often rises are found and falsely flagged, their time and memory, and what they find in a real history.

The simulations and the timing use synthetic reports. `history` needs the real suture reports.
"""

import argparse
import csv
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from measuring import GIB, MADE, annexes, measure, real_data
from scipy.stats import binomtest

from made_dataset import read_terminology
from made_dataset.parsing.workbooks import Cell
from made_dataset.reviews.final_table import FORMAT_VERSION, FinalRecord
from made_runs.coding.review.final_files import write_final_table
from made_runs.coding.review.final_rows import FinalReport
from made_runs.coding.trends import trends
from made_runs.coding.trends.batches import mark_events
from made_runs.coding.trends.exact_test import WINDOWS, rising, usable_windows
from made_runs.coding.workbook.book import Book
from made_runs.coding.workbook.cells import Column

# Each of two annexes has 16 broad codes, with 4 codes under each, and 3 under each of those.
LEAVES = 16 * 4 * 3
CODES = 2 * (16 + 16 * 4 + LEAVES) + 1  # the last stands for all reports
WATCHED = LEAVES - 1  # the code that triples, in the first product. It shares its parents with others.
WATCHED_REPORTS = 10  # a period
DAYS = {"month": 21, "quarter": 63}  # on which reports are entered


@dataclass
class Batches:
    """How many reports an event gives: `sizes`, with these `chances`."""

    name: str
    sizes: np.ndarray
    chances: np.ndarray

    @classmethod
    def geometric(cls, mean: float) -> "Batches":
        sizes = np.arange(1, 41)
        chances = (1 - 1 / mean) ** (sizes - 1)
        return cls(f"in batches of {mean:g} on average", sizes, chances / chances.sum())

    @property
    def mean(self) -> float:
        return float(self.sizes @ self.chances)


SINGLY = Batches("one by one", np.array([1]), np.array([1.0]))
BOXES = Batches("one event in 50 a box of 10", np.array([1, 10]), np.array([0.98, 0.02]))
_SIZES = np.arange(1, 41)
HEAVY = Batches("in batches of up to 40", _SIZES, _SIZES**-2.2 / (_SIZES**-2.2).sum())  # about as the real sutures' are


@dataclass
class Scenario:
    products: int
    reports: int  # a period, beside the watched code's
    periods: int
    period: str = "month"
    batches: Batches = field(default_factory=lambda: SINGLY)
    only_in: int | None = None  # the one product that has the batches
    scattered: bool = False  # a batch's reports come on any days of its period, and not on one
    swing: float = 0  # the coefficient of variation of a factor on each period's reports

    def __str__(self) -> str:
        parts = [f"{self.products} product(s)", f"{self.reports:,} reports a {self.period}", f"{self.periods} periods"]
        parts.append(self.batches.name + " in one product" * (self.only_in is not None))
        if self.scattered:
            parts.append("each scattered over its period")
        if self.swing:
            parts.append(f"periods that swing by {self.swing:.0%}")
        return ", ".join(parts)


SCENARIOS = [
    Scenario(1, 50, 13),
    Scenario(5, 200, 24),
    Scenario(5, 200, 8, "quarter"),
    Scenario(20, 1_000, 24),
    Scenario(5, 200, 24, batches=Batches.geometric(2)),
    Scenario(5, 200, 24, batches=Batches.geometric(1.1)),
    Scenario(5, 200, 8, "quarter", Batches.geometric(2)),
    Scenario(1, 50, 13, batches=Batches.geometric(2)),
    Scenario(5, 200, 24, batches=Batches.geometric(2), only_in=2),
    Scenario(5, 200, 24, batches=BOXES),
    Scenario(5, 200, 24, swing=0.2),
    Scenario(5, 200, 24, batches=Batches.geometric(2), scattered=True),
    Scenario(5, 200, 24, batches=HEAVY),
]


def _long_tail(size: int, count: int, exponent: float, rng: np.random.Generator) -> np.ndarray:
    weights = 1 / np.arange(1, size + 1) ** exponent
    return rng.choice(size, count, p=weights / weights.sum())


def _with_parents(leaves: np.ndarray, annex: int) -> list[np.ndarray]:
    first = annex * (CODES // 2)
    return [first + leaves, first + LEAVES + leaves % 64, first + LEAVES + 64 + leaves % 16]


def _workbook(scenario: Scenario, tripled: int, rng: np.random.Generator) -> tuple[bool, bool, int]:
    """Draws a history in which the watched code triples in the last `tripled` periods.

    Returns whether anything was flagged, whether that code was, and how many series were tested.
    """
    periods = np.arange(scenario.periods)
    batches = scenario.batches
    events = np.full(len(periods), 1 / batches.mean if scenario.only_in is None else 1.0)  # for each report
    if scenario.swing:
        events *= rng.gamma(scenario.swing**-2, scenario.swing**2, len(periods))
    means = WATCHED_REPORTS * np.where(periods >= scenario.periods - tripled, 3, 1)
    watched = np.repeat(periods, rng.poisson(means * events))
    others = np.repeat(periods, rng.poisson(scenario.reports * events))
    period = np.concatenate([watched, others])
    product = np.concatenate([0 * watched, _long_tail(scenario.products, len(others), 1, rng)])
    problem = np.concatenate([0 * watched + WATCHED, _long_tail(WATCHED, len(others), 1.1, rng)])
    sign = _long_tail(LEAVES, len(period), 1.5, rng)
    reports = rng.choice(batches.sizes, len(period), p=batches.chances)
    if scenario.only_in is not None:
        reports[product != scenario.only_in] = 1

    days = DAYS[scenario.period]
    day = period * days + rng.integers(days, size=len(period))
    period, day, product, problem, sign = np.repeat([period, day, product, problem, sign], reports, axis=1)
    if scenario.scattered:
        day = period * days + rng.integers(days, size=len(period))
    windows = usable_windows(WINDOWS[scenario.period], len(periods))
    kinds = (product * LEAVES + problem) * LEAVES + sign
    is_event = mark_events(kinds, period, day, len(periods) - max(windows))

    codes = np.stack([*_with_parents(problem, 0), *_with_parents(sign, 1), np.full(len(period), CODES - 1)])
    series = np.concatenate([product * CODES + codes, scenario.products * CODES + codes])  # and of all products
    size = (scenario.products + 1) * CODES
    cells = (series * len(periods) + period)[:, is_event].ravel()
    table = np.bincount(cells, minlength=size * len(periods)).reshape(size, -1)
    # As in `find_rises`, series that have the very same reports are tested once.
    fingerprints = np.bincount(series.ravel(), np.tile(rng.integers(1 << 32, size=len(period)), len(series)), size)
    tested = np.unique(fingerprints, return_index=True)[1][1:]
    exposure = np.ones((len(tested), len(periods)))
    found = tested[list(rising(table[tested], [exposure], tested // CODES, windows))]
    return len(found) > 0, WATCHED in found, len(tested)


def _share(hits: int, trials: int) -> str:
    interval = binomtest(hits, trials).proportion_ci()
    return f"{hits / trials:.1%} ({interval.low:.1%} to {interval.high:.1%})"


def simulate(workbooks: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for scenario in SCENARIOS:
        steady = [_workbook(scenario, 0, rng) for _ in range(workbooks)]
        print(f"{scenario}; {np.mean([series for _, _, series in steady]):,.0f} series")
        print(f"  with no change, anything is flagged in {_share(sum(row[0] for row in steady), workbooks)}")
        for tripled, trials in ((1, workbooks // 2), (3, workbooks // 10)):
            hits = sum(_workbook(scenario, tripled, rng)[1] for _ in range(trials))
            print(f"  tripled for {tripled} period(s), the code is flagged in {_share(hits, trials)}", flush=True)


HEADER = ["Complaint", "Received", "Product", "Description", "Codes"]
NAMED = (
    *("--id-column", "Complaint", "--date-column", "Received", "--device-column", "Product"),
    *("--text-column", "Description", "--label-column", "Codes"),
)
READ_HISTORY = """
import gc, sys
gc.set_threshold(1_000_000)  # as the command does
from made_dataset import Columns
from made_dataset.readers.records import read_records
columns = Columns("Description", id="Complaint", device="Product", labels="Codes", date="Received")
sum(1 for _ in read_records(sys.argv[1], columns))
"""
READ_FINAL = """
import gc, pathlib, sys
gc.set_threshold(1_000_000)
from made_dataset.parsing.sources import Source
from made_dataset.reviews.final_table import read_final_table
sum(1 for _ in read_final_table(Source(pathlib.Path(sys.argv[1]))).rows())
"""


def _rows(count: int, characters: int) -> Iterator[tuple[str, date, str, str, str]]:
    """Five years of complaints on 40 products, each with two or three of the real codes."""
    rng = random.Random(0)
    taxonomy = read_terminology(annexes())
    words = [word for term in taxonomy.values() for word in term.definition.split() if word.isascii()]
    prose = " ".join(rng.choices(words, k=200_000))
    drawn = []
    for annex in "AEA":
        codes = [code for code in sorted(taxonomy.selectable) if code[0] == annex]
        random.Random(annex).shuffle(codes)
        drawn.append(rng.choices(codes, [rank**-1.4 for rank in range(1, len(codes) + 1)], k=count))
    products = rng.choices(range(40), [1 / rank for rank in range(1, 41)], k=count)
    for number, (product, *codes) in enumerate(zip(products, *drawn, strict=True)):
        start = rng.randrange(len(prose) - characters)
        received = date(2021, 1, 1) + timedelta(number * 1826 // count)
        listed = "; ".join(sorted(set(codes[: 2 + number % 2])))
        yield f"C-{number:06}", received, f"Product {product}", prose[start : start + characters], listed


def _write_input(path: Path, count: int, characters: int) -> None:
    rows = list(_rows(count, characters))
    if path.stem == "final":
        reports = []
        for row in rows:
            record = FinalRecord(
                version=FORMAT_VERSION, id=row[0], received=row[1], device=row[2], text_columns=[HEADER[3]]
            )
            cells: dict[str, Cell] = {"Complaint": row[0], "Received": row[1], "Product": row[2], "Description": row[3]}
            reports.append(FinalReport("decided", tuple(row[4].split("; ")), cells=cells, record=record))
        write_final_table(reports, read_terminology(annexes()), path, Path("decisions.csv"))
    elif path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([HEADER, *rows])
    else:
        book = Book(path)
        book.add_table("Complaints", [Column(title) for title in HEADER], rows)
        book.close()


def timing(work: Path, names: list[str], count: int, characters: int) -> None:
    folder = work / f"{count}-{characters}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        path = folder / name
        if not path.exists():
            _write_input(path, count, characters)
        is_final = path.stem == "final"
        reading = measure(sys.executable, "-c", READ_FINAL if is_final else READ_HISTORY, path)
        options = () if is_final else (*NAMED, "--terminology", annexes())
        whole = measure(*MADE, "trends", path, *options, "--out", folder / "trends.xlsx")
        print(
            f"{name}: reading takes {reading.cpu_seconds:.1f} s of CPU and {reading.memory / GIB:.2f} GiB; trends "
            f"{whole.cpu_seconds:.1f} s and {whole.memory / GIB:.2f} GiB, which is "
            f"{whole.cpu_seconds / reading.cpu_seconds:.2f} times as long.",
            flush=True,
        )


def history() -> None:
    """Looks at the real suture reports as an analyst would have at the end of each quarter."""
    sutures = real_data() / "reports" / "sutures"
    for year in range(2019, 2023):
        for month, day in ((3, 31), (6, 30), (9, 30), (12, 31)):
            found = trends(sutures, terminology=annexes(), last=date(year, month, day))
            print(f"{year}-{month:02}: {len(found.rises)} rise(s)")
            for rise in (rise for rise in found.rises if not rise.is_echo):
                figures = f"{rise.reports} in {rise.periods}, {rise.expected:.1f} expected"
                print(f"  {rise.product}, {rise.name}: {figures}. {' '.join(rise.notes)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    simulating = parts.add_parser("simulate", help="power and false alarms")
    simulating.add_argument("--workbooks", type=int, default=1_000, help="with no change, in each scenario")
    simulating.add_argument("--seed", type=int, default=1)
    timed = parts.add_parser("time", help="time and memory, beside MADE's reading of the same file")
    timed.add_argument("work", type=Path, help="a scratch folder; the inputs are kept there for the next run")
    timed.add_argument("--rows", type=int, default=200_000)
    timed.add_argument("--characters", type=int, default=600, help="in each description")
    timed.add_argument("--inputs", nargs="+", default=["history.csv", "history.xlsx", "final.csv", "final.xlsx"])
    parts.add_parser("history", help="the rises in the real suture reports")
    options = parser.parse_args()
    if options.part == "simulate":
        simulate(options.workbooks, options.seed)
    elif options.part == "time":
        timing(options.work, options.inputs, options.rows, options.characters)
    else:
        history()


if __name__ == "__main__":
    main()
