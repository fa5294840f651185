"""What a run records before it starts: the reports that it asks for, and what tells it from another run."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import msgspec
import numpy as np

from made_core.errors import InputError
from made_dataset.building.coding_release import CodingRelease
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release

from .metadata import default_kind

FORMAT_VERSION = 1
_LIBRARIES = ("made-benchmark", "numpy", "scikit-learn", "torch", "transformers", "accelerate", "peft", "trl")
# A run in a folder is the same run, to be resumed, if these agree.
IDENTITY = ("paradigm", "model", "seed", "settings", "reports")


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


def require_caps(max_eval_samples: int | None, max_validation_samples: int | None) -> None:
    if (max_eval_samples is not None and max_eval_samples < 1) or (max_validation_samples or 0) < 0:
        raise InputError("max_eval_samples must be 1 or more, and max_validation_samples 0 or more.")


def reports_asked(
    release: Release, max_eval_samples: int | None = None, max_validation_samples: int | None = None
) -> dict[str, dict[str, Any]]:
    """For each split, how many of its reports a run predicts and, if not all, which: the same for every model."""
    require_caps(max_eval_samples, max_validation_samples)
    asked = {}
    for split, caps in (("validation", (max_eval_samples, max_validation_samples)), ("test", (max_eval_samples,))):
        total = release.size(split)
        size = min([total, *(cap for cap in caps if cap is not None)])
        idx = release.table(split, ["idx"])["idx"].to_numpy()
        keys = idx[seeded_sample(idx, size)].tolist() if size < total else None
        asked[split] = {"asked": size, "of": total, "idx": keys}
    return asked


def asked_rows(
    release: Release, split: str, asked: Mapping[str, Any], columns: Sequence[str] = ("idx", "text", "labels")
) -> Any:
    table = release.table(split, columns)
    keys = asked[split]["idx"]
    return table if keys is None else table.filter(np.isin(table["idx"].to_numpy(), keys))


def describe(
    release: Release,
    paradigm: str,
    model: str,
    settings: Mapping[str, Any],
    seed: int,
    reports: Mapping[str, Any],
    kind: str | None = None,
) -> dict[str, Any]:
    """The `run.json` of a run that is about to start."""
    info = {
        "format_version": FORMAT_VERSION,
        "finished": False,
        "kind": kind or default_kind(paradigm, model),
        "paradigm": paradigm,
        "model": model,
        "seed": seed,
        "settings": settings,
        "release": {
            "name": release.name,
            "digest": release.digest,
            "dataset": release.address,
            "synthetic": release.synthetic,
        },
        "training_cutoff": release.manifest["splits"]["train"]["last"],
        "versions": library_versions(),
        "timings": {},
        "reports": reports,
    }
    if columns := release.manifest.get("columns"):
        info["columns"] = columns  # so that `made predict` needs no options for a sheet in the same layout
    if isinstance(release, CodingRelease):
        # Also as a setting, so that it is never taken for the benchmark run on the same release.
        info |= {"for_coding": True, "settings": {**settings, "for_coding": True}}
    return msgspec.json.decode(msgspec.json.encode(info, enc_hook=str))  # as it will read back


def first_difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    """Says how the run with `old` as its `run.json` differs from that with `new`, or None if it is the same."""
    if old["release"]["digest"] != new["release"]["digest"]:
        return f"it was made on other data, release {old['release']['name']} as it was then"
    for key in IDENTITY:
        if old[key] != new[key] and key == "reports":
            return "it predicts other reports"
        if old[key] != new[key]:
            before, after = (old[key], new[key]) if key == "settings" else ({key: old[key]}, {key: new[key]})
            name = min(name for name in {*before, *after} if before.get(name, ()) != after.get(name, ()))
            return f"its {name} is {before.get(name)!r}, not {after.get(name)!r}"
    return None
