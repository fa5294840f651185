"""A run: the folder that every paradigm writes, so that everything downstream serves them all.

run.json                  what was run, on what, and the reports asked for
test.jsonl                predictions in the authors' format
validation.jsonl          the same, with gold labels; of a model for coding, its cross-fitted predictions
validation_scores.npy     a classifier's dense validation scores
generations/              what a generative model wrote, token by token
model/                    the model, and in task.json what it needs to predict without the release
.made-files.json          which files are MADE's, and their hashes
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from made_core.errors import InputError
from made_core.files import StrPath, copy_file, digest_of, one_writer, write_json
from made_core.hub import is_on_hub, locate
from made_core.inventory import Inventory
from made_core.stored import damaged_file, read_array, read_versioned
from made_dataset.storage.release import Release, load, releases

from . import run_files
from .generations import Generation, read_generation_file
from .metadata import FORMAT_VERSION, IDENTITY, RunMetadata
from .migrations import list_expected_files, upgraded_metadata
from .predictions import Prediction, Predictions, classifier_prediction, iter_predictions, read_own_rows
from .run_files import INFO, VALIDATION_SCORES, generations_name
from .task import NAME as TASK
from .task import Task

LOCK = ".lock"
WORK = ".work"  # scratch files, which starting a run spares and finishing it deletes
PREDICTED_SPLITS = ("validation", "test")


def _with_scores(row: Prediction, labels: Sequence[str], scores: np.ndarray) -> Prediction:
    """A classifier's uncertainties follow from its scores, and are not stored. A calibrated run's own are."""
    by_code = dict(zip(labels, scores.tolist(), strict=True))
    if row.uncertainty is None:
        return msgspec.structs.replace(classifier_prediction(row.idx, row.predictions, by_code), signals=row.signals)
    return msgspec.structs.replace(row, scores=by_code)


def _as_metadata(info: RunMetadata | Mapping[str, object], folder: Path) -> RunMetadata:
    return info if isinstance(info, RunMetadata) else upgraded_metadata(info, folder / INFO)


class Run:
    """A run's folder. Its methods read its files, and check each against the hash and the counts that it recorded.

    Args:
        folder: The folder, or a repository on the Hub.
        holder: For a member of an ensemble, the run whose model holds it. `members` passes this.

    Attributes:
        folder: Where its files are on this machine.
        info: The content of `run.json` as it is stored, as a dict. `metadata` has the same, typed and up to date.
    """

    def __init__(self, folder: StrPath, *, holder: "Run | None" = None) -> None:
        self.folder = locate(folder, "model")
        self.is_on_hub: bool = holder.is_on_hub if holder else is_on_hub(folder)
        if not (self.folder / INFO).is_file():
            raise InputError(f"{folder} is not a run: it has no {INFO}. Give the folder that a model wrote.")
        # Read first: a writer closes the inventory only after its last change to run.json.
        self.inventory = holder._inventory_of(self.folder) if holder else Inventory(self.folder, run_files.PREDICTIONS)
        self.info = read_versioned(self.folder / INFO, FORMAT_VERSION)
        self.inventory.checked(INFO)
        self._metadata = upgraded_metadata(self.info, self.folder / INFO)
        if not holder:
            list_expected_files(self.inventory, self._metadata)
        self.is_published = TASK in self.inventory.files
        layout = run_files.published_layout if self.is_published else run_files.folder_layout
        self.inventory.layout = layout(self._metadata)

    def _inventory_of(self, member_folder: Path) -> Inventory:
        """Returns the part of this run's inventory that vouches for a member's files."""
        prefix = f"{member_folder.relative_to(self.folder).as_posix()}/"
        inventory = Inventory.empty(member_folder, run_files.PREDICTIONS)
        for name, recorded in self.inventory.files.items():
            if name.startswith(prefix):
                inventory.files[name.removeprefix(prefix)] = recorded
        return inventory

    @property
    def metadata(self) -> RunMetadata:
        """The record of the run: what was run, on what, and how it went."""
        return self._metadata

    @staticmethod
    def _existing(folder: Path, overwrite: bool) -> tuple["Run | None", Inventory]:
        """Returns the run in `folder`, if there is a readable one, and which files there are MADE's."""
        inventory = Inventory.empty(folder, run_files.PREDICTIONS)
        if not (folder / INFO).exists() and not (overwrite and inventory.is_stored):
            if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
                raise InputError(f"{folder} is not empty, and is not a run. Choose another output folder.")
            return None, inventory
        try:
            run = Run(folder)
        except InputError:
            if overwrite and inventory.is_stored:
                return None, inventory
            raise
        return run, run.inventory

    @staticmethod
    def is_resumable(folder: StrPath, info: RunMetadata | Mapping[str, object], *, overwrite: bool = False) -> bool:
        """Whether `folder` holds this same run. Raises where it holds anything that may not be replaced."""
        folder = Path(folder)
        new = _as_metadata(info, folder)
        old, inventory = Run._existing(folder, overwrite)
        difference = old and old.metadata.difference_from(new)
        if old and difference and not overwrite:
            replaces_demo = old.metadata.release.synthetic and old.metadata.paradigm == new.paradigm == "baseline"
            if not replaces_demo:
                raise InputError(
                    f"{folder} holds another run ({difference}). Choose another output folder, or replace it with "
                    "--overwrite."
                )
        advice = "Restore it, or replace the run with --overwrite"
        inventory.require_writable(run_files.folder_layout(new), overwrite=overwrite, advice=advice)
        return bool(old) and not (difference or overwrite)

    @staticmethod
    @contextmanager
    def reserve(
        folder: StrPath, info: RunMetadata | Mapping[str, object], *, overwrite: bool = False
    ) -> Iterator[None]:
        """Keeps other writers out of `folder`, after making sure that this run may go there. It changes no run."""
        folder = Path(folder)
        Run.is_resumable(folder, info, overwrite=overwrite)
        is_new = not folder.exists()
        try:
            with one_writer(folder / LOCK, folder, keep_lock_file=False):
                Run.is_resumable(folder, info, overwrite=overwrite)  # another writer may have ended meanwhile
                yield
        finally:
            if is_new:
                with suppress(OSError):
                    folder.rmdir()  # only if nothing came of the work

    @classmethod
    def start(cls, folder: StrPath, info: RunMetadata | Mapping[str, object], *, overwrite: bool = False) -> "Run":
        """Returns the run in `folder`, to go on with, if it is the same; else a new one in place of MADE's files."""
        folder = Path(folder)
        if cls.is_resumable(folder, info, overwrite=overwrite):
            return cls(folder)
        old, inventory = cls._existing(folder, overwrite)
        inventory.remove_leftovers()
        inventory.open()
        if old:
            write_json(folder / INFO, old.info | {"finished": False})
        # run.json stays, so that a kill here leaves a folder that is still known to be a run.
        inventory.remove(name for name in inventory.names() if name != INFO)
        write_json(folder / INFO, _as_metadata(info, folder).to_dict())
        return cls(folder)

    def update(self, **changes: object) -> None:
        """Changes the record. With `finished=True`, it also clears away work in progress and records every file."""
        self.inventory = Inventory(self.folder, self.inventory.layout)  # another rank may have added to it
        self.info.update(msgspec.to_builtins(changes))
        self._metadata = upgraded_metadata(self.info, self.folder / INFO)
        was_closed = not self.inventory.is_open
        if was_closed and self.metadata.finished:
            self.inventory.claim([INFO])
        elif was_closed or not self.inventory.is_stored:
            self.inventory.open()
        write_json(self.folder / INFO, self.info)
        if changes.get("finished"):
            self.inventory.remove_leftovers()
            self.remove_work_in_progress()
            self.inventory.close()
        elif was_closed and self.metadata.finished:
            self.inventory.close(changed=[INFO])

    def remove_work_in_progress(self) -> None:
        """Deletes the trainer's checkpoints and the parts of a prediction, but no log and nothing of the user's."""
        self.inventory.remove(filter(run_files.WORK_IN_PROGRESS.matches, self.inventory.names()))
        shutil.rmtree(self.folder / WORK, ignore_errors=True)
        with suppress(OSError):
            (self.folder / "checkpoints").rmdir()

    def add_time(self, step: str, seconds: float) -> None:
        timings = self.metadata.timings
        self.update(timings=timings | {f"{step}_seconds": round(timings.get(f"{step}_seconds", 0) + seconds, 2)})

    @property
    def model_folder(self) -> Path:
        """On the Hub, the model lies at the top."""
        return self.folder if self.is_published else self.folder / "model"

    @property
    def model_draft(self) -> Path:
        """A scratch folder to save a model into, before `add_model`."""
        return self.folder / WORK / "model"

    def new_model_draft(self) -> Path:
        """Empties `model_draft`, and returns it."""
        shutil.rmtree(self.model_draft, ignore_errors=True)
        self.model_draft.mkdir(parents=True)
        return self.model_draft

    def add_model(self) -> None:
        """Moves what is in `model_draft` into the run. task.json comes last, as it marks the model as whole."""
        draft = self.model_draft
        names = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
        self.inventory.claim([f"model/{name}" for name in names])
        for name in sorted(names, key=lambda name: name == TASK):
            (self.model_folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.model_folder / name)
        shutil.rmtree(draft)

    @property
    def identity(self) -> str:
        """A digest that two runs share if one would resume the other."""
        return digest_of([self.metadata.release.digest, *(self.info[key] for key in IDENTITY)])

    def _in_model(self, name: str) -> str:
        return name if self.is_published else f"model/{name}"

    def model_files(self) -> dict[str, Path]:
        """Returns the model's files, checked, by their paths within its folder."""
        names = self.inventory.names()
        if self.is_published:
            others = (run_files.CARD, run_files.SCORES)
            names = [name for name in names if not (run_files.PREDICTIONS.matches(name) or name in others)]
        else:
            names = [name.removeprefix("model/") for name in names if name.startswith("model/")]
        return {name: self.inventory.checked(self._in_model(name)) for name in names}

    def has_model_file(self, name: str) -> bool:
        return self.inventory.has(self._in_model(name))

    def model_file(self, name: str) -> Path:
        """Returns one of the model's files, checked."""
        return self.inventory.checked(self._in_model(name))

    def task(self) -> Task:
        """Returns the vocabulary, the terminology and all else that the model needs to predict without the release."""
        return Task.load(self.model_file(TASK).parent)

    def take_model(self, other: "Run") -> None:
        """Gives this run a copy of the model of `other`."""
        self.new_model_draft()
        for name, path in other.model_files().items():
            copy_file(path, self.model_draft / name)
        self.add_model()

    def members(self) -> list["Run"]:
        """Returns the runs whose models this one holds. They can be loaded, and have no predictions."""
        names = map(run_files.member_folder, range(len(self.metadata.members)))
        return [Run(self.model_folder / name, holder=self) for name in names]

    def with_members(self) -> list["Run"]:
        """Returns this run, its members, and theirs."""
        return [self, *(run for member in self.members() for run in member.with_members())]

    @property
    def is_served(self) -> bool:
        """Whether its model, or that of a member, is behind a server."""
        return any(run.metadata.settings.get("served") for run in self.with_members())

    def require_outside(self, out: Path) -> None:
        if self.folder.resolve().is_relative_to(out.resolve()):
            raise InputError(f"{out} holds the run {self.folder} itself. Choose another output folder.")

    def require_finished(self) -> None:
        if not self.metadata.finished:
            raise InputError(f"{self.folder} is not finished. Run the command that started it again, to resume it.")

    def require_benchmark(self) -> None:
        """Refuses a model for coding, whose scores on its release would mean nothing."""
        if self.metadata.for_coding:
            raise InputError(
                f"{self.folder} is a model for coding. It was trained on validation and test too, so it has no "
                f"benchmark result to score, fuse or publish. `made report {self.folder}` writes the evidence on it. "
                "For a benchmark result, train with: made baseline --for benchmark"
            )

    def release(self, dataset: StrPath | None = None, name: str | None = None) -> Release:
        """The release that the run was made on, or the one that `name` asks for."""
        made_on = self.metadata.release
        places = [dataset] if dataset is not None else [place for place in ("made", made_on.dataset) if place]
        if name is not None:
            return load(next((place for place in places if is_on_hub(place) or Path(place).exists()), places[0]), name)
        for place in places:
            for release in releases(place) if is_on_hub(place) or Path(place).is_dir() else ():
                if release.digest == made_on.digest:
                    return release
        found = load(places[0])
        raise InputError(
            f"{self.folder} was made on release {made_on.name} ({made_on.digest[:12]}), which {places[0]} does "
            f"not hold. Name its dataset with --dataset, or ask for another release with --release {found.name}."
        )

    def asked(self, release: Release, split: str, columns: Sequence[str] = ("idx", "text", "labels")) -> pa.Table:
        """The reports of `split` that this run predicts, as an Arrow table in the release's order."""
        return self.metadata.reports.table(release, split, columns)

    def failed(self, split: str) -> set[int]:
        """The reports that a server never answered. They have no row, and are not scored."""
        return {failure.idx for failure in self.metadata.failed if failure.split == split}

    def predictions_file(self, split: str) -> Path:
        return self.folder / f"{split}.jsonl"

    def _require_count(self, path: Path, split: str, found: int) -> None:
        expected = self.metadata.n_rows(split)
        if found != expected:
            raise damaged_file(path, f"it has {found:,} rows, and {INFO} says {expected:,}")

    def predictions(self, split: str, labels: Sequence[str]) -> Predictions:
        """Reads the rows of "test" or "validation" as they are stored."""
        path = self.inventory.checked(f"{split}.jsonl")
        predictions = Predictions.of(iter_predictions(path, labels) if path.stat().st_size else [], labels)
        self._require_count(path, split, len(predictions.rows))
        return predictions

    def has_generations(self, split: str) -> bool:
        return self.inventory.has(generations_name(split))

    def generations(self, split: str) -> Iterator[Generation]:
        """Reads what a generative model wrote for "test" or "validation"."""
        path = self.inventory.checked(generations_name(split))
        count = 0
        for generation in read_generation_file(path):
            count += 1
            yield generation
        self._require_count(path, split, count)

    def validation_rows(self) -> list[Prediction]:
        """Reads the validation rows with their gold `labels`, and without the dense scores."""
        path = self.inventory.checked("validation.jsonl")
        rows = list(read_own_rows(path))
        self._require_count(path, "validation", len(rows))
        if any(row.labels is None for row in rows):
            raise damaged_file(path, "a row lacks its gold labels")
        return rows

    def validation_scores(self, n_labels: int | None = None) -> np.ndarray | None:
        """Reads the dense validation scores, reports by labels. A model that writes its labels as text has none."""
        if not self.inventory.has(VALIDATION_SCORES):
            return None
        path = self.inventory.checked(VALIDATION_SCORES)
        scores = read_array(path)
        if scores.ndim != 2 or scores.dtype.kind != "f" or n_labels not in (None, scores.shape[1]):
            raise damaged_file(path, f"its shape, {scores.shape}, is not that of the reports by the labels")
        self._require_count(path, "validation", len(scores))
        return scores

    def validation(self, labels: Sequence[str]) -> tuple[Predictions, dict[int, list[str]]]:
        """The validation predictions and their gold labels. What was fitted on validation is cross-fitted here."""
        rows = self.validation_rows()
        gold = {row.idx: row.labels or [] for row in rows}
        rows = [msgspec.structs.replace(row, labels=None) for row in rows]
        matrix = self.validation_scores(len(labels))
        if matrix is None:
            return Predictions.of(rows, labels), gold
        scored = (_with_scores(row, labels, scores) for row, scores in zip(rows, matrix, strict=True))
        return Predictions.of(scored, labels), gold


def require_benchmark_file(path: Path) -> None:
    """Refuses the predictions within the run of a model for coding, since its validation rows have test reports."""
    try:
        run = Run(path.resolve().parent)
    except InputError:
        return  # a file of predictions needs no run
    if run.inventory.has(path.resolve().name):
        run.require_benchmark()


def read_generations(run: StrPath, split: str = "test") -> Iterator[Generation]:
    """Reads what a generative or prompted model wrote.

    Args:
        run: Its run's folder, or its repository on the Hub.
        split: "test" or "validation".

    Returns:
        A generation for each report, read as they are asked for.

    Examples:
        >>> next(read_generations("runs/mine")).tokens
    """
    opened = None if Path(run).is_file() else Run(run)
    if opened is None or not opened.has_generations(split):
        raise InputError(f"{run} has no saved generations for {split}. Only a generative model's run has them.")
    return opened.generations(split)
