"""The command that counts codes over time."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import made_dataset

from .options import Day, Encoding, IdColumn, LabelColumns, Sheet, TextColumns, day_option


class Period(StrEnum):
    month = "month"
    quarter = "quarter"


def trends(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Final tables from `made review`, your own coded history, or FDA's files."),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The workbook to write.")] = Path("trends.xlsx"),
    period: Annotated[Period, Option(help="Count by month or by quarter.")] = Period.month,
    sales: Annotated[
        Path | None,
        Option(metavar="FILE", help="A table with the columns Product, Month and Units. It adds rates."),
    ] = None,
    against: Annotated[
        list[str] | None,
        Option(metavar="FDA_FILES", help="FDA's reports on similar devices, to compare shares with; repeatable."),
    ] = None,
    first: Annotated[Day | None, day_option("--from", "Count only reports received on this day or later.")] = None,
    last: Annotated[
        Day | None,
        day_option("--until", "The day up to which the input is complete. Default: that of the latest report."),
    ] = None,
    label_column: LabelColumns = None,
    date_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of dates, if a final table does not record them.")
    ] = None,
    device_column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="The column of products; repeatable. Default: the device that a final table was coded with, or FDA's "
            "product code. For FDA's files, also brand_name, generic_name or manufacturer.",
        ),
    ] = None,
    id_column: IdColumn = None,
    text_column: TextColumns = None,
    sheet: Sheet = None,
    terminology: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="IMDRF's terms; repeatable. Default: a final table's own list, MADE_TERMINOLOGY, or a cached copy.",
        ),
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Count coded reports by code, product and month, and list the codes that rose by more than chance.

    Example: made trends final.xlsx --sales sales.csv --out trends.xlsx
    """
    from made_runs.coding.trends import trends as find_trends

    # Counting needs no text, so any named column can stand in for it.
    named = [name for name in (id_column, *(label_column or ()), date_column, *(device_column or ())) if name]
    columns = made_dataset.Columns.if_any(
        text=text_column or named[:1],
        id=id_column,
        device=device_column,
        labels=label_column,
        date=date_column,
        sheet=sheet if named else None,
    )
    found = find_trends(
        inputs,
        out,
        columns=columns,
        terminology=terminology or (),
        period=period.value,
        sales=sales,
        against=against or (),
        first=first.date() if first else None,
        last=last.date() if last else None,
        encoding=encoding,
    )
    print(*(f"{heading}: {text}" for heading, text in found.findings().items()), sep="\n")
    for warning in found.warnings():
        print(f"Warning: {warning}")
    print(f"The counts, the charts and the reports behind them are in {out}. Start on its sheet Summary.")
