"""The tables of details that the report and the leaderboard share. They explain and do not rank, so none has marks."""

from collections.abc import Sequence
from dataclasses import replace

from made_runs.evaluation.groups import LIKENESS_GROUPS
from made_runs.evaluation.metrics import METRICS

from ..table import Cell, Column, Figure, Name, Table, arrow
from .standings import Contender, Standings

# What each metric that is shown by bucket means.
_BUCKET_NOTES = {
    "recall": "Recall is the share of a bucket's true labels that the model found.",
    "precision": "Precision is the share of its predicted labels that are true. Either can be bought with the other.",
    "relative_brier": "Relative Brier is the squared error of the confidence for each true label of a bucket: 0 is "
    "perfect, and a model that gives every label a confidence of 0 has 1.",
    "calibration_error": "Calibration error is how far the confidences are from the shares that turn out true, on the "
    "same scale.",
    "ece_plus": "ECE+ looks at true labels only, so inflated confidence flatters it.",
}


def _name(contender: Contender) -> Name:
    return Name(contender.name, "" if contender.is_ranked else "partial", contender.facts)


def _group(key: str) -> str:
    return f"{METRICS[key].title} {arrow(METRICS[key])}"


def _novelty(contenders: Sequence[Contender]) -> Table:
    # The first model's counts win.
    counts = {name: scores.n_reports for one in reversed(contenders) for name, scores in one.novelty.items()}
    places = [(key, name) for key in ("jaccard", "aurc") for name in LIKENESS_GROUPS if name in counts]
    columns = [
        Column(name, f"{counts[name]:,} reports", _group(key), lower_is_better=METRICS[key].lower_is_better)
        for key, name in places
    ]
    rows: list[list[Cell]] = [
        [_name(one), *(Figure.of(one.novelty.get(name), key) for key, name in places)] for one in contenders
    ]
    note = (
        "Reports are grouped by their likeness to the nearest training text, a cosine from 0 (no word in common) to 1 "
        "(a copy). The first groups show how a model does on what is new to it. Those of 0.8 or more are near-copies."
    )
    return Table(["Model", *columns], rows, "novelty", "New and familiar reports", note)


def _by_bucket(contenders: Sequence[Contender], wholes: Sequence[str], name: str, title: str) -> Table:
    """Returns the parts by bucket of some metrics, as far as some model has them."""
    scored = {key for one in contenders for key in one.scores.values}
    parts = [
        (whole, part) for whole in wholes for part in METRICS.values() if part.parent == whole and part.key in scored
    ]
    columns = [
        Column(part.heading, group=_group(whole), meaning=part.title, lower_is_better=part.lower_is_better)
        for whole, part in parts
    ]
    rows: list[list[Cell]] = [
        [_name(one), *(Figure.of(one.scores, part.key) for _, part in parts)] for one in contenders
    ]
    note = " ".join(_BUCKET_NOTES[whole] for whole in dict(parts))
    return Table(["Model", *columns], rows, name, title, note)


def _signals(contenders: Sequence[Contender]) -> Table:
    columns = {key: Column.of(METRICS[key]) for key in ("aurc", "prr", "prr_stable", "spearman", "augrc", "auroc")}
    columns["auroc"] = replace(columns["auroc"], heading="AUROC")
    rows: list[list[Cell]] = []
    for one in contenders:
        for row in one.signals:
            role = "in the standings" if row.is_used else "" if row.needs_model else "needs no model"
            figures = [Figure.of(row.scores, key) for key in columns]
            rows.append([_name(one), Name(row.name, role), *figures, row.scores.n_reports])
    note = (
        "A signal is one way to order a model's answers by doubt. The standings use one for each model, which should "
        "beat the two that need no model. AUROC is the chance that a mostly wrong report is doubted more than a mostly "
        "right one, and AUGRC is an AURC in which the few surest reports weigh less."
    )
    header: list[str | Column] = ["Model", "Signal", *columns.values(), Column("Reports", "that have it")]
    return Table(header, rows, "signals", "Uncertainty signals", note, n_names=2)


def detail_tables(standings: Standings) -> list[Table]:
    """Returns the tables that have figures."""
    contenders = standings.ranked + standings.unranked
    calibration = ("relative_brier", "calibration_error", "ece_plus")
    tables = [
        _novelty(contenders),
        _by_bucket(contenders, ("recall", "precision"), "recall", "Recall by bucket"),
        _by_bucket(contenders, calibration, "calibration", "Calibration by bucket"),
        _signals(contenders),
    ]
    return [table for table in tables if table.rows and len(table.header) > 1]


def signal_meanings(standings: Standings) -> dict[str, str]:
    """Returns a sentence for each signal in the table of signals."""
    return {row.name: row.meaning for one in standings.ranked + standings.unranked for row in one.signals}
