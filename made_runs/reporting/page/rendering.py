"""Turns templates and plots into one self-contained page."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from made_runs.evaluation.metrics import metric_of
from made_runs.outputs import with_checksum

from ..console import SYNTHETIC, figure
from ..paper import PAPER_COLUMNS, PAPER_REPORTS, paper_results
from .details import BY_BUCKET, bucket_metrics, novelty_groups
from .findings import Verdict, findings, headline, ties_out_of_order
from .key import METRICS, in_page_words, metrics_among
from .marks import swatch
from .standings import half_width

TEMPLATES = Path(__file__).with_name("templates")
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


def drawing(draw: Callable[[Any], None], name: str) -> Markup:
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


def web_address(link: str | None) -> str | None:
    """Returns a link if it is an http or https address, since any other kind could run a script or open a file."""
    if not link or not re.fullmatch(r"https?://[^\s\x00-\x1f]+", link, re.IGNORECASE):
        return None
    try:
        return link if urlsplit(link).hostname else None
    except ValueError:
        return None


def render(template: str, **values: Any) -> str:
    """Fills in one of the templates. Every value is escaped, unless it is `Markup`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.filters["in_page_words"] = in_page_words
    environment.globals |= {
        "BY_BUCKET": BY_BUCKET,
        "METRICS": METRICS,
        "PAPER_METRICS": metrics_among(PAPER_COLUMNS),
        "PAPER_REPORTS": PAPER_REPORTS,
        "SYNTHETIC": SYNTHETIC,
        "Verdict": Verdict,
        "bucket_metrics": bucket_metrics,
        "figure": figure,
        "findings": findings,
        "half_width": half_width,
        "headline": headline,
        "metric_of": metric_of,
        "novelty_groups": novelty_groups,
        "paper_results": paper_results,
        "swatch": swatch,
        "ties_out_of_order": ties_out_of_order,
        "web_address": web_address,
    }
    page = environment.get_template(template).render(**values)
    return with_checksum(re.sub(r"\r\n?", "\n", page))  # a quoted report may have other line ends
