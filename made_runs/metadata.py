"""The record of a run, which is its `run.json`: what was run, on what, and how it went."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from made_core.errors import InputError
from made_dataset.building.coding_release import CodingRelease
from made_dataset.sampling import seeded_sample
from made_dataset.storage.release import Release

FORMAT_VERSION = 1
EXTERNAL = "external"  # the kind of a run whose model stays with its author
FINE_TUNED_KINDS = ("discriminative", "generative")
# A run in a folder is the same run, to be resumed, if its release and these fields agree.
IDENTITY = ("paradigm", "model", "seed", "settings", "reports")
_LIBRARIES = ("made-benchmark", "numpy", "scikit-learn", "torch", "transformers", "accelerate", "peft", "trl")

Count = Annotated[int, msgspec.Meta(ge=0)]


class ReleaseReference(msgspec.Struct):
    """The release that a run was made on."""

    name: str
    digest: str
    dataset: str | None  # where it was; a published run does not name a local folder
    synthetic: bool


class AskedReports(msgspec.Struct):
    """The reports of one split that a run predicts."""

    asked: Count
    of: Count
    idx: list[int] | None  # None where all were asked for

    def __post_init__(self) -> None:
        if self.asked != (self.of if self.idx is None else len(self.idx)):
            raise ValueError("Its count of reports is not that of its list")

    @classmethod
    def sample(cls, release: Release, split: str, *caps: int | None) -> "AskedReports":
        """Returns the whole split, or a seeded sample as large as the lowest cap. Every model gets the same one."""
        total = release.size(split)
        size = min([total, *(cap for cap in caps if cap is not None)])
        if size == total:
            return cls(size, total, None)
        keys = release.table(split, ["idx"])["idx"].to_numpy()
        return cls(size, total, keys[seeded_sample(keys, size)].tolist())


def require_caps(max_eval_samples: int | None, max_validation_samples: int | None) -> None:
    if (max_eval_samples is not None and max_eval_samples < 1) or (max_validation_samples or 0) < 0:
        raise InputError("max_eval_samples must be 1 or more, and max_validation_samples 0 or more.")


class AskedSplits(msgspec.Struct):
    """The reports that a run predicts. Indexed by a split's name, it gives that split's."""

    validation: AskedReports
    test: AskedReports

    @classmethod
    def of_release(
        cls, release: Release, max_eval_samples: int | None = None, max_validation_samples: int | None = None
    ) -> "AskedSplits":
        require_caps(max_eval_samples, max_validation_samples)
        return cls(
            AskedReports.sample(release, "validation", max_eval_samples, max_validation_samples),
            AskedReports.sample(release, "test", max_eval_samples),
        )

    def __getitem__(self, split: str) -> AskedReports:
        return {"validation": self.validation, "test": self.test}[split]

    def table(self, release: Release, split: str, columns: Sequence[str] = ("idx", "text", "labels")) -> pa.Table:
        """Returns the asked reports of `split`, in the release's order. `columns` must have `idx`."""
        table = release.table(split, columns)
        keys = self[split].idx
        return table if keys is None else table.filter(np.isin(table["idx"].to_numpy(), keys))


class Failure(msgspec.Struct):
    """A report that a server never answered."""

    split: str
    idx: int
    cause: str
    refused: bool = False  # for its content, so that it is not sent again


class HistoryColumns(msgspec.Struct):
    """The columns of the spreadsheets that a model learned from."""

    text: list[str]
    id: str | None = None
    device: list[str] = []
    event_type: str | None = None
    labels: list[str] = []
    date: str | None = None


class BestStep(msgspec.Struct):
    """The step of training whose weights were kept, and the validation score that chose it."""

    step: int
    metric: str
    value: float


class RunMetadata(msgspec.Struct, omit_defaults=True, kw_only=True):
    """The record of a run. `run.json` has the same keys, and leaves out those that have their default.

    Attributes:
        finished: Whether the run has all its predictions.
        kind: Names the code that loads the model, as a row of `made_training.models.KINDS`.
        paradigm: The paper's word for the method, which tables group by.
        model: The model's name, or the pretrained model that training started from.
        name: What its author calls the run. Tables use it in place of the folder's name.
        seed: The seed of training and sampling.
        settings: The options that shape the result. A run is resumed only under the same ones.
        release: The name, digest and place of the release that it was made on.
        training_cutoff: The day of the last training report.
        reports: For validation and test, how many reports were asked for and, if not all, which.
        versions: The versions of Python and of the main libraries.
        timings: The seconds that each step took.
        for_coding: It trained on every split, so its validation rows are cross-fitted and it has no test rows.
        columns: The columns of the spreadsheets that it learned from, which `made predict` looks for again.
        signal: The saved signal that is a row's uncertainty.
        signal_is_named: The user named that signal, so it was not chosen on validation.
        classifier_signals: Whether rows have the signals that follow from a score for every label.
        steps: What is applied to the model's outputs, in order: `calibration`, `decision` or both.
        calibrated: Whether `made calibrate` made it.
        own_signals: Each `file.py:function` that its calibration takes as a signal. `model/` has a copy of the file.
        decided_for: The aim of `made decide`, if that made it.
        members: For an ensemble, the names of the models that it holds.
        chosen_from: The run of a sweep that this one is a copy of.
        prediction: A fine-tuned or prompted model's settings for predicting.
        model_commit: The commit of the pretrained model, if that came from the Hub.
        processes: How many processes trained it.
        losses: The loss and the gradient's norm at each logged step of training.
        validations: The scores of each validation during training.
        best: The step whose weights were kept.
        answers: How many of a generative model's test answers are of each kind, such as `cut_off`.
        validation_answers: The same for validation.
        failed: The reports that a server never answered, each with its cause.
        server: The address of a served model, without any password.
        served_model: The name that the server's replies gave, which for an alias is a snapshot's.
        left_out: The parameters that the server refused, and answered without.
        shortened: How many prompts lost examples, or the end of their report, to fit the context.
        local_paths: The absolute path of each option of a prompted run that names a folder.
        withheld_prompt: A digest of the prompt, in a run that was published without it.
    """

    finished: bool
    kind: str = ""
    paradigm: str
    model: str
    name: str | None = None
    seed: int
    settings: dict[str, Any]  # any option of the trainer's, and whatever `write_run` is given
    release: ReleaseReference
    training_cutoff: str | None
    reports: AskedSplits
    versions: dict[str, str] = {}
    timings: dict[str, float]
    for_coding: bool = False
    columns: HistoryColumns | None = None

    signal: str | None = None
    signal_is_named: bool = False
    classifier_signals: bool = False
    steps: list[str] = []
    calibrated: bool = False
    own_signals: list[str] = []
    decided_for: str | None = None
    members: list[str] = []
    chosen_from: str | None = None

    prediction: dict[str, Any] = {}  # the code that loads the model converts it to a record of its own
    model_commit: str | None = None
    processes: int = 0
    losses: list[dict[str, int | float]] = []
    validations: list[dict[str, int | float]] = []
    best: BestStep | None = None

    answers: dict[str, Count] = {}
    validation_answers: dict[str, Count] = {}
    failed: list[Failure] = []
    server: str | None = None
    served_model: str | None = None
    left_out: list[str] = []
    shortened: dict[str, Count] = {}
    local_paths: dict[str, str] = {}
    withheld_prompt: str | None = None

    @classmethod
    def new(
        cls,
        release: Release,
        paradigm: str,
        model: str,
        *,
        settings: Mapping[str, object],
        seed: int,
        reports: AskedSplits,
        kind: str | None = None,
    ) -> "RunMetadata":
        """Returns the record of a run that is about to start."""
        for_coding = isinstance(release, CodingRelease)
        if for_coding:
            # Also as a setting, so that it is never taken for the benchmark run on the same release.
            settings = {**settings, "for_coding": True}
        return cls(
            finished=False,
            kind=kind or default_kind(paradigm, model),
            paradigm=paradigm,
            model=model,
            seed=seed,
            settings=msgspec.json.decode(msgspec.json.encode(dict(settings), enc_hook=str)),  # as they will read back
            release=ReleaseReference(release.name, release.digest, release.address, release.synthetic),
            training_cutoff=release.metadata.splits["train"].last,
            reports=reports,
            versions=library_versions(),
            timings={},
            for_coding=for_coding,
            columns=msgspec.convert(release.metadata.columns, HistoryColumns | None),
        )

    def to_dict(self) -> dict[str, object]:
        """Returns the content of `run.json`."""
        return {"format_version": FORMAT_VERSION, **msgspec.to_builtins(self)}

    def signal_of(self, split: str) -> str | None:
        """Returns the saved signal that a split is scored by. One that was chosen on validation is not used there."""
        return self.signal if split == "test" or self.signal_is_named else None

    def n_rows(self, split: str) -> int:
        """Returns how many reports of "validation" or "test" have a prediction."""
        return self.reports[split].asked - sum(failure.split == split for failure in self.failed)

    def difference_from(self, new: "RunMetadata") -> str | None:
        """Says how this run differs from `new`, or returns None if `new` would resume it."""
        if self.release.digest != new.release.digest:
            return f"it was made on other data, release {self.release.name} as it was then"
        for name in ("paradigm", "model", "seed"):
            if getattr(self, name) != getattr(new, name):
                return f"its {name} is {getattr(self, name)!r}, not {getattr(new, name)!r}"
        for name in sorted({*self.settings, *new.settings}):
            if self.settings.get(name, ()) != new.settings.get(name, ()):
                return f"its {name} is {self.settings.get(name)!r}, not {new.settings.get(name)!r}"
        return "it predicts other reports" if self.reports != new.reports else None


def default_kind(paradigm: str, model: str) -> str:
    """Returns the kind of a run that does not name one."""
    kinds = {"baseline": model, "instruct": "prompted", "thinking": "prompted", "served": "prompted"}
    return kinds.get(paradigm, paradigm)


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
