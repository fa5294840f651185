"""The codes that rose by more than chance: what is tested, and how each rise is described."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from made_dataset.taxonomy import level

from .counts import ANY_CODE, Counts
from .exact_test import BASELINE, WINDOWS, Window, rising, usable_windows

_OWN_PERIOD = 0.5  # the share of the last period that must have passed for it to be tested by itself
_NOTABLY_UNEVEN = 1.5
_NOTABLE = 0.1  # a share of the earlier reports


@dataclass
class Rise:
    """A code that has more reports of late than chance explains.

    Attributes:
        product: The product, or "All products".
        code: The code, with those below it. It is "" for all of the product's reports.
        term: The code's term.
        periods: The latest periods, in which it rose, such as "2025-04 to 2025-06".
        reports: Its reports in those periods.
        expected: How many it would have had at its earlier rate.
        earlier_periods: The periods that they are compared with.
        earlier_reports: Its reports in those.
        basis: Whether the rate is one for the "units" sold, or for the "days" that passed.
        share: Its share of the product's reports in the latest periods.
        earlier_share: Its share of them in the earlier periods.
        p_value: The chance of so many events or more, had the rate not changed.
        notes: What else may explain it.
        is_echo: Whether it mostly repeats the rise of a narrower code, or that of one product.
        series: Its row in the table of counts.
        first_period: The number of the first of the latest periods.
    """

    product: str
    code: str
    term: str
    periods: str
    reports: int
    expected: float
    earlier_periods: str
    earlier_reports: int
    basis: Literal["units", "days"]
    share: float
    earlier_share: float | None
    p_value: float
    notes: list[str]
    is_echo: bool
    series: int = field(repr=False)
    first_period: int = field(repr=False)

    @property
    def name(self) -> str:
        """The code with its term."""
        return f"{self.code} {self.term}".strip()


class _Slots:
    """The periods as they are tested. Missing ones are left out, and a last one that has barely begun is joined on."""

    def __init__(self, counts: Counts) -> None:
        self.periods = np.flatnonzero(~counts.is_missing)
        self.starts = np.arange(len(self.periods))
        if len(self.periods) > 1 and counts.calendar.coverage()[self.periods[-1]] < _OWN_PERIOD:
            self.starts = self.starts[:-1]

    def __len__(self) -> int:
        return len(self.starts)

    def summed(self, table: np.ndarray) -> np.ndarray:
        return np.add.reduceat(table[:, self.periods], self.starts, axis=1)

    def first_period(self, slot: int) -> int:
        return int(self.periods[self.starts[max(slot, -len(self))]])


def _distinct_series(counts: Counts) -> np.ndarray:
    """Of the series that have the very same reports, only the narrowest is tested."""
    depths = np.array([0 if code == ANY_CODE else level(code) for code in counts.codes])
    narrowest_first = np.lexsort((-depths[counts.code_of], counts.product_of == 0))
    annexes = np.array([ord(code[:1] or "\0") for code in counts.codes])[counts.code_of]
    kept = []
    seen = set()
    for series in narrowest_first.tolist():
        fingerprint = counts.fingerprints[series]
        # Codes of two annexes say different things about the same reports.
        if (fingerprint, annexes[series]) not in seen:
            kept.append(series)
            seen.update([(fingerprint, annexes[series]), (fingerprint, 0)])
    return np.sort(kept)


class _Search:
    def __init__(self, counts: Counts, units: np.ndarray | None) -> None:
        self.counts = counts
        self.slots = _Slots(counts)
        self.lacking = cache(counts.lacking)
        days = np.tile(counts.calendar.days().astype(float), (len(counts.products), 1))
        self.by_units = np.zeros(len(counts.products), bool)
        self.exposure = days
        if units is not None and len(self.slots) > 1:
            known = np.nan_to_num(units)
            known[:, 0] *= counts.calendar.coverage()[0]
            in_slots = self.slots.summed(known)
            self.by_units = (in_slots[:, -1] > 0) & (in_slots[:, -1 - BASELINE : -1].sum(axis=1) > 0)
            self.exposure = np.where(self.by_units[:, None], known, days)

    def rises(self) -> list[Rise]:
        counts = self.counts
        tested = _distinct_series(counts)
        products = counts.product_of[tested]
        # Were more of the earlier reports left uncoded than of the latest, every code would seem to rise.
        reports = counts.totals + counts.uncoded
        coded_share = np.divide(counts.totals, reports, np.ones(reports.shape), where=reports > 0)
        exposures = [self.slots.summed(own)[products] for own in (self.exposure, self.exposure * coded_share)]
        events = self.slots.summed(np.where(self.exposure[products] > 0, counts.events[tested], 0))
        found = rising(events, exposures, products, usable_windows(WINDOWS[counts.calendar.period], len(self.slots)))
        rises = [self._rise(int(tested[row]), row, window) for row, window in found.items()]
        _mark_echoes(rises, counts)
        return rises

    def _rise(self, series: int, row: int, window: Window) -> Rise:
        counts = self.counts
        calendar = counts.calendar
        product = counts.product_of[series]
        first = self.slots.first_period(-window.length)
        earlier = slice(self.slots.first_period(-window.length - BASELINE), first)
        totals = np.where(self.exposure[product] > 0, counts.totals[product], 0)
        earlier_total = int(totals[earlier].sum())
        own = np.where(self.exposure[product] > 0, counts.table[series], 0)
        reports = int(own[first:].sum())
        earlier_reports = int(own[earlier].sum())
        notes = []
        if not counts.totals[product, :first].any():
            notes.append("The product has no earlier reports, so it may be new.")
        annex = counts.code(series)[:1]
        if annex and (lacking := self.lacking(annex)[product, earlier].sum() / max(earlier_total, 1)) > _NOTABLE:
            notes.append(
                f"{lacking:.0%} of the earlier reports have a term without a code and no code of this annex, so the "
                "coding may have changed."
            )
        if (events := int(window.recent[row])) < reports:
            notes.append(f"Some came in batches, so the test counts these {reports:,} reports as {events:,} events.")
        if window.dispersion[row] > _NOTABLY_UNEVEN:
            notes.append("The earlier reports came unevenly, and the test allows for that.")
        return Rise(
            product=counts.product(series),
            code=counts.code(series),
            term=counts.term(counts.code(series)),
            periods=calendar.span(first, int(self.slots.periods[-1])),
            reports=reports,
            expected=float(earlier_reports * window.share[row] / (1 - window.share[row])),
            earlier_periods=calendar.span(earlier.start, first - 1),
            earlier_reports=earlier_reports,
            basis="units" if self.by_units[product] else "days",
            share=float(reports / totals[first:].sum()),
            earlier_share=earlier_reports / earlier_total if earlier_total else None,
            p_value=float(window.p_value[row]),
            notes=notes,
            is_echo=False,
            series=series,
            first_period=first,
        )


def _is_within(narrow: Rise, broad: Rise, counts: Counts) -> bool:
    """Whether all the reports of one rise's series are also in another's."""
    is_product = narrow.product == broad.product or not counts.product_of[broad.series]
    is_code = broad.code in (ANY_CODE, narrow.code) or broad.code in counts.taxonomy.ancestors(narrow.code)
    return narrow is not broad and is_product and is_code


def _mark_echoes(rises: list[Rise], counts: Counts) -> None:
    """One problem also lifts the codes above it and the total. Such a rise says so, and goes below the others."""
    by_product: dict[str, list[Rise]] = {}
    for rise in rises:
        by_product.setdefault(rise.product, []).append(rise)
    for rise in rises:
        others = by_product[rise.product] if counts.product_of[rise.series] else rises
        half = (rise.reports - rise.expected) / 2
        causes = [one for one in others if one.reports - one.expected >= half and _is_within(one, rise, counts)]
        if causes:
            cause = max(causes, key=lambda one: (bool(counts.product_of[one.series]), len(one.code)))
            where = "" if cause.product == rise.product else f" in {cause.product}"
            rise.notes.insert(0, f"Much of this is the rise of {cause.name}{where}.")
            rise.is_echo = True
    rises.sort(key=lambda rise: rise.is_echo)


def find_rises(counts: Counts, units: np.ndarray | None = None) -> list[Rise] | None:
    """Returns the rises, the surest first, or None if there are too few periods to look for any.

    Args:
        counts: The reports by product, code and period.
        units: Those sold, by product and period. A product that has some in the latest period is tested by them.
    """
    search = _Search(counts, units)
    return search.rises() if len(search.slots) > 1 else None
