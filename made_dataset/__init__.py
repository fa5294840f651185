"""FDA's files to a release of the benchmark, and releases back into memory.

Names are imported on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from made_core.errors import InputError
    from made_core.hub import Destination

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

_MODULES = {
    "BuildSettings": "building.settings",
    "Columns": "readers.spreadsheet",
    "Destination": "hub",
    "InputError": "errors",
    "Release": "release",
    "Report": "report",
    "Taxonomy": "taxonomy",
    "build": "building.pipeline",
    "export": "exporting",
    "fetch": "fetching.fetch",
    "inspect": "inspection",
    "inspect_rows": "inspection",
    "link": "linking",
    "load": "release",
    "publish": "publishing",
    "read_terminology": "terminology",
    "refresh": "building.refreshing",
    "verify": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
