"""Commands that judge runs."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from .options import Day, day_option

if TYPE_CHECKING:
    from made_runs.evaluation.pairing import Selection


def _named(meaning: str, metavar: str = "FILE") -> object:
    return Option(metavar=metavar, help=meaning)


_SOURCE = "A run's folder or Hub repository, or a predictions file."
_SIGNALS = "a saved signal, own, novelty, label_count, or your own as my_file.py:function"
RunDataset = Annotated[
    str | None, _named("The dataset with the true labels. Default: made, or else where the run was made.", "DIR")
]
RunRelease = Annotated[
    str | None, _named("The release to score on. Default: the run's own, or else the dataset's default.", "NAME")
]
Output = Annotated[Path | None, _named("Also write the whole result to this file.", "JSON")]
Resamples = Annotated[int, _named("How many resamples the 95% intervals come from. 1000 is usual.", "N")]
Seed = Annotated[int, _named("The seed of the resamples.", "N")]
Split = Annotated[str, _named("Which reports to score. Make every choice on validation.", "test|validation")]
After = Annotated[Day | None, day_option("--after", "Score only reports that were received after this day.")]
Before = Annotated[Day | None, day_option("--before", "Score only reports that were received before this day.")]
By = Annotated[str | None, _named("Also score each quarter, month, product_code, event_type or novelty.", "GROUP")]
PerReport = Annotated[
    Path | None, _named("Write each report's Jaccard, uncertainty and right, wrong and missed codes.", "CSV")
]
Signal = Annotated[str | None, _named(f"Judge another uncertainty than the run's: {_SIGNALS}.", "NAME")]
ExcludeNearDuplicates = Annotated[
    bool, Option("--exclude-near-duplicates", help="Leave out close copies of training or earlier reports.")
]
SkipMissing = Annotated[
    bool, Option("--skip-missing", help="Leave out reports that have no row. Otherwise they count as empty answers.")
]


def _days(after: Day | None, before: Day | None) -> "Selection":
    def as_date(day: Day | None) -> date | None:
        return day.date() if day else None

    return {"after": as_date(after), "before": as_date(before)}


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
    per_label: Annotated[Path | None, _named("Write each label's counts, precision, recall and F1.", "CSV")] = None,
    bootstrap: Resamples = 0,
    seed: Seed = 0,
    signal: Signal = None,
    after: After = None,
    by: By = None,
    exclude_near_duplicates: ExcludeNearDuplicates = False,
    skip_missing: SkipMissing = False,
    predictions: Annotated[str | None, _named("As in the authors' scorer: in place of RUN.")] = None,
    data_dir: Annotated[
        Path | None, _named("As in the authors' scorer: the true labels, in their layout.", "DIR")
    ] = None,
    test_file: Annotated[Path | None, _named("As in the authors' scorer: the rows with the true labels.")] = None,
    labels: Annotated[Path | None, _named("As in the authors' scorer: the vocabulary.")] = None,
    buckets: Annotated[Path | None, _named("As in the authors' scorer: each bucket's codes.")] = None,
    split: Split = "test",
    before: Before = None,
    per_report: PerReport = None,
) -> None:
    """Score a run or a predictions file.

    Example: made score runs/baseline --bootstrap 1000 --output scores.json
    """
    source = run or predictions
    gold_files = (data_dir, test_file, labels, buckets)
    if source is None or (run and predictions):
        raise BadParameter("give one run or predictions file: made score RUN")
    if any(gold_files) and (dataset or release):
        raise BadParameter("the gold side is either a release (--dataset) or files (--data-dir, --test-file).")
    from made_runs.evaluation import Gold, load_paired, write_label_table, write_report_table
    from made_runs.evaluation.groups import require_grouping
    from made_runs.evaluation.pairing import short_names
    from made_runs.evaluation.scoring import result_of
    from made_runs.reporting import score_table

    selection = _days(after, before)
    selection |= {"split": split, "exclude_near_duplicates": exclude_near_duplicates, "skip_missing": skip_missing}
    selection["signal"] = signal
    require_grouping(by)
    _require_outputs(output, per_label, per_report, [source, *gold_files])
    if any(gold_files):
        selection["gold"] = Gold.of_files(*gold_files, split=split)
    paired = load_paired(source, dataset, release, **selection)
    [name] = short_names([source])
    result = result_of(paired, bootstrap=bootstrap, seed=seed, by=by)
    print(score_table({name: result}, every_metric=True))
    _write_result(output, result.to_dict())
    if per_label:
        write_label_table(paired, per_label)
    if per_report:
        write_report_table({name: paired}, per_report)


def compare(
    first: Annotated[str, Argument(metavar="RUN", help=_SOURCE)],
    second: Annotated[
        str | None, Argument(metavar="[RUN]", help="The one to compare it with. Leave it out to compare two signals.")
    ] = None,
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
    signal: Annotated[
        list[str] | None,
        _named(f"Twice to compare two signals of one run, or once to judge two runs by it: {_SIGNALS}.", "NAME"),
    ] = None,
    exclude_near_duplicates: ExcludeNearDuplicates = False,
    skip_missing: SkipMissing = False,
) -> None:
    """Compare two models on the same reports, or two uncertainty signals of one model, with paired intervals.

    Example: made compare runs/baseline runs/mine
    """
    signals = signal or []
    if len(signals) not in ((0, 1) if second else (2,)):
        raise BadParameter("give two runs, or one run and two signals: made compare RUN --signal A --signal B")
    from made_runs.evaluation.comparing import CompareOptions, comparison_of_models, comparison_of_signals
    from made_runs.evaluation.pairing import load_paired, load_together
    from made_runs.reporting import comparison_table

    selection = _days(after, before)
    selection |= {"split": split, "exclude_near_duplicates": exclude_near_duplicates, "skip_missing": skip_missing}
    options = CompareOptions(bootstrap, seed, by, per_report)
    _require_outputs(output, None, per_report, [first, second])
    options.require_valid([])
    if second:
        selection["signal"] = signals[0] if signals else None
        comparison = comparison_of_models(load_together([first, second], dataset, release, **selection), options)
    else:
        comparison = comparison_of_signals(load_paired(first, dataset, release, **selection), first, signals, options)
    print(comparison_table(comparison))
    _write_result(output, comparison.to_dict())


def _report_evidence(
    run: str, out: Path | None, dataset: str | None, log: Path | None, per_report: Path | None, with_excerpts: bool
) -> None:
    from made_runs.reporting import write_evidence
    from made_runs.reporting.result_tables import SYNTHETIC

    out = out or Path(f"evidence-{date.today()}.html")
    evidence = write_evidence(run, out, log=log, per_report=per_report, with_excerpts=with_excerpts, dataset=dataset)
    accuracy = evidence.accuracy["AE"]
    print(
        f"On {accuracy.exact.total:,} reports of its history that were kept from it, the model is exactly right for "
        f"{accuracy.exact.value:.0%}.\n"
        f"The right codes are among its first three suggestions for {accuracy.within_first.value:.0%}.\n"
        f"It doubts the recorded codes of {len(evidence.miscodes):,} reports. The page lists the likeliest miscodes."
    )
    if evidence.run.metadata.release.synthetic:
        print(SYNTHETIC)
    if log is None:
        print("The page shows no audits. To add them, name your log of decisions with --log.")
    print(f"The page is in {out}.")
    if per_report:
        print(f"Every doubted report is in {per_report}.")


def report(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", help="Runs or predictions files of one release, or one model for coding.")
    ],
    out: Annotated[
        Path | None, _named("Where to write the page. Default: report.html, or evidence-DATE.html.", "HTML")
    ] = None,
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
    log: Annotated[
        Path | None, _named("For a model for coding: the log of decisions, which has the audits.", "CSV")
    ] = None,
    with_excerpts: Annotated[
        bool, Option("--with-excerpts", help="For a model for coding: quote the reports that the page lists.")
    ] = False,
) -> None:
    """Write one page that works offline: a comparison of runs, or the evidence on a model for coding.

    A comparison has standings and ties, plots, labels and mistakes. The evidence is for an auditor, and has accuracy,
    harm missed, the audits so far and the history's likely miscodes, all of which --per-report lists.

    Example: made report runs/baseline runs/mine --tables paper --figures paper
    """
    from made_runs.reporting.evidence import is_for_coding

    if any(map(is_for_coding, runs)):
        for_benchmarks: dict[str, object] = {
            "another run": runs[1:],
            "--release": release,
            "--tables": tables,
            "--figures": figures,
        }
        for_benchmarks |= {
            "--split": split != "test",
            "--after": after,
            "--before": before,
            "--by": by,
            "--signal": signal,
        }
        for_benchmarks |= {"--exclude-near-duplicates": exclude_near_duplicates, "--skip-missing": skip_missing}
        if unfit := [name for name, value in for_benchmarks.items() if value]:
            raise BadParameter(f"a model for coding gets a page of evidence, which does not go with {unfit[0]}.")
        _report_evidence(runs[0], out, dataset, log, per_report, with_excerpts)
        return
    if log or with_excerpts:
        raise BadParameter(
            "--log and --with-excerpts are for a model for coding, and these runs are for the benchmark."
        )
    from made_runs.reporting import write_report

    selection = _days(after, before)
    selection |= {"split": split, "exclude_near_duplicates": exclude_near_duplicates, "skip_missing": skip_missing}
    selection["signal"] = signal
    page = write_report(
        runs,
        out or "report.html",
        dataset,
        release,
        bootstrap=bootstrap,
        seed=seed,
        by=by,
        per_report=per_report,
        tables=tables,
        figures=figures,
        **selection,
    )
    print(f"The page is in {page}.")
    for name, path in (("tables are", tables), ("figures are", figures), ("result of each report is", per_report)):
        if path:
            print(f"The {name} in {path}.")
