"""Scores as plain text, which any console and any log can hold."""

from collections.abc import Mapping, Sequence
from typing import Any

_METRICS = {
    "jaccard": "Jaccard",
    "prr": "PRR",
    "prr_stable": "PRR, stable",
    "spearman": "Spearman rho",
    "ece_plus": "ECE+",
}


def text_table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first row is the header. The first `left` columns are aligned left, the others right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def reports_scored(scores: Mapping[str, Any]) -> str:
    scored, total = scores["n_evaluated"], scores.get("n_test", scores["n_evaluated"])
    return f"{scored:,}" if scored == total else f"{scored:,} of {total:,}"


def signal_table(scores: Mapping[str, Any]) -> str:
    rows = [["Signal", "PRR", "PRR, stable", "Spearman rho", "Reports"]]
    for name, found in scores["signals"].items():
        figures = [figure(found[key]) for key in ("prr", "prr_stable", "spearman")]
        rows.append([name + " (used above)" * (name == scores["signal"]), *figures, f"{found['prr_n_samples']:,}"])
    return text_table(rows)


def score_table(results: Mapping[str, Mapping[str, Any]]) -> str:
    """A column for each named result of `score`."""
    columns = list(results.values())
    rows = [[f"Release {columns[0]['release']}" if columns[0].get("release") else "", *results]]
    rows.append(["Test reports", *map(reports_scored, columns)])
    for bucket in columns[0]["macro_f1"]:
        name = "Macro-F1" if bucket == "overall" else f"  {bucket.replace('_', ' ')}"
        rows.append([name, *(figure(scores["macro_f1"].get(bucket)) for scores in columns)])
    rows += [[name, *(figure(scores[key]) for scores in columns)] for key, name in _METRICS.items()]
    notes = ["Higher is better, but for rho and ECE+. A dash is undefined."]
    for name, scores in results.items():
        if 0 < scores["prr_n_samples"] < scores["n_evaluated"]:
            notes.append(f"{name}: PRR covers only the {scores['prr_n_samples']:,} reports that have an uncertainty.")
    if any(scores.get("synthetic") for scores in columns):
        notes.append("The data is synthetic: these scores say nothing about quality on real reports.")
    signals = [signal_table(scores) for scores in columns if scores.get("signals")]
    return "\n\n".join([text_table(rows), *signals, "\n".join(notes)])
