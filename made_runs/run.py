"""A run: the folder that every paradigm writes, so that everything downstream serves them all.

run.json                  what was run, on what, and the reports asked for
test.jsonl                predictions in the authors' format
validation.jsonl          the same, with gold labels
validation_scores.npy     a classifier's dense validation scores
generations/              what a generative model wrote, token by token
model/                    the model, and in task.json what it needs to predict without the release
"""

import platform
import shutil
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from made_dataset.errors import InputError
from made_dataset.files import StrPath, read_versioned, share_or_copy, write_json
from made_dataset.hub import is_on_hub, locate
from made_dataset.release import Release, load, releases
from made_dataset.sampling import seeded_sample

from .predictions import Prediction, Predictions, classifier_prediction, iter_predictions
from .task import NAME as TASK

FORMAT_VERSION = 1
INFO, VALIDATION_SCORES = "run.json", "validation_scores.npy"
EXCERPTS = "training_reports.parquet"  # in the CPU model's folder
PREDICTED_SPLITS = ("validation", "test")
_LIBRARIES = ("made-benchmark", "numpy", "scikit-learn", "torch", "transformers", "accelerate", "peft", "trl")
# A run in a folder is the same run, to be resumed, if these agree.
_IDENTITY = ("paradigm", "model", "seed", "settings", "reports")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def reports_asked(
    release: Release, max_eval_samples: int | None = None, max_validation_samples: int | None = None
) -> dict[str, dict[str, Any]]:
    """For each split, how many of its reports a run predicts and, if not all, which: the same for every model."""
    if (max_eval_samples is not None and max_eval_samples < 1) or (max_validation_samples or 0) < 0:
        raise InputError("max_eval_samples must be 1 or more, and max_validation_samples 0 or more.")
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
    table, keys = release.table(split, columns), asked[split]["idx"]
    return table if keys is None else table.filter(np.isin(table["idx"].to_numpy(), keys))


def describe(
    release: Release, paradigm: str, model: str, settings: Mapping[str, Any], seed: int, reports: Mapping[str, Any]
) -> dict[str, Any]:
    """The `run.json` of a run that is about to start."""
    info = {
        "format_version": FORMAT_VERSION,
        "finished": False,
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
        "versions": _versions(),
        "timings": {},
        "reports": reports,
    }
    return msgspec.json.decode(msgspec.json.encode(info, enc_hook=str))  # as it will read back


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str | None:
    if old["release"]["digest"] != new["release"]["digest"]:
        return f"it was made on other data, release {old['release']['name']} as it was then"
    for key in _IDENTITY:
        if old[key] != new[key] and key == "reports":
            return "it predicts other reports"
        if old[key] != new[key]:
            before, after = (old[key], new[key]) if key == "settings" else ({key: old[key]}, {key: new[key]})
            name = min(name for name in {*before, *after} if before.get(name, ()) != after.get(name, ()))
            return f"its {name} is {before.get(name)!r}, not {after.get(name)!r}"
    return None


def _with_scores(row: Prediction, labels: Sequence[str], scores: np.ndarray) -> Prediction:
    """A classifier's uncertainties follow from its scores, and are not stored. A calibrated run's own are."""
    by_code = dict(zip(labels, scores.tolist(), strict=True))
    if row.uncertainty is None:
        return classifier_prediction(row.idx, row.predictions, by_code)
    return msgspec.structs.replace(row, scores=by_code)


class Run:
    def __init__(self, folder: StrPath) -> None:
        """`folder` may also be a repository on the Hub."""
        self.folder = locate(folder, "model")
        if not (self.folder / INFO).is_file():
            raise InputError(f"{folder} is not a run: it has no {INFO}. Give the folder that a model wrote.")
        self.info = read_versioned(self.folder / INFO, FORMAT_VERSION)

    @staticmethod
    def is_resumable(folder: StrPath, info: Mapping[str, Any], *, overwrite: bool = False) -> bool:
        """Whether `folder` holds this same run. Raises where it holds anything that may not be replaced."""
        folder = Path(folder)
        if not (folder / INFO).exists():
            if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
                raise InputError(f"{folder} is not empty, and is not a run. Choose another output folder.")
            return False
        old = Run(folder).info
        difference = _difference(old, info)
        replaces_demo = old["release"]["synthetic"] and old["paradigm"] == info["paradigm"] == "baseline"
        if difference and not (overwrite or replaces_demo):
            raise InputError(
                f"{folder} holds another run ({difference}). Choose another output folder, or replace it with "
                "--overwrite."
            )
        return not (difference or overwrite)

    @classmethod
    def start(cls, folder: StrPath, info: Mapping[str, Any], *, overwrite: bool = False) -> "Run":
        """The run in `folder`, to go on with, if it is the same; else a new one."""
        folder = Path(folder)
        if not cls.is_resumable(folder, info, overwrite=overwrite):
            if (folder / INFO).exists():
                Run(folder).update(finished=False)
            # `run.json` goes last, so that a kill here leaves a folder that is still known to be a run.
            for path in (path for path in folder.glob("*") if path.name != INFO and not path.name.startswith(".")):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            write_json(folder / INFO, info)
        return cls(folder)

    def update(self, **changes: Any) -> None:
        self.info.update(changes)
        write_json(self.folder / INFO, self.info)

    def add_time(self, step: str, seconds: float) -> None:
        timings = self.info["timings"]
        self.update(timings=timings | {f"{step}_seconds": round(timings.get(f"{step}_seconds", 0) + seconds, 2)})

    @property
    def model_folder(self) -> Path:
        """On the Hub, the model lies at the top."""
        return self.folder if (self.folder / TASK).exists() else self.folder / "model"

    def take_model(self, other: "Run") -> None:
        """Shares its files where the disk allows. task.json comes last, as it marks the model as whole."""
        not_model = (TASK, INFO, VALIDATION_SCORES, "*.jsonl", "scores.json", "generations", ".*")
        options: dict[str, Any] = {"ignore": shutil.ignore_patterns(*not_model), "copy_function": share_or_copy}
        shutil.copytree(other.model_folder, self.model_folder, dirs_exist_ok=True, **options)
        share_or_copy(other.model_folder / TASK, self.model_folder / TASK)

    def require_outside(self, out: Path) -> None:
        if self.folder.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out} holds the run {self.folder} itself. Choose another output folder.")

    def require_finished(self) -> None:
        if not self.info["finished"]:
            raise InputError(f"{self.folder} is not finished. Run the command that started it again, to resume it.")

    def release(self, dataset: StrPath | None = None, name: str | None = None) -> Release:
        """The release that the run was made on, or the one that `name` asks for."""
        own = self.info["release"]
        places = [dataset] if dataset is not None else [place for place in ("made", own["dataset"]) if place]
        if name is not None:
            return load(next((place for place in places if is_on_hub(place) or Path(place).exists()), places[0]), name)
        for place in places:
            for release in releases(place) if is_on_hub(place) or Path(place).is_dir() else ():
                if release.digest == own["digest"]:
                    return release
        found = load(places[0])
        raise InputError(
            f"{self.folder} was made on release {own['name']} ({own['digest'][:12]}), which {places[0]} does not hold. "
            f"Name its dataset with --dataset, or ask for another release with --release {found.name}."
        )

    def asked(self, release: Release, split: str, columns: Sequence[str] = ("idx", "text", "labels")) -> Any:
        """The reports of `split` that this run predicts, as an Arrow table in the release's order."""
        return asked_rows(release, split, self.info["reports"], columns)

    def failed(self, split: str) -> set[int]:
        """The reports that a server never answered. They have no row, and are not scored."""
        return {one["idx"] for one in self.info.get("failed", ()) if one["split"] == split}

    def predictions_file(self, split: str) -> Path:
        return self.folder / f"{split}.jsonl"

    def validation(self, labels: Sequence[str]) -> tuple[Predictions, dict[int, list[str]]]:
        """The validation predictions and their gold labels. What was fitted on validation is cross-fitted here."""
        path, dense = self.predictions_file("validation"), self.folder / VALIDATION_SCORES
        if not path.stat().st_size:
            return Predictions.of([], labels), {}
        with path.open("rb") as file:
            gold = {row["idx"]: row["labels"] for row in map(msgspec.json.decode, file)}
        rows = iter_predictions(path)
        if dense.exists():
            matrix = np.load(dense, mmap_mode="r", allow_pickle=False)
            rows = (_with_scores(row, labels, scores) for row, scores in zip(rows, matrix, strict=True))
        return Predictions.of(rows, labels), gold
