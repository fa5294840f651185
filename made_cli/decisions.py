"""Commands that make a new run from finished ones, without training."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .options import Overwrite

if TYPE_CHECKING:
    from made_runs import Run

_AIMS = (
    "What the label sets are for: balanced; macro-f1; recall=0.9, for that share of a report's labels on average; or "
    "bucket-recall=0.8, for that share in each frequency bucket."
)
_OWN_SIGNAL = "A signal of your own to use beside the saved ones. The new run keeps a copy of its file. Repeatable."


def next_command(source: str, made: "Run") -> str:
    """Returns what to do with a run that was derived from `source`. A model for coding has no scores to compare."""
    if made.metadata.for_coding:
        return f"made predict {made.folder} FILE --out coded.xlsx"
    return f"made compare {source} {made.folder}"


def _print_validation(sources: list[str], made: "Run") -> None:
    """Validation needs no dataset, and lets the user choose without looking at test."""
    from made_runs.reporting import validation_table

    print(validation_table([*sources, str(made.folder)]))
    print(f"The run is in {made.folder}. Type next: {next_command(sources[0], made)}")


def calibrate(
    run: Annotated[str, Argument(metavar="RUN", help="A run's folder or Hub repository.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The new run. Default: runs/NAME-calibrated.")] = None,
    signal: Annotated[list[str] | None, Option(metavar="FILE.py:FUNCTION", help=_OWN_SIGNAL)] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run whose scores are probabilities and whose uncertainty is its expected error. Fitted on validation.

    Example: made calibrate runs/mine --out runs/mine-calibrated
    """
    from made_runs.decisions import calibrating

    out = out or Path("runs", f"{Path(run).resolve().name}-calibrated")
    calibrated = calibrating.calibrate(run, out, signal=signal or (), overwrite=overwrite)
    print(f"The calibrated run is in {calibrated.folder}. Type next: {next_command(run, calibrated)}")


def decide(
    run: Annotated[str, Argument(metavar="RUN", help="A run that scores every label: a folder or Hub repository.")],
    aim: Annotated[str, Option("--for", metavar="AIM", help=_AIMS)],
    out: Annotated[Path | None, Option(metavar="DIR", help="The new run's folder. Default: runs/NAME-AIM.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a run with the same scores and other label sets. Fitted on validation.

    Example: made decide runs/baseline --for recall=0.9 --out runs/wide
    """
    from made_runs.decisions import deciding

    out = out or Path("runs", f"{Path(run).resolve().name}-{aim.replace('=', '-')}")
    decided = deciding.decide(run, out, aim, overwrite=overwrite)
    print(deciding.label_sets_note(decided), end="\n\n")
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
