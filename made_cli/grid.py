"""The command that runs many models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option


def grid(
    file: Annotated[str, Argument(metavar="GRID", help="A YAML file, or the shipped `cpu` or `paper`.")],
    dataset: Annotated[
        str | None, Option(metavar="DIR", help="The dataset. Default: the grid's, or else made.")
    ] = None,
    release: Annotated[
        str | None, Option(metavar="NAME", help="Its release. Default: the grid's, or else the dataset's default.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the runs and tables go. Default: the grid's, or else runs/GRID.")
    ] = None,
    bootstrap: Annotated[int, Option(metavar="N", help="How many resamples the 95% intervals come from.")] = 1000,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list the commands, for your own scheduler.")] = False,
) -> None:
    """Run models by paradigms by seeds, sweep settings, and write tables and a page.

    Run it again to finish what is missing.

    Example: made grid cpu --dry-run
    """
    from made_training.grid import commands, read_grid, run_grid

    planned = read_grid(file, dataset=dataset, release=release, out=out)
    if dry_run:
        print(*commands(planned), sep="\n")
        return
    outcome = run_grid(planned, bootstrap=bootstrap)
    print(outcome.summary)
    print(f"{len(outcome.made)} run(s) made, {len(outcome.skipped)} finished before, {len(outcome.failed)} failed.")
    for cell, cause in outcome.failed:
        print(f"  {cell.folder.name}: {cause}")
    for name, values in outcome.chosen.items():
        settings = ", ".join(f"{key} {value}" for key, value in values.items())
        print(f"Chosen on validation for {planned.out / name}-seed*: {settings}.")
    if outcome.files:
        print(f"The tables and the page are in {', '.join(map(str, outcome.files))}.")
    if outcome.failed:
        raise Exit(1)
