"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files, folders or patterns, in any supported format.")]
Terminology = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A terminology file; repeatable. Default: MADE_TERMINOLOGY, else FDA's workbook."),
]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Processes that read. Default: every core.")]
Dataset = Annotated[str, Option(metavar="DIR", help="The dataset: a folder, or a Hub repository.")]
ReleaseName = Annotated[str | None, Option(metavar="NAME", help="One of its releases. Default: its default one.")]
BaseUrl = Annotated[str, Option(metavar="URL", help="openFDA, or a mirror of it.")]
Day = datetime  # Typer parses no plain date


def day_option(name: str, meaning: str) -> object:
    return Option(name, formats=["%Y-%m-%d"], metavar="DATE", help=meaning)


Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there already.")]
SkipDamaged = Annotated[bool, Option("--skip-damaged", help="Leave out a file that cannot be read.")]
