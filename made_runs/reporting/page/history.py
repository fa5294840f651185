"""How a board's models fare over time: after their training cut-offs, and from one release to the next.

Each comparison here is between different reports, so nothing is paired.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from made_runs.evaluation.intervals import MIN_CLUSTERS_OF_GROUP, Z
from made_runs.evaluation.metrics import METRICS, Metric
from made_runs.leaderboard import BoardRelease, Entry, Scores

from ..table import Cell, Column, Figure, Name, Table
from .standings import Contender

History = Sequence[tuple[BoardRelease, Entry]]  # from the earliest release to the latest

_LARGEST_DEVIATION = 0.5  # of values between 0 and 1


def unpaired_margin(first: Scores | None, second: Scores | None, key: str) -> float | None:
    """Returns half the 95% interval of the difference of two scores that have no resamples in common."""
    margins = [margin for scores in (first, second) if scores and (margin := scores.margin(key)) is not None]
    return math.hypot(*margins) if len(margins) == 2 else None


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
        """Half the difference's 95% interval."""
        return unpaired_margin(self.after, self.before, "jaccard")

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
    if n_reports < MIN_CLUSTERS_OF_GROUP:
        return Scores(n_reports, {"jaccard": jaccard}, {})
    weighted = []
    for part in parts:
        half = part.margin("jaccard")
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


def cutoff_table(models: Sequence[tuple[Contender, AroundCutoff]], keys: Sequence[str], name: str, title: str) -> Table:
    """Returns each model's scores on both sides of its cut-off."""
    headings = [*(METRICS[key].heading for key in keys), "Reports"]
    sides = ("After the cut-off", "The rest: may have been seen")
    header = [Column("Model"), *(Column(heading, group=side) for side in sides for heading in headings)]
    header += [Column("Change", "in Jaccard", lower_is_better=True), Column("Cut-off")]
    rows = []
    for contender, around in models:
        row: list[Cell] = [Name(contender.name, around.reading, contender.facts)]
        for scores in (around.after, around.before):
            row += [*(Figure.of(scores, key) for key in keys), scores.n_reports if scores else Figure(None)]
        change = Figure(around.difference, "jaccard", spread=around.margin, is_signed=True)
        rows.append([*row, change, around.cutoff or Figure(None)])
    return Table(header, rows, name, f"Scores after the cut-off and before it: {title}")


def change_over(history: Sequence[Contender | None], titles: Sequence[str], metric: Metric) -> tuple[Figure, str]:
    """Returns a model's latest score minus its first, and a verdict. `history` has its row, if any, in each release."""
    key = metric.key
    scored = [
        (title, row.scores) for title, row in zip(titles, history, strict=True) if row and key in row.scores.values
    ]
    if len(scored) < 2:
        return Figure(None), "Only one release" if scored else "Not scored"
    since, first = scored[0]
    latest = scored[-1][1]
    difference = latest.values[key] - first.values[key]
    if key.startswith("macro_f1"):
        return Figure(difference, key, is_signed=True), "No verdict: it moves with the test set"
    margin = unpaired_margin(first, latest, key)
    change = Figure(difference, key, spread=margin, is_signed=True)
    if margin is None:
        return change, "Too few reports to tell"
    if abs(difference) <= margin:
        return change, f"No clear change since {since}"
    direction = "better" if (difference < 0) == metric.lower_is_better else "worse"
    return change, f"Clearly {direction} than in {since}"
