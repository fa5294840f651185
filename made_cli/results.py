"""Commands that judge runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


def _file(meaning: str, metavar: str = "FILE") -> object:
    return Option(metavar=metavar, help=meaning)


def score(
    run: Annotated[str | None, Argument(metavar="RUN", help="A run's folder, or a predictions file.")] = None,
    dataset: Annotated[str | None, _file("Default: made, else where the run was made.", "DIR")] = None,
    release: Annotated[str | None, _file("Default: the run's own, else the dataset's default.", "NAME")] = None,
    output: Annotated[Path | None, _file("Write the scores as JSON.", "JSON")] = None,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Leave out test reports that have no row.")] = False,
    signal: Annotated[str | None, _file("Judge this saved signal, or my_file.py:function.", "NAME")] = None,
    exclude_near_duplicates: Annotated[
        bool, Option("--exclude-near-duplicates", help="Leave out close copies of training reports.")
    ] = False,
    predictions: Annotated[str | None, _file("As in the authors' scorer: in place of RUN.")] = None,
    data_dir: Annotated[Path | None, _file("As in the authors' scorer: gold data in their layout.", "DIR")] = None,
    test_file: Annotated[Path | None, _file("As in the authors' scorer: the gold rows.")] = None,
    labels: Annotated[Path | None, _file("As in the authors' scorer: the vocabulary.")] = None,
    buckets: Annotated[Path | None, _file("As in the authors' scorer: each bucket's codes.")] = None,
) -> None:
    """Score a run or a predictions file.

    Example: made score runs/baseline --output scores.json
    """
    source, gold_files = run or predictions, (data_dir, test_file, labels, buckets)
    if source is None or (run and predictions):
        raise BadParameter("give one run or predictions file: made score RUN")
    if any(gold_files) and (dataset or release):
        raise BadParameter("the gold side is either a release (--dataset) or files (--data-dir, --test-file).")
    import made_runs
    from made_dataset.files import require_not_input, write_json

    require_not_input(output, [source, Path(source) / "run.json", Path(source) / "test.jsonl", *gold_files])
    gold = made_runs.Gold.of_files(*gold_files) if any(gold_files) else None
    scores = made_runs.score(
        source,
        dataset,
        release,
        gold=gold,
        skip_missing=skip_missing,
        signal=signal,
        exclude_near_duplicates=exclude_near_duplicates,
    )
    print(made_runs.score_table({Path(source).resolve().name: scores}))
    if output:
        write_json(output, scores)
