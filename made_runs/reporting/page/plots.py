"""Draws the plots, for the page and for print. Runs differ in more than colour, so the plots can be read in grey."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...evaluation.groups import PERIODS
from . import plot_data
from .entries import Entry
from .plot_data import Rows

# Okabe and Ito's, which stay apart under colour blindness, in an order that alternates dark and light.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555")
_LINES = ("-", "--", ":", "-.")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "made",
    "font.size": 11,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "text.parse_math": False,  # names come from users
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
MAX_GROUPS = 8

Draw = Callable[[Any, list[Entry]], None]


def colour(number: int) -> str:
    """Returns the colour of the run at this position."""
    return COLOURS[number % len(COLOURS)]


def line_style(number: int) -> dict[str, Any]:
    """Returns how the run at this position is drawn in every plot."""
    return {
        "color": colour(number),
        "linestyle": _LINES[number % len(_LINES)],
        "marker": _MARKERS[number % len(_MARKERS)],
        "markeredgecolor": "#222222",
        "markeredgewidth": 0.4,
    }


def _column(rows: Rows, key: str) -> np.ndarray:
    return np.array([row[key] for row in rows], dtype=float)


def _draw_intervals(axes: Any, by_run: list[Rows], category: str, value: str, shown: list[str]) -> None:
    """Draws a point with its interval for each run and category. The runs stand side by side."""
    width = min(0.7 / len(by_run), 0.2)
    for number, all_rows in enumerate(by_run):
        rows = [row for row in all_rows if row[category] in shown]
        places = np.array([shown.index(row[category]) for row in rows]) + (number - (len(by_run) - 1) / 2) * width
        axes.vlines(places, _column(rows, "low"), _column(rows, "high"), color="#444444", linewidth=0.8)
        axes.plot(places, _column(rows, value), **line_style(number) | {"linestyle": "none"}, clip_on=False, zorder=3)
    axes.set_xlim(-0.5, max(len(shown), 1) - 0.5)
    axes.set_ylim(bottom=0)
    axes.grid(False, axis="x")


def by_bucket(axes: Any, entries: list[Entry]) -> None:
    """Draws each bucket's macro-F1, with intervals."""
    by_run = [plot_data.bucket_points(entry) for entry in entries]
    buckets = [row["bucket"] for row in by_run[0]]
    _draw_intervals(axes, by_run, "bucket", "macro_f1", buckets)
    axes.set_xticks(range(len(buckets)), [name.replace("_", "\n") for name in buckets])
    axes.set(ylabel="Macro-F1")


def by_group(axes: Any, entries: list[Entry]) -> None:
    """Draws the Jaccard of every period, or of the largest other groups."""
    by_run = [plot_data.group_points(entry) for entry in entries]
    by = entries[0].scores["by"]
    names = list(dict.fromkeys(row["group"] for rows in by_run for row in rows))
    shown = sorted(names) if by in PERIODS else names[:MAX_GROUPS]
    _draw_intervals(axes, by_run, "group", "jaccard", shown)
    ticks = range(0, len(shown), -(-len(shown) // MAX_GROUPS))
    titles = [shown[tick][:16] for tick in ticks]
    is_crowded = len(titles) * max(map(len, titles)) > 36
    axes.set_xticks(ticks, titles, **({"rotation": 35, "ha": "right"} if is_crowded else {}))
    title = by.replace("_", " ").capitalize()
    if len(shown) < len(names):
        title += f" (the {len(shown)} largest of {len(names):,})"
    axes.set(xlabel=title, ylabel="Jaccard")


def _draw_lines(axes: Any, by_run: list[Rows], x: str, y: str, marker_step: int = 2) -> None:
    for number, rows in enumerate(by_run):
        if rows:
            # Each run's markers start elsewhere, so that they do not hide each other where curves meet.
            offset = number * max(marker_step // len(by_run), 1) % marker_step
            first_marker = offset if len(rows) > marker_step else 0
            axes.plot(_column(rows, x), _column(rows, y), markevery=(first_marker, marker_step), **line_style(number))


def by_frequency(axes: Any, entries: list[Entry]) -> None:
    """Draws F1 against a label's number of training reports."""
    _draw_lines(axes, [plot_data.frequency_points(entry) for entry in entries], "train_reports", "mean_f1")
    axes.set(xscale="log", xlabel="Training reports with the label", ylabel="Mean F1", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")


def rejection(axes: Any, entries: list[Entry]) -> None:
    """Draws the Jaccard of the reports that are left as the most uncertain ones are rejected."""
    _draw_lines(axes, [plot_data.rejection_points(entry) for entry in entries], "rejected", "jaccard", marker_step=15)
    axes.set(xlabel="Reports rejected, most uncertain first", ylabel="Jaccard of the rest", xlim=(-0.02, 1))
    axes.xaxis.set_major_formatter("{x:.0%}")


def calibration(axes: Any, entries: list[Entry]) -> None:
    """Draws the reliability diagram."""
    axes.plot([0, 1], [0, 1], color="#aaaaaa", linewidth=0.7)
    _draw_lines(axes, [plot_data.reliability_points(entry) for entry in entries], "mean_score", "share_right")
    axes.set(xlabel="Score", ylabel="Share that is right", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    title: str
    points: Callable[[Entry], Rows]
    draw: Draw
    caption: str
    has_lines: bool = True


ALL_PLOTS = (
    Plot(
        "f1_by_bucket",
        "F1 by bucket",
        plot_data.bucket_points,
        by_bucket,
        "With 95% intervals. A label that these reports lack scores 0.",
        has_lines=False,
    ),
    Plot(
        "f1_by_frequency",
        "F1 against label frequency",
        plot_data.frequency_points,
        by_frequency,
        "Labels that occur in these reports, grouped by doublings.",
    ),
    Plot(
        "rejection",
        "Rejection curves",
        plot_data.rejection_points,
        rejection,
        "A model that knows when it is wrong rises steeply.",
    ),
    Plot(
        "reliability",
        "Reliability",
        plot_data.reliability_points,
        calibration,
        "Over all pairs of report and label. Calibrated scores follow the diagonal.",
    ),
    Plot(
        "jaccard_by_group",
        "Jaccard by group",
        plot_data.group_points,
        by_group,
        "With 95% intervals, where a group has 20 reports or more.",
        has_lines=False,
    ),
)
PLOTS = {plot.title: (plot.draw, plot.caption) for plot in ALL_PLOTS if plot.draw is not by_group}


def plots_for(entries: list[Entry]) -> list[Plot]:
    """Returns the plots that apply: that of groups only where some were asked for."""
    return [plot for plot in ALL_PLOTS if plot.draw is not by_group or "groups" in entries[0].scores]


def svg(draw: Draw, entries: list[Entry]) -> str:
    """Returns a plot as an element for the page. Matplotlib escapes the text in it."""
    text = io.StringIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.2, 3.5), layout="constrained")
        draw(figure.subplots(), entries)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
