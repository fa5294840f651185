"""Scores and comparisons as plain text, which any console and any log can hold."""

from collections.abc import Mapping, Sequence

from ..evaluation.metrics import METRICS, Metric, Shown
from ..evaluation.pairing import NOVELTY
from ..evaluation.results import Comparison, Difference, GroupScores, Result
from .result_tables import (
    CEILING,
    CEILING_NOTE,
    GROUP_NOTE,
    GROUP_TITLES,
    IN_TRAINING,
    NO_VERDICT_NOTE,
    NOVELTY_NOTE,
    SYNTHETIC,
    group_cells,
    group_columns,
    signal_columns,
)
from .table import Cell, Figure, Table

MAX_GROUPS = 40  # of product codes, of which there are thousands
_DIFFERENCE = ("Difference [95% interval]", "Verdict")
_SIGNAL_NOTE = (
    "Both signals order the same answers. PRR and rho get no verdict, since a signal can gain in them by leaving out "
    "or rounding values."
)


def _row_title(metric: Metric) -> str:
    """A bucket stands indented under its metric."""
    if metric.parent:
        return f"  {metric.heading.lower()}"
    return f"{metric.title} (lower is better)" if metric.lower_is_better else metric.title


def ceiling_of(results: Sequence[Result | Comparison], key: str) -> str:
    """Returns a macro-F1's ceiling: one for each result if they differ, as they do on different reports."""
    ceilings = [str(Figure(result.ceilings[key])) for result in results if key in result.ceilings]
    return " / ".join(ceilings if len(set(ceilings)) > 1 else ceilings[:1])


def _signal_table(result: Result, title: str) -> Table:
    columns = signal_columns(long_titles=True)
    rows: list[list[Cell]] = []
    for row in result.signal_rows:
        remark = " (used above)" if row.is_used else "" if row.needs_model else " (no model)"
        # With both ends of each interval, the table would be wider than a terminal.
        figures = [Figure(row.scores.values.get(key), key, spread=row.scores.margin(key)) for key in columns]
        rows.append([row.name + remark, *figures, row.scores.n_reports])
    return Table([title, *columns.values(), "Reports"], rows)


def _groups_text(table: Table, by: str | None) -> str:
    """Returns a table of groups, which for product codes ends after the largest."""
    left_out = len(table.rows) - MAX_GROUPS
    if by != "product_code" or left_out <= 0:
        return table.text()
    largest = Table(table.header, table.rows[:MAX_GROUPS])
    return f"{largest.text()}\nAnd {left_out:,} smaller group(s), which --output lists."


def _group_table(title: str, groups: Mapping[str, GroupScores]) -> Table:
    return Table([title, *group_columns()], [[name, *group_cells(group)] for name, group in groups.items()])


def _group_texts(result: Result, with_product_codes: bool) -> list[str]:
    texts = []
    if with_product_codes and result.product_codes:
        texts.append(_group_table(IN_TRAINING, result.product_codes).text())
    if result.groups:
        texts.append(_groups_text(_group_table(GROUP_TITLES[result.by or "quarter"], result.groups), result.by))
    if texts:
        texts[-1] += f"\n{GROUP_NOTE}"
    if result.by == NOVELTY:
        texts[-1] += f"\n{NOVELTY_NOTE}"
    return texts


def _metric_table(results: Mapping[str, Result], every_metric: bool) -> Table:
    columns = list(results.values())
    scope = columns[0].scope
    rows: list[list[Cell]] = [[f"{scope.split.capitalize()} reports", *(result.scope.count for result in columns), ""]]
    for key, metric in METRICS.items():
        if Shown.IN_SUMMARIES in metric.shown or (every_metric and any(key in result.values for result in columns)):
            rows.append([_row_title(metric), *(Figure.of(result, key) for result in columns), ceiling_of(columns, key)])
    return Table([f"Release {scope.release}" if scope.release else "", *results, CEILING], rows)


def score_table(results: Mapping[str, Mapping[str, object] | Result], *, every_metric: bool = False) -> str:
    """Formats scores as plain text.

    Args:
        results: Results of `score`, by the names that head their columns.
        every_metric: Also show the metrics beside the paper's, and seen and unseen product codes.

    Examples:
        >>> print(score_table({"mine": score("runs/mine"), "baseline": score("runs/baseline")}))
    """
    named = {name: one if isinstance(one, Result) else Result.from_dict(one) for name, one in results.items()}
    texts = [_metric_table(named, every_metric).text()]
    with_signals = {name: result for name, result in named.items() if result.signal_rows}
    for name, result in with_signals.items():
        texts.append(_signal_table(result, f"Signal, {name}" if len(with_signals) > 1 else "Signal").text())
    group_texts = [text for result in named.values() for text in _group_texts(result, every_metric)]

    notes = ["A dash is undefined.", CEILING_NOTE]
    if group_texts or any(result.is_resampled for result in named.values()):
        notes[0] += " In brackets: 95% intervals."
    if any(result.is_resampled for result in with_signals.values()):
        notes[0] += " A signal has its interval after \N{PLUS-MINUS SIGN}."
    if (scope := next(iter(named.values())).scope).selection:
        notes.append(f"{scope.description}.")
    notes += [f"{name}: {text}" for name, result in named.items() for text in result.notes]
    notes += [f"Warning, {name}: {text}" for name, result in named.items() for text in result.warnings]
    if any(result.scope.synthetic for result in named.values()):
        notes.append(SYNTHETIC)
    return "\n\n".join([*texts, *group_texts, "\n".join(notes)])


def _difference_cells(found: Difference, key: str) -> list[Cell]:
    """Returns both scores, their difference, and the verdict."""
    difference = Figure(found.difference, key, found.interval, is_signed=True)
    return [Figure(found.first, key), Figure(found.second, key), difference, found.verdict or ""]


def _difference_table(comparison: Comparison) -> Table:
    header = [f"{comparison.scope.count} {comparison.scope.split} reports", *comparison.names, *_DIFFERENCE]
    rows: list[list[Cell]] = []
    for key, metric in METRICS.items():
        if key in comparison.differences:
            rows.append([_row_title(metric), *_difference_cells(comparison.differences[key], key)])
            if comparison.ceilings:
                rows[-1].append(ceiling_of([comparison], key))
    return Table([*header, CEILING] if comparison.ceilings else header, rows)


def _group_differences_text(comparison: Comparison, by: str) -> str:
    metric = METRICS[comparison.group_metric]
    header = [GROUP_TITLES[by], "Reports", *(f"{metric.title}, {name}" for name in comparison.names), *_DIFFERENCE]
    rows: list[list[Cell]] = [
        [name, found.n_reports or 0, *_difference_cells(found, metric.key)] for name, found in comparison.groups.items()
    ]
    return _groups_text(Table(header, rows), by) + (f"\n{NOVELTY_NOTE}" if by == NOVELTY else "")


def _moved_labels_text(comparison: Comparison) -> str:
    header = ["Label", "Term", "Reports", *(f"F1, {name}" for name in comparison.names)]
    rows: list[list[Cell]] = [
        [label.label, (label.term or "")[:45], label.test_reports, Figure(label.first), Figure(label.second)]
        for label in comparison.labels
    ]
    return Table(header, rows, n_names=2).text() if rows else "No label's F1 differs."


def comparison_table(comparison: Comparison) -> str:
    """Formats a comparison of two models, or of two signals, as plain text."""
    texts = [_difference_table(comparison).text()]
    if comparison.by:
        texts.append(_group_differences_text(comparison, comparison.by))
    first, second = comparison.names
    rule = (
        f"Differences are {second} minus {first}. A verdict needs an interval without 0, which one in 20 has by chance."
    )
    if comparison.run:
        notes = [rule, _SIGNAL_NOTE]
    else:
        texts.append(_moved_labels_text(comparison))
        notes = [f"{rule} In a trade-off, Jaccard clearly goes the other way.", NO_VERDICT_NOTE, CEILING_NOTE]
    if comparison.scope.selection:
        notes.append(f"{comparison.scope.description}.")
    notes += comparison.notes
    notes += [f"Warning, {text}" for text in comparison.warnings]
    if comparison.scope.synthetic:
        notes.append(SYNTHETIC)
    return "\n\n".join([*texts, "\n".join(notes)])
