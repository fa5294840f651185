"""TEMPORARY: the callers of these are moving to `metadata`."""

from typing import Any

import msgspec

from .metadata import FORMAT_VERSION, AskedSplits, RunMetadata, library_versions, require_caps

__all__ = ["FORMAT_VERSION", "library_versions", "require_caps"]


def reports_asked(*arguments: Any, **options: Any) -> Any:
    return msgspec.to_builtins(AskedSplits.of_release(*arguments, **options))


def asked_rows(release: Any, split: str, asked: Any, columns: Any = ("idx", "text", "labels")) -> Any:
    return msgspec.convert(asked, AskedSplits).table(release, split, columns)


def describe(release: Any, paradigm: str, model: str, settings: Any, seed: int, reports: Any, kind: Any = None) -> Any:
    asked = msgspec.convert(reports, AskedSplits)
    return RunMetadata.new(release, paradigm, model, settings=settings, seed=seed, reports=asked, kind=kind).to_dict()
