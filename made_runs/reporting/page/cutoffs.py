"""A model's scores on the reports received after its declared cut-off, beside those on the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from made_runs.evaluation.groups import MIN_REPORTS_FOR_INTERVAL
from made_runs.evaluation.intervals import Z
from made_runs.leaderboard import BoardRelease, Entry, Scores

from .standings import half_width

History = Sequence[tuple[BoardRelease, Entry]]  # from the earliest release to the latest

_LARGEST_DEVIATION = 0.5  # of values between 0 and 1


@dataclass
class AroundCutoff:
    """Both sides of a cut-off. A side without reports is None."""

    cutoff: date | None
    after: Scores | None
    before: Scores | None

    @property
    def difference(self) -> float | None:
        """Jaccard after the cut-off, minus that before it."""
        if self.after and self.before:
            return self.after.values["jaccard"] - self.before.values["jaccard"]
        return None

    @property
    def margin(self) -> float | None:
        """Half the difference's 95% interval. The sides are different reports, so nothing is paired."""
        after = half_width(self.after, "jaccard") if self.after else None
        before = half_width(self.before, "jaccard") if self.before else None
        return None if after is None or before is None else math.hypot(after, before)

    @property
    def reading(self) -> str:
        """What the two sides say, in a few words."""
        if self.difference is None:
            if self.after:
                return "Every report is later"
            if self.before:
                return "May have seen them all"
            return "The reports have no dates" if self.cutoff else "No cut-off declared"
        if self.margin is None:
            return "Too few reports to tell"
        if abs(self.difference) <= self.margin:
            return "No clear difference"
        return "Clearly worse after it" if self.difference < 0 else "Clearly better after it"


def in_one_release(entry: Entry) -> AroundCutoff:
    """Returns the two sides as the entry stores them."""
    return AroundCutoff(entry.declared.cutoff, entry.results.after_cutoff, entry.results.before_cutoff)


def _pooled(parts: Sequence[Scores]) -> Scores:
    """Returns the Jaccard of all these reports together. As a mean over reports, it follows from those of the parts."""
    n_reports = sum(part.n_reports for part in parts)
    jaccard = sum(part.n_reports * part.values["jaccard"] for part in parts) / n_reports
    if n_reports < MIN_REPORTS_FOR_INTERVAL:
        return Scores(n_reports, {"jaccard": jaccard}, {})
    weighted = []
    for part in parts:
        half = half_width(part, "jaccard")
        if half is None:
            half = Z * _LARGEST_DEVIATION / math.sqrt(part.n_reports)
        weighted.append(half * part.n_reports / n_reports)
    margin = math.hypot(*weighted)
    return Scores(n_reports, {"jaccard": jaccard}, {"jaccard": (jaccard - margin, jaccard + margin)})


def over_releases(history: History) -> AroundCutoff | None:
    """Pools a model's releases, which shows both sides of a cut-off that falls between two of them.

    Only entries with the latest one's cut-off count, since another cut-off is another model. Of releases whose test
    windows overlap only the latest counts, so that no report does so twice.

    Returns:
        None unless there are several releases, and reports on both sides.
    """
    cutoff = history[-1][1].declared.cutoff
    counted = []
    earliest = date.max
    for release, entry in reversed(history):
        facts = release.facts
        if entry.declared.cutoff == cutoff and facts.test_from and facts.test_until and facts.test_until < earliest:
            counted.append(entry.results)
            earliest = facts.test_from
    after = [results.after_cutoff for results in counted if results.after_cutoff]
    before = [results.before_cutoff for results in counted if results.before_cutoff]
    if len(counted) < 2 or not (after and before):
        return None
    return AroundCutoff(cutoff, _pooled(after), _pooled(before))


def cutoffs_described(history: History) -> str:
    """Says whether one model was kept across the releases, or was trained again under its name."""
    cutoffs = sorted({entry.declared.cutoff for _, entry in history if entry.declared.cutoff})
    if len(cutoffs) > 1:
        return f"retrained: cut-offs from {cutoffs[0]} to {cutoffs[-1]}"
    return f"cut-off {cutoffs[0]}" if cutoffs else "no cut-off declared"
