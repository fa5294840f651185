"""What `trends` found, and the sentences that say so."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .comparison import Against, Comparison
from .counts import ALL_PRODUCTS, ANY_CODE, CONFLICT, FUTURE, NO_DATE, NO_PRODUCT, OPEN, OUTSIDE, STRAY, Counts
from .rises import Rise
from .sales import Sales

PER_UNITS = 1_000  # a rate is one of reports for so many units
_LATE = 2  # periods, of which the last may have barely begun
_LARGE_BATCH = 5  # reports
_NAMED = 3  # rises, products or terms in a sentence


def some(names: Sequence[str], most: int = _NAMED) -> str:
    """Returns the first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def number_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass
class Trends:
    """Counts, rates and rises by code. `count` and `rate` give the figures of one code.

    Attributes:
        counts: The reports by product, code and period.
        rises: The codes that rose by more than chance, the surest first.
        is_tested: False where the reports span too few periods to look for rises.
        repeats: How many rows were further versions of a report, and so were not counted again.
        sales: The units by product and period, if a table of sales was given.
        against: The comparison with FDA's reports, if some were given.
    """

    counts: Counts
    rises: list[Rise]
    is_tested: bool
    repeats: int
    sales: Sales | None = None
    against: Against | None = None

    @property
    def periods(self) -> list[str]:
        """The periods' names, such as "2025-03" or "2025 Q1", with the empty ones."""
        return [self.counts.calendar.name(index) for index in range(len(self.counts.calendar))]

    @property
    def products(self) -> list[str]:
        """The products, the one with most reports first. If there are several, "All products" comes before them."""
        return self.counts.products.names

    @property
    def not_counted(self) -> dict[str, int]:
        """How many reports were left out, by the reason, such as "Open"."""
        return {reason: len(complaints) for reason, complaints in self.counts.left_out.items()}

    @property
    def comparisons(self) -> list[Comparison]:
        """Each code's share beside FDA's. It is empty unless `against` was given."""
        return self.against.rows if self.against else []

    def _product_number(self, product: str) -> int:
        number = 0 if product == ALL_PRODUCTS else self.counts.products.number("" if product == NO_PRODUCT else product)
        if number is None:
            raise KeyError(product)
        return number

    def count(self, code: str = ANY_CODE, product: str = ALL_PRODUCTS) -> dict[str, int]:
        """Returns, by period, the reports that have a code or one below it. Without a code, all counted reports."""
        counts = self.counts
        is_code = np.array(counts.codes)[counts.code_of] == code
        row = counts.table[is_code & (counts.product_of == self._product_number(product))].sum(axis=0)
        return dict(zip(self.periods, row.tolist(), strict=True))

    def rate(self, code: str = ANY_CODE, product: str = ALL_PRODUCTS) -> dict[str, float]:
        """Returns the same for each 1,000 units, in the periods whose units are known."""
        if not self.sales:
            return {}
        pairs = zip(self.count(code, product).items(), self.sales.units[self._product_number(product)], strict=True)
        return {period: float(PER_UNITS * reports / units) for (period, reports), units in pairs if units > 0}

    def _counted(self) -> str:
        counts = self.counts
        calendar = counts.calendar
        products = f" on {len(counts.products) - 1:,} products" if counts.products.are_several else ""
        repeats = f" {number_of(self.repeats, 'row')} repeated a report, which counts once." if self.repeats else ""
        reports = number_of(len(counts.complaints), "report")
        return f"{reports}{products}, by {calendar.period} from {calendar.span(0, len(calendar) - 1)}.{repeats}"

    def _left_out(self) -> str:
        reasons = {OPEN: 0} | self.not_counted
        listed = "; ".join(f"{reason.lower()}: {count:,}" for reason, count in reasons.items())
        return (
            f"{number_of(sum(reasons.values()), 'report')} ({listed})." if self.not_counted else "None. No row is open."
        )

    def _rises(self) -> str:
        period = self.counts.calendar.period
        if not self.is_tested:
            return f"None were looked for, since that takes reports of two {period}s or more."
        if not self.rises:
            return "No code rose by more than chance."
        distinct = [rise for rise in self.rises if not rise.is_echo]
        lines = [
            f"{rise.product}, {rise.name}: {number_of(rise.reports, 'report')} in {rise.periods}, where "
            f"{rise.expected:,.{int(rise.expected < 10)}f} were expected."
            for rise in distinct[:_NAMED]
        ]
        if len(distinct) > _NAMED:
            lines.append(f"And {len(distinct) - _NAMED:,} more.")
        echoes = len(self.rises) - len(distinct)
        besides = f", and {echoes:,} more in broader codes or totals that include them" if echoes else ""
        return "\n  ".join([f"{len(distinct):,} beyond chance{besides}.", *lines])

    def findings(self) -> dict[str, str]:
        """Returns a few sentences, by their heading, on what was counted and what rose."""
        findings = {"Counted": self._counted(), "Not counted": self._left_out(), "Rises": self._rises()}
        if self.against:
            intervals = [row.interval for row in self.comparisons if row.product == self.products[0]]
            findings["Against FDA"] = (
                f"Of {number_of(len(intervals), 'code')}, your share is higher than FDA's for "
                f"{sum(low > 0 for low, _ in intervals):,}, and lower for {sum(high < 0 for _, high in intervals):,}. "
                "That does not show how often anything happens, or that one device is safer."
            )
        return findings

    def _calendar_warnings(self) -> list[str]:
        counts = self.counts
        calendar = counts.calendar
        last = len(calendar) - 1
        warnings = []
        if calendar.coverage()[last] < 1 and calendar.last < calendar.end(last):
            warnings.append(
                f"{calendar.name(last)} is counted only up to {calendar.last}, so its figures are lower than those of "
                f"a whole {calendar.period}. The test for rises allows for that."
            )
        if missing := [calendar.name(index) for index in np.flatnonzero(counts.is_missing).tolist()]:
            warnings.append(
                f"The input has no report at all from {some(missing)}. Check that no file is missing. The test for "
                "rises leaves that time out."
            )
        if odd := sum(self.not_counted.get(reason, 0) for reason in (STRAY, FUTURE, NO_DATE)):
            warnings.append(
                f"{number_of(odd, 'coded report')} could not be counted for want of a likely date. Correct the dates, "
                "or set the time to count with --from and --until."
            )
        return warnings

    def _coding_warnings(self) -> list[str]:
        counts = self.counts
        warnings = []
        if waiting := sum(self.not_counted.get(reason, 0) for reason in (OPEN, CONFLICT)):
            warnings.append(
                f"A rise can hide among the reports that still wait for a decision ({waiting:,}). Decide them, run "
                "`made review` again, and then this."
            )
        left_out = (one for reason, own in counts.left_out.items() if reason != OUTSIDE for one in own)
        everything = (*counts.complaints, *left_out)
        if unread := [complaint.unread for complaint in everything if complaint.unread]:
            terms = Counter(term for own in unread for term in own)
            named = some([repr(term[:60]) for term, _ in terms.most_common()], 2)
            warnings.append(
                f"Some terms have no code, and are not counted: {named}, in {number_of(len(unread), 'report')}."
            )
        if unknown := [code for code in counts.codes if code and code not in counts.taxonomy]:
            warnings.append(
                f"The terminology lacks {some(unknown)}, so those have no term and count under no broader code. Give "
                "FDA's workbook with --terminology."
            )
        return warnings

    def _batch_warnings(self) -> list[str]:
        """The test takes a batch for one event, so a large one of late is named here."""
        counts = self.counts
        is_late = counts.period_of_report >= len(counts.calendar) - _LATE
        kinds = [
            (counts.complaints[row].received, counts.product_of_report[row], counts.complaints[row].codes)
            for row in np.flatnonzero(is_late).tolist()
        ]
        batched = {kind for kind, is_event in zip(kinds, counts.is_event[is_late], strict=True) if not is_event}
        large = [
            f"{reports:,} on {day} ({self.products[product]}, {' and '.join(codes)})"
            for (day, product, codes), reports in Counter(kind for kind in kinds if kind in batched).most_common()
            if reports >= _LARGE_BATCH
        ]
        if not large:
            return []
        return [
            "Reports with the same product and codes came in batches, as they did before, and the test for rises takes "
            f"each batch for one event. Read the largest of late: {some(large)}."
        ]

    def _sales_warnings(self, sales: Sales) -> list[str]:
        counts = self.counts
        warnings = []
        latest = np.flatnonzero(~counts.is_missing & (counts.calendar.coverage() >= 0.5))[-1:]
        lacks_units = np.isnan(sales.units[:, latest]).all(axis=1)
        if lacking := [name for name, lacks in zip(self.products, lacks_units, strict=True) if lacks]:
            warnings.append(
                f"The sales have no units in the latest {counts.calendar.period} for {some(lacking)}. Their rises are "
                "judged by their numbers of reports alone."
            )
        if sales.unmatched:
            warnings.append(
                f"No report names these products of the sales: {some(sales.unmatched)}. Check the spelling."
            )
        return warnings

    def warnings(self) -> list[str]:
        """Returns what a reader must know before relying on the figures."""
        of_sales = self._sales_warnings(self.sales) if self.sales else []
        return [*self._coding_warnings(), *self._calendar_warnings(), *self._batch_warnings(), *of_sales]
