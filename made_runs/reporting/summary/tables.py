"""What each table holds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev
from typing import Any

from made_dataset.storage.release import Release
from made_metric.inputs import BUCKETS
from made_runs.evaluation.groups import NOVELTY
from made_runs.evaluation.metrics import METRICS
from made_runs.evaluation.scoring import flat
from made_runs.evaluation.signal_table import SIGNAL_METRICS, signal_rows
from made_runs.signals import INFORMATION
from made_uq_metric.uncertainty import TOP_K

from ..console import (
    CEILING,
    CEILING_NOTE,
    GROUP_CEILING,
    GROUP_METRICS,
    GROUP_NOTE,
    GROUP_TITLES,
    HEADLINE,
    IN_TRAINING,
    NO_VERDICT_NOTE,
    NOVELTY_NOTE,
    SYNTHETIC,
    reports_described,
    reports_scored,
)
from ..paper import PAPER_COLUMNS, is_paper_test_set, published_row

BEST_PRR = "prr_best"
_WITH_BEST = {BEST_PRR: "PRR, best signal"}
_FURTHER = ("micro_f1", *(f"precision_at_{k}" for k in TOP_K), "auroc", "label_auroc", "aurc", "augrc", "brier")
_BY_BUCKET = ("recall", "precision", "ece_plus", "calibration_error", "relative_brier")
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
    metric: str = ""  # decides the number of digits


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
        return replace(_mean(scores.get(metric) for scores in self.runs.values()), metric=metric)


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


def _headings(keys: Iterable[str]) -> dict[str, str]:
    return {key: METRICS[key].heading for key in keys}


def _columns(models: Sequence[Model]) -> dict[str, str]:
    """Returns the titles of the headline metrics that some run has."""
    columns = _headings(HEADLINE)
    is_test = models[0].first.get("split", "test") == "test"
    # A classifier has only one information signal, and so no best one.
    if is_test and any(len(set(INFORMATION) & set(model.first["signals"])) > 1 for model in models):
        columns |= _WITH_BEST
    return _defined(columns, models)


def _defined(columns: dict[str, str], models: Sequence[Model]) -> dict[str, str]:
    return {
        key: name for key, name in columns.items() if any(model.over_seeds(key).value is not None for model in models)
    }


def _ceilings_note(models: Sequence[Model]) -> str:
    """Gives the ceilings on the reports of the model that was scored on the most."""
    fullest = max((model.first for model in models), key=lambda scores: scores["n_evaluated"])
    ceilings = [(METRICS[key], fullest["ceilings"][key]) for key in HEADLINE if key in fullest["ceilings"]]
    listed = ", ".join(f"{metric.heading} {metric.format(ceiling)}" for metric, ceiling in ceilings)
    return f"Ceilings: {listed}. {CEILING_NOTE}"


def results(models: Sequence[Model]) -> Table:
    """Each model's mean and standard deviation over seeds."""
    columns = _columns(models)
    rows: list[list[str | Figure]] = [
        [model.name, reports_scored(model.first), str(len(model.runs)), *map(model.over_seeds, columns)]
        for model in models
    ]
    note = (
        "Means over seeds, with their standard deviation. Macro-F1 grows with the number of reports. "
        f"{_ceilings_note(models)} {NO_VERDICT_NOTE}"
    )
    if BEST_PRR in columns:
        note += f" {_PRR_NOTE}"
    return Table("results", "Results", ["Model", "Reports", "Seeds", *columns.values()], rows, note, "sd")


def further(models: Sequence[Model]) -> Table:
    """Each model's metrics that are not the paper's."""
    columns = _defined(_headings(_FURTHER), models)
    rows: list[list[str | Figure]] = [[model.name, *map(model.over_seeds, columns)] for model in models]
    note = (
        "P@k is precision at k. AUROC is for telling wrong reports, or wrong predicted labels, by their uncertainty. "
        "AURC is the area under the risk-coverage curve, and AUGRC under the generalized one. Lower is better for "
        "those two and Brier."
    )
    return Table("further", "Further metrics", ["Model", *columns.values()], rows, note, "sd")


def buckets(models: Sequence[Model]) -> Table:
    """Each frequency bucket's macro-F1 with its ceiling, its recall, and how well its scores are calibrated."""
    columns = _defined(_headings(_BY_BUCKET), models)
    rows: list[list[str | Figure]] = []
    for ending in ("", *(f"_{bucket}" for bucket in BUCKETS)):
        macro_f1 = f"macro_f1{ending}"
        for model in models:
            if (ceiling := model.first["ceilings"].get(macro_f1)) is not None:
                figures = [model.over_seeds(key + ending) for key in columns]
                name = METRICS[macro_f1].heading if ending else "All"
                rows.append([name, model.name, model.over_seeds(macro_f1), Figure(ceiling), *figures])
    header = ["Bucket", "Model", METRICS["macro_f1"].heading, CEILING, *columns.values()]
    note = (
        f"{CEILING_NOTE} Recall and precision pool a bucket's labels. Calibration error and relative Brier are divided "
        "by its true labels: 0 is perfect, and scores of 0 give 1."
    )
    return Table("buckets", "By frequency bucket", header, rows, note, "sd")


def _by_group(models: Sequence[Model], key: str, heading: str) -> tuple[list[str], list[list[str | Figure]]]:
    rows: list[list[str | Figure]] = []
    for group in dict.fromkeys(name for model in models for name in model.first.get(key, {})):
        for model in models:
            seeds = [flat(scores[key][group]) for scores in model.runs.values() if group in scores.get(key, {})]
            if seeds:
                figures = [_mean(scores[metric] for scores in seeds) for metric in GROUP_METRICS]
                ceiling = Figure(seeds[0]["ceilings"]["macro_f1"])
                rows.append([group, model.name, f"{seeds[0]['n_evaluated']:,}", *figures, ceiling])
    return [heading, "Model", "Reports", *(METRICS[metric].title for metric in GROUP_METRICS), GROUP_CEILING], rows


def devices(models: Sequence[Model]) -> Table:
    """The reports whose product code is in the training split, and the others."""
    header, rows = _by_group(models, "product_codes", IN_TRAINING)
    return Table("devices", "Seen and unseen devices", header, rows, GROUP_NOTE, "sd")


def novelty(models: Sequence[Model]) -> Table:
    """The reports by their likeness to the nearest training text. It has no rows where `groups` has these."""
    not_grouped = [model for model in models if model.first.get("by") != NOVELTY]
    header, rows = _by_group(not_grouped, NOVELTY, GROUP_TITLES[NOVELTY])
    return Table(NOVELTY, "By likeness to training", header, rows, f"{NOVELTY_NOTE} {GROUP_NOTE}", "sd")


def groups(models: Sequence[Model]) -> Table:
    """The groups that `by` asked for. It has no rows where there are none."""
    by = models[0].first.get("by", "")
    heading = GROUP_TITLES.get(by, "Group")
    header, rows = _by_group(models, "groups", heading)
    note = f"{NOVELTY_NOTE} {GROUP_NOTE}" if by == NOVELTY else GROUP_NOTE
    return Table("groups", f"By {heading.lower()}", header, rows, note, "sd")


def medians(models: Sequence[Model]) -> Table:
    """The median over each paradigm's models."""
    columns = _columns(models)
    # Scores on different numbers of reports do not compare, so they get different rows.
    by_paradigm: dict[tuple[str, str], list[Model]] = {}
    for model in models:
        by_paradigm.setdefault((model.info["paradigm"], reports_scored(model.first)), []).append(model)
    rows: list[list[str | Figure]] = []
    for (paradigm, reports), members in by_paradigm.items():
        figures = [_median(model.over_seeds(key).value for model in members) for key in columns]
        rows.append([paradigm, reports, str(len(members)), *figures])
    note = f"The median over a paradigm's models of each one's mean over seeds. {_ceilings_note(models)}"
    return Table("paradigms", "Paradigms", ["Paradigm", "Reports", "Models", *columns.values()], rows, note)


def signals(models: Sequence[Model]) -> Table:
    """How well each signal ranks the reports."""
    rows: list[list[str | Figure]] = []
    for model in models:
        of_seeds = [row for scores in model.runs.values() for row in signal_rows(scores)]
        for name in dict.fromkeys(row.name for row in of_seeds):
            seeds = [row for row in of_seeds if row.name == name]
            chosen = f"{sum(row.is_used for row in seeds)} of {len(model.runs)}" if seeds[0].needs_model else "no model"
            figures = (_mean(row.scores.get(key) for row in seeds) for key in SIGNAL_METRICS)
            rows.append([model.name, name, chosen, *figures])
    header = ["Model", "Signal", "Chosen", *_headings(SIGNAL_METRICS[:-1]).values(), "AUROC"]
    note = (
        "Chosen: the seeds whose run uses this signal. Two signals need no model: novelty is the distance to the "
        "nearest training text, and label_count the number of predicted labels."
    )
    return Table("signals", "Uncertainty signals", header, rows, note, "sd")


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
    note = f"With 95% intervals over the reports, which do not cover the luck of training. {_ceilings_note(models)}"
    return Table("runs", "Each run", ["Run", "Reports", *columns.values()], rows, note, "95% half-width")


def published(models: Sequence[Model]) -> Table:
    """Our scores beside the paper's, which is only right on the authors' own test set."""
    columns = {key: name for key, name in PAPER_COLUMNS.items() if key not in ("prr", "spearman", "ece_plus")}
    columns |= _WITH_BEST | {"prr": "PRR, chosen signal"} | _headings(("spearman", "ece_plus"))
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


def all_tables(models: Sequence[Model], release: Release) -> list[Table]:
    """Returns the tables that have rows. Each note says which reports they are for."""
    first = models[0].first
    made = [
        results(models),
        published(models if is_paper_test_set(release, first) else []),
        further(models),
        buckets(models),
        novelty(models),
        devices(models),
        groups(models),
        medians(models),
        signals(models),
        runs(models),
    ]
    most = max(model.first["n_evaluated"] for model in models)
    partial = [model.name for model in models if model.first["n_missing"] or model.first["n_evaluated"] < most]
    for table in made:
        table.note = f"{reports_described(first)}. {table.note}"
        if partial:
            table.note += f" Partial, and so not comparable with the others: {', '.join(partial)}."
        if release.synthetic:
            table.note += f" {SYNTHETIC}"
    return [table for table in made if table.rows]
