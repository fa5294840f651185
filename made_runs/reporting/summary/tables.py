"""What each table holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, stdev
from typing import Any

from ...signals import INFORMATION
from ..console import reports_scored
from ..paper import COLUMNS, PAPER_COLUMNS, published_row

BEST_PRR = "prr_best"
_WITH_BEST = {BEST_PRR: "PRR, best signal"}
_PRR_NOTE = (
    "PRR is that of the signal chosen on validation. The best signal is the best information signal on test, as in "
    "the paper, and so flatters."
)


@dataclass
class Figure:
    """A number in a table."""

    value: float | None
    spread: float | None = None
    signed: bool = False


@dataclass
class Table:
    name: str
    title: str
    header: list[str]
    rows: list[list[str | Figure]]
    note: str
    spread: str = ""  # what follows the ±


@dataclass
class Model:
    """The runs that differ only in their seed."""

    name: str
    info: dict[str, Any]  # of its first run
    runs: dict[str, dict[str, Any]]  # each seed's flat scores, by the run's name

    @property
    def first(self) -> dict[str, Any]:
        return next(iter(self.runs.values()))

    def over_seeds(self, metric: str) -> Figure:
        return _mean(scores.get(metric) for scores in self.runs.values())


def _mean(values: Iterable[float | None]) -> Figure:
    known = [value for value in values if value is not None]
    return Figure(fmean(known) if known else None, stdev(known) if len(known) > 1 else None)


def _median(values: Iterable[float | None]) -> Figure:
    known = [value for value in values if value is not None]
    return Figure(median(known) if known else None)


def with_best_prr(scores: dict[str, Any]) -> dict[str, Any]:
    """Adds the PRR of the best information signal on these very reports, which is what the paper gives."""
    candidates = [signal["prr"] for name, signal in scores["signals"].items() if name in INFORMATION]
    found = [prr for prr in candidates if prr is not None]
    return scores | {BEST_PRR: max(found, default=scores["prr"])}


def _columns(models: Sequence[Model]) -> dict[str, str]:
    """Returns the titles of the paper's metrics that some run has."""
    columns = {key: name for key, name in COLUMNS.items() if key != "brier"}
    if any(model.first["signals"] for model in models):
        columns |= _WITH_BEST
    return _defined(columns, models)


def _defined(columns: dict[str, str], models: Sequence[Model]) -> dict[str, str]:
    return {
        key: name for key, name in columns.items() if any(model.over_seeds(key).value is not None for model in models)
    }


def results(models: Sequence[Model]) -> Table:
    """Each model's mean and standard deviation over seeds."""
    columns = _columns(models)
    rows: list[list[str | Figure]] = [
        [model.name, reports_scored(model.first), str(len(model.runs)), *map(model.over_seeds, columns)]
        for model in models
    ]
    note = "Means over seeds, with their standard deviation. Macro-F1 grows with the number of reports."
    if BEST_PRR in columns:
        note += f" {_PRR_NOTE}"
    return Table("results", "Results", ["Model", "Reports", "Seeds", *columns.values()], rows, note, "sd")


def medians(models: Sequence[Model]) -> Table:
    """The median over each paradigm's models."""
    columns = _columns(models)
    # Scores on different numbers of reports do not compare, so they get different rows.
    groups: dict[tuple[str, str], list[Model]] = {}
    for model in models:
        groups.setdefault((model.info["paradigm"], reports_scored(model.first)), []).append(model)
    rows: list[list[str | Figure]] = []
    for (paradigm, reports), members in groups.items():
        figures = [_median(model.over_seeds(key).value for model in members) for key in columns]
        rows.append([paradigm, reports, str(len(members)), *figures])
    note = "The median over a paradigm's models of each one's mean over seeds."
    return Table("paradigms", "Paradigms", ["Paradigm", "Reports", "Models", *columns.values()], rows, note)


def signals(models: Sequence[Model]) -> Table:
    """How well each saved signal ranks the reports."""
    rows: list[list[str | Figure]] = []
    for model in models:
        runs = model.runs.values()
        for name in dict.fromkeys(name for scores in runs for name in scores["signals"]):
            chosen = f"{sum(scores['signal'] == name for scores in runs)} of {len(runs)}"
            figures = (
                _mean(scores["signals"].get(name, {}).get(key) for scores in runs)
                for key in ("prr", "prr_stable", "spearman")
            )
            rows.append([model.name, name, chosen, *figures])
    header = ["Model", "Signal", "Chosen", *(COLUMNS[key] for key in ("prr", "prr_stable", "spearman"))]
    return Table("signals", "Uncertainty signals", header, rows, "Chosen: the seeds whose run uses this signal.", "sd")


def runs(models: Sequence[Model]) -> Table:
    """Each run by itself, with its intervals."""
    columns = {key: name for key, name in _columns(models).items() if key != BEST_PRR}

    def with_interval(scores: dict[str, Any], key: str) -> Figure:
        interval = scores.get("intervals", {}).get(key)
        # An interval is cut where the metric's range ends, so its longer side is its half-width.
        return Figure(scores[key], max(abs(end - scores[key]) for end in interval) if interval else None)

    rows: list[list[str | Figure]] = [
        [name, reports_scored(scores), *(with_interval(scores, key) for key in columns)]
        for model in models
        for name, scores in model.runs.items()
    ]
    note = "With 95% intervals over test reports, which do not cover the luck of training."
    return Table("runs", "Each run", ["Run", "Reports", *columns.values()], rows, note, "95% half-width")


def published(models: Sequence[Model]) -> Table:
    """Our scores beside the paper's, which is only right on the authors' own test set."""
    columns = {key: name for key, name in PAPER_COLUMNS.items() if key not in ("prr", "spearman", "ece_plus")}
    columns |= _WITH_BEST | {"prr": "PRR, chosen signal"} | {key: COLUMNS[key] for key in ("spearman", "ece_plus")}
    rows: list[list[str | Figure]] = []
    for model in models:
        if theirs := published_row(model.info["paradigm"], model.info["model"]):
            pairs = [(theirs["prr" if key == BEST_PRR else key], model.over_seeds(key)) for key in columns]
            gaps = (None if given is None or ours.value is None else ours.value - given for given, ours in pairs)
            rows += [
                [model.name, "published", "10,288", *(Figure(given) for given, _ in pairs)],
                [model.name, "ours", reports_scored(model.first), *(ours for _, ours in pairs)],
                [model.name, "difference", "", *(Figure(gap, signed=True) for gap in gaps)],
            ]
    note = f"The paper gives two decimals, and one PRR, which stands in both columns. {_PRR_NOTE.partition('. ')[2]}"
    return Table("published", "Beside the paper", ["Model", "Source", "Reports", *columns.values()], rows, note, "sd")
