"""The command that logs people's decisions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from made_core.errors import InputError

from .options import Encoding


def review(
    coded: Annotated[
        list[str], Argument(metavar="CODED...", help="Sheets from `made predict`, with final_codes filled in.")
    ],
    log: Annotated[Path, Option(metavar="FILE", help="The log of decisions, which is created or appended to.")] = Path(
        "decisions.csv"
    ),
    reviewer: Annotated[str, Option(metavar="NAME", help="Who decided, for the rows that do not say.")] = "",
    encoding: Encoding = None,
) -> None:
    """Append the decisions that people typed into coded sheets to a log, which a model can learn from.

    Example: made review coded.xlsx --log decisions.csv
    """
    from made_runs.coding.review import review as log_decisions

    result = log_decisions(coded, log, reviewer=reviewer, encoding=encoding)
    print(*(f"{name}: {text}" for name, text in result.findings().items()), sep="\n")
    print(f"The log is {log}. `made build` and `made predict --threshold-from` take it as it is.")
    if message := result.held_back():
        raise InputError(message)
