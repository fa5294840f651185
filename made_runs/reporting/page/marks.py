"""How each model is drawn: a colour, a dash and a marker, the same in a plot, in its legend and in the tables."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.markers import MarkerStyle
from matplotlib.transforms import Affine2D

# Okabe and Ito's, which stay apart under colour blindness, in an order that alternates dark and light; and a wine red.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#555555", "#882255")
# In line widths. Only the first model's line is solid, so that no line wholly hides one that was drawn before it.
_DASHES = ((4, 2), (1, 1.6), (5, 1.5, 1, 1.5), (2.2, 2.2), (8, 2.5), (4, 1.4, 1, 1.4, 1, 1.4), (1, 1.2, 1, 3.6))
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<")
_EDGE = "#222222"


def colour(number: int) -> str:
    """Returns the colour of the model at this position."""
    return COLOURS[number % len(COLOURS)]


def _dashes(number: int) -> tuple[float, ...]:
    return _DASHES[(number - 1) % len(_DASHES)] if number else ()


def line_style(number: int) -> dict[str, Any]:
    """Returns Matplotlib's keywords for the model at this position."""
    return {
        "color": colour(number),
        "linestyle": (0, _dashes(number)) if number else "-",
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
