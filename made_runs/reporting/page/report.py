"""Writes a report on some runs: the page and, if asked, its tables and figures as files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from made_core.errors import InputError
from made_core.files import StrPath, require_not_input
from made_dataset.storage.release import Release
from made_metric import align
from made_metric.accuracy import macro_f1_ceilings
from made_runs.evaluation.breakdowns import require_report_table, write_report_table
from made_runs.evaluation.groups import require_grouping
from made_runs.evaluation.intervals import margin_of
from made_runs.evaluation.pairing import Selection, load_together
from made_runs.evaluation.scoring import result_and_resamples
from made_runs.outputs import PAGE

from ..files import TABLE_FILE, table_files, writable_folder, write_folder
from ..paper import is_paper_test_set
from ..result_tables import Model, all_tables, devices, further, groups
from ..table import Name, Table
from .plots import FIGURE_FILE, figure_files, page_plots
from .rendering import render
from .scored_runs import ScoredRun, best_first, partial_runs, scored_reports
from .standings import Contender, Standings

MISTAKES = 10


def _model(name: str, seeds: Sequence[ScoredRun]) -> Model:
    run = seeds[0].paired.run
    # The paradigm says if the run is calibrated, which keeps it from the paper's row for its model.
    return Model(name, {one.name: one.result for one in seeds}, seeds[0].paradigm, run.metadata.model if run else "")


def _recipe(scored: ScoredRun) -> tuple[object, ...]:
    """Returns what the seeds of one model have in common."""
    run = scored.paired.run
    if run is None:
        return (scored.n_answered,)
    settings = {key: value for key, value in run.metadata.settings.items() if key not in ("seed", "data_seed")}
    return (scored.paradigm, run.metadata.model, settings, scored.n_answered)


def _over_seeds(runs: Sequence[ScoredRun]) -> list[Model]:
    """Joins the runs that are called NAME-seed0, NAME-seed1 and so on, as a grid's are, if they are of one model."""
    by_name: dict[str, list[ScoredRun]] = {}
    for run in runs:
        by_name.setdefault(re.sub(r"(?<=.)-seed\d+[/\\]?$", "", run.name), []).append(run)
    models = []
    for name, seeds in by_name.items():
        if all(_recipe(run) == _recipe(seeds[0]) for run in seeds):
            models.append(_model(name, seeds))
        else:
            models += [_model(run.name, [run]) for run in seeds]
    return models


def _part_of(count: int, total: int) -> str:
    return f"{count:,}" if count == total else f"{count:,} of {total:,}"


def _contender(number: int, run: ScoredRun, n_reports: int) -> Contender:
    """Returns a run's row. It is ranked only if it predicts all `n_reports` that the page covers."""
    answered = run.n_answered
    details = run.paradigm
    if answered < n_reports:
        details += f", partial: {_part_of(answered, n_reports)} reports"
        if len(run.paired.rows) > answered:
            details += ", the rest counted as empty"
    result = run.result
    is_ranked = answered == n_reports
    return Contender(number, run.name, details, result, is_ranked, novelty=result.novelty, signals=result.signal_rows)


def _further_tables(runs: Sequence[ScoredRun]) -> list[Table]:
    """Returns those of a paper's tables that the page has too, with a word more for a reader who knows less."""
    models = [_model(run.name, [run]) for run in runs]
    of_metrics = further(models)
    of_metrics.note += " Micro-F1 is F1 over all predicted labels together, so common labels weigh most."
    of_devices = devices(models)
    seen = "A device is seen if the training reports have its product code, FDA's name for a type of device."
    tables = [of_metrics, replace(of_devices, note=f"{seen} {of_devices.note}"), groups(models)]
    partial = partial_runs(runs)
    for table in tables:
        for row in table.rows:
            if (name := str(row[table.n_names - 1])) in partial:
                row[table.n_names - 1] = Name(name, "partial")
    return [table for table in tables if table.rows]


def report_page(runs: Sequence[ScoredRun], release: Release) -> str:
    """Returns the page, which shows the runs in this order."""
    gold = runs[0].paired.gold
    references = scored_reports(runs)
    label_counts = Counter(code for codes in references.values() for code in codes)
    true_labels = list(references.values())
    ceilings = macro_f1_ceilings(align(true_labels, true_labels, gold.labels)[1], gold.buckets)
    contenders = [_contender(number, run, len(references)) for number, run in enumerate(runs)]

    def margin(first: Contender, second: Contender, metric: str) -> float | None:
        resampled = [own for one in (first, second) if (own := runs[one.number].resampled)]
        return margin_of(resampled, [1, -1], metric) if resampled else None

    texts = gold.column("text")
    return render(
        "report.html",
        release=release,
        gold=gold,
        reports=_part_of(len(references), gold.size),
        runs=runs,
        standings=Standings(contenders, margin, ceilings),
        partial=partial_runs(runs),
        is_capped=len(references) < gold.size and not gold.selection,
        warnings=[(run.name, text) for run in runs for text in run.result.notes + run.result.warnings],
        label_counts=label_counts,
        is_paper_test_set=is_paper_test_set(release, runs[0].result.scope) and len(references) == gold.size,
        plots=page_plots(runs),
        tables=_further_tables(runs),
        mistakes=[run.mistakes(texts, release.taxonomy, MISTAKES) for run in runs],
        has_intervals=any(run.result.intervals for run in runs),
    )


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
    **selection: Unpack[Selection],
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
    runs = [
        ScoredRun(name, paired, *result_and_resamples(paired, bootstrap=bootstrap, seed=seed, by=by))
        for name, paired in loaded.items()
    ]
    # The files keep the order that was asked for.
    PAGE.write_text(Path(out), report_page(best_first(runs), scored_on))
    if per_report:
        write_report_table(loaded, per_report)
    if tables:
        write_folder(Path(tables), [TABLE_FILE], table_files(all_tables(_over_seeds(runs), scored_on)))
    if figures:
        write_folder(Path(figures), [FIGURE_FILE], figure_files(runs))
    return Path(out)
