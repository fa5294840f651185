"""Commands that judge runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from .decisions import next_command
from .options import Day, Overwrite, day_option


def _named(meaning: str, metavar: str = "FILE") -> object:
    return Option(metavar=metavar, help=meaning)


_SOURCE = "A run's folder or Hub repository, or a predictions file."
RunDataset = Annotated[str | None, _named("Default: made, else where the run was made.", "DIR")]
RunRelease = Annotated[str | None, _named("Default: the run's own, else the dataset's default.", "NAME")]
Output = Annotated[Path | None, _named("Write the result as JSON.", "JSON")]
Resamples = Annotated[int, _named("Resamples for the 95% intervals.", "N")]
Seed = Annotated[int, _named("For the resamples.", "N")]
Split = Annotated[str, _named("Make every choice on validation.", "test|validation")]
After = Annotated[Day | None, day_option("--after", "Only reports received later, as after a cut-off.")]
Before = Annotated[Day | None, day_option("--before", "Only reports received earlier.")]
By = Annotated[str | None, _named("Also score each quarter, month, product_code, event_type or novelty.", "GROUP")]
PerReport = Annotated[Path | None, _named("Write each report's result.", "CSV")]
Signal = Annotated[str | None, _named("Judge this saved signal, or my_file.py:function.", "NAME")]
ExcludeNearDuplicates = Annotated[
    bool, Option("--exclude-near-duplicates", help="Leave out close copies of training or earlier reports.")
]
SkipMissing = Annotated[bool, Option("--skip-missing", help="Leave out reports that have no row.")]


def _selection(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keywords of `load_paired`, from a command's arguments."""
    days = {name: given[name] and given[name].date() for name in ("after", "before")}
    return days | {name: given[name] for name in ("split", "signal", "exclude_near_duplicates", "skip_missing")}


def _require_outputs(
    output: Path | None, per_label: Path | None, per_report: Path | None, inputs: list[str | Path | None]
) -> None:
    """Refuses, before the work, an output that may not be written."""
    from made_core.files import require_not_input
    from made_runs.outputs import LABEL_TABLE, REPORT_TABLE, RESULT

    flags: dict[Path, str] = {}
    for flag, path, kind in (
        ("--output", output, RESULT),
        ("--per-label", per_label, LABEL_TABLE),
        ("--per-report", per_report, REPORT_TABLE),
    ):
        if path is None:
            continue
        if flags.setdefault(path.resolve(), flag) != flag:
            raise BadParameter(f"{flags[path.resolve()]} and {flag} name the same file.")
        require_not_input(path, inputs)
        kind.require_replaceable(path)


def _write_result(output: Path | None, result: object) -> None:
    from made_core.files import json_text
    from made_runs.outputs import RESULT

    if output:
        RESULT.write_text(output, json_text(result))


def score(
    run: Annotated[str | None, Argument(metavar="RUN", help=_SOURCE)] = None,
    dataset: RunDataset = None,
    release: RunRelease = None,
    output: Output = None,
    per_label: Annotated[Path | None, _named("Write each label's figures.", "CSV")] = None,
    bootstrap: Resamples = 0,
    seed: Seed = 0,
    signal: Signal = None,
    after: After = None,
    by: By = None,
    exclude_near_duplicates: ExcludeNearDuplicates = False,
    skip_missing: SkipMissing = False,
    predictions: Annotated[str | None, _named("As in the authors' scorer: in place of RUN.")] = None,
    data_dir: Annotated[Path | None, _named("As in the authors' scorer: gold data in their layout.", "DIR")] = None,
    test_file: Annotated[Path | None, _named("As in the authors' scorer: the gold rows.")] = None,
    labels: Annotated[Path | None, _named("As in the authors' scorer: the vocabulary.")] = None,
    buckets: Annotated[Path | None, _named("As in the authors' scorer: each bucket's codes.")] = None,
    split: Split = "test",
    before: Before = None,
    per_report: PerReport = None,
) -> None:
    """Score a run or a predictions file.

    Example: made score runs/baseline --bootstrap 1000 --output scores.json
    """
    selection = _selection(locals())
    source = run or predictions
    gold_files = (data_dir, test_file, labels, buckets)
    if source is None or (run and predictions):
        raise BadParameter("give one run or predictions file: made score RUN")
    if any(gold_files) and (dataset or release):
        raise BadParameter("the gold side is either a release (--dataset) or files (--data-dir, --test-file).")
    import made_runs
    from made_runs.evaluation.groups import require_grouping
    from made_runs.evaluation.pairing import short_names

    require_grouping(by)
    _require_outputs(output, per_label, per_report, [source, *gold_files])
    gold = made_runs.Gold.of_files(*gold_files, split=split) if any(gold_files) else None
    paired = made_runs.load_paired(source, dataset, release, gold=gold, **selection)
    [name] = short_names([source])
    scores = made_runs.score_paired(paired, bootstrap=bootstrap, seed=seed, by=by)
    print(made_runs.score_table({name: scores}, every_metric=True))
    _write_result(output, scores)
    if per_label:
        made_runs.write_label_table(paired, per_label)
    if per_report:
        made_runs.write_report_table({name: paired}, per_report)


def compare(
    first: Annotated[str, Argument(metavar="RUN", help=_SOURCE)],
    second: Annotated[str, Argument(metavar="RUN", help="The one to compare it with.")],
    dataset: RunDataset = None,
    release: RunRelease = None,
    output: Output = None,
    bootstrap: Resamples = 1000,
    seed: Seed = 0,
    split: Split = "test",
    after: After = None,
    before: Before = None,
    by: By = None,
    per_report: PerReport = None,
    signal: Signal = None,
    exclude_near_duplicates: ExcludeNearDuplicates = False,
    skip_missing: SkipMissing = False,
) -> None:
    """Compare two models on the same reports, with paired intervals.

    Example: made compare runs/baseline runs/mine
    """
    selection = _selection(locals())
    import made_runs
    from made_runs.reporting.console import comparison_table

    _require_outputs(output, None, per_report, [first, second])
    comparison = made_runs.compare(
        first, second, dataset, release, bootstrap=bootstrap, seed=seed, by=by, per_report=per_report, **selection
    )
    print(comparison_table(comparison))
    _write_result(output, comparison)


def calibrate(
    run: Annotated[str, Argument(metavar="RUN", help="A run's folder or Hub repository.")],
    out: Annotated[Path | None, _named("The new run's folder. Default: runs/NAME-calibrated.", "DIR")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run whose scores are probabilities and whose uncertainty is its expected error. Fitted on validation.

    Example: made calibrate runs/mine --out runs/mine-calibrated
    """
    from made_runs.decisions import calibrating

    calibrated = calibrating.calibrate(
        run, out or Path("runs", f"{Path(run).resolve().name}-calibrated"), overwrite=overwrite
    )
    print(f"The calibrated run is in {calibrated.folder}. Type next: {next_command(run, calibrated)}")


def report(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Runs or predictions files, all for one release.")],
    out: Annotated[Path, _named("The page.", "HTML")] = Path("report.html"),
    dataset: RunDataset = None,
    release: RunRelease = None,
    bootstrap: Resamples = 1000,
    seed: Seed = 0,
    tables: Annotated[Path | None, _named("Also write each table, as LaTeX, CSV and Markdown.", "DIR")] = None,
    figures: Annotated[Path | None, _named("Also write each plot, as PDF and SVG, with its data.", "DIR")] = None,
    split: Split = "test",
    after: After = None,
    before: Before = None,
    by: By = None,
    per_report: PerReport = None,
    signal: Signal = None,
    exclude_near_duplicates: ExcludeNearDuplicates = False,
    skip_missing: SkipMissing = False,
) -> None:
    """Write one page, which works offline, with standings and ties, plots, labels and mistakes.

    Example: made report runs/baseline runs/mine --tables paper --figures paper
    """
    selection = _selection(locals())
    from made_runs.reporting.page import write_report

    files = {"per_report": per_report, "tables": tables, "figures": figures}
    page = write_report(runs, out, dataset, release, bootstrap=bootstrap, seed=seed, by=by, **files, **selection)
    print(f"The page is in {page}.")
    for name, path in (("tables are", tables), ("figures are", figures), ("result of each report is", per_report)):
        if path:
            print(f"The {name} in {path}.")
