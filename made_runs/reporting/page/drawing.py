"""How plots look. Each model has a colour, a dash and a marker, the same in a plot, its legend and the tables."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

from made_runs.evaluation.results import Scores

# Okabe and Ito's, which stay apart under colour blindness, in an order that alternates dark and light; and a wine red.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555", "#882255")
# In line widths. Only the first model's line is solid, so that no line wholly hides one that was drawn before it.
_DASHES = ((4, 2), (1, 1.6), (5, 1.5, 1, 1.5), (2.2, 2.2), (8, 2.5), (4, 1.4, 1, 1.4, 1, 1.4), (1, 1.2, 1, 3.6))
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
_EDGE = "#222222"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "made",
    "font.size": 10.5,
    "lines.linewidth": 1.6,
    "lines.markersize": 5.5,
    "text.parse_math": False,  # names come from users
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
_SCREEN_STYLE = STYLE | {
    "axes.edgecolor": "#9aa5b1",
    "axes.labelcolor": "#3e4c59",
    "xtick.color": "#9aa5b1",
    "ytick.color": "#9aa5b1",
    "xtick.labelcolor": "#3e4c59",
    "ytick.labelcolor": "#3e4c59",
}


def colour(number: int) -> str:
    """Returns the colour of the model at this position."""
    return COLOURS[number % len(COLOURS)]


def _dashes(number: int) -> tuple[float, ...]:
    return _DASHES[(number - 1) % len(_DASHES)] if number else ()


def line_style(number: int, with_line: bool = True) -> dict[str, Any]:
    """Returns Matplotlib's keywords for the model at this position."""
    line = (0, _dashes(number)) if number else "-"
    return {
        "color": colour(number),
        "linestyle": line if with_line else "none",
        "marker": _MARKERS[number % len(_MARKERS)],
        "markeredgecolor": _EDGE,
        "markeredgewidth": 0.4,
    }


def swatch(number: int, with_line: bool = False) -> Markup:
    """Returns a model's marker as an SVG element, on a piece of its line if that is asked for."""
    marker = MarkerStyle(line_style(number)["marker"])
    [corners] = marker.get_path().to_polygons(marker.get_transform() + Affine2D().scale(90, -90))
    points = " ".join(f"{x / 10:.1f},{y / 10:.1f}" for x, y in np.asarray(corners))
    width = 52 if with_line else 14
    line = ""
    if with_line:
        dashes = " ".join(f"{2 * length:g}" for length in _dashes(number)) or "none"
        line = f'<path d="M-7 0h{width}" stroke="{colour(number)}" stroke-width="2" stroke-dasharray="{dashes}"/>'
    return Markup(
        f'<svg class="swatch" width="{width}" height="14" viewBox="-7 -7 {width} 14" aria-hidden="true">{line}'
        f'<polygon points="{points}" fill="{colour(number)}" stroke="{_EDGE}" stroke-width=".6"/></svg>'
    )


@dataclass
class ShownPlot:
    """A plot as a page shows it."""

    name: str
    title: str
    caption: str
    drawing: Markup | None  # None if no model has a point in it
    legend: list[tuple[int, str]]  # each model's number and name
    notes: list[str]
    has_lines: bool = False


def drawing(draw: Callable[[Axes], None], name: str) -> Markup:
    """Returns a plot as an SVG element. Matplotlib escapes the text in it.

    Args:
        draw: Draws on the axes that it is given. An artist whose `gid` is "model-3" gets `data-model="3"`.
        name: Keeps the ids in this plot apart from those in the page's others.
    """
    text = io.StringIO()
    with matplotlib.style.context(["default", _SCREEN_STYLE | {"svg.hashsalt": name}]):
        plot = Figure(figsize=(4.9, 3.4), layout="constrained")
        draw(plot.subplots())
        plot.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    element = text.getvalue()[text.getvalue().index("<svg") :]
    element = re.sub(r'<g id="model-(\d+)"', r'<g data-model="\1"', element)
    element = re.sub(r'<g id="[^"]*"', "<g", element)  # every plot numbers its groups from 1
    return Markup(re.sub(r"\n\s*", " ", element))


class Dot(NamedTuple):
    """A score in one category, with its interval."""

    category: str
    value: float
    low: float | None
    high: float | None
    size: float  # a bucket's ceiling, or a group's number of reports

    @classmethod
    def of(cls, category: str, scores: Scores, key: str, size: float) -> "Dot":
        low, high = scores.intervals.get(key, (None, None))
        return cls(category, scores.values[key], low, high, size)


def draw_dots(axes: Axes, by_model: Mapping[int, Sequence[Dot]], categories: list[str]) -> None:
    """Draws each model's dots, by its number. Within a category, the models stand side by side."""
    width = min(0.7 / len(by_model), 0.2)
    for order, (number, all_dots) in enumerate(by_model.items()):
        dots = [dot for dot in all_dots if dot.category in categories]
        places = np.array([categories.index(dot.category) for dot in dots]) + (order - (len(by_model) - 1) / 2) * width
        values, lows, highs = np.array([(dot.value, dot.low, dot.high) for dot in dots], dtype=float).reshape(-1, 3).T
        gid = f"model-{number}"
        axes.vlines(places, lows, highs, color="#444444", linewidth=0.8, gid=gid)
        axes.plot(places, values, clip_on=False, zorder=3, gid=gid, **line_style(number, with_line=False))
    axes.set_xlim(-0.5, max(len(categories), 1) - 0.5)
    axes.set_ylim(bottom=0)
    axes.grid(False, axis="x")


def bucket_dots(scores: Scores, ceilings: Mapping[str, float], buckets: Sequence[str]) -> list[Dot]:
    """Returns the macro-F1 of each bucket that has labels."""
    keys = {bucket: f"macro_f1_{bucket}" for bucket in buckets}
    return [Dot.of(bucket, scores, key, ceilings[key]) for bucket, key in keys.items() if key in scores.values]


def draw_buckets(axes: Axes, by_model: Mapping[int, Sequence[Dot]]) -> None:
    """Draws each model's `bucket_dots`, by its number, under each bucket's ceiling."""
    buckets = [dot.category for dot in next(iter(by_model.values()))]
    ceilings = np.max([[dot.size for dot in dots] for dots in by_model.values()], axis=0)
    for place, ceiling in enumerate(ceilings):
        if ceiling < 1:
            axes.hlines(ceiling, place - 0.42, place + 0.42, color="#777777", linewidth=0.8, linestyle=(0, (3, 2)))
            axes.annotate(
                f"at most {ceiling:.2f}",
                (place, ceiling),
                xytext=(0, 3),
                textcoords="offset points",
                ha="center",
                fontsize="small",
                color="#555555",
            )
    axes.margins(y=0.1)
    draw_dots(axes, by_model, buckets)
    axes.set_xticks(range(len(buckets)), [name.replace("_", "\n") for name in buckets])
    axes.set(xlabel="Labels, from common to rare", ylabel="Macro-F1")
