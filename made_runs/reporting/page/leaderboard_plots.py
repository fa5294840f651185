"""The leaderboard's plots. The best few models get a mark of their own, so that a plot of hundreds stays readable."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from made_dataset.vocabulary import BUCKETS

from .findings import listed
from .key import Metric
from .marks import line_style
from .plots import ALL_PLOTS, draw_buckets
from .rendering import ShownPlot, drawing
from .standings import UNCERTAINTY_JUDGED_BY, Contender, Standings

MAX_MARKED = 8
MAX_TICKS = 5
_UNMARKED = {"color": "#aab4c0", "marker": "o", "markersize": 4, "markeredgewidth": 0}


def _legend(contenders: Sequence[Contender]) -> list[tuple[int, str]]:
    return [(contender.number, contender.name) for contender in contenders]


def _only_the_best(count: int) -> list[str]:
    return [f"The first {MAX_MARKED} of {count:,} models are drawn."] if count > MAX_MARKED else []


def _others_are_grey(count: int) -> list[str]:
    if count <= MAX_MARKED:
        return []
    return ["The other models are grey. Point at one for its name, or search the standings to pick it out."]


def _draw_point(axes: Any, contender: Contender, is_marked: bool) -> None:
    x = contender.values["jaccard"]
    y = contender.values[UNCERTAINTY_JUDGED_BY]
    gid = f"model-{contender.number}"
    if not is_marked:
        axes.plot(x, y, linestyle="none", gid=gid, **_UNMARKED)
        return
    style = line_style(contender.number) | {"linestyle": "none"}
    across = contender.intervals.get("jaccard", (x, x))
    upright = contender.intervals.get(UNCERTAINTY_JUDGED_BY, (y, y))
    axes.plot([*across, np.nan, x, x], [y, y, np.nan, *upright], color=style["color"], linewidth=0.9, gid=gid)
    axes.plot(x, y, markersize=8, zorder=3, gid=gid, **style)


def accuracy_against_uncertainty(standings: Standings, release: str) -> ShownPlot:
    """Returns the plot of each model's Jaccard against its AURC."""
    drawn = [contender for contender in standings.ranked if UNCERTAINTY_JUDGED_BY in contender.values]
    absent = [contender.name for contender in standings.ranked if contender not in drawn]

    def draw(axes: Any) -> None:
        for place, contender in reversed(list(enumerate(drawn))):
            _draw_point(axes, contender, place < MAX_MARKED)
        axes.set(xlabel="Jaccard: more accurate →", ylabel="AURC: fewer errors where sure →")
        axes.invert_yaxis()
        axes.margins(0.08)
        axes.locator_params(nbins=6)

    notes = _others_are_grey(len(drawn))
    if absent:
        notes.append(f"Not drawn, without uncertainties: {listed(absent)}.")
    return ShownPlot(
        "accuracy_against_uncertainty",
        "Accuracy against uncertainty",
        "The top right is best. Of two models that are equally accurate, the upper one knows its errors better. The "
        "bars are 95% intervals.",
        drawing(draw, f"scatter-{release}") if drawn else None,
        _legend(drawn[:MAX_MARKED]),
        notes,
    )


def by_bucket(standings: Standings, release: str) -> ShownPlot:
    """Returns the report page's plot of each bucket's macro-F1, for the best models."""
    drawn = standings.ranked[:MAX_MARKED]

    def points(contender: Contender) -> list[dict[str, Any]]:
        rows = []
        for bucket in BUCKETS:
            metric = f"macro_f1_{bucket}"
            if metric in contender.values:
                low, high = contender.intervals.get(metric, (None, None))
                score = {"macro_f1": contender.values[metric], "low": low, "high": high}
                rows.append({"bucket": bucket, **score, "ceiling": standings.ceilings.get(metric)})
        return rows

    by_model = {contender.number: points(contender) for contender in drawn}
    plot = ALL_PLOTS[0]
    element = drawing(lambda axes: draw_buckets(axes, by_model), f"buckets-{release}")
    return ShownPlot(
        plot.name, plot.title, plot.caption, element, _legend(drawn), _only_the_best(len(standings.ranked))
    )


def across_releases(
    histories: Mapping[int, Sequence[Contender | None]], titles: Sequence[str], metric: Metric
) -> ShownPlot:
    """Returns the plot of a metric in each release, in which the first models in `histories` are marked."""
    scored = {
        number: {place: row for place, row in enumerate(history) if row and metric.key in row.values}
        for number, history in histories.items()
    }
    with_score = [number for number, rows in scored.items() if rows]
    drawn = with_score[:MAX_MARKED]

    def values_of(number: int) -> list[float | None]:
        rows = scored[number]
        return [rows[place].values[metric.key] if place in rows else np.nan for place in range(len(titles))]

    def draw(axes: Any) -> None:
        for number in with_score[MAX_MARKED:]:
            # Markers are most of a line's bytes, so only a line that has gaps gets them.
            marker = {"marker": "none"} if len(scored[number]) == len(titles) else {}
            axes.plot(values_of(number), linewidth=0.6, gid=f"model-{number}", **_UNMARKED | marker)
        for order, number in enumerate(drawn):
            # Side by side, so that neither intervals nor equal scores hide each other.
            shift = (order - (len(drawn) - 1) / 2) * 0.045
            rows = scored[number]
            style = line_style(number)
            gid = f"model-{number}"
            axes.plot(np.arange(len(titles)) + shift, values_of(number), gid=gid, **style)
            bars = {place: row.intervals[metric.key] for place, row in rows.items() if metric.key in row.intervals}
            if bars:
                lows, highs = zip(*bars.values(), strict=True)
                axes.vlines(np.array(list(bars)) + shift, lows, highs, color=style["color"], linewidth=0.9, gid=gid)
        ticks = range(len(titles) - 1, -1, -int(np.ceil(len(titles) / MAX_TICKS)))
        axes.set_xticks(ticks, [textwrap.fill(titles[tick], 12, max_lines=3, placeholder="…") for tick in ticks])
        axes.set(xlabel="Release", ylabel=metric.name, xlim=(-0.4, len(titles) - 0.6))
        axes.grid(False, axis="x")

    return ShownPlot(
        f"history_{metric.key}",
        f"{metric.name} in each release",
        f"{'Lower' if metric.lower_is_better else 'Higher'} is better. The bars are 95% intervals.",
        drawing(draw, f"history-{metric.key}"),
        _legend([scored[number][max(scored[number])] for number in drawn]),
        _others_are_grey(len(with_score)),
        has_lines=True,
    )
