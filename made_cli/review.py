"""The command that logs people's decisions."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from made_core.errors import InputError

from .options import Encoding

OtherAnnexes = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="FDA's terminology, where a model or a sheet lacks Annexes B, C, D, F and G. Default: MADE_TERMINOLOGY, "
        "or an earlier download.",
    ),
]


def review(
    coded: Annotated[
        list[str], Argument(metavar="CODED...", help="Sheets from `made predict`, in which people have decided.")
    ],
    log: Annotated[Path, Option(metavar="FILE", help="The log of decisions, which is created or appended to.")] = Path(
        "decisions.csv"
    ),
    reviewer: Annotated[str, Option(metavar="NAME", help="Who decided, for the rows that do not say.")] = "",
    encoding: Encoding = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the final table, with a row for each report: .xlsx or .csv."),
    ] = None,
    terminology: OtherAnnexes = None,
) -> None:
    """Log the decisions that people made in coded sheets, and write the final table.

    Run it as often as you like: nothing is logged twice. A row with a mistake is named and stays open.

    Example: made review coded.xlsx --log decisions.csv --out final.xlsx
    """
    from made_runs.coding.review import review as log_decisions

    result = log_decisions(coded, log, reviewer=reviewer, encoding=encoding, out=out, terminology=terminology or ())
    print(*(f"{name}: {text}" for name, text in result.findings().items()), sep="\n")
    if out:
        print(f"The decisions are in {log}, and the final table is {out}. `made trends {out}` counts its codes.")
    else:
        print(f"The decisions are in {log}. Add --out final.xlsx to get a table of all reports with their final codes.")
    if message := result.held_back():
        raise InputError(message)
