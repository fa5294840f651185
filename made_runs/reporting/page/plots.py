"""Draws the plots, for the page and for print. Runs differ in more than colour, so the plots can be read in grey."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from made_runs.evaluation.groups import NOVELTY, PERIODS

from ..console import GROUP_TITLES
from . import plot_data
from .entries import Entry
from .marks import line_style
from .plot_data import MIN_BIN_PAIRS, Rows
from .rendering import drawing

MAX_GROUPS = 8

Draw = Callable[[Any, list[Entry]], None]


def _column(rows: Rows, key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], dtype=float)


def _draw_intervals(axes: Any, by_model: Mapping[int, Rows], category: str, value: str, shown: list[str]) -> None:
    """Draws a point with its interval for each model, by its number, and category. The models stand side by side."""
    width = min(0.7 / len(by_model), 0.2)
    for order, (number, all_rows) in enumerate(by_model.items()):
        rows = [row for row in all_rows if row[category] in shown]
        places = np.array([shown.index(row[category]) for row in rows]) + (order - (len(by_model) - 1) / 2) * width
        gid = f"model-{number}"
        axes.vlines(places, _column(rows, "low"), _column(rows, "high"), color="#444444", linewidth=0.8, gid=gid)
        style = line_style(number) | {"linestyle": "none"}
        axes.plot(places, _column(rows, value), clip_on=False, zorder=3, gid=gid, **style)
    axes.set_xlim(-0.5, max(len(shown), 1) - 0.5)
    axes.set_ylim(bottom=0)
    axes.grid(False, axis="x")


def draw_buckets(axes: Any, by_model: Mapping[int, Rows]) -> None:
    """Draws the rows of `bucket_points` for each model, by its number, under each bucket's ceiling."""
    buckets = [row["bucket"] for row in next(iter(by_model.values()))]
    ceilings = np.max([_column(rows, "ceiling") for rows in by_model.values()], axis=0)
    for place, ceiling in enumerate(ceilings):
        if ceiling < 1:
            axes.hlines(ceiling, place - 0.42, place + 0.42, color="#777777", linewidth=0.8, linestyle=(0, (3, 2)))
            label = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center", "fontsize": "small"}
            axes.annotate(f"at most {ceiling:.2f}", (place, ceiling), color="#555555", **label)
    axes.margins(y=0.1)
    _draw_intervals(axes, by_model, "bucket", "macro_f1", buckets)
    axes.set_xticks(range(len(buckets)), [name.replace("_", "\n") for name in buckets])
    axes.set(xlabel="Labels, from common to rare", ylabel="Macro-F1")


def by_bucket(axes: Any, entries: list[Entry]) -> None:
    """Draws each bucket's macro-F1, with intervals."""
    draw_buckets(axes, dict(enumerate(map(plot_data.bucket_points, entries))))


def by_group(axes: Any, entries: list[Entry]) -> None:
    """Draws the Jaccard of every period, or of the largest other groups."""
    by_run = [plot_data.group_points(entry) for entry in entries]
    by = entries[0].scores["by"]
    names = list(dict.fromkeys(row["group"] for rows in by_run for row in rows))
    shown = sorted(names) if by in PERIODS else names[:MAX_GROUPS]
    _draw_intervals(axes, dict(enumerate(by_run)), "group", "jaccard", shown)
    ticks = range(0, len(shown), -(-len(shown) // MAX_GROUPS))
    titles = [shown[tick][:16] for tick in ticks]
    is_crowded = len(titles) * max(map(len, titles)) > 36
    axes.set_xticks(ticks, titles, **({"rotation": 35, "ha": "right"} if is_crowded else {}))
    title = GROUP_TITLES[by] if by == NOVELTY else by.replace("_", " ").capitalize()
    if len(shown) < len(names):
        title += f" (the {len(shown)} largest of {len(names):,})"
    axes.set(xlabel=title, ylabel="Jaccard")


def with_same_points(by_run: list[Rows]) -> list[list[int]]:
    """Groups the positions of the runs whose curves are the same. A run without points is in no group."""
    groups: dict[int, list[int]] = {}
    for number, rows in enumerate(by_run):
        if rows:
            groups.setdefault(by_run.index(rows), []).append(number)
    return list(groups.values())


def _draw_lines(axes: Any, by_run: list[Rows], x: str, y: str, marker_step: int = 1) -> None:
    for numbers in with_same_points(by_run):
        for turn, number in enumerate(numbers):
            rows = by_run[number]
            # Markers start elsewhere for each run, and runs on one curve take turns, so that none hides another's.
            first = turn * marker_step + numbers[0] * marker_step // len(by_run)
            markers = (first, marker_step * len(numbers)) if len(rows) > first else None
            axes.plot(
                _column(rows, x), _column(rows, y), markevery=markers, gid=f"model-{number}", **line_style(number)
            )


def by_frequency(axes: Any, entries: list[Entry]) -> None:
    """Draws F1 against a label's number of training reports."""
    _draw_lines(axes, [plot_data.frequency_points(entry) for entry in entries], "train_reports", "mean_f1")
    axes.set(xscale="log", xlabel="Training reports with the label", ylabel="Mean F1", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")


def rejection(axes: Any, entries: list[Entry]) -> None:
    """Draws the Jaccard of the reports that are left as the most uncertain ones are rejected."""
    _draw_lines(axes, [plot_data.rejection_points(entry) for entry in entries], "rejected", "jaccard", marker_step=15)
    axes.set(xlabel="Reports set aside, most uncertain first", ylabel="Jaccard of the rest", xlim=(-0.02, 1))
    axes.xaxis.set_major_formatter("{x:.0%}")


def calibration(axes: Any, entries: list[Entry]) -> None:
    """Draws the reliability diagram."""
    axes.plot([0, 1], [0, 1], color="#aaaaaa", linewidth=0.7)
    _draw_lines(axes, [plot_data.reliability_points(entry) for entry in entries], "mean_score", "share_right")
    axes.set(xlabel="Confidence in a label", ylabel="Share that is right", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def _why_no_reliability(entry: Entry) -> str:
    if entry.paired.scores.given.any():
        return f"with fewer than {MIN_BIN_PAIRS} labels at any level of confidence"
    return "without scores (confidences) for the labels"


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    points: Callable[[Entry], Rows]
    draw: Draw
    caption: str
    has_lines: bool = True
    why_absent: Callable[[Entry], str] = lambda entry: "without a labelled report"


ALL_PLOTS = (
    Plot(
        "f1_by_bucket",
        "Common and rare labels",
        plot_data.bucket_points,
        by_bucket,
        "Higher is better. The bars are 95% intervals. Labels that no scored report has count as 0, which sets the "
        "dashed limits.",
        has_lines=False,
    ),
    Plot(
        "f1_by_frequency",
        "F1 against label frequency",
        plot_data.frequency_points,
        by_frequency,
        "Higher is better. The further left, the fewer examples a label had. Only labels that the scored reports have.",
    ),
    Plot(
        "rejection",
        "Setting doubtful reports aside",
        plot_data.rejection_points,
        rejection,
        "If a person took over the reports that a model is least sure of, how good would the rest be? A model that "
        "knows when it is wrong rises steeply. The curve's height is what counts: AURC is the area above it. PRR "
        "measures only its rise, so a lower curve can have the higher PRR.",
        why_absent=lambda entry: "without uncertainties or scores to order the reports by",
    ),
    Plot(
        "reliability",
        "Can its confidence be trusted?",
        plot_data.reliability_points,
        calibration,
        "Of the labels given a confidence of 0.8, 80% should be right: the diagonal. Below it, a model is too sure.",
        why_absent=_why_no_reliability,
    ),
    Plot(
        "jaccard_by_group",
        "Jaccard by group",
        plot_data.group_points,
        by_group,
        "Higher is better. The bars are 95% intervals, where a group has 20 reports or more.",
        has_lines=False,
    ),
)
PLOTS = {plot.title: (plot.draw, plot.caption) for plot in ALL_PLOTS if plot.draw is not by_group}


def plots_for(entries: list[Entry]) -> list[Plot]:
    """Returns the plots that apply: that of groups only where some were asked for."""
    return [plot for plot in ALL_PLOTS if plot.draw is not by_group or "groups" in entries[0].scores]


def svg(draw: Draw, entries: list[Entry]) -> str:
    """Returns a plot as an element for the page. Matplotlib escapes the text in it."""
    return drawing(lambda axes: draw(axes, entries), "made")
