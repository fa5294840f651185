"""Who leads on each metric, and which leads are more than chance.

A lead is clear if the 95% interval of the paired difference leaves out 0, as in `made compare`. Whether the two
models' own intervals overlap says little, since both are scored on the same reports.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .key import METRICS, Metric, metrics_among

RANKED_BY = "macro_f1"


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


class Scored(Protocol):
    """Scores with their intervals, by the metrics' flat names."""

    @property
    def values(self) -> Mapping[str, float | None]: ...

    @property
    def intervals(self) -> Mapping[str, Sequence[float]]: ...


def half_width(scores: Scored, metric: str) -> float | None:
    """Returns the longer side of a score's interval, since the other may be cut where the metric's range ends."""
    value = scores.values.get(metric)
    if value is None or metric not in scores.intervals:
        return None
    return max(abs(end - value) for end in scores.intervals[metric])


# Half the 95% interval of two models' paired difference in a metric, or None if it is not known.
Margin = Callable[[Contender, Contender, str], float | None]


@dataclass
class Lead:
    """The best model on one metric, and how the others stand to it."""

    metric: Metric
    leader: Contender
    tied: list[Contender]  # not clearly behind the leader
    behind: list[Contender]  # best first


class Standings:
    """Models that were scored on the same reports, in order."""

    def __init__(self, contenders: Sequence[Contender], margin: Margin) -> None:
        self.margin = margin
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
        """Returns by how much the first model is the better one."""
        difference = (first.values[metric] or 0) - (second.values[metric] or 0)
        return -difference if METRICS[metric].lower_is_better else difference

    def is_clearly_ahead(self, first: Contender, second: Contender, metric: str) -> bool:
        """Whether the first model's lead exceeds its margin. Without intervals, any lead counts."""
        gap = self.gap(first, second, metric)
        return gap > 0 and gap > (self.margin(first, second, metric) or 0)

    def _lead(self, metric: Metric) -> Lead | None:
        ordered = self.best_first(metric.key)
        if not ordered:
            return None
        lead = Lead(metric, ordered[0], [], [])
        for other in ordered[1:]:
            if self.is_clearly_ahead(lead.leader, other, metric.key):
                lead.behind.append(other)
            else:
                lead.tied.append(other)
        return lead

    def places(self, contender: Contender) -> tuple[int, int]:
        """Returns the best and the worst rank that a model could have, given those clearly ahead of it and behind."""
        ahead = sum(self.is_clearly_ahead(other, contender, RANKED_BY) for other in self.ranked)
        behind = sum(self.is_clearly_ahead(contender, other, RANKED_BY) for other in self.ranked)
        return ahead + 1, len(self.ranked) - behind

    def mark(self, contender: Contender, metric: str) -> str:
        """Returns "best" for a clear lead, "tied" for each model that shares the lead, and "" for the others."""
        lead = self.leads.get(metric)
        if lead is None or not (lead.tied or lead.behind):
            return ""
        if contender is lead.leader or contender in lead.tied:
            return "tied" if lead.tied else "best"
        return ""
