"""Counts the reports by product, code and period. A report counts once under each code that is at or above its own."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from made_core.errors import InputError
from made_dataset.taxonomy import Taxonomy
from made_dataset.text.multi_hot import multi_hot

from .batches import mark_events
from .complaints import Complaint
from .exact_test import WINDOWS, usable_windows
from .periods import Calendar, PeriodName, calendar_of, is_busy

ALL_PRODUCTS = "All products"
NO_PRODUCT = "(no product)"
ANY_CODE = ""  # stands for all of a product's reports
MAX_FIGURES = 10_000_000  # rows of counts times periods

OPEN = "Open"
CONFLICT = "Reviewers differ"
NO_CODE = "No code"
NO_DATE = "No date"
EXCLUDED = "Duplicate or no complaint"
FUTURE = "Dated in the future"
STRAY = "Dated far from all others"
OUTSIDE = "Outside the dates asked for"
UNCODED = (OPEN, CONFLICT, NO_CODE)  # real reports, whose codes are not known


class Products:
    """The products in some reports. Number 0 stands for all of them, and a single product is only that."""

    def __init__(self, names: Iterable[str]) -> None:
        spellings: dict[str, Counter[str]] = defaultdict(Counter)
        for name, count in Counter(names).items():
            spellings[name.casefold()][name] += count
        keys = sorted(spellings, key=lambda key: (-spellings[key].total(), key))
        shown = [spellings[key].most_common(1)[0][0] for key in keys]
        self.are_several = len(keys) > 1
        self._numbers = {key: number for number, key in enumerate(keys, int(self.are_several))}
        if self.are_several:
            # A product of the user's that has this name must not pass for the total.
            self.names = [
                ALL_PRODUCTS,
                *(f"'{name}'" if name == ALL_PRODUCTS else name or NO_PRODUCT for name in shown),
            ]
        else:
            self.names = [shown[0] or ALL_PRODUCTS]

    def __len__(self) -> int:
        return len(self.names)

    def number(self, name: str) -> int | None:
        """Returns a product's number, whatever the case of its name."""
        return self._numbers.get(name.casefold())

    def numbers(self, complaints: Sequence[Complaint]) -> np.ndarray:
        number = cache(self.number)
        return np.array([number(complaint.product) for complaint in complaints], np.int64)


class CodeSets:
    """The sets of codes that some reports have.

    Attributes:
        numbers: For each report, the number of its set.
        rolled_up: For each set, its codes and all above them.
    """

    def __init__(self, complaints: Sequence[Complaint], taxonomy: Taxonomy) -> None:
        sets: dict[tuple[str, ...], int] = {}
        self._taxonomy = taxonomy
        self.numbers = np.array([sets.setdefault(complaint.codes, len(sets)) for complaint in complaints], np.intp)
        self.rolled_up = list(map(taxonomy.propagate, sets))

    def matrix(self) -> tuple[list[str], sparse.csr_array]:
        """Returns `ANY_CODE` and the codes that occur, each below its parent, and which each report counts under."""
        counted = [[ANY_CODE, *codes] for codes in self.rolled_up]
        codes = sorted({code for own in counted for code in own}, key=lambda code: min(self._taxonomy.paths(code)))
        return codes, multi_hot(counted, codes)[self.numbers]


def _reason_not_to_count(complaint: Complaint, first: date | None, last: date | None) -> str | None:
    received = complaint.received
    if complaint.status == "excluded":
        return EXCLUDED
    if received and not (first or date.min) <= received <= (last or date.max):
        return OUTSIDE
    if not complaint.codes:
        return {"open": OPEN, "conflict": CONFLICT}.get(complaint.status, NO_CODE)
    return None if received else NO_DATE


def _listed(left_out: dict[str, list[Complaint]]) -> str:
    return ", ".join(f"{len(complaints):,} {reason.lower()}" for reason, complaints in left_out.items())


@dataclass
class Counts:
    """How many reports each series has in each period. A series is one product's reports under one code.

    Attributes:
        calendar: The periods.
        products: The products.
        taxonomy: The terms and parents of the codes.
        complaints: The reports that were counted, in order of date.
        left_out: The others, by the reason.
    """

    calendar: Calendar
    products: Products
    taxonomy: Taxonomy
    complaints: list[Complaint]
    left_out: dict[str, list[Complaint]]

    def __post_init__(self) -> None:
        self.product_of_report = self.products.numbers(self.complaints)
        self.period_of_report = self._periods(self.complaints)
        self.code_sets = CodeSets(self.complaints, self.taxonomy)
        self.codes, self.matrix = self.code_sets.matrix()
        reports, codes = self.matrix.nonzero()
        keys = self.product_of_report[reports] * len(self.codes) + codes
        if self.products.are_several:
            keys = np.concatenate([keys, codes])
            reports = np.concatenate([reports, reports])
        distinct, series = np.unique(keys, return_inverse=True)
        shape = len(distinct), len(self.calendar)
        if shape[0] * shape[1] > MAX_FIGURES:
            raise InputError(
                f"{len(self.products):,} products over {shape[1]:,} {self.calendar.period}s would give "
                f"{shape[0] * shape[1]:,} counts, and the limit is {MAX_FIGURES:,}. Name a column with fewer products "
                "in --device-column, or give --period quarter, or a later --from."
            )
        self.product_of, self.code_of = np.divmod(distinct, len(self.codes))
        cells = series * shape[1] + self.period_of_report[reports]
        self.table = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        self.is_event = self._mark_events()
        # As `table`, but a batch of reports counts once.
        self.events = np.bincount(cells[self.is_event[reports]], minlength=self.table.size).reshape(shape)
        # Equal for two series that have the very same reports.
        weights = np.random.default_rng(0).integers(1 << 32, size=len(self.complaints))
        self.fingerprints = np.bincount(series, weights[reports])

    def _periods(self, complaints: Sequence[Complaint]) -> np.ndarray:
        index = cache(self.calendar.index)
        return np.array([index(complaint.received) for complaint in complaints], np.int64)

    def _mark_events(self) -> np.ndarray:
        kinds = self.code_sets.numbers * len(self.products) + self.product_of_report
        days = np.array([(complaint.received or date.min).toordinal() for complaint in self.complaints])
        periods = len(self.calendar)
        longest = max(usable_windows(WINDOWS[self.calendar.period], periods), default=1)
        return mark_events(kinds, self.period_of_report, days, periods - longest)

    def by_product(self, complaints: Sequence[Complaint]) -> np.ndarray:
        """Counts any reports of the calendar by product and period."""
        table = np.zeros((len(self.products), len(self.calendar)), np.int64)
        np.add.at(table, (self.products.numbers(complaints), self._periods(complaints)), 1)
        if self.products.are_several:
            table[0] = table.sum(axis=0)
        return table

    @cached_property
    def totals(self) -> np.ndarray:
        """The counted reports, by product and period."""
        totals = np.zeros((len(self.products), len(self.calendar)), np.int64)
        totals[self.product_of[self.code_of == 0]] = self.table[self.code_of == 0]
        return totals

    @cached_property
    def uncoded(self) -> np.ndarray:
        """The reports that are open or have no code, by product and period."""
        complaints = (complaint for reason in UNCODED for complaint in self.left_out.get(reason, ()))
        return self.by_product([complaint for complaint in complaints if _is_within(complaint, self.calendar)])

    def lacking(self, annex: str) -> np.ndarray:
        """Counts, by product and period, the reports that have no code of an annex, and a term that may be one."""
        partly_read = (complaint for complaint in self.complaints if complaint.unread)
        return self.by_product([own for own in partly_read if not any(code[0] == annex for code in own.codes)])

    @cached_property
    def is_missing(self) -> np.ndarray:
        """Marks the periods that have no report at all, where that can hardly be chance."""
        reports = self.totals[0] + self.uncoded[0]
        return (reports == 0) & is_busy(reports.tolist())

    def code(self, series: int) -> str:
        return self.codes[self.code_of[series]]

    def product(self, series: int) -> str:
        return self.products.names[self.product_of[series]]

    def term(self, code: str) -> str:
        if code == ANY_CODE:
            return "All reports"
        return self.taxonomy[code].term if code in self.taxonomy else ""

    @cached_property
    def _by_code(self) -> sparse.csc_array:
        return self.matrix.tocsc()

    def reports_of(self, series: int, first_period: int = 0) -> np.ndarray:
        """Returns the positions in `complaints` of a series' reports, from a period on."""
        code = self.code_of[series]
        reports = self._by_code.indices[self._by_code.indptr[code] : self._by_code.indptr[code + 1]]
        reports = reports[self.period_of_report[reports] >= first_period]
        product = self.product_of[series]
        return reports[self.product_of_report[reports] == product] if product else reports


def _is_within(complaint: Complaint, calendar: Calendar) -> bool:
    return complaint.received is not None and calendar.first <= complaint.received <= calendar.last


def count(
    complaints: Sequence[Complaint], taxonomy: Taxonomy, period: PeriodName, first: date | None, last: date | None
) -> Counts:
    """Counts the reports that have codes and a date, and keeps the others by the reason."""
    left_out: dict[str, list[Complaint]] = defaultdict(list)
    coded = []
    days = []
    today = date.today()
    for complaint in complaints:
        reason = _reason_not_to_count(complaint, first, last)
        if complaint.received and complaint.received > today and not last:
            reason = reason or FUTURE
        elif complaint.received and (reason is None or reason in UNCODED):
            days.append(complaint.received)
        if reason:
            left_out[reason].append(complaint)
        else:
            coded.append(complaint)
    if not coded:
        advice = "Name the column of dates with --date-column." if NO_DATE in left_out else "Check the input."
        raise InputError(f"No report has both codes and a date ({_listed(left_out) or 'there are none'}). {advice}")
    calendar = calendar_of(sorted(days), period, first, last)
    if strays := [complaint for complaint in coded if not _is_within(complaint, calendar)]:
        left_out[STRAY] = strays
        coded = [complaint for complaint in coded if _is_within(complaint, calendar)]
    if not coded:
        raise InputError(f"No report of the time that the input covers has codes ({_listed(left_out)}).")
    coded.sort(key=lambda complaint: complaint.received or date.min)
    uncoded = [complaint for reason in UNCODED for complaint in left_out.get(reason, ())]
    products = Products(complaint.product for complaint in (*coded, *uncoded))
    return Counts(calendar, products, taxonomy, coded, dict(left_out))
