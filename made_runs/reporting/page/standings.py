"""Who leads on each metric, and which leads show a better model.

A lead is clear if all three hold:

1. The metric earns a verdict. PRR, rho and ECE+ do not, since blanking answers, inflating scores or coarsening
   uncertainties improves them.
2. The 95% interval of the paired difference leaves out 0, as in `made compare`. Whether the two models' own intervals
   overlap says little, since both are scored on the same reports.
3. The model's Jaccard is not clearly the lower one. Otherwise it is a trade-off: a macro-F1 rises if every report gets
   the labels that the model never finds, and the Brier score of an overconfident model falls if it stops answering.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Protocol

from made_runs.evaluation.signal_table import SignalRow
from made_runs.leaderboard import Scores

from .key import METRICS, Metric, metrics_among

RANKED_BY = "macro_f1"
GUARD = "jaccard"  # no lead is clear that comes with a clear loss in it
UNCERTAINTY_JUDGED_BY = "aurc"

Mark = Literal["best", "tied", "traded", ""]


class Scored(Protocol):
    """Scores with their intervals, by the metrics' flat names."""

    @property
    def values(self) -> Mapping[str, float | None]: ...

    @property
    def intervals(self) -> Mapping[str, Sequence[float]]: ...


@dataclass(eq=False)
class Contender:
    """A model's row in a table of standings."""

    number: int  # decides its colour, dash and marker
    name: str
    details: str  # under its name
    values: Mapping[str, float | None]
    intervals: Mapping[str, Sequence[float]]
    is_ranked: bool = True
    link: str | None = None
    size: str | None = None
    facts: Mapping[str, object] = field(default_factory=dict)  # what the page's filters test
    novelty: Mapping[str, Scores] = field(default_factory=dict)  # by the likeness to the training texts
    signals: list[SignalRow] = field(default_factory=list)


def half_width(scores: Scored, metric: str) -> float | None:
    """Returns the longer side of a score's interval, since the other may be cut where the metric's range ends."""
    value = scores.values.get(metric)
    if value is None or metric not in scores.intervals:
        return None
    return max(abs(end - value) for end in scores.intervals[metric])


# Half the 95% interval of two models' difference in a metric, or None if it is not known.
Margin = Callable[[Contender, Contender, str], float | None]


@dataclass
class Lead:
    """The model with the best score on one metric, and how the others stand to it. Each list has the best first."""

    metric: Metric
    leader: Contender
    tied: list[Contender]  # no model is clearly ahead of them
    behind: list[Contender]
    traded: list[Contender]  # those of both lists that it outscores only with a clearly lower Jaccard


class Standings:
    """Models that were scored on the same reports, in order."""

    def __init__(self, contenders: Sequence[Contender], margin: Margin, ceilings: Mapping[str, float]) -> None:
        self.margin = cache(margin)
        self.ceilings = ceilings  # the most that each macro-F1 can be
        self._eligible = [contender for contender in contenders if contender.is_ranked]
        self.ranked = self.best_first(RANKED_BY)
        self.unranked = [contender for contender in contenders if contender not in self.ranked]
        self.metrics = metrics_among(
            key for contender in contenders for key, value in contender.values.items() if value is not None
        )
        self.leads = {metric.key: lead for metric in self.metrics if (lead := self._lead(metric))}

    def best_first(self, metric: str) -> list[Contender]:
        """Returns the ranked models that have this score, from the best to the worst."""
        sign = 1 if METRICS[metric].lower_is_better else -1
        scored = [contender for contender in self._eligible if contender.values.get(metric) is not None]
        return sorted(scored, key=lambda contender: sign * (contender.values[metric] or 0))

    def gap(self, first: Contender, second: Contender, metric: str) -> float:
        """Returns by how much the first model's score is the better one."""
        difference = (first.values[metric] or 0) - (second.values[metric] or 0)
        return -difference if METRICS[metric].lower_is_better else difference

    def _outscores(self, first: Contender, second: Contender, metric: str) -> bool:
        """Whether the first model's lead exceeds its margin. Without intervals, any lead counts."""
        gap = self.gap(first, second, metric)
        return gap > 0 and gap > (self.margin(first, second, metric) or 0)

    def is_trade_off(self, first: Contender, second: Contender, metric: str) -> bool:
        """Whether the first model has the better score, and the second the better Jaccard, both by more than chance."""
        return self._outscores(second, first, GUARD) and self._outscores(first, second, metric)

    def is_clearly_ahead(self, first: Contender, second: Contender, metric: str) -> bool:
        """Whether the first model's lead shows it to be the better one, by the module's three conditions."""
        if not METRICS[metric].earns_verdict:
            return False
        return self._outscores(first, second, metric) and not self._outscores(second, first, GUARD)

    def _lead(self, metric: Metric) -> Lead | None:
        ordered = self.best_first(metric.key)
        if not (ordered and metric.earns_verdict):
            return None
        lead = Lead(metric, ordered[0], [], [], [])
        for other in ordered[1:]:
            if any(self.is_clearly_ahead(rival, other, metric.key) for rival in ordered):
                lead.behind.append(other)
            else:
                lead.tied.append(other)
            if self.is_trade_off(lead.leader, other, metric.key):
                lead.traded.append(other)
        return lead

    def places(self, contender: Contender) -> tuple[int, int]:
        """Returns the best and the worst rank that a model could have, given those clearly ahead of it and behind."""
        ahead = sum(self.is_clearly_ahead(other, contender, RANKED_BY) for other in self.ranked)
        behind = sum(self.is_clearly_ahead(contender, other, RANKED_BY) for other in self.ranked)
        return ahead + 1, len(self.ranked) - behind

    def mark(self, contender: Contender, metric: str) -> Mark:
        """Returns how a model shares a column's lead, or "" if another is clearly ahead of it."""
        lead = self.leads.get(metric)
        if lead is None or not (lead.tied or lead.behind):
            return ""
        if contender is not lead.leader and contender not in lead.tied:
            return ""
        for other in (lead.leader, *lead.tied, *lead.behind):
            if self.is_trade_off(contender, other, metric) or self.is_trade_off(other, contender, metric):
                return "traded"
        return "tied" if lead.tied else "best"
