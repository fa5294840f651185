"""Scores the runs, and writes each table in each format."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from made_dataset.files import StrPath, write_text
from made_dataset.progress import progress
from made_dataset.release import Release

from ..gold import Gold
from ..run import Run
from ..scoring import score
from ..tables import SYNTHETIC, figure, flat
from . import tables
from .tables import Figure, Model, Table

_RHO, _PLUS_MINUS = "\N{GREEK SMALL LETTER RHO}", "\N{PLUS-MINUS SIGN}"
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    _RHO: r"$\rho$",
    _PLUS_MINUS: r"$\pm$",
}


def _shown(cell: str | Figure) -> str:
    if isinstance(cell, str):
        return cell
    return figure(cell.value, sign="+" * cell.signed) + (
        "" if cell.spread is None else f" {_PLUS_MINUS} {cell.spread:.3f}"
    )


def _is_figure(table: Table) -> list[bool]:
    return [isinstance(cell, Figure) for cell in table.rows[0]]


def markdown(table: Table) -> str:
    rows = [
        table.header,
        ["--:" if own else "---" for own in _is_figure(table)],
        *(map(_shown, row) for row in table.rows),
    ]
    return "\n".join([f"## {table.title}", "", *(f"| {' | '.join(row)} |" for row in rows), "", table.note, ""])


def _escaped(text: str) -> str:
    text = re.sub(
        r"[^\w\s]|[_\N{GREEK SMALL LETTER RHO}]",
        lambda own: _LATEX.get(own[0], "\\" * (own[0] in "&%$#_{}") + own[0]),
        text,
    )
    return re.sub(r"^-(?=\d)", "$-$", text)


def latex(table: Table) -> str:
    def line(cells: Sequence[str | Figure]) -> str:
        return " & ".join(_escaped(_shown(cell)) for cell in cells) + r" \\"

    head = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table*}", r"\centering", r"\resizebox{\linewidth}{!}{"]
    head += [rf"\begin{{tabular}}{{{''.join('r' if own else 'l' for own in _is_figure(table))}}}", r"\toprule"]
    foot = [
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{_escaped(f'{table.title}. {table.note}')}}}",
        r"\end{table*}",
    ]
    return "\n".join([*head, line(table.header), r"\midrule", *map(line, table.rows), *foot, ""])


def as_csv(table: Table) -> str:
    """With all digits, and each spread in a column of its own."""
    text, titles = io.StringIO(), [name.replace(_RHO, "Spearman rho") for name in table.header]
    has_spread = [own and bool(table.spread) for own in _is_figure(table)]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        own
        for name, both in zip(titles, has_spread, strict=True)
        for own in [name, f"{name} {table.spread}"][: 1 + both]
    )
    for row in table.rows:
        cells = ([cell] if isinstance(cell, str) else [cell.value, cell.spread] for cell in row)
        writer.writerow(own for parts, both in zip(cells, has_spread, strict=True) for own in parts[: 1 + both])
    return text.getvalue()


FORMATS = {".md": markdown, ".csv": as_csv, ".tex": latex}


def write_summary(
    runs: Mapping[str, Sequence[StrPath]],
    release: Release,
    out: StrPath,
    *,
    bootstrap: int = 1000,
    missing: Sequence[str] = (),
) -> tuple[str, list[Path]]:
    """`runs` has each model's runs, one a seed. Returns all tables as Markdown, and where they were written."""
    gold, folder, models = Gold.of_release(release), Path(out) / "tables", []
    for name, folders in progress(runs.items(), "Scoring", unit="model"):
        scored = {Path(own).name: flat(score(own, gold=gold, bootstrap=bootstrap)) for own in folders}
        models.append(
            Model(name, Run(folders[0]).info, {run: tables.with_best_prr(own) for run, own in scored.items()})
        )
    comparable = models if release.manifest.get("is_paper_test_set") else []
    made = [
        tables.results(models),
        tables.published(comparable),
        tables.medians(models),
        tables.signals(models),
        tables.runs(models),
    ]
    for table in made:
        table.note += f" {SYNTHETIC}" * release.synthetic
        for suffix, render in FORMATS.items():
            path = folder / f"{table.name}{suffix}"
            write_text(path, render(table)) if table.rows else path.unlink(missing_ok=True)
    notes = [f"Left out, as they failed: {', '.join(missing)}.\n"] * bool(missing)
    notes += [
        f"Warning, {run}: {text}\n" for model in models for run, own in model.runs.items() for text in own["warnings"]
    ]
    whole = "\n".join([f"# Release {release.name}\n", *(markdown(table) for table in made if table.rows), *notes])
    write_text(Path(out) / "results.md", whole)
    return whole, [Path(out) / "results.md", folder]
