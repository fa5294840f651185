"""The leaderboard's plots. The best few models get a mark of their own, so that a plot of hundreds stays readable."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from made_metric.inputs import BUCKETS
from made_runs.evaluation.metrics import Metric

from .drawing import ShownPlot, bucket_dots, draw_buckets, drawing, line_style
from .plots import PLOTS
from .standings import UNCERTAINTY_JUDGED_BY, Contender, Standings, listed

MAX_MARKED = 8
MAX_TICKS = 5
_GREY = "#aab4c0"


def _legend(contenders: Sequence[Contender]) -> list[tuple[int, str]]:
    return [(contender.number, contender.name) for contender in contenders]


def _only_the_best(count: int) -> list[str]:
    return [f"The first {MAX_MARKED} of {count:,} models are drawn."] if count > MAX_MARKED else []


def _others_are_grey(count: int) -> list[str]:
    if count <= MAX_MARKED:
        return []
    return ["The other models are grey. Point at one for its name, or search the standings to pick it out."]


def _draw_point(axes: Axes, contender: Contender, is_marked: bool) -> None:
    x = contender.scores.values["jaccard"]
    y = contender.scores.values[UNCERTAINTY_JUDGED_BY]
    gid = f"model-{contender.number}"
    if not is_marked:
        axes.plot(x, y, linestyle="none", gid=gid, color=_GREY, marker="o", markersize=4, markeredgewidth=0)
        return
    style = line_style(contender.number, with_line=False)
    across = contender.scores.intervals.get("jaccard", (x, x))
    upright = contender.scores.intervals.get(UNCERTAINTY_JUDGED_BY, (y, y))
    axes.plot([*across, np.nan, x, x], [y, y, np.nan, *upright], color=style["color"], linewidth=0.9, gid=gid)
    axes.plot(x, y, markersize=8, zorder=3, gid=gid, **style)


def accuracy_against_uncertainty(standings: Standings, release: str) -> ShownPlot:
    """Returns the plot of each model's Jaccard against its AURC."""
    drawn = [contender for contender in standings.ranked if UNCERTAINTY_JUDGED_BY in contender.scores.values]
    absent = [contender.name for contender in standings.ranked if contender not in drawn]

    def draw(axes: Axes) -> None:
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

    by_model = {contender.number: bucket_dots(contender.scores, standings.ceilings, BUCKETS) for contender in drawn}
    plot = PLOTS[0]
    element = drawing(lambda axes: draw_buckets(axes, by_model), f"buckets-{release}")
    return ShownPlot(
        plot.name, plot.title, plot.caption, element, _legend(drawn), _only_the_best(len(standings.ranked))
    )


def across_releases(
    histories: Mapping[int, Sequence[Contender | None]], titles: Sequence[str], metric: Metric
) -> ShownPlot:
    """Returns the plot of a metric in each release, in which the first models in `histories` are marked."""
    scored = {
        number: {place: row for place, row in enumerate(history) if row and metric.key in row.scores.values}
        for number, history in histories.items()
    }
    with_score = [number for number, rows in scored.items() if rows]
    drawn = with_score[:MAX_MARKED]

    def values_of(number: int) -> list[float]:
        rows = scored[number]
        return [rows[place].scores.values[metric.key] if place in rows else np.nan for place in range(len(titles))]

    def draw(axes: Axes) -> None:
        for number in with_score[MAX_MARKED:]:
            # Markers are most of a line's bytes, so only a line that has gaps gets them.
            marker = "none" if len(scored[number]) == len(titles) else "o"
            [line] = axes.plot(values_of(number), linewidth=0.6, gid=f"model-{number}", color=_GREY)
            line.set(marker=marker, markersize=4, markeredgewidth=0)
        for order, number in enumerate(drawn):
            # Side by side, so that neither intervals nor equal scores hide each other.
            shift = (order - (len(drawn) - 1) / 2) * 0.045
            rows = scored[number]
            style = line_style(number)
            gid = f"model-{number}"
            axes.plot(np.arange(len(titles)) + shift, values_of(number), gid=gid, **style)
            bars = {
                place: row.scores.intervals[metric.key]
                for place, row in rows.items()
                if metric.key in row.scores.intervals
            }
            if bars:
                lows, highs = zip(*bars.values(), strict=True)
                axes.vlines(np.array(list(bars)) + shift, lows, highs, color=style["color"], linewidth=0.9, gid=gid)
        ticks = range(len(titles) - 1, -1, -int(np.ceil(len(titles) / MAX_TICKS)))
        axes.set_xticks(ticks, [textwrap.fill(titles[tick], 12, max_lines=3, placeholder="…") for tick in ticks])
        axes.set(xlabel="Release", ylabel=metric.heading, xlim=(-0.4, len(titles) - 0.6))
        axes.grid(False, axis="x")

    return ShownPlot(
        f"history_{metric.key}",
        f"{metric.heading} in each release",
        f"{'Lower' if metric.lower_is_better else 'Higher'} is better. The bars are 95% intervals.",
        drawing(draw, f"history-{metric.key}"),
        _legend([scored[number][max(scored[number])] for number in drawn]),
        _others_are_grey(len(with_score)),
        has_lines=True,
    )
