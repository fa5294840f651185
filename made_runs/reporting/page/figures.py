"""The page's plots as files for a paper: one column wide, with a legend, as PDF and SVG, and their points as CSV."""

import io
import textwrap
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from made_runs.evaluation.csv_files import csv_text

from ..console import reports_described
from .entries import Entry, legend_names
from .marks import line_style
from .plots import ALL_PLOTS, Plot, plots_for
from .rendering import STYLE

FIGURE_FILE = rf"({'|'.join(plot.name for plot in ALL_PLOTS)})\.(pdf|svg|csv)"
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
_METADATA: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def _remark(entry: Entry) -> str:
    """Returns what a reader must not miss: that these are not simply the real test reports."""
    remarks = []
    if entry.scores["split"] != "test" or entry.scores["selection"]:
        remarks.append(reports_described(entry.scores))
    if entry.scores["synthetic"]:
        remarks.append("Synthetic data")
    return textwrap.fill(". ".join(remarks), LINE_LENGTH + 5)


def print_figure(plot: Plot, entries: list[Entry]) -> Figure:
    """Draws a plot at its printed size. The figure grows with its legend, so that the plot itself never shrinks."""
    drawn = [number for number, entry in enumerate(entries) if plot.points(entry)]
    all_names = legend_names(entries)
    names = [textwrap.fill(all_names[number], LINE_LENGTH) for number in drawn]
    style: dict[str, Any] = {} if plot.has_lines else {"linestyle": "none"}
    handles = [Line2D([], [], **line_style(number) | style) for number in drawn]
    columns = 2 if max(map(len, names)) <= 17 else 1
    remark = _remark(entries[0])

    lines = -(-sum(len(name.splitlines()) for name in names) // columns) + len(remark.splitlines())
    figure = Figure(figsize=(WIDTH, PLOT_HEIGHT + LINE_HEIGHT * lines), layout="constrained")
    axes = figure.subplots()
    plot.draw(axes, entries)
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


def figure_files(entries: list[Entry]) -> dict[str, bytes]:
    """Returns each plot in each format, by its file's name. A plot that no run has points for is left out."""
    files = {}
    for plot in plots_for(entries):
        rows = [{"model": entry.name} | point for entry in entries for point in plot.points(entry)]
        if not rows:
            continue
        files[f"{plot.name}.csv"] = csv_text([rows[0], *(row.values() for row in rows)]).encode()
        with matplotlib.style.context(["default", PRINT_STYLE]):
            figure = print_figure(plot, entries)
            for form, metadata in _METADATA.items():
                content = io.BytesIO()
                figure.savefig(content, format=form, metadata=metadata)
                files[f"{plot.name}.{form}"] = content.getvalue()
    return files
