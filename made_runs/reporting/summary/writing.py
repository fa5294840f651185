"""Scores the runs, and writes each table in each format."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from made_dataset.files import StrPath, write_text
from made_dataset.inventory import Inventory, Layout
from made_dataset.progress import progress
from made_dataset.release import Release

from ...evaluation.gold import Gold
from ...evaluation.scoring import score
from ...run import Run
from ..console import SYNTHETIC, figure, flat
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
SUMMARY = Layout("summary", [r"results\.md", r"tables/(results|published|paradigms|signals|runs)\.(md|csv|tex)"])


def writable_summary(out: Path) -> Inventory:
    """Returns which tables in `out` are MADE's. Refuses where writing them would cost someone's file or edits."""
    inventory = Inventory.empty(out, SUMMARY)
    if not inventory.is_stored:
        # Without an inventory, a table is MADE's if results.md has it word for word.
        pages = {path: path.read_text("utf-8", errors="replace") for path in out.glob("tables/*.md") if path.is_file()}
        whole = (out / "results.md").read_text("utf-8", errors="replace") if (out / "results.md").is_file() else ""
        quoted = [path.stem for path, text in pages.items() if text and text in whole]
        if whole.startswith("# Release ") and "results" in quoted:
            names = ["results.md", *(f"tables/{name}{suffix}" for name in quoted for suffix in FORMATS)]
            inventory.files = dict.fromkeys(filter(SUMMARY.matches, names))
    inventory.require_writable(SUMMARY)
    return inventory


def write_summary(
    runs: Mapping[str, Sequence[StrPath]],
    release: Release,
    out: StrPath,
    *,
    bootstrap: int = 1000,
    missing: Sequence[str] = (),
) -> tuple[str, list[Path]]:
    """`runs` has each model's runs, one a seed. Returns all tables as Markdown, and where they were written."""
    writable_summary(Path(out))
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
    files = {}
    for table in (table for table in made if table.rows):
        table.note += f" {SYNTHETIC}" * release.synthetic
        files |= {f"tables/{table.name}{suffix}": render(table) for suffix, render in FORMATS.items()}
    notes = [f"Left out, as they failed: {', '.join(missing)}.\n"] * bool(missing)
    notes += [
        f"Warning, {run}: {text}\n" for model in models for run, own in model.runs.items() for text in own["warnings"]
    ]
    whole = "\n".join([f"# Release {release.name}\n", *(markdown(table) for table in made if table.rows), *notes])
    files["results.md"] = whole
    inventory = writable_summary(Path(out))
    inventory.remove_leftovers()
    inventory.open()
    inventory.remove(name for name in inventory.names() if name not in files)
    for name, text in files.items():
        write_text(Path(out) / name, text)
    inventory.close()
    return whole, [Path(out) / "results.md", folder]
