"""Commands that keep the benchmark alive: refresh, verify and publish."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

import made_dataset

from .options import (
    AllowUnknownTerms,
    Dataset,
    Day,
    Encoding,
    Inputs,
    Overwrite,
    ReleaseName,
    SkipDamaged,
    Terminology,
    Workers,
    day_option,
)


def refresh(
    inputs: Inputs,
    dataset: Dataset = "made",
    release: Annotated[str | None, Option(metavar="NAME", help="The new release. Default: its test's quarter.")] = None,
    terminology: Terminology = None,
    test_from: Annotated[Day | None, day_option("--test-from", "Default: the start of that quarter.")] = None,
    test_until: Annotated[Day | None, day_option("--test-until", "Default: the newest complete quarter's end.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where a dataset on the Hub is copied and refreshed.")] = Path(
        "made"
    ),
    overwrite: Overwrite = False,
    skip_damaged: SkipDamaged = False,
    workers: Workers = None,
    encoding: Encoding = None,
    allow_unknown_terms: AllowUnknownTerms = False,
) -> None:
    """Add the next release: the same train and validation, and a newer test period.

    Example: made refresh dumps --release 2025q3
    """
    from .summaries import changes_summary, release_summary

    made = made_dataset.refresh(
        inputs,
        dataset,
        release,
        terminology=terminology or (),
        test_from=test_from.date() if test_from else None,
        test_until=test_until.date() if test_until else None,
        out=out,
        overwrite=overwrite,
        skip_damaged=skip_damaged,
        workers=workers,
        encoding=encoding,
        allow_unknown_terms=allow_unknown_terms,
    )
    print(release_summary(made), changes_summary(made), sep="\n\n")


def verify(
    dataset: Annotated[str, Argument(metavar="DIR", help="A dataset's folder, or its Hub repository.")] = "made",
    release: Annotated[str | None, Option(metavar="NAME", help="Only this release.")] = None,
) -> None:
    """Check a dataset's hashes, schema, dates, splits, labels and buckets.

    Example: made verify made
    """
    found = made_dataset.verify(dataset, release)
    print("\n".join(f"{name}: sound." for name, violations in found.items() if not violations))
    if listed := "".join(f"\n  {name}: {violation}" for name, violations in found.items() for violation in violations):
        raise made_dataset.InputError(
            f"{dataset} is not sound. Restore these files, or build the release again.{listed}"
        )


def publish(
    repo: Annotated[str, Argument(metavar="REPO", help="OWNER/NAME on the Hub.")],
    dataset: Annotated[str | None, Option(metavar="DIR", help="The dataset. Default: made.")] = None,
    run: Annotated[str | None, Option(metavar="RUN", help="Publish this run's model, and not the dataset.")] = None,
    release: ReleaseName = None,
    metrics: Annotated[bool, Option("--metrics", help="Publish the two evaluate modules, as OWNER's Spaces.")] = False,
    public: Annotated[bool, Option("--public", help="Create the repository as public, and not private.")] = False,
    with_definitions: Annotated[bool, Option("--with-definitions", help="Include IMDRF's definitions.")] = False,
    with_text: Annotated[bool, Option("--with-text", help="Include a run's files that may hold report text.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Upload nothing, and write what would go up to --out.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="For --dry-run.")] = None,
) -> None:
    """Verify and upload the dataset, a trained model, or the two evaluate modules.

    Example: made publish my-lab/made --dry-run --out preview
    """
    if dry_run != (out is not None):
        raise BadParameter("--dry-run and --out DIR go together.")
    if (run and metrics) or (release and not run):
        raise BadParameter("give --run or --metrics, not both; --release goes with --run, as a dataset goes up whole.")
    from made_dataset.hub import Destination

    to = Destination(repo, private=not public, dry_run=out)
    if metrics:
        from made_runs.metric_spaces import publish_metrics

        places = publish_metrics(to)
    elif run:
        from made_runs.publishing import publish_run
        from made_runs.run import Run

        trained = Run(run)
        options = {"with_definitions": with_definitions, "with_text": with_text}
        places = [publish_run(trained, trained.release(dataset, release), to, **options)]
    else:
        places = [made_dataset.publish(dataset or "made", to, with_definitions=with_definitions)]
    print(
        "\n".join(
            f"{'Nothing was uploaded. What would go up is in' if dry_run else 'Published to'} {p}" for p in places
        )
    )
