"""Commands that read FDA's files and make datasets."""

import json
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

import made_dataset

from .options import Inputs, Terminology, Workers


def inspect(
    inputs: Inputs,
    terminology: Terminology = None,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    rows: Annotated[bool, Option("--rows", help="Print a JSON line a report, with a release's columns.")] = False,
    workers: Workers = None,
) -> None:
    """Show what the readers see in files of reports.

    Example: made inspect export.xlsx --terminology annexes.xlsx
    """
    if as_json and rows:
        raise BadParameter("give either --json or --rows.")
    if rows:
        for row in made_dataset.inspect_rows(inputs, terminology or ()):
            print(json.dumps(row, default=str))
        return
    seen = made_dataset.inspect(inputs, terminology or (), workers)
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
    release: Annotated[str | None, Option(metavar="NAME", help="Default: the quarter of --test-until.")] = None,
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
    test_size: Annotated[int | None, _count("Reports in the scored test subset. Default: 10,288.")] = None,
    seed: Annotated[int | None, _count("Default: 0.")] = None,
    workers: Workers = None,
    config: Annotated[str | None, Option(metavar="YAML", help="A file of these settings, or `paper`.")] = None,
) -> None:
    """Build a release from FDA's files, or from the authors' data (a folder, or hf://OWNER/NAME).

    Example: made build exports/ --terminology annexes.xlsx --split auto
    """
    given = dict(locals())
    from made_dataset.building.settings import BuildSettings, make_settings

    from .summaries import release_summary

    settings = make_settings(config, **{key: given[key] for key in BuildSettings.__struct_fields__})
    built = made_dataset.build(
        inputs,
        out,
        terminology=terminology or (),
        settings=settings,
        release=release,
        overwrite=overwrite,
        workers=workers,
    )
    print(release_summary(built))


def link(
    dataset: Annotated[
        Path | None, Option(metavar="DIR", help="What `made` is to name. Default: ./made, else the checkout's.")
    ] = None,
) -> None:
    """Make load_dataset("made") and evaluate.load("made_uq") work in this folder.

    Example: made link --dataset ~/data/made
    """
    linked = made_dataset.link(dataset)
    print('evaluate.load("made_metric") and evaluate.load("made_uq") work in this folder.')
    if linked:
        print(f'load_dataset("made") opens {linked}.')
    else:
        print(
            'load_dataset("made") needs a dataset: run `made demo` or `made build` here, or `made link --dataset DIR`.'
        )
