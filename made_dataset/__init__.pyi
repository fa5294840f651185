import made_core.errors

from .building.pipeline import build
from .building.refreshing import refresh
from .building.settings import BuildSettings
from .building.verification import verify
from .fetching.fetch import fetch
from .inspection import inspect, inspect_rows
from .readers.sheets.spreadsheet import Columns
from .report import Report
from .sharing.exporting import export
from .sharing.linking import link
from .sharing.publishing import Destination, publish
from .storage.release import Release, load
from .taxonomy import Taxonomy
from .terminology import read_terminology

InputError = made_core.errors.InputError

__all__ = [
    "BuildSettings",
    "Columns",
    "Destination",
    "InputError",
    "Release",
    "Report",
    "Taxonomy",
    "build",
    "export",
    "fetch",
    "inspect",
    "inspect_rows",
    "link",
    "load",
    "publish",
    "read_terminology",
    "refresh",
    "verify",
]
