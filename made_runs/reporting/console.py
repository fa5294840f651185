"""Scores as plain text, which any console and any log can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from made_core.text_tables import text_table

from ..evaluation.metrics import METRICS, Metric, metric_of
from ..evaluation.scoring import flat
from ..evaluation.signal_table import SIGNAL_METRICS, signal_rows

HEADLINE = [key for key, metric in METRICS.items() if metric.is_headline]
GROUP_METRICS = ("macro_f1", "micro_f1", "jaccard", "prr_stable", "aurc")
GROUP_TITLES = {
    "quarter": "Period",
    "month": "Period",
    "product_code": "Product code",
    "event_type": "Event type",
    "novelty": "Likeness to training",
}
CEILING = "Ceiling"
GROUP_CEILING = "Macro-F1's ceiling"
CEILING_NOTE = "A ceiling is the most that a macro-F1 can be here, since a label that no report has scores 0."
NO_VERDICT_NOTE = (
    "A worse model can lead on PRR, rho, ECE+, AUROC, calibration error, recall or precision, so they decide nothing. "
    "Judge uncertainty by AURC and AUGRC, and scores by Brier."
)
NOVELTY_NOTE = "Likeness is the cosine of a report's text with the nearest training text."
GROUP_NOTE = "Macro-F1 depends on the number of reports: compare groups by micro-F1 and Jaccard."
IN_TRAINING = "Product code in training"
MAX_GROUPS = 40  # of product codes, of which there are thousands
SYNTHETIC = "The data is synthetic: these scores say nothing about quality on real reports."


def figure(value: float | None, metric: str = "", sign: str = "") -> str:
    """Formats a score with its metric's digits, and any other number with three."""
    return metric_of(metric).format(value, sign)


def _row_title(metric: Metric) -> str:
    """A bucket stands indented under its metric."""
    if metric.parent:
        return f"  {metric.heading.lower()}"
    return f"{metric.title} (lower is better)" if metric.lower_is_better else metric.title


def ceiling_of(results: Sequence[Mapping[str, Any]], metric: str) -> str:
    """Returns a macro-F1's ceiling: one for each result if they differ, as they do on different reports."""
    ceilings = [figure(scores["ceilings"][metric]) for scores in results if metric in scores.get("ceilings", ())]
    return " / ".join(ceilings if len(set(ceilings)) > 1 else ceilings[:1])


def _span(interval: Sequence[float] | None, metric: str, sign: str = "") -> str:
    return f" [{', '.join(figure(end, metric, sign) for end in interval)}]" if interval else ""


def reports_scored(scores: Mapping[str, Any]) -> str:
    """Returns the number of reports, as "500 of 10,288" where it is not the whole split, and how many have no row."""
    scored = scores["n_evaluated"]
    total = scores["n_test"]
    text = f"{scored:,}" if scored == total else f"{scored:,} of {total:,}"
    return f"{text} ({scores['n_missing']:,} missing)" if scores.get("n_missing") else text


def reports_described(scores: Mapping[str, Any]) -> str:
    """Returns which reports a result is for, as "Validation reports, received after 2024-01-31"."""
    return ", ".join([f"{scores.get('split', 'test').capitalize()} reports", *scores.get("selection", ())])


def signal_table(scores: Mapping[str, Any], title: str = "Signal") -> str:
    """Returns a row for each signal of one result."""
    rows = [[title, *(METRICS[key].title for key in SIGNAL_METRICS[:-1]), "AUROC", "Reports"]]
    for row in signal_rows(scores):
        remark = " (used above)" if row.is_used else "" if row.needs_model else " (no model)"
        figures = [figure(row.scores.get(key), key) for key in SIGNAL_METRICS]
        rows.append([row.name + remark, *figures, f"{row.scores['prr_n_samples']:,}"])
    return text_table(rows)


def _with_interval(scores: Mapping[str, Any], metric: str) -> str:
    return figure(scores.get(metric), metric) + _span(scores.get("intervals", {}).get(metric), metric)


def _largest_groups(rows: list[list[str]], by: str | None) -> str:
    """Returns a table of groups, which for product codes ends after the largest."""
    left_out = len(rows) - 1 - MAX_GROUPS
    if by != "product_code" or left_out <= 0:
        return text_table(rows)
    return f"{text_table(rows[: MAX_GROUPS + 1])}\nAnd {left_out:,} smaller group(s), which --output lists."


def _group_rows(title: str, groups: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    rows = [[title, "Reports", *(METRICS[metric].title for metric in GROUP_METRICS), GROUP_CEILING]]
    for name, scores in groups.items():
        figures = [_with_interval(flat(scores), metric) for metric in GROUP_METRICS]
        rows.append([name, f"{scores['n_evaluated']:,}", *figures, ceiling_of([scores], "macro_f1")])
    return rows


def _group_tables(scores: Mapping[str, Any], with_product_codes: bool) -> list[str]:
    tables = []
    if with_product_codes and scores.get("product_codes"):
        tables.append(text_table(_group_rows(IN_TRAINING, scores["product_codes"])))
    if groups := scores.get("groups") or scores.get("periods"):
        by = scores.get("by")
        tables.append(_largest_groups(_group_rows(GROUP_TITLES.get(by or "", "Period"), groups), by))
    if tables:
        tables[-1] += f"\n{GROUP_NOTE}"
    if scores.get("by") == "novelty":
        tables[-1] += f"\n{NOVELTY_NOTE}"
    return tables


def score_table(results: Mapping[str, Mapping[str, Any]], *, every_metric: bool = False) -> str:
    """Formats scores as plain text.

    Args:
        results: Results of `score`, by the names that head their columns.
        every_metric: Also show the metrics beside the paper's, and seen and unseen product codes.

    Examples:
        >>> print(score_table({"mine": score("runs/mine"), "baseline": score("runs/baseline")}))
    """
    columns = [flat(scores) for scores in results.values()]
    rows = [[f"Release {columns[0]['release']}" if columns[0]["release"] else "", *results, CEILING]]
    rows.append([f"{columns[0].get('split', 'test').capitalize()} reports", *map(reports_scored, columns), ""])
    for key, metric in METRICS.items():
        if metric.is_headline or (every_metric and any(scores.get(key) is not None for scores in columns)):
            figures = [_with_interval(scores, key) for scores in columns]
            rows.append([_row_title(metric), *figures, ceiling_of(columns, key)])

    tables = [text_table(rows)]
    with_signals = {name: scores for name, scores in results.items() if signal_rows(scores)}
    for name, scores in with_signals.items():
        tables.append(signal_table(scores, f"Signal, {name}" if len(with_signals) > 1 else "Signal"))
    tables += [table for scores in columns for table in _group_tables(scores, every_metric)]

    notes = ["A dash is undefined."]
    if any("intervals" in scores or "groups" in scores for scores in columns) or (
        every_metric and columns[0].get("product_codes")
    ):
        notes[0] += " In brackets: 95% intervals."
    notes.append(CEILING_NOTE)
    if columns[0].get("selection"):
        notes.append(f"{reports_described(columns[0])}.")
    notes += [f"{name}: {text}" for name, scores in results.items() for text in scores.get("notes", ())]
    notes += [f"Warning, {name}: {text}" for name, scores in results.items() for text in scores["warnings"]]
    if any(scores["synthetic"] for scores in columns):
        notes.append(SYNTHETIC)
    return "\n\n".join([*tables, "\n".join(notes)])


def _difference_cells(found: Mapping[str, Any], metric: str) -> list[str]:
    """Returns both scores, their difference, and the verdict."""
    interval = found["interval"]
    difference = figure(found["difference"], metric, "+") + _span(interval, metric, "+")
    verdict = found.get("verdict") or ""
    return [figure(found["first"], metric), figure(found["second"], metric), difference, verdict]


def comparison_table(comparison: Mapping[str, Any]) -> str:
    """Formats a result of `compare` as plain text."""
    names = comparison["names"]
    reports = f"{reports_scored(comparison)} {comparison.get('split', 'test')} reports"
    difference = ["Difference [95% interval]", "Verdict"]
    rows = [[reports, *names, *difference, CEILING]]
    for key, metric in METRICS.items():
        if key in comparison["differences"]:
            cells = _difference_cells(comparison["differences"][key], key)
            rows.append([_row_title(metric), *cells, ceiling_of([comparison], key)])
    tables = [text_table(rows)]

    if "groups" in comparison:
        by = comparison["by"]
        groups = [[GROUP_TITLES[by], "Reports", *(f"Jaccard, {name}" for name in names), *difference]]
        for name, found in comparison["groups"].items():
            groups.append([name, f"{found['n_evaluated']:,}", *_difference_cells(found, "jaccard")])
        tables.append(_largest_groups(groups, by) + (f"\n{NOVELTY_NOTE}" if by == "novelty" else ""))

    labels = [["Label", "Term", "Reports", *(f"F1, {name}" for name in names)]]
    for row in comparison["labels"]:
        term = (row["term"] or "")[:45]
        labels.append([row["label"], term, row["test_reports"], figure(row["first"]), figure(row["second"])])
    tables.append(text_table(labels, left=2) if comparison["labels"] else "No label's F1 differs.")

    notes = [
        f"Differences are {names[1]} minus {names[0]}. A verdict needs an interval without 0, which one in 20 has by "
        "chance. In a trade-off, Jaccard clearly goes the other way.",
        NO_VERDICT_NOTE,
        CEILING_NOTE,
    ]
    if comparison.get("selection"):
        notes.append(f"{reports_described(comparison)}.")
    notes += comparison.get("notes", ())
    notes += [f"Warning, {text}" for text in comparison["warnings"]]
    if comparison["synthetic"]:
        notes.append(SYNTHETIC)
    return "\n\n".join([*tables, "\n".join(notes)])
