"""Commands that read FDA's files and make datasets."""

import json
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import made_dataset

from .options import (
    AllowUnknownTerms,
    BaseUrl,
    Dataset,
    DateColumn,
    Day,
    DeviceColumns,
    Encoding,
    EventTypeColumn,
    IdColumn,
    Inputs,
    LabelColumns,
    ReleaseName,
    Sheet,
    SkipDamaged,
    Terminology,
    TextColumns,
    Workers,
    day_option,
)


def fetch(
    first: Annotated[Day | None, day_option("--from", "Reports received on this day or later.")] = None,
    last: Annotated[Day | None, day_option("--until", "Reports received on this day or earlier.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to download into.")] = Path("dumps"),
    search: Annotated[
        str | None, Option(metavar="QUERY", help="Download only what matches this openFDA query.")
    ] = None,
    base_url: BaseUrl = "https://api.fda.gov",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say how much would be downloaded.")] = False,
) -> None:
    """Download FDA's reports and the terminology. Run it again to resume or update. A key goes in OPENFDA_API_KEY.

    Example: made fetch --search "device.device_report_product_code:FRN" --from 2025-01-01
    """
    dates = {"first": first and first.date(), "last": last and last.date()}
    fetched = made_dataset.fetch(out, search=search, base_url=base_url, dry_run=dry_run, **dates)
    if not dry_run:
        print(f"{fetched.reports:,} reports are in {fetched.folder} ({fetched.downloaded:,} new file(s)).")
        print(f"Type next: made build {fetched.folder}{' --split auto' * bool(search or first or last)}")


def inspect(
    inputs: Inputs,
    terminology: Terminology = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    rows: Annotated[bool, Option("--rows", help="Print a JSON line a report, with a release's columns.")] = False,
    workers: Workers = None,
    text_column: TextColumns = None,
    id_column: IdColumn = None,
    device_column: DeviceColumns = None,
    event_type_column: EventTypeColumn = None,
    label_column: LabelColumns = None,
    date_column: DateColumn = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
) -> None:
    """Show what the readers see in files of reports.

    Example: made inspect export.xlsx --terminology annexes.xlsx
    """
    columns = made_dataset.Columns.if_any(
        text=text_column,
        id=id_column,
        device=device_column,
        event_type=event_type_column,
        labels=label_column,
        date=date_column,
        sheet=sheet,
    )
    if as_json and rows:
        raise BadParameter("give either --json or --rows.")
    if rows:
        for row in made_dataset.inspect_rows(inputs, terminology or (), columns=columns, encoding=encoding):
            print(json.dumps(row, default=str))
        return
    seen = made_dataset.inspect(inputs, terminology or (), workers, columns=columns, encoding=encoding)
    if as_json:
        print(json.dumps(seen, indent=1))
    else:
        from .summaries import inspection_summary

        print(inspection_summary(seen))


def _date(meaning: str, default: str) -> object:
    return Option(metavar="DATE", help=f"{meaning} Default: {default}.")


def _count(meaning: str) -> object:
    return Option(metavar="N", help=meaning)


def build(
    inputs: Inputs,
    out: Annotated[Path, Option(metavar="DIR", help="The dataset to add the release to.")] = Path("made"),
    terminology: Terminology = None,
    release: Annotated[
        str | None, Option(metavar="NAME", help="The release's name. Default: its last quarter.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a release of this name.")] = False,
    train_from: Annotated[str | None, _date("The first day of train.", "2015-01-01")] = None,
    validation_from: Annotated[str | None, _date("The first day of validation.", "2024-01-01")] = None,
    test_from: Annotated[str | None, _date("The first day of test.", "2024-07-01")] = None,
    test_until: Annotated[str | None, _date("The last day of test.", "2025-06-30")] = None,
    split: Annotated[str | None, Option(metavar="auto", help="Take the dates from the input: 70, 15 and 15%.")] = None,
    min_label_count: Annotated[int | None, _count("Training reports that a label needs. Default: 1.")] = None,
    drop_partly_mapped: Annotated[
        bool | None, Option("--drop-partly-mapped", help="Leave out reports that have a term without a code.")
    ] = None,
    downsample: Annotated[bool | None, Option(help="Thin a split that is over its size. Default: yes.")] = None,
    train_size: Annotated[int | None, _count("Reports in train. Default: 298,825.")] = None,
    validation_size: Annotated[int | None, _count("Reports in validation. Default: 71,271.")] = None,
    test_full_size: Annotated[int | None, _count("Reports in test_full. Default: 118,177.")] = None,
    label_floor: Annotated[int | None, _count("Reports that downsampling leaves each label. Default: 20.")] = None,
    embedder: Annotated[
        str | None, Option(metavar="MODEL", help="A sentence-transformers model to cluster with. Default: hashing.")
    ] = None,
    near_duplicates: Annotated[bool | None, Option(help="Mark close copies of training reports. Default: yes.")] = None,
    test_size: Annotated[int | None, _count("Reports in the scored test subset. Default: 10,288.")] = None,
    seed: Annotated[
        int | None, _count("The seed for downsampling and for drawing the test subset. Default: 0.")
    ] = None,
    skip_damaged: SkipDamaged = False,
    workers: Workers = None,
    config: Annotated[str | None, Option(metavar="YAML", help="A file of these settings, or `paper`.")] = None,
    text_column: TextColumns = None,
    id_column: IdColumn = None,
    device_column: DeviceColumns = None,
    event_type_column: EventTypeColumn = None,
    label_column: LabelColumns = None,
    date_column: DateColumn = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    allow_unknown_terms: AllowUnknownTerms = False,
) -> None:
    """Build a release from FDA's files, your own sheets, a log of decisions, or the authors' data (hf://OWNER/NAME).

    Example: made build exports/ --terminology annexes.xlsx --split auto
    """
    from made_dataset.building.settings import make_settings

    from .summaries import release_summary

    settings = make_settings(
        config,
        train_from=train_from,
        validation_from=validation_from,
        test_from=test_from,
        test_until=test_until,
        split=split,
        min_label_count=min_label_count,
        drop_partly_mapped=drop_partly_mapped,
        downsample=downsample,
        train_size=train_size,
        validation_size=validation_size,
        test_full_size=test_full_size,
        label_floor=label_floor,
        embedder=embedder,
        near_duplicates=near_duplicates,
        test_size=test_size,
        seed=seed,
    )
    columns = made_dataset.Columns.if_any(
        text=text_column,
        id=id_column,
        device=device_column,
        event_type=event_type_column,
        labels=label_column,
        date=date_column,
        sheet=sheet,
    )
    built = made_dataset.build(
        inputs,
        out,
        terminology=terminology or (),
        settings=settings,
        release=release,
        overwrite=overwrite,
        workers=workers,
        skip_damaged=skip_damaged,
        columns=columns,
        encoding=encoding,
        allow_unknown_terms=allow_unknown_terms,
    )
    print(release_summary(built))


def export(
    dataset: Dataset = "made",
    release: ReleaseName = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")] = Path("made-export"),
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an export in that folder.")] = False,
) -> None:
    """Write a release in the layout of the paper's authors.

    Example: made export --out made-export
    """
    chosen = made_dataset.load(dataset, release)
    print(f"Release {chosen.name} is in {made_dataset.export(chosen, out, overwrite=overwrite)}.")


def link(
    dataset: Annotated[
        str | None, Option(metavar="DIR", help="What `made` is to name. Default: ./made, else the checkout's.")
    ] = None,
) -> None:
    """Make load_dataset("made"), evaluate.load("made_uq") and the training scripts work in this folder.

    Example: made link --dataset ../benchmark/made
    """
    linked = made_dataset.link(dataset)
    print('evaluate.load("made_metric") and evaluate.load("made_uq") work in this folder.')
    if linked:
        print(f'load_dataset("made") opens {linked}.')
    else:
        print(
            'load_dataset("made") needs a dataset: run `made demo` or `made build` here, or `made link --dataset DIR`.'
        )
