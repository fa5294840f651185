"""What each table of a paper holds, for many models and seeds. The console and the pages share some of their parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median, stdev

from made_dataset.storage.release import Release
from made_metric.inputs import BUCKETS
from made_uq_metric.uncertainty import TOP_K

from ..evaluation.metrics import METRICS, Shown, shown_in
from ..evaluation.pairing import NOVELTY
from ..evaluation.results import GroupScores, Result, Scores
from ..signals import INFORMATION
from .paper import PAPER_METRICS, PAPER_REPORTS, is_paper_test_set, published_row
from .table import Cell, Column, Figure, Table

GROUP_TITLES = {
    "quarter": "Period",
    "month": "Period",
    "product_code": "Product code",
    "event_type": "Event type",
    NOVELTY: "Likeness to training",
}
IN_TRAINING = "Product code in training"
CEILING = "Ceiling"
GROUP_CEILING = "Macro-F1's ceiling"
CEILING_NOTE = "A ceiling is the most that a macro-F1 can be here, since a label that no report has scores 0."
NO_VERDICT_NOTE = (
    "A worse model can lead on PRR, rho, ECE+, AUROC, calibration error, recall or precision, so they decide nothing. "
    "Judge uncertainty by AURC and AUGRC, and scores by Brier."
)
NOVELTY_NOTE = "Likeness is the cosine of a report's text with the nearest training text."
GROUP_NOTE = "Macro-F1 depends on the number of reports: compare groups by micro-F1 and Jaccard."
SYNTHETIC = "The data is synthetic: these scores say nothing about quality on real reports."

_BEST_PRR = "prr_best"
_BEST_PRR_NOTE = "The best signal is the best information signal on test, as in the paper, and so flatters."
_OF_GROUPS = ("macro_f1", "micro_f1", "jaccard", "prr_stable", "aurc")
_OF_SIGNALS = ("prr", "prr_stable", "aurc", "augrc", "spearman")
_FURTHER = ("micro_f1", *(f"precision_at_{k}" for k in TOP_K), "auroc", "label_auroc", "aurc", "augrc", "brier")
_BY_BUCKET = ("recall", "precision", "ece_plus", "calibration_error", "relative_brier")


@dataclass
class Model:
    """The runs that differ only in their seed."""

    name: str
    runs: dict[str, Result]  # by the run's name
    paradigm: str = ""
    base_model: str = ""

    @property
    def first(self) -> Result:
        return next(iter(self.runs.values()))

    def over_seeds(self, key: str) -> Figure:
        """Returns a metric's mean and standard deviation."""
        if key == _BEST_PRR:
            return _mean(map(_best_prr, self.runs.values()), key)
        return _mean((result.values.get(key) for result in self.runs.values()), key)


def _mean(values: Iterable[float | None], key: str) -> Figure:
    known = [value for value in values if value is not None]
    return Figure(fmean(known) if known else None, key, spread=stdev(known) if len(known) > 1 else None)


def _best_prr(result: Result) -> float | None:
    """Returns the PRR of the best information signal on these very reports, which is what the paper gives."""
    signals = [scores for name, scores in result.signals.items() if name in INFORMATION and "prr" in scores.values]
    return max((scores.values["prr"] for scores in signals), default=result.values.get("prr"))


def _column(key: str, heading: str = "") -> Column:
    if key == _BEST_PRR:
        return Column("PRR, best signal")
    return Column(heading or METRICS[key].heading, lower_is_better=METRICS[key].lower_is_better)


def _defined(keys: Iterable[str], models: Sequence[Model]) -> list[str]:
    return [key for key in keys if any(model.over_seeds(key).value is not None for model in models)]


def _summary_keys(models: Sequence[Model]) -> list[str]:
    """Returns the metrics of summaries that some run has."""
    keys = [metric.key for metric in shown_in(Shown.IN_SUMMARIES)]
    # A classifier has only one information signal, and so no best one.
    has_best = any(len(set(INFORMATION) & set(model.first.signals)) > 1 for model in models)
    if has_best and models[0].first.scope.split == "test":
        keys.append(_BEST_PRR)
    return _defined(keys, models)


def _ceilings_note(models: Sequence[Model]) -> str:
    """Gives the ceilings on the reports of the model that was scored on the most."""
    ceilings = max((model.first for model in models), key=lambda result: result.n_reports).ceilings
    metrics = [metric for metric in shown_in(Shown.IN_SUMMARIES) if metric.key in ceilings]
    listed = ", ".join(f"{metric.heading} {metric.format(ceilings[metric.key])}" for metric in metrics)
    return f"Ceilings: {listed}. {CEILING_NOTE}"


def results(models: Sequence[Model]) -> Table:
    """Each model's mean and standard deviation over seeds."""
    keys = _summary_keys(models)
    rows: list[list[Cell]] = [
        [model.name, model.first.scope.count, len(model.runs), *map(model.over_seeds, keys)] for model in models
    ]
    note = (
        "Means over seeds, with their standard deviation. Macro-F1 grows with the number of reports. "
        f"{_ceilings_note(models)} {NO_VERDICT_NOTE}"
    )
    if _BEST_PRR in keys:
        note += f" PRR is that of the signal chosen on validation. {_BEST_PRR_NOTE}"
    return Table(["Model", "Reports", "Seeds", *map(_column, keys)], rows, "results", "Results", note, spread="sd")


def further(models: Sequence[Model]) -> Table:
    """Each model's metrics that are not the paper's."""
    keys = _defined(_FURTHER, models)
    rows: list[list[Cell]] = [[model.name, *map(model.over_seeds, keys)] for model in models]
    note = (
        "P@k is precision at k. AUROC is for telling wrong reports, or wrong predicted labels, by their uncertainty. "
        "AURC is the area under the risk-coverage curve, and AUGRC under the generalized one. Lower is better for "
        "those two and Brier."
    )
    return Table(["Model", *map(_column, keys)], rows, "further", "Further metrics", note, spread="sd")


def buckets(models: Sequence[Model]) -> Table:
    """Each frequency bucket's macro-F1 with its ceiling, its recall, and how well its scores are calibrated."""
    keys = _defined(_BY_BUCKET, models)
    rows: list[list[Cell]] = []
    for suffix in ("", *(f"_{bucket}" for bucket in BUCKETS)):
        macro_f1 = f"macro_f1{suffix}"
        name = METRICS[macro_f1].heading if suffix else "All"
        for model in models:
            if (ceiling := model.first.ceilings.get(macro_f1)) is not None:
                figures = [model.over_seeds(key + suffix) for key in keys]
                rows.append([name, model.name, model.over_seeds(macro_f1), Figure(ceiling), *figures])
    header: list[str | Column] = ["Bucket", "Model", _column("macro_f1"), CEILING, *map(_column, keys)]
    note = (
        f"{CEILING_NOTE} Recall and precision pool a bucket's labels. Calibration error and relative Brier are divided "
        "by its true labels: 0 is perfect, and scores of 0 give 1."
    )
    return Table(header, rows, "buckets", "By frequency bucket", note, n_names=2, spread="sd")


def group_columns() -> list[Column]:
    """Returns the columns of every table of groups, but for those of names."""
    return [Column("Reports"), *map(_column, _OF_GROUPS), Column(GROUP_CEILING)]


def group_cells(group: GroupScores) -> list[Cell]:
    """Returns the cells under `group_columns`, with intervals."""
    return [group.n_reports, *(Figure.of(group, key) for key in _OF_GROUPS), Figure(group.ceiling)]


def _by_group(models: Sequence[Model], groups_of: Callable[[Result], Mapping[str, GroupScores]], heading: str) -> Table:
    rows: list[list[Cell]] = []
    for name in dict.fromkeys(name for model in models for name in groups_of(model.first)):
        for model in models:
            if seeds := [groups_of(result)[name] for result in model.runs.values() if name in groups_of(result)]:
                figures = [_mean((group.values.get(key) for group in seeds), key) for key in _OF_GROUPS]
                rows.append([name, model.name, seeds[0].n_reports, *figures, Figure(seeds[0].ceiling)])
    return Table([heading, "Model", *group_columns()], rows, note=GROUP_NOTE, n_names=2, spread="sd")


def devices(models: Sequence[Model]) -> Table:
    """The reports whose product code is in the training split, and the others."""
    table = _by_group(models, lambda result: result.product_codes, IN_TRAINING)
    return replace(table, name="devices", title="Seen and unseen devices")


def novelty(models: Sequence[Model]) -> Table:
    """The reports by their likeness to the nearest training text. It has no rows where `groups` has these."""
    table = _by_group(models, lambda result: {} if result.by == NOVELTY else result.novelty, GROUP_TITLES[NOVELTY])
    return replace(table, name=NOVELTY, title="By likeness to training", note=f"{NOVELTY_NOTE} {GROUP_NOTE}")


def groups(models: Sequence[Model]) -> Table:
    """The groups that `by` asked for. It has no rows where there are none."""
    by = models[0].first.by
    heading = GROUP_TITLES[by] if by else "Group"
    note = f"{NOVELTY_NOTE} {GROUP_NOTE}" if by == NOVELTY else GROUP_NOTE
    table = _by_group(models, lambda result: result.groups, heading)
    return replace(table, name="groups", title=f"By {heading.lower()}", note=note)


def paradigms(models: Sequence[Model]) -> Table:
    """The median over each paradigm's models."""
    keys = _summary_keys(models)
    # Scores on different numbers of reports do not compare, so they get different rows.
    by_paradigm: dict[tuple[str, str], list[Model]] = {}
    for model in models:
        by_paradigm.setdefault((model.paradigm, model.first.scope.count), []).append(model)

    def median_of(members: Sequence[Model], key: str) -> Figure:
        known = [value for model in members if (value := model.over_seeds(key).value) is not None]
        return Figure(median(known) if known else None, key)

    rows: list[list[Cell]] = [
        [paradigm, reports, len(members), *(median_of(members, key) for key in keys)]
        for (paradigm, reports), members in by_paradigm.items()
    ]
    note = f"The median over a paradigm's models of each one's mean over seeds. {_ceilings_note(models)}"
    return Table(["Paradigm", "Reports", "Models", *map(_column, keys)], rows, "paradigms", "Paradigms", note)


def signal_columns(*, long_titles: bool = False) -> dict[str, Column]:
    """Returns the columns of figures of a table of signals, by their metrics' keys."""
    columns = {key: _column(key, METRICS[key].title if long_titles else "") for key in _OF_SIGNALS}
    return columns | {"auroc": Column("AUROC")}


def _with_mean_interval(seeds: Sequence[Scores], key: str) -> Figure:
    """The mean of the seeds' intervals is no narrower than the interval of their mean."""
    figure = _mean((scores.values.get(key) for scores in seeds), key)
    if not all(key in scores.intervals for scores in seeds):
        return figure
    lows, highs = zip(*(scores.intervals[key] for scores in seeds), strict=True)
    return replace(figure, interval=(fmean(lows), fmean(highs)))


def signals(models: Sequence[Model]) -> Table:
    """How well each signal ranks the reports."""
    columns = signal_columns()
    rows: list[list[Cell]] = []
    for model in models:
        of_seeds = [row for result in model.runs.values() for row in result.signal_rows]
        for name in dict.fromkeys(row.name for row in of_seeds):
            seeds = [row for row in of_seeds if row.name == name]
            chosen = f"{sum(row.is_used for row in seeds)} of {len(model.runs)}" if seeds[0].needs_model else "no model"
            figures = (_with_mean_interval([row.scores for row in seeds], key) for key in columns)
            rows.append([model.name, name, chosen, *figures])
    note = (
        "Chosen: the seeds whose run uses this signal. Two signals need no model: novelty is the distance to the "
        "nearest training text, and label_count the number of predicted labels."
    )
    if models[0].first.is_resampled:
        note += " In brackets: 95% intervals over the reports, averaged over seeds."
    header: list[str | Column] = ["Model", "Signal", "Chosen", *columns.values()]
    return Table(header, rows, "signals", "Uncertainty signals", note, n_names=2, spread="sd")


def runs(models: Sequence[Model]) -> Table:
    """Each run by itself, with its intervals."""
    keys = [key for key in _summary_keys(models) if key != _BEST_PRR]
    rows: list[list[Cell]] = [
        [name, result.scope.count, *(Figure(result.values.get(key), key, spread=result.margin(key)) for key in keys)]
        for model in models
        for name, result in model.runs.items()
    ]
    note = f"With 95% intervals over the reports, which do not cover the luck of training. {_ceilings_note(models)}"
    return Table(["Run", "Reports", *map(_column, keys)], rows, "runs", "Each run", note, spread="95% half-width")


def published(models: Sequence[Model]) -> Table:
    """Our scores beside the paper's, which is only right on the authors' own test set."""
    keys = list(PAPER_METRICS)
    keys.insert(keys.index("prr"), _BEST_PRR)
    rows: list[list[Cell]] = []
    for model in models:
        if row := published_row(model.paradigm, model.base_model):
            theirs = [row.values.get("prr" if key == _BEST_PRR else key) for key in keys]
            ours = list(map(model.over_seeds, keys))
            gaps = [
                Figure(None if given is None or own.value is None else own.value - given, is_signed=True)
                for given, own in zip(theirs, ours, strict=True)
            ]
            rows.append([model.name, "published", PAPER_REPORTS, *map(Figure, theirs)])
            rows.append([model.name, "ours", model.first.scope.count, *ours])
            rows.append([model.name, "difference", "", *gaps])
    columns = [_column(key, "PRR, chosen signal" if key == "prr" else "") for key in keys]
    note = f"The paper gives two decimals, and one PRR, which stands in both columns. {_BEST_PRR_NOTE}"
    return Table(["Model", "Source", "Reports", *columns], rows, "published", "Beside the paper", note, 2, "sd")


def all_tables(models: Sequence[Model], release: Release) -> list[Table]:
    """Returns the tables that have rows. Each note says which reports they are for."""
    scope = models[0].first.scope
    tables = [results(models), published(models if is_paper_test_set(release, scope) else [])]
    tables += [build(models) for build in (further, buckets, novelty, devices, groups, paradigms, signals, runs)]
    most = max(model.first.n_reports for model in models)
    partial = [model.name for model in models if model.first.scope.n_missing or model.first.n_reports < most]
    for table in tables:
        table.note = f"{scope.description}. {table.note}"
        if partial:
            table.note += f" Partial, and so not comparable with the others: {', '.join(partial)}."
        if release.synthetic:
            table.note += f" {SYNTHETIC}"
    return [table for table in tables if table.rows]
