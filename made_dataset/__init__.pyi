import made_core.errors
import made_core.hub

from .building.pipeline import build
from .building.refreshing import refresh
from .building.settings import BuildSettings
from .building.verification import verify
from .exporting import export
from .fetching.fetch import fetch
from .inspection import inspect, inspect_rows
from .linking import link
from .publishing import publish
from .readers.sheets.spreadsheet import Columns
from .report import Report
from .storage.release import Release, load
from .taxonomy import Taxonomy
from .terminology import read_terminology

Destination = made_core.hub.Destination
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
