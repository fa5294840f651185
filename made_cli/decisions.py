"""Commands that make a new run from finished ones, without training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .options import Overwrite

if TYPE_CHECKING:
    from made_runs import Run


def next_command(source: str, made: "Run") -> str:
    """Returns what to do with a run that was derived from `source`. A model for coding has no scores to compare."""
    if made.metadata.for_coding:
        return f"made predict {made.folder} FILE --out coded.xlsx"
    return f"made compare {source} {made.folder}"


def _print_validation(sources: list[str], made: "Run") -> None:
    """Validation needs no dataset, and lets the user choose without looking at test."""
    from made_runs.reporting.derived_runs import validation_table

    print(validation_table([*sources, str(made.folder)]))
    print(f"The run is in {made.folder}. Type next: {next_command(sources[0], made)}")


def decide(
    run: Annotated[str, Argument(metavar="RUN", help="A run that scores every label: a folder or Hub repository.")],
    aim: Annotated[str, Option("--for", metavar="AIM", help="balanced, macro-f1, or a recall such as recall=0.9.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The new run's folder. Default: runs/NAME-AIM.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run with the same scores and other label sets. Fitted on validation.

    Example: made decide runs/baseline --for recall=0.9 --out runs/wide
    """
    from made_runs.decisions import deciding
    from made_runs.decisions.notes import label_sets_note

    out = out or Path("runs", f"{Path(run).resolve().name}-{aim.replace('=', '-')}")
    decided = deciding.decide(run, out, aim, overwrite=overwrite)
    print(label_sets_note(aim), end="\n\n")
    _print_validation([run], decided)


def ensemble(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Two or more runs of any kind, all on one release.")],
    out: Annotated[Path, Option(metavar="DIR", help="The new run's folder.")] = Path("runs/ensemble"),
    overwrite: Overwrite = False,
) -> None:
    """Write a run that fuses others, with weights that depend on a label's frequency. Fitted on validation.

    Example: made ensemble runs/baseline runs/mine --out runs/ensemble
    """
    from made_training.ensemble import write_ensemble

    _print_validation(runs, write_ensemble(runs, out, overwrite=overwrite))
