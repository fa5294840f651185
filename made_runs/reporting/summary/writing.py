"""Scores the runs, and writes each table in each format."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from made_core.files import StrPath
from made_core.inventory import Inventory, Layout
from made_core.progress import progress
from made_dataset.storage.release import Release
from made_runs.evaluation.csv_files import csv_text
from made_runs.evaluation.gold import Gold
from made_runs.evaluation.scoring import flat, score
from made_runs.run import Run

from ..console import figure
from ..folders import replace_files
from . import tables
from .tables import Figure, Model, Table

_RHO = "\N{GREEK SMALL LETTER RHO}"
_PLUS_MINUS = "\N{PLUS-MINUS SIGN}"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would be an option of the line break before it
    "*": "{*}",
    _RHO: r"$\rho$",
    _PLUS_MINUS: r"$\pm$",
}


def _shown(cell: str | Figure) -> str:
    """Returns a cell as text, as "0.512 ± 0.004"."""
    if isinstance(cell, str):
        return cell
    text = figure(cell.value, cell.metric, sign="+" if cell.signed else "")
    return text if cell.spread is None else f"{text} {_PLUS_MINUS} {figure(cell.spread, cell.metric)}"


def _figure_columns(table: Table) -> list[bool]:
    return [isinstance(cell, Figure) for cell in table.rows[0]]


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\|<\[`*]", r"\\\g<0>", " ".join(text.split()))


def markdown(table: Table) -> str:
    """Returns the table under a heading, with its note."""
    alignments = ["--:" if is_figure else "---" for is_figure in _figure_columns(table)]
    rows = [table.header, alignments, *(map(_shown, row) for row in table.rows)]
    lines = [f"| {' | '.join(map(_in_markdown, row))} |" for row in rows]
    return "\n".join([f"## {table.title}", "", *lines, "", table.note, ""])


def _escaped(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", text.translate(str.maketrans(_LATEX)))


def latex(table: Table) -> str:
    """Returns the table as a float, with its note as the caption."""

    def line(cells: Sequence[str | Figure]) -> str:
        return " & ".join(_escaped(_shown(cell)) for cell in cells) + r" \\"

    alignments = "".join("r" if is_figure else "l" for is_figure in _figure_columns(table))
    caption = _escaped(f"{table.title}. {table.note}")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # shrinks, and never enlarges
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *map(line, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{table.name}}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    """Returns the table with all digits, and each spread in a column of its own."""
    header = []
    for name, is_figure in zip(table.header, _figure_columns(table), strict=True):
        title = name.replace(_RHO, "Spearman rho")
        header.append(title)
        if is_figure and table.spread:
            header.append(f"{title} {table.spread}")
    rows: list[Sequence[str | float | None]] = [header]
    for row in table.rows:
        cells: list[str | float | None] = []
        for cell in row:
            if isinstance(cell, str):
                cells.append(cell)
            else:
                cells += [cell.value, cell.spread] if table.spread else [cell.value]
        rows.append(cells)
    return csv_text(rows)


FORMATS = {".md": markdown, ".csv": as_csv, ".tex": latex}
TABLE_FILE = r"(results|published|further|buckets|novelty|devices|groups|paradigms|signals|runs|sweep)\.(md|csv|tex)"
SUMMARY = Layout("summary", [r"results\.md", f"tables/{TABLE_FILE}"])


def table_files(made: Sequence[Table]) -> dict[str, bytes]:
    """Returns each table in each format, by its file's name."""
    return {f"{table.name}{suffix}": render(table).encode() for table in made for suffix, render in FORMATS.items()}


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
    extra_tables: Sequence[Table] = (),
) -> tuple[str, list[Path]]:
    """Scores runs on test, and writes `results.md` and each table in `tables/`.

    Args:
        runs: Each model's runs, one for each seed, by its name.
        release: Has the gold labels.
        out: The folder to write into.
        bootstrap: Resamples for the intervals.
        missing: The names of runs that failed, for a note.
        extra_tables: To follow the others.

    Returns:
        All tables as Markdown, and where they were written.

    Examples:
        >>> write_summary({"mine": ["runs/mine-seed0", "runs/mine-seed1"]}, made_dataset.load(), "summary")
    """
    writable_summary(Path(out))
    gold = Gold.of_release(release)
    models = []
    for name, folders in progress(runs.items(), "Scoring", unit="model"):
        seeds = {}
        for folder in folders:
            seeds[Path(folder).name] = tables.with_best_prr(flat(score(folder, gold=gold, bootstrap=bootstrap)))
        models.append(Model(name, Run(folders[0]).info, seeds))
    made = [*tables.all_tables(models, release), *extra_tables]
    notes = [f"Left out, as they failed: {', '.join(missing)}.\n"] if missing else []
    for run, scores in (named for model in models for named in model.runs.items()):
        notes += [f"{run}: {text}\n" for text in scores["notes"]]
        notes += [f"Warning, {run}: {text}\n" for text in scores["warnings"]]
    whole = "\n".join([f"# Release {release.name}\n", *map(markdown, made), *notes])
    files = {f"tables/{name}": content for name, content in table_files(made).items()}
    replace_files(writable_summary(Path(out)), files | {"results.md": whole.encode()})
    return whole, [Path(out) / "results.md", Path(out) / "tables"]
