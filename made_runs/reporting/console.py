"""Scores as plain text, which any console and any log can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from made_metric.accuracy import BUCKETS

HEADLINE = {
    "macro_f1": "Macro-F1",
    **{f"macro_f1_{name}": f"  {name.replace('_', ' ')}" for name in BUCKETS},
    "jaccard": "Jaccard",
    "prr": "PRR",
    "prr_stable": "PRR, stable",
    "spearman": "Spearman rho (lower is better)",
    "ece_plus": "ECE+ (lower is better)",
}
FURTHER = {
    **{f"ece_plus_{name}": f"  {name.replace('_', ' ')}" for name in BUCKETS},
    "brier": "Brier score (lower is better)",
    "ece": "ECE, all pairs (lower is better)",
    "aurc": "Risk-coverage area (lower is better)",
    "micro_f1": "Micro-F1",
    **{f"macro_f1_level_{level}": f"Macro-F1, level {level}" for level in (1, 2, 3)},
    **{f"macro_f1_annex_{annex.lower()}": f"Macro-F1, Annex {annex}" for annex in "AE"},
    "share_breaking_hierarchy": "Share that breaks the hierarchy",
    "share_outside_vocabulary": "Share outside the vocabulary",
    "share_not_a_code": "Share that is no code",
}
SYNTHETIC = "The data is synthetic: these scores say nothing about quality on real reports."


def text_table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first row is the header. The first `left` columns are aligned left, the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )


def flat(scores: Mapping[str, Any]) -> dict[str, Any]:
    """With the keys of the `evaluate` modules in place of the authors' nested `macro_f1`."""
    by_bucket = {f"macro_f1_{name}".removesuffix("_overall"): value for name, value in scores["macro_f1"].items()}
    return {**scores, **by_bucket}


def figure(value: float | None, metric: str = "", sign: str = "") -> str:
    """Means over all pairs of report and label are small, and get more digits."""
    return "-" if value is None else f"{value:{sign}.{5 if metric in ('brier', 'ece') else 3}f}"


def _span(interval: Sequence[float] | None, metric: str, sign: str = "") -> str:
    return f" [{', '.join(figure(end, metric, sign) for end in interval)}]" if interval else ""


def reports_scored(scores: Mapping[str, Any]) -> str:
    scored, total = scores["n_evaluated"], scores["n_test"]
    return f"{scored:,}" if scored == total else f"{scored:,} of {total:,}"


def signal_table(scores: Mapping[str, Any]) -> str:
    rows = [["Signal", "PRR", "PRR, stable", "Spearman rho", "Reports"]]
    for name, found in scores["signals"].items():
        figures = [figure(found[key]) for key in ("prr", "prr_stable", "spearman")]
        rows.append([name + " (used above)" * (name == scores["signal"]), *figures, f"{found['prr_n_samples']:,}"])
    return text_table(rows)


def period_table(periods: Mapping[str, Mapping[str, Any]]) -> str:
    metrics = ("macro_f1", "micro_f1", "jaccard", "prr_stable")
    rows = [["Period", "Reports", *((HEADLINE | FURTHER)[metric] for metric in metrics)]]
    rows += [
        [name, f"{own['n_evaluated']:,}", *(figure(flat(own)[m]) for m in metrics)] for name, own in periods.items()
    ]
    return text_table(rows) + "\nMacro-F1 depends on the number of reports: read drift from micro-F1 and Jaccard."


def score_table(results: Mapping[str, Mapping[str, Any]], *, every_metric: bool = False) -> str:
    """A column for each named result of `score`."""
    columns = [flat(scores) for scores in results.values()]
    rows = [[f"Release {columns[0]['release']}" if columns[0]["release"] else "", *results]]
    rows.append(["Test reports", *map(reports_scored, columns)])
    for key, name in (HEADLINE | (FURTHER if every_metric else {})).items():
        if key in HEADLINE or any(own[key] is not None for own in columns):
            rows.append(
                [name, *(figure(own[key], key) + _span(own.get("intervals", {}).get(key), key) for own in columns)]
            )
    tables = [signal_table(own) for own in columns if own["signals"]]
    tables += [period_table(own["periods"]) for own in columns if "periods" in own]
    notes = ["A dash is undefined." + " In brackets: 95% intervals." * any("intervals" in own for own in columns)]
    notes += [f"Warning, {name}: {text}" for name, own in results.items() for text in own["warnings"]]
    notes += [SYNTHETIC] * any(own["synthetic"] for own in columns)
    return "\n\n".join([text_table(rows), *tables, "\n".join(notes)])


def comparison_table(comparison: Mapping[str, Any]) -> str:
    names = comparison["names"]
    rows = [[f"{reports_scored(comparison)} reports", *names, "Difference [95% interval]", ""]]
    for key, name in (HEADLINE | FURTHER).items():
        if found := comparison["differences"].get(key):
            difference = figure(found["difference"], key, "+") + _span(found["interval"], key, "+")
            is_clear = found["interval"][0] > 0 or found["interval"][1] < 0
            rows.append([name, figure(found["first"], key), figure(found["second"], key), difference, "*" * is_clear])
    labels = [["Label", "Term", "Reports", *(f"F1, {name}" for name in names)]]
    for row in comparison["labels"]:
        labels.append(
            [row["label"], (row["term"] or "")[:45], row["test_reports"], figure(row["first"]), figure(row["second"])]
        )
    notes = [
        f"Differences are {names[1]} minus {names[0]}. A star marks an interval without 0; one in 20 has it by chance."
    ]
    notes += [f"Warning, {text}" for text in comparison["warnings"]] + [SYNTHETIC] * comparison["synthetic"]
    moved = text_table(labels, left=2) if comparison["labels"] else "No label's F1 differs."
    return "\n\n".join([text_table(rows), moved, "\n".join(notes)])
