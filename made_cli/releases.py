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
    test_from: Annotated[
        Day | None, day_option("--test-from", "The first day of test. Default: that of its quarter.")
    ] = None,
    test_until: Annotated[
        Day | None, day_option("--test-until", "The last day of test. Default: that of the newest complete quarter.")
    ] = None,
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
    """Check a dataset's hashes, schema, dates, splits, labels and buckets, and what its releases repeat.

    Example: made verify made
    """
    from made_dataset.building.verification import repeats

    found = made_dataset.verify(dataset, release)
    for name in (name for name, violations in found.items() if not violations):
        if repeated := repeats(dataset, name):
            print(f"{name}: sound, but its test period repeats earlier releases:", *repeated, sep="\n  ")
        else:
            print(f"{name}: sound.")
    if listed := "".join(f"\n  {name}: {violation}" for name, violations in found.items() for violation in violations):
        raise made_dataset.InputError(
            f"{dataset} is not sound. Restore these files, or build the release again.{listed}"
        )


def _listing(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return "\n".join(f"{path.stat().st_size:>15,} bytes  {path.relative_to(folder).as_posix()}" for path in files)


def publish(
    repo: Annotated[str, Argument(metavar="REPO", help="OWNER/NAME on the Hub.")],
    dataset: Annotated[str | None, Option(metavar="DIR", help="The dataset. Default: made.")] = None,
    run: Annotated[str | None, Option(metavar="RUN", help="Publish this run's model, and not the dataset.")] = None,
    release: ReleaseName = None,
    metrics: Annotated[bool, Option("--metrics", help="Publish the two evaluate modules, as OWNER's Spaces.")] = False,
    public: Annotated[bool, Option("--public", help="Create the repository as public, and not private.")] = False,
    with_definitions: Annotated[bool, Option("--with-definitions", help="Include IMDRF's definitions.")] = False,
    with_text: Annotated[bool, Option("--with-text", help="Include a run's files that may hold report text.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Upload nothing, and list what would go up.")] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="For --dry-run: keep those files in this folder.")] = None,
) -> None:
    """Verify and upload the dataset, a trained model, or the two evaluate modules.

    Example: made publish my-lab/made --dry-run
    """
    if out and not dry_run:
        raise BadParameter("--out DIR goes with --dry-run.")
    if (run and metrics) or (release and not run):
        raise BadParameter("give --run or --metrics, not both; --release goes with --run, as a dataset goes up whole.")
    from made_core.hub import Destination

    def deliver(preview: Path | None) -> list[str]:
        to = Destination(repo, private=not public, dry_run=preview)
        if metrics:
            from made_runs.publishing.metric_spaces import publish_metrics

            return publish_metrics(to)
        if run:
            from made_runs.publishing.runs import publish_run
            from made_runs.run import Run

            trained = Run(run)
            options = {"with_definitions": with_definitions, "with_text": with_text}
            return [publish_run(trained, trained.release(dataset, release), to, **options)]
        return [made_dataset.publish(dataset or "made", to, with_definitions=with_definitions)]

    if not dry_run:
        print("\n".join(f"Published to {place}" for place in deliver(None)))
    elif out:
        print("\n".join(f"Nothing was uploaded. What would go up is in {place}" for place in deliver(out)))
    else:
        from made_core.hub import scratch_folder

        with scratch_folder() as preview:
            deliver(preview)
            print(f"Nothing was uploaded. These files would go up:\n{_listing(preview)}")
        print("To look at them, add --out DIR.")
