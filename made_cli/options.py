"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or patterns, in any supported format.")]
Terminology = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="IMDRF's terms, such as FDA's workbook; repeatable. Default: the file that MADE_TERMINOLOGY names, "
        "or else a cached copy. If there is none, `made build` downloads FDA's.",
    ),
]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="How many processes read. Default: one for each core.")]
Dataset = Annotated[str, Option(metavar="DIR", help="The dataset: a folder, or a Hub repository.")]
ReleaseName = Annotated[str | None, Option(metavar="NAME", help="One of its releases. Default: its default one.")]
BaseUrl = Annotated[str, Option(metavar="URL", help="openFDA, or a mirror of it.")]
Day = datetime  # Typer parses no plain date


def day_option(name: str, meaning: str) -> object:
    return Option(name, formats=["%Y-%m-%d"], metavar="DATE", help=meaning)


Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there already.")]
SkipDamaged = Annotated[bool, Option("--skip-damaged", help="Leave out a file that cannot be read.")]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="The encoding of text files, such as cp1250. Default: Unicode, or else cp1252."),
]
AllowUnknownTerms = Annotated[
    bool, Option("--allow-unknown-terms", help="Go on although a common term in FDA's reports has no code.")
]


def _column(meaning: str) -> object:
    return Option(metavar="NAME", help=meaning)


TextColumns = Annotated[
    list[str] | None, _column("The heading of your sheet's column that describes the event; repeatable.")
]
IdColumn = Annotated[str | None, _column("The heading of the column of ids.")]
DeviceColumns = Annotated[
    list[str] | None, _column("The heading of the column that names the device, or the maker; repeatable.")
]
EventTypeColumn = Annotated[
    str | None, _column("The heading of the column of event types. Default: one that plainly holds them.")
]
LabelColumns = Annotated[
    list[str] | None, _column("The heading of the column of codes, FDA numbers or terms; repeatable.")
]
DateColumn = Annotated[str | None, _column("The heading of the column of dates.")]
Sheet = Annotated[str | None, _column("Read only this sheet. Default: each visible one that has the columns.")]
