"""The page's plots, as SVG."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from made_uq_metric.reliability import reliability
from made_uq_metric.uncertainty import rejection_curve

from .entries import Entry

# Okabe and Ito's, which stay apart under colour blindness. Line styles tell further runs apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
_LINES = ("-", "--", ":", "-.")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "made",
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
}
MIN_BIN_PAIRS = 10


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _line(number: int) -> dict[str, Any]:
    return {"color": colour(number), "linestyle": _LINES[number // len(COLOURS) % len(_LINES)], "linewidth": 1.8}


def by_bucket(axes: Any, entries: list[Entry]) -> None:
    """Draws each bucket's macro-F1 as bars, with intervals."""
    buckets = [name for name, codes in entries[0].paired.gold.buckets.items() if codes]
    keys = [f"macro_f1_{name}" for name in buckets]
    width = 0.8 / len(entries)
    for number, entry in enumerate(entries):
        values = np.array([entry.scores[key] for key in keys])
        ends = np.array([entry.interval(key) or (value, value) for key, value in zip(keys, values, strict=True)])
        places = np.arange(len(keys)) - 0.4 + (number + 0.5) * width
        spread = np.abs(ends.T - values)
        axes.bar(places, values, width * 0.92, color=colour(number), yerr=spread, error_kw={"linewidth": 1})
    axes.set_xticks(range(len(buckets)), [name.replace("_", " ") for name in buckets])
    axes.set(ylabel="Macro-F1", ylim=(0, 1))
    axes.grid(False, axis="x")


def by_frequency(axes: Any, entries: list[Entry]) -> None:
    for number, entry in enumerate(entries):
        present = [row for row in entry.labels if row["test_reports"]]
        counts = np.array([max(row["train_reports"], 1) for row in present])
        f1 = np.array([row["f1"] for row in present])
        octave = np.log2(counts).astype(int)
        means = [(np.exp(np.log(counts[octave == n]).mean()), f1[octave == n].mean()) for n in np.unique(octave)]
        axes.plot(*zip(*means, strict=True), marker="o", markersize=3.5, **_line(number))
    axes.set(xscale="log", xlabel="Training reports with the label", ylabel="Mean F1", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def rejection(axes: Any, entries: list[Entry]) -> None:
    for number, entry in enumerate(entries):
        if not np.isnan(uncertainty := entry.paired.uncertainty[1]).all():
            curve = rejection_curve(uncertainty, entry.paired.quality)
            kept = np.unique(np.ceil(np.linspace(0.05, 1, 96) * len(curve)).astype(int))
            axes.plot(1 - kept / len(curve), curve[kept - 1], **_line(number))
    axes.set(
        xlabel="Reports rejected, the most uncertain first", ylabel="Jaccard of the rest", xlim=(0, 1), ylim=(0, 1.02)
    )
    axes.xaxis.set_major_formatter("{x:.0%}")


def calibration(axes: Any, entries: list[Entry]) -> None:
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=1, linestyle="--")
    for number, entry in enumerate(entries):
        if entry.paired.scores.given.any():
            sums = reliability(entry.paired.scores, *entry.paired.sets)
            pairs = sums.pairs.sum(axis=0)
            scores = sums.scores.sum(axis=0)
            positives = sums.positives.sum(axis=0)
            shown = pairs >= MIN_BIN_PAIRS
            axes.plot(
                scores[shown] / pairs[shown],
                positives[shown] / pairs[shown],
                marker="o",
                markersize=3.5,
                **_line(number),
            )
    axes.set(xlabel="Score", ylabel="Share that is right", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


PLOTS: Mapping[str, tuple[Callable[[Any, list[Entry]], None], str]] = {
    "F1 by bucket": (by_bucket, "With 95% intervals. A label that the test set lacks scores 0."),
    "F1 against label frequency": (by_frequency, "Labels that occur in the test set, grouped by doublings."),
    "Rejection curves": (rejection, "A model that knows when it is wrong rises steeply."),
    "Reliability": (calibration, "Over all pairs of report and label. Calibrated scores follow the diagonal."),
}


def svg(draw: Callable[[Any, list[Entry]], None], entries: list[Entry]) -> str:
    """It holds no run's name and no report's text, and so needs no escaping."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.2, 3.5), layout="constrained")
        text = io.StringIO()
        draw(figure.subplots(), entries)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
