"""The standings in plain sentences: which model is best, at what, and how surely."""

from collections.abc import Sequence
from dataclasses import dataclass

from .standings import RANKED_BY, Contender, Lead, Standings

QUESTIONS = {
    "macro_f1": "Best over all labels",
    "jaccard": "Best on the average report",
    "macro_f1_tail": "Best on rare labels",
    "prr_stable": "Best at knowing when it is wrong",
}
MAX_NAMES = 3


@dataclass
class Finding:
    """The answer to one of `QUESTIONS`."""

    question: str
    lead: Lead
    verdict: str  # "Clear lead", "Tie", "Untested lead" or "No rival"
    reason: str


def listed(names: Sequence[str]) -> str:
    """Joins names as "a, b and c". Past a few, the rest are only counted."""
    shown = list(names)
    if len(shown) > MAX_NAMES:
        shown[MAX_NAMES - 1 :] = [f"{len(shown) - MAX_NAMES + 1:,} others"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"


def _names(contenders: Sequence[Contender]) -> str:
    return listed([contender.name for contender in contenders])


def _digits(gap: float, margin: float | None) -> int:
    """Returns the decimals that it takes to show a gap as more than 0, and as other than its margin."""
    for digits in (3, 4):
        if round(gap, digits) not in (0, round(margin or 0, digits)):
            return digits
    return 5


def _finding(standings: Standings, lead: Lead) -> Finding:
    metric = lead.metric.key
    question = QUESTIONS[metric]
    if not (lead.tied or lead.behind):
        return Finding(question, lead, "No rival", "No other ranked model has this score.")

    rival = (lead.tied or lead.behind)[0]
    gap = standings.gap(lead.leader, rival, metric)
    margin = standings.margin(lead.leader, rival, metric)
    digits = _digits(gap, margin)
    ahead = f"{gap:.{digits}f} ahead of {rival.name}"
    if gap == 0:
        reason = f"{rival.name} has the same score."
    elif margin is None:
        reason = f"{ahead}. Without intervals, that may be chance."
        return Finding(question, lead, "Untested lead", reason)
    elif lead.tied:
        reason = f"Only {ahead}, and chance could explain {margin:.{digits}f}."
    else:
        reason = f"{ahead}, and chance could explain only {margin:.{digits}f}."
    if len(lead.tied) > 1:
        reason += f" Also tied: {_names(lead.tied[1:])}."
    return Finding(question, lead, "Tie" if lead.tied else "Clear lead", reason)


def findings(standings: Standings) -> list[Finding]:
    """Returns an answer to each question that some ranked model has a score for."""
    return [_finding(standings, standings.leads[metric]) for metric in QUESTIONS if metric in standings.leads]


def headline(standings: Standings) -> str:
    """Returns the one sentence to take away."""
    if not standings.ranked:
        return "No model is ranked, since none has predictions for all of these reports."
    lead = standings.leads[RANKED_BY]
    name = lead.leader.name
    verdict = _finding(standings, lead).verdict
    if verdict == "No rival":
        return f"{name} is the only ranked model."
    if verdict == "Untested lead":
        return f"{name} scores highest, but its lead was not tested against chance."
    if verdict == "Tie":
        return f"No model is clearly the most accurate: {_names([lead.leader, *lead.tied])} are tied."
    by_report = standings.leads.get("jaccard")
    if by_report and lead.leader in by_report.behind:
        return f"{name} is clearly the best over all labels, but {by_report.leader.name} gets more of a report right."
    return f"{name} is the most accurate model, and its lead is more than chance."
