"""The report's plots: for the page, and as files for a paper. They can be read in grey."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from made_core.csv_cells import csv_text
from made_runs.evaluation.groups import PERIODS
from made_runs.evaluation.pairing import NOVELTY
from made_runs.evaluation.results import Scope
from made_uq_metric.reliability import reliability
from made_uq_metric.uncertainty import rejection_curve

from ..result_tables import GROUP_TITLES
from .drawing import STYLE, Dot, ShownPlot, bucket_dots, draw_buckets, draw_dots, drawing, line_style
from .scored_runs import ScoredRun, legend_names
from .standings import listed

MAX_GROUPS = 8
MIN_BIN_PAIRS = 10
WIDTH = 3.03  # inches: a column of an ACL paper, which is narrower than most
PLOT_HEIGHT = 2.05
LINE_HEIGHT = 0.155  # of the legend
LINE_LENGTH = 40  # characters
PRINT_STYLE = STYLE | {
    "font.size": 8,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.8,
    "axes.linewidth": 0.6,
    "grid.linewidth": 0.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "path",  # looks the same where the font is missing
}
# Without a date, the same runs give the same bytes.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Point(NamedTuple):
    """A point of a curve, and how many labels, reports or pairs of them it rests on."""

    x: float
    y: float
    size: int


def _bucket_dots(run: ScoredRun) -> list[Dot]:
    return bucket_dots(run.result, run.result.ceilings, run.result.buckets)


def _group_dots(run: ScoredRun) -> list[Dot]:
    return [Dot.of(name, scores, "jaccard", scores.n_reports) for name, scores in run.result.groups.items()]


def _frequency_points(run: ScoredRun) -> list[Point]:
    """Labels that the scored reports have, in bins that each span a doubling of their training reports."""
    present = [row for row in run.labels if row["test_reports"]]
    counts = np.array([row["train_reports"] or 1 for row in present])
    f1 = np.array([row["f1"] for row in present])
    bins = np.log2(counts).astype(int)
    points = []
    for number in np.unique(bins):
        inside = bins == number
        geometric_mean = float(np.exp(np.log(counts[inside]).mean()))
        points.append(Point(geometric_mean, float(f1[inside].mean()), int(inside.sum())))
    return points


def _rejection_points(run: ScoredRun) -> list[Point]:
    uncertainty = run.paired.uncertainty[1]
    if np.isnan(uncertainty).all():
        return []
    curve = rejection_curve(uncertainty, run.paired.quality)
    percentages = np.arange(5, 101)
    kept = np.unique(np.ceil(percentages * len(curve) / 100).astype(int))[::-1].tolist()
    return [Point(1 - count / len(curve), float(curve[count - 1]), count) for count in kept]


def _reliability_points(run: ScoredRun) -> list[Point]:
    if not run.paired.scores.given.any():
        return []
    sums = reliability(run.paired.scores, *run.paired.sets)
    bins = zip(*(values.sum(axis=0).tolist() for values in (sums.pairs, sums.scores, sums.positives)), strict=True)
    return [Point(scores / pairs, right / pairs, int(pairs)) for pairs, scores, right in bins if pairs >= MIN_BIN_PAIRS]


def _draw_groups(axes: Axes, runs: Sequence[ScoredRun]) -> None:
    """Draws the Jaccard of every period, or of the largest other groups."""
    by_run = list(map(_group_dots, runs))
    by = runs[0].result.by or ""
    names = list(dict.fromkeys(dot.category for dots in by_run for dot in dots))
    shown = sorted(names) if by in PERIODS else names[:MAX_GROUPS]
    draw_dots(axes, dict(enumerate(by_run)), shown)
    ticks = range(0, len(shown), math.ceil(len(shown) / MAX_GROUPS))
    titles = [shown[tick][:16] for tick in ticks]
    if len(titles) * max(map(len, titles)) > 36:
        axes.set_xticks(ticks, titles, rotation=35, ha="right")
    else:
        axes.set_xticks(ticks, titles)
    title = GROUP_TITLES[by] if by == NOVELTY else by.replace("_", " ").capitalize()
    if len(shown) < len(names):
        title += f" (the {len(shown)} largest of {len(names):,})"
    axes.set(xlabel=title, ylabel="Jaccard")


def _with_same_points(by_run: Sequence[Sequence[Point | Dot]]) -> list[list[int]]:
    """Groups the positions of the runs whose curves are the same. A run without points is in no group."""
    groups: dict[int, list[int]] = {}
    for number, points in enumerate(by_run):
        if points:
            groups.setdefault(by_run.index(points), []).append(number)
    return list(groups.values())


def _draw_lines(axes: Axes, by_run: Sequence[list[Point]], marker_step: int = 1) -> None:
    for numbers in _with_same_points(by_run):
        for turn, number in enumerate(numbers):
            x, y, _ = zip(*by_run[number], strict=True)
            # Markers start elsewhere for each run, and runs on one curve take turns, so that none hides another's.
            first = turn * marker_step + numbers[0] * marker_step // len(by_run)
            markers = (first, marker_step * len(numbers)) if len(x) > first else None
            axes.plot(x, y, markevery=markers, gid=f"model-{number}", **line_style(number))


def _draw_frequency(axes: Axes, runs: Sequence[ScoredRun]) -> None:
    _draw_lines(axes, list(map(_frequency_points, runs)))
    axes.set(xscale="log", xlabel="Training reports with the label", ylabel="Mean F1", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")


def _draw_rejection(axes: Axes, runs: Sequence[ScoredRun]) -> None:
    _draw_lines(axes, list(map(_rejection_points, runs)), marker_step=15)
    axes.set(xlabel="Reports set aside, most uncertain first", ylabel="Jaccard of the rest", xlim=(-0.02, 1))
    axes.xaxis.set_major_formatter("{x:.0%}")


def _draw_reliability(axes: Axes, runs: Sequence[ScoredRun]) -> None:
    axes.plot([0, 1], [0, 1], color="#aaaaaa", linewidth=0.7)
    _draw_lines(axes, list(map(_reliability_points, runs)))
    axes.set(xlabel="Confidence in a label", ylabel="Share that is right", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def _why_no_reliability(run: ScoredRun) -> str:
    if run.paired.scores.given.any():
        return f"with fewer than {MIN_BIN_PAIRS} labels at any level of confidence"
    return "without scores (confidences) for the labels"


@dataclass(frozen=True)
class Plot:
    """A kind of plot. The same points are drawn and saved as CSV."""

    name: str  # of its files
    title: str
    points: Callable[[ScoredRun], Sequence[Point | Dot]]
    columns: tuple[str, ...]  # what the CSV calls a point's fields
    draw: Callable[[Axes, Sequence[ScoredRun]], None]
    caption: str
    has_lines: bool = True
    why_absent: Callable[[ScoredRun], str] = lambda run: "without a labelled report"


PLOTS = (
    Plot(
        "f1_by_bucket",
        "Common and rare labels",
        _bucket_dots,
        ("bucket", "macro_f1", "low", "high", "ceiling"),
        lambda axes, runs: draw_buckets(axes, dict(enumerate(map(_bucket_dots, runs)))),
        "Higher is better. The bars are 95% intervals. Labels that no scored report has count as 0, which sets the "
        "dashed limits.",
        has_lines=False,
    ),
    Plot(
        "f1_by_frequency",
        "F1 against label frequency",
        _frequency_points,
        ("train_reports", "mean_f1", "labels"),
        _draw_frequency,
        "Higher is better. The further left, the fewer examples a label had. Only labels that the scored reports have.",
    ),
    Plot(
        "rejection",
        "Setting doubtful reports aside",
        _rejection_points,
        ("rejected", "jaccard", "kept"),
        _draw_rejection,
        "If a person took over the reports that a model is least sure of, how good would the rest be? A model that "
        "knows when it is wrong rises steeply. The curve's height is what counts: AURC is the area above it. PRR "
        "measures only its rise, so a lower curve can have the higher PRR.",
        why_absent=lambda run: "without uncertainties or scores to order the reports by",
    ),
    Plot(
        "reliability",
        "Can its confidence be trusted?",
        _reliability_points,
        ("mean_score", "share_right", "pairs"),
        _draw_reliability,
        "Of the labels given a confidence of 0.8, 80% should be right: the diagonal. Below it, a model is too sure.",
        why_absent=_why_no_reliability,
    ),
    Plot(
        "jaccard_by_group",
        "Jaccard by group",
        _group_dots,
        ("group", "jaccard", "low", "high", "reports"),
        _draw_groups,
        "Higher is better. The bars are 95% intervals, where a group has 20 reports or more.",
        has_lines=False,
    ),
)
FIGURE_FILE = rf"({'|'.join(plot.name for plot in PLOTS)})\.(pdf|svg|csv)"


def _for_page(plot: Plot, runs: Sequence[ScoredRun]) -> ShownPlot:
    """Draws a plot, and says which runs are not in it and which lie on each other."""
    by_run = list(map(plot.points, runs))
    absent: dict[str, list[str]] = {}
    for run, points in zip(runs, by_run, strict=True):
        if not points:
            absent.setdefault(plot.why_absent(run), []).append(run.name)
    notes = [f"Not drawn, {reason}: {listed(left_out, len(runs))}." for reason, left_out in absent.items()]
    for numbers in _with_same_points(by_run):
        if plot.has_lines and len(numbers) > 1:
            notes.append(f"{listed([runs[number].name for number in numbers])} have the same curve.")
    legend = [(number, name) for number, name in enumerate(legend_names(runs)) if by_run[number]]
    element = drawing(lambda axes: plot.draw(axes, runs), plot.name) if legend else None
    return ShownPlot(plot.name, plot.title, plot.caption, element, legend, notes, plot.has_lines)


def page_plots(runs: Sequence[ScoredRun]) -> list[ShownPlot]:
    """Returns the plots for the page: that of groups only where some were asked for."""
    return [_for_page(plot, runs) for plot in PLOTS if plot.draw is not _draw_groups or runs[0].result.by]


def _remark(scope: Scope) -> str:
    """Returns what a reader must not miss: that these are not simply the real test reports."""
    remarks = [] if scope.is_whole_test_split else [scope.description]
    if scope.synthetic:
        remarks.append("Synthetic data")
    return textwrap.fill(". ".join(remarks), LINE_LENGTH + 5)


def _for_print(plot: Plot, runs: Sequence[ScoredRun]) -> Figure:
    """Draws a plot at its printed size. The figure grows with its legend, so that the plot itself never shrinks."""
    drawn = [number for number, run in enumerate(runs) if plot.points(run)]
    all_names = legend_names(runs)
    names = [textwrap.fill(all_names[number], LINE_LENGTH) for number in drawn]
    handles = [Line2D([], [], **line_style(number, plot.has_lines)) for number in drawn]
    columns = 2 if max(map(len, names)) <= 17 else 1
    remark = _remark(runs[0].result.scope)

    lines = math.ceil(sum(len(name.splitlines()) for name in names) / columns) + len(remark.splitlines())
    figure = Figure(figsize=(WIDTH, PLOT_HEIGHT + LINE_HEIGHT * lines), layout="constrained")
    axes = figure.subplots()
    plot.draw(axes, runs)
    if remark:
        axes.set_title(remark, loc="left", fontsize=7)
    figure.legend(
        handles,
        names,
        loc="outside lower center",
        ncols=columns,
        frameon=False,
        handlelength=3.6 if plot.has_lines else 1,
        handletextpad=0.5,
        columnspacing=1,
        labelspacing=0.3,
        borderpad=0,
    )
    return figure


def figure_files(runs: Sequence[ScoredRun]) -> dict[str, bytes]:
    """Returns each plot that has points as PDF, SVG and CSV, by the files' names."""
    files = {}
    for plot in PLOTS:
        rows = [(run.name, *point) for run in runs for point in plot.points(run)]
        if not rows:
            continue
        files[f"{plot.name}.csv"] = csv_text([("model", *plot.columns), *rows]).encode()
        with matplotlib.style.context(["default", PRINT_STYLE]):
            figure = _for_print(plot, runs)
            for form, metadata in _METADATA.items():
                content = io.BytesIO()
                figure.savefig(content, format=form, metadata=metadata)
                files[f"{plot.name}.{form}"] = content.getvalue()
    return files
