"""Who leads on each metric, and which leads show a better model, also in plain sentences.

A lead is clear if all three hold:

1. The metric earns a verdict. PRR, rho and ECE+ do not, since blanking answers, inflating scores or coarsening
   uncertainties improves them.
2. The 95% interval of the paired difference leaves out 0, as in `made compare`. Whether the two models' own intervals
   overlap says little, since both are scored on the same reports.
3. The model's Jaccard is not clearly the lower one. Otherwise it is a trade-off: a macro-F1 rises if every report gets
   the labels that the model never finds, and the Brier score of an overconfident model falls if it stops answering.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Literal

from made_runs.evaluation.metrics import METRICS, Metric, Shown, shown_in
from made_runs.evaluation.results import Scores, SignalRow

RANKED_BY = "macro_f1"
GUARD = "jaccard"  # no lead is clear that comes with a clear loss in it
UNCERTAINTY_JUDGED_BY = "aurc"
QUESTIONS = {
    "macro_f1": "Best over all labels",
    "jaccard": "Best on the average report",
    "macro_f1_tail": "Best on rare labels",
    UNCERTAINTY_JUDGED_BY: "Best at knowing when it is wrong",
}
MAX_NAMES = 3
COLUMN_GROUPS = (
    "Accuracy: are the labels right?",
    "Uncertainty: does it know when it is wrong?",
    "Never starred: a worse model can gain",
)

Mark = Literal["best", "tied", "traded", ""]


def column_group(metric: Metric) -> str:
    """Returns the heading above a metric's column and its neighbours."""
    accuracy, uncertainty, never_starred = COLUMN_GROUPS
    if not metric.earns_verdict:
        return never_starred
    return uncertainty if metric.judges_uncertainty else accuracy


def standings_metrics(keys: Collection[str]) -> list[Metric]:
    """Returns the metrics of the standings that have one of these keys, in the order of the columns."""
    metrics = [metric for metric in shown_in(Shown.IN_STANDINGS) if metric.key in keys]
    return sorted(metrics, key=lambda metric: COLUMN_GROUPS.index(column_group(metric)))


@dataclass(eq=False)
class Contender:
    """A model's row in a table of standings."""

    number: int  # decides its colour, dash and marker
    name: str
    details: str  # under its name
    scores: Scores
    is_ranked: bool = True
    link: str | None = None
    size: str | None = None
    facts: Mapping[str, object] = field(default_factory=dict)  # what the page's filters test
    novelty: Mapping[str, Scores] = field(default_factory=dict)  # by the likeness to the training texts
    signals: list[SignalRow] = field(default_factory=list)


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
        self.metrics = standings_metrics({key for contender in contenders for key in contender.scores.values})
        self.leads = {metric.key: lead for metric in self.metrics if (lead := self._lead(metric))}

    def best_first(self, metric: str) -> list[Contender]:
        """Returns the ranked models that have this score, from the best to the worst."""
        sign = 1 if METRICS[metric].lower_is_better else -1
        scored = [contender for contender in self._eligible if metric in contender.scores.values]
        return sorted(scored, key=lambda contender: sign * contender.scores.values[metric])

    def gap(self, first: Contender, second: Contender, metric: str) -> float:
        """Returns by how much the first model's score is the better one."""
        difference = first.scores.values[metric] - second.scores.values[metric]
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


class Verdict(StrEnum):
    CLEAR = "Clear lead"
    TIE = "Tie"
    TRADE_OFF = "Trade-off"
    UNTESTED = "Untested lead"
    NO_RIVAL = "No rival"


@dataclass
class Finding:
    """The answer to one of `QUESTIONS`."""

    question: str
    lead: Lead
    verdict: Verdict
    reason: str


def quoted(name: str) -> str:
    """Returns a model's name for a sentence, in which one such as "both" would read as a word."""
    return f"“{name}”"


def listed(names: Sequence[str], limit: int = MAX_NAMES) -> str:
    """Quotes names, and joins them as "a, b and c". Past `limit`, the rest are only counted."""
    shown = list(map(quoted, names))
    if len(shown) > limit:
        shown[limit - 1 :] = [f"{len(shown) - limit + 1:,} others"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def _names(contenders: Sequence[Contender]) -> str:
    return listed([contender.name for contender in contenders])


def _digits(gap: float, margin: float | None) -> int:
    """Returns the decimals that it takes to show a gap as more than 0, and as other than its margin."""
    for digits in (3, 4):
        if round(gap, digits) not in (0, round(margin or 0, digits)):
            return digits
    return 5


def _verdict(standings: Standings, lead: Lead) -> tuple[Verdict, str]:
    """Returns what a lead amounts to, and why."""
    if not (lead.tied or lead.behind):
        return Verdict.NO_RIVAL, "No other ranked model has this score."

    rival = (lead.traded or lead.tied or lead.behind)[0]
    gap = standings.gap(lead.leader, rival, lead.metric.key)
    margin = standings.margin(lead.leader, rival, lead.metric.key)
    digits = _digits(gap, margin)
    ahead = f"{gap:.{digits}f} ahead of {quoted(rival.name)}"
    if lead.traded:
        jaccards = f"{lead.leader.scores.values[GUARD]:.3f} against {rival.scores.values[GUARD]:.3f}"
        return Verdict.TRADE_OFF, f"{ahead}, but with worse answers: a Jaccard of {jaccards}."
    if gap == 0:
        reason = f"{quoted(rival.name)} has the same score."
    elif margin is None:
        return Verdict.UNTESTED, f"{ahead}. Without intervals, that may be chance."
    elif lead.tied:
        reason = f"Only {ahead}, and chance could explain {margin:.{digits}f}."
    else:
        reason = f"{ahead}, and chance could explain only {margin:.{digits}f}."
    if len(lead.tied) > 1:
        reason += f" Also tied: {_names(lead.tied[1:])}."
    return Verdict.TIE if lead.tied else Verdict.CLEAR, reason


def _orders_by_chance(contender: Contender) -> bool:
    """Whether a model's uncertainty is not shown to beat a random order. An accurate one has a low AURC even so."""
    value = contender.scores.values.get("prr_stable")
    return value is not None and round(contender.scores.intervals.get("prr_stable", (value, value))[0], 6) <= 0


def findings(standings: Standings) -> list[Finding]:
    """Returns an answer to each question that some ranked model has a score for."""
    found = []
    for metric, question in QUESTIONS.items():
        if lead := standings.leads.get(metric):
            verdict, reason = _verdict(standings, lead)
            if metric == UNCERTAINTY_JUDGED_BY and _orders_by_chance(lead.leader):
                reason += " Its score comes from its accuracy: its uncertainty is not clearly better than chance."
            found.append(Finding(question, lead, verdict, reason))
    return found


def headline(standings: Standings) -> str:
    """Returns the one sentence to take away."""
    if not standings.ranked:
        return "No model is ranked, since none has predictions for all of these reports."
    lead = standings.leads[RANKED_BY]
    name = quoted(lead.leader.name)
    match _verdict(standings, lead)[0]:
        case Verdict.NO_RIVAL:
            return f"{name} is the only ranked model."
        case Verdict.UNTESTED:
            return f"{name} scores highest, but its lead was not tested against chance."
        case Verdict.TIE:
            return f"No model is clearly the most accurate: {_names([lead.leader, *lead.tied])} are tied."
        case Verdict.TRADE_OFF:
            return (
                f"No model is clearly the most accurate: {name} scores highest over all labels, but "
                f"{quoted(lead.traded[0].name)} gets more of a report right."
            )
    return f"{name} is the most accurate model, and its lead is more than chance."


def ties_out_of_order(standings: Standings) -> list[str]:
    """Returns a sentence for each column in which a model is tied for best, while one with a better score is not."""
    notes = []
    for metric, lead in standings.leads.items():
        tied = [contender for contender in lead.tied if standings.mark(contender, metric) == "tied"]
        if tied and lead.behind and standings.gap(lead.behind[0], tied[-1], metric) > 0:
            lower = quoted(tied[-1].name)
            higher = quoted(lead.behind[0].name)
            notes.append(
                f"{lead.metric.heading}: {lower} is tied for best and {higher} is not, though it has the better score. "
                f"The gap of {higher} is steady from report to report, and that of {lower} is too unsteady to be clear."
            )
    return notes
