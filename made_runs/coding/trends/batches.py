"""Finds batches: several reports of one kind on one day, as when a customer returns a whole box.

A batch is one event. Counted as many, it would pass for a rise.
"""

import numpy as np
from scipy.special import pdtrc

_UNLIKELY = 0.005  # the chance of so many reports on a day, below which they are a batch
_LIKELY_ENOUGH = 0.1  # the same, in a history that is known to have batches
_MANY = 0.02  # the share of the earlier reports that must repeat an event, for that
_BEYOND_PRECEDENT = 2  # times the largest earlier batch. A larger one is news in itself, and counts in full.
_PASSES = 3  # each batch that is found lowers the rate by which the others are judged


def _events(reports: np.ndarray, groups: np.ndarray, other_days: np.ndarray, level: float) -> np.ndarray:
    """Returns how many events each day's reports stand for, judged by the other days of their kind and period."""
    events = reports
    for _ in range(_PASSES):
        rate = (np.bincount(groups, events)[groups] - events + 1) / np.maximum(other_days, 1)
        # Given that the day has a report at all.
        chance = pdtrc(reports - 1, rate) / -np.expm1(-rate)
        events = np.where((chance < level) & (other_days > 0), np.ceil(rate), reports)
    return events


def mark_events(kinds: np.ndarray, periods: np.ndarray, days: np.ndarray, first_tested: int) -> np.ndarray:
    """Marks the reports that count as an event: all that came singly, and the first of each batch.

    A day is judged within its own period, so a code that rises on all days has no batches. Only days on which any
    report came count, so a sheet that dates everything by the week or the month has none for that reason.

    Args:
        kinds: A number for each report's product and set of codes.
        periods: The number of its period.
        days: The number of its day.
        first_tested: The first period in which a rise is looked for. Those before it show what is usual.
    """
    span = int(days.max()) + 1
    cells, first, cell_of, reports = np.unique(
        kinds * span + days, return_index=True, return_inverse=True, return_counts=True
    )
    period = periods[first]
    groups = np.unique(cells // span * (periods.max() + 1) + period, return_inverse=True)[1]
    other_days = np.bincount(periods[np.unique(days, return_index=True)[1]])[period] - 1
    is_earlier = period < first_tested

    events = _events(reports, groups, other_days, _UNLIKELY)
    if (reports - events)[is_earlier].sum() > _MANY * reports[is_earlier].sum():
        events = _events(reports, groups, other_days, _LIKELY_ENOUGH)
    precedent = reports[is_earlier & (events < reports)].max(initial=0)
    events = np.where(reports <= _BEYOND_PRECEDENT * precedent, events, reports)

    order = np.argsort(cell_of, kind="stable")
    place_in_cell = np.empty(len(order), np.intp)
    place_in_cell[order] = np.arange(len(order)) - np.repeat(reports.cumsum() - reports, reports)
    return place_in_cell < events[cell_of]
