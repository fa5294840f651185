"""Months and quarters, and which of them the reports really cover."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import median
from typing import Literal

import numpy as np

PeriodName = Literal["month", "quarter"]
MONTHS_IN: dict[PeriodName, int] = {"month": 1, "quarter": 3}

_SLACK = 3  # days without a report at a period's end that a long weekend explains
_BUSY = 5  # reports in a usual period. With so many, an empty one is more likely to be missing than to be quiet.
_STRAY_SHARE = 0.01
_DAY = timedelta(1)


def month_number(day: date) -> int:
    """Counts months from the year 0."""
    return day.year * 12 + day.month - 1


def _first_of_month(number: int) -> date:
    return date(number // 12, number % 12 + 1, 1)


@dataclass(frozen=True)
class Calendar:
    """The periods from the one that has `first` to the one that has `last`, which are numbered from 0."""

    period: PeriodName
    first: date
    last: date

    def __len__(self) -> int:
        return self.index(self.last) + 1

    def index_of_month(self, month: int) -> int:
        """Returns the period that has a month, which may lie outside the calendar."""
        size = MONTHS_IN[self.period]
        return month // size - month_number(self.first) // size

    def index(self, day: date) -> int:
        return self.index_of_month(month_number(day))

    def start(self, index: int) -> date:
        size = MONTHS_IN[self.period]
        return _first_of_month((month_number(self.first) // size + index) * size)

    def end(self, index: int) -> date:
        return self.start(index + 1) - _DAY

    def name(self, index: int) -> str:
        """Returns "2025-03" or "2025 Q1"."""
        start = self.start(index)
        return f"{start:%Y-%m}" if self.period == "month" else f"{start.year} Q{start.month // 3 + 1}"

    def span(self, first: int, last: int) -> str:
        """Names the periods from one to another."""
        return self.name(first) if first == last else f"{self.name(first)} to {self.name(last)}"

    def days(self) -> np.ndarray:
        """Returns how many days of each period are covered."""
        covered = (min(self.end(index), self.last) - max(self.start(index), self.first) for index in range(len(self)))
        return np.array([length.days + 1 for length in covered])

    def coverage(self) -> np.ndarray:
        """Returns the share of each period's days that are covered."""
        return self.days() / [(self.end(index) - self.start(index)).days + 1 for index in range(len(self))]

    def headings(self) -> list[str]:
        """Returns the periods' names, with a mark on those that are not whole."""
        return [self.name(index) + " (part)" * bool(share < 1) for index, share in enumerate(self.coverage())]


def is_busy(reports_by_period: Sequence[int]) -> bool:
    """Whether there are so many reports that a period without any must be missing from the input."""
    return median([count for count in reports_by_period if count] or [0]) >= _BUSY


def _without_strays(days: Sequence[date]) -> Sequence[date]:
    """Leaves out the few reports that lie far before or after all others, since their dates are likely to be slips."""
    by_month = Counter(map(month_number, days))
    longest_gap = 62 if is_busy(list(by_month.values())) else 730
    few = max(_STRAY_SHARE * len(days), 1 if len(days) >= 20 else 0)
    cuts = [cut for cut, (before, after) in enumerate(pairwise(days), 1) if (after - before).days > longest_gap]
    start = max((cut for cut in cuts if cut <= few), default=0)
    stop = min((cut for cut in cuts if len(days) - cut <= few), default=len(days))
    return days[start:stop]


def calendar_of(days: Sequence[date], period: PeriodName, first: date | None, last: date | None) -> Calendar:
    """Returns the calendar of some reports.

    No file says when it was exported. So unless `first` and `last` do, the periods at the ends count as whole if the
    days without a report there are no more than is usual between reports.

    Args:
        days: The reports' days in order, within `first` and `last`.
        period: "month" or "quarter".
        first: The first day that the input covers, if the user said so.
        last: Likewise the last day.
    """
    usual = _without_strays(days)
    earliest = first or min(usual[0], last or date.max)
    latest = last or usual[-1]
    exact = Calendar(period, earliest, latest)
    distinct = sorted(set(usual))[-50:]
    slack = max(_SLACK, 3 * (distinct[-1] - distinct[0]).days / len(distinct))
    if not first and (earliest - exact.start(0)).days <= slack:
        earliest = exact.start(0)
    if not last and (exact.end(len(exact) - 1) - latest).days <= slack:
        latest = min(exact.end(len(exact) - 1), date.today())
    return Calendar(period, earliest, latest)
