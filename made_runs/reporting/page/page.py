"""Writes a report: the page and, if asked, its tables and figures as files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.files import StrPath, require_not_input
from made_runs.evaluation.comparing import load_together
from made_runs.evaluation.groups import require_grouping
from made_runs.evaluation.intervals import ResampledRun
from made_runs.evaluation.report_table import require_report_table, write_report_table
from made_runs.evaluation.scoring import flat, score_paired
from made_runs.outputs import PAGE

from ..folders import writable_folder, write_folder
from ..summary.tables import Model, all_tables, devices, further, groups, with_best_prr
from ..summary.writing import TABLE_FILE, table_files
from .entries import Entry, best_first
from .figures import FIGURE_FILE, figure_files
from .report import report_page


def _model(name: str, entries: Sequence[Entry]) -> Model:
    run = entries[0].paired.run
    # The paradigm says if the run is calibrated, which keeps it from the paper's row for its model.
    info = {"paradigm": entries[0].paradigm, "model": run.metadata.model if run else ""}
    return Model(name, info, {entry.name: with_best_prr(entry.scores) for entry in entries})


def _recipe(entry: Entry) -> Any:
    """Returns what the seeds of one model have in common."""
    run = entry.paired.run
    if run is None:
        return entry.n_answered
    settings = {key: value for key, value in run.metadata.settings.items() if key not in ("seed", "data_seed")}
    return (entry.paradigm, run.metadata.model, settings, entry.n_answered)


def _over_seeds(entries: Sequence[Entry]) -> list[Model]:
    """Joins the runs that are called NAME-seed0, NAME-seed1 and so on, as a grid's are, if they are of one model."""
    by_name: dict[str, list[Entry]] = {}
    for entry in entries:
        by_name.setdefault(re.sub(r"(?<=.)-seed\d+[/\\]?$", "", entry.name), []).append(entry)
    models = []
    for name, seeds in by_name.items():
        if all(_recipe(entry) == _recipe(seeds[0]) for entry in seeds):
            models.append(_model(name, seeds))
        else:
            models += [_model(entry.name, [entry]) for entry in seeds]
    return models


def _require_apart(files: Sequence[Path], folders: Sequence[tuple[Path, str]]) -> None:
    """Refuses outputs that would take each other's place."""
    taken = [folder.resolve() for folder, _ in folders]
    for path in (path.resolve() for path in files):
        is_listed = any(path.parent == folder.resolve() and re.fullmatch(name, path.name) for folder, name in folders)
        if is_listed or path in taken:
            raise InputError(f"Two outputs would be written to {path}. Give each its own name.")
        taken.append(path)


def write_report(
    sources: Sequence[StrPath],
    out: StrPath,
    dataset: StrPath | None = None,
    release: str | None = None,
    *,
    bootstrap: int = 1000,
    seed: int = 0,
    by: str | None = None,
    per_report: StrPath | None = None,
    tables: StrPath | None = None,
    figures: StrPath | None = None,
    **selection: Any,
) -> Path:
    """Writes one page that works offline, as `made report` does. It quotes some of the scored reports.

    Args:
        sources: Runs or predictions files, all for one release.
        out: The page.
        dataset: Where the gold labels are. By default `made`, else where the runs were made.
        release: By default the one that the runs were made on.
        bootstrap: Resamples for the intervals; 0 for none.
        seed: For the resamples.
        by: Also score each "quarter", "month", "product_code", "event_type" or "novelty".
        per_report: Write each model's result on each report to this CSV file.
        tables: Write each table into this folder, as LaTeX, CSV and Markdown.
        figures: Write each plot into this folder, as PDF and SVG, with its points as CSV.
        **selection: The keywords of `load_paired`, such as `split`, `after` and `before`.

    Returns:
        The page's path.

    Examples:
        >>> write_report(["runs/baseline", "runs/mine"], "report.html", tables="paper", figures="paper")
    """
    require_grouping(by)
    folders = [(Path(folder), name) for folder, name in ((tables, TABLE_FILE), (figures, FIGURE_FILE)) if folder]
    _require_apart([Path(path) for path in (out, per_report) if path], folders)
    require_not_input(out, sources)
    PAGE.require_replaceable(Path(out))
    require_report_table(per_report, sources)
    for folder, name in folders:
        writable_folder(folder, [name])

    loaded = load_together(list(map(str, sources)), dataset, release, **selection)
    scored_on = next((paired.gold.release for paired in loaded.values()), None)
    if scored_on is None:
        raise InputError("A report needs a run or a predictions file, and the release that it was made for.")
    entries = [Entry(name, paired, flat(score_paired(paired, by=by))) for name, paired in loaded.items()]
    ranked = best_first(entries)  # for the page; the files keep the order that was asked for
    resampled = []
    if bootstrap:
        for entry in ranked:
            resampled.append(ResampledRun(entry.paired, bootstrap, seed))
            entry.scores["intervals"] = resampled[-1].intervals()
    models = [_model(entry.name, [entry]) for entry in ranked]
    details = [further(models), devices(models), groups(models)]
    PAGE.write_text(Path(out), report_page(ranked, scored_on, details, resampled))
    if per_report:
        write_report_table(loaded, per_report)
    if tables:
        write_folder(Path(tables), [TABLE_FILE], table_files(all_tables(_over_seeds(entries), scored_on)))
    if figures:
        write_folder(Path(figures), [FIGURE_FILE], figure_files(entries))
    return Path(out)
