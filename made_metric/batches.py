"""Carries batches through `evaluate`'s Arrow cache as bytes.

Typed features would allow one input form only, make every input mandatory, and take seconds on a large matrix.
"""

import io
import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import numpy as np

from .inputs import BUCKETS, LabelInput, Rows, as_label_rows, as_rows, has_ids, without_ids
from .releases import ReleaseLabels, only_release, releases_of

if TYPE_CHECKING:
    from datasets import Features
    from evaluate import CombinedEvaluations

CITATION = "Agarwal et al., MADE, ACL 2026. https://aclanthology.org/2026.acl-long.2148/"
LABEL_INPUTS = ("predictions", "references")
ALL_INPUTS = (*LABEL_INPUTS, "scores", "uncertainties", "uncertainty")


class Settings(TypedDict, total=False):
    """What is given once, to `evaluate.load` or to `compute`, and not with each batch."""

    dataset: str
    release: str
    labels: Sequence[str] | None
    buckets: Mapping[str, Sequence[str]]
    paths: Mapping[str, Sequence[Sequence[str]]]
    undefined: float


SETTINGS = tuple(Settings.__annotations__)


class Vocabulary(NamedTuple):
    """The labels that are scored over, with their buckets and their hierarchy, as far as these are known."""

    labels: Sequence[str] | None
    buckets: Mapping[str, Sequence[str]] | None
    paths: Mapping[str, Sequence[Sequence[str]]] | None


def _plain(value: Iterable[object]) -> object:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _pack(value: object, name: str, n_reports: int) -> bytes:
    if value is None:
        return json.dumps(n_reports).encode()
    rows = as_label_rows(value, name) if name in LABEL_INPUTS else as_rows(value, name)
    if len(rows) != n_reports:
        raise ValueError(f"`{name}` has {len(rows)} entries for {n_reports} references.")
    if isinstance(rows, list):
        return json.dumps(rows, default=_plain).encode()
    buffer = io.BytesIO()
    np.save(buffer, rows, allow_pickle=False)
    return buffer.getvalue()


def _unpack(blob: bytes) -> Rows | int:
    """Returns a batch's rows, or their number where the batch lacked this input."""
    return np.load(io.BytesIO(blob), allow_pickle=False) if blob.startswith(b"\x93NUMPY") else json.loads(blob)


def _as_list(batch: Rows | int, name: str, labels: Sequence[str] | None) -> Sequence[object]:
    if isinstance(batch, int):
        return [None] * batch
    if isinstance(batch, list) or name not in LABEL_INPUTS:
        return list(batch)
    if labels is None or len(labels) != batch.shape[1]:
        raise ValueError(f"`{name}` mixes matrices with lists of codes, so `labels` must name the matrices' columns.")
    return [[labels[column] for column in np.flatnonzero(row).tolist()] for row in batch]


def _length(batch: Rows | int) -> int:
    return batch if isinstance(batch, int) else len(batch)


def _joined(blobs: Sequence[bytes], name: str, labels: Sequence[str] | None) -> Rows | None:
    """All batches of one input as one value, or None where no batch had it."""
    batches = [_unpack(blob) for blob in blobs]
    if name in LABEL_INPUTS:
        batches = [without_ids(batch, name, labels) for batch in batches if not isinstance(batch, int)]
    # An empty batch has no form of its own, and must not make the others look mixed.
    batches = [batch for batch in batches if _length(batch)] or batches[:1]
    if all(isinstance(batch, int) for batch in batches):
        return None
    matrices = [batch for batch in batches if isinstance(batch, np.ndarray)]
    if len(matrices) == len(batches):
        return matrices[0] if len(matrices) == 1 else np.concatenate(matrices)
    return [row for batch in batches for row in _as_list(batch, name, labels)]


def _fits(references: Rows | int, release: ReleaseLabels) -> bool:
    """Whether a batch of references could be that release's. Bare ids could be of any vocabulary, so they fit none."""
    if isinstance(references, int):
        return True
    if isinstance(references, np.ndarray):
        return not len(references) or references.shape[1] == len(release.labels)
    return not has_ids(references) and set(chain.from_iterable(references)) <= set(release.labels)


def _vocabulary(settings: Settings, references: Sequence[bytes], column_release: str | None) -> Vocabulary:
    """Completes the user's settings from the release that is being scored.

    `column_release` names the release that the references were a column of, if they were.
    """
    labels = settings.get("labels")
    releases = releases_of(settings.get("dataset"), settings.get("release"))
    is_named = bool(settings.get("dataset") or settings.get("release"))
    if labels is not None:
        releases = [one for one in releases if sorted(one.labels) == sorted(map(str, labels))]
        if is_named and not releases:
            raise ValueError("`labels` is not the vocabulary of that dataset's release. Leave out one of the two.")
    elif not is_named:
        releases = [one for one in releases if all(_fits(_unpack(batch), one) for batch in references)]
    release = only_release([one for one in releases if one.name == column_release] or releases)
    if release is None:
        return Vocabulary(labels, settings.get("buckets"), settings.get("paths"))
    return Vocabulary(
        release.labels if labels is None else labels,
        settings.get("buckets", release.buckets),
        settings.get("paths", release.paths),
    )


def _unpack_inputs(packed: Mapping[str, Sequence[bytes]], labels: Sequence[str] | None) -> dict[str, Rows]:
    """Joins each given input's batches. Warns if the vocabulary will have to be taken from the codes that occur."""
    inputs = {name: rows for name, blobs in packed.items() if (rows := _joined(blobs, name, labels)) is not None}
    if labels is None and all(isinstance(inputs[name], list) and len(inputs[name]) for name in LABEL_INPUTS):
        warnings.warn(
            "No `labels` were given, so the vocabulary is only the codes in these predictions and references. The "
            "scores will differ from those of `made score` and of the benchmark, and macro-F1 is usually too high. "
            "Give the vocabulary as `labels`, or the folder or repository of the benchmark as `dataset`.",
            stacklevel=2,
        )
    return inputs


def warn_of_missing_buckets(figure: str, buckets: Mapping[str, Sequence[str]] | None) -> None:
    """Says why `figure` is undefined for some or all of the paper's buckets, if it is."""
    if buckets is None:
        warnings.warn(
            f"{figure} by bucket is undefined, since no release with these labels was found in ./made. Give the folder "
            "or repository of the benchmark as `dataset`, or give `buckets`.",
            stacklevel=2,
        )
    elif empty := [name for name in BUCKETS if name in buckets and not len(buckets[name])]:
        warnings.warn(f"{figure} is undefined for the buckets that hold no label: {', '.join(empty)}.", stacklevel=2)


def _source_of(column: object) -> tuple[list[str] | None, str | None]:
    """Returns the vocabulary and the release's name of the dataset that `column` was taken from, if it has them."""
    dataset = getattr(column, "source", None)
    label_ids = getattr(dataset, "features", {}).get("label_ids")
    vocabulary = getattr(getattr(label_ids, "feature", None), "names", None)
    return vocabulary, getattr(dataset, "config_name", None)


class Scores(dict[str, float | None]):
    """A result that `Trainer.log_metrics` can print, though what is undefined is None.

    That method fails on None, but works on a `copy()`. So a copy does not list the undefined scores, though it
    still gives None for them.
    """

    _unlisted: frozenset[str] = frozenset()

    def copy(self) -> "Scores":
        defined = Scores({name: value for name, value in self.items() if value is not None})
        defined._unlisted = self._unlisted | (self.keys() - defined.keys())
        return defined

    def __missing__(self, name: str) -> None:
        if name not in self._unlisted:
            raise KeyError(name)

    def __reduce__(self) -> tuple[type, tuple[dict[str, float | None]]]:
        # As a plain dict, since `evaluate` imports this file under a name that another process may not know.
        return dict, (dict(self),)


def _with_optional_inputs(method: Callable[..., None]) -> Callable[..., None]:
    @wraps(method)
    def wrapper(combined: "CombinedEvaluations", *args: object, **kwargs: object) -> None:
        for module in combined.evaluation_modules:
            kwargs = dict.fromkeys(getattr(module, "optional_inputs", ())) | kwargs
        method(combined, *args, **kwargs)

    wrapper.knows_optional_inputs = True  # type: ignore[attr-defined]
    return wrapper


def _allow_optional_inputs_in_combine() -> None:
    """`evaluate.combine` raises KeyError for an input that is left out, before any code of the module runs.

    It has no hook for this, so its two methods are wrapped. Modules without `optional_inputs` are not affected.
    """
    from evaluate import CombinedEvaluations

    for name in ("add", "add_batch"):
        method = getattr(CombinedEvaluations, name)
        if not hasattr(method, "knows_optional_inputs"):
            setattr(CombinedEvaluations, name, _with_optional_inputs(method))


class PackedBatches:
    """Mixed into an `evaluate.Metric` whose features are all `large_binary`.

    The arguments are those of `evaluate.Metric`. Any of `SETTINGS` among `kwargs` is the default for `compute`.
    """

    features: "Features"

    def __init__(
        self,
        config_name: str | None = None,
        keep_in_memory: bool = False,
        cache_dir: str | None = None,
        num_process: int = 1,
        process_id: int = 0,
        seed: int | None = None,
        experiment_id: str | None = None,
        hash: str | None = None,
        max_concurrent_cache_files: int = 10_000,
        timeout: float = 100,
        **kwargs: object,
    ) -> None:
        self._settings = {name: value for name in SETTINGS if (value := kwargs.pop(name, None)) is not None}
        self._column_labels: list[str] | None = None
        self._column_release: str | None = None
        super().__init__(  # type: ignore[call-arg]
            config_name=config_name,
            keep_in_memory=keep_in_memory,
            cache_dir=cache_dir,
            num_process=num_process,
            process_id=process_id,
            seed=seed,
            experiment_id=experiment_id,
            hash=hash,
            max_concurrent_cache_files=max_concurrent_cache_files,
            timeout=timeout,
            **kwargs,
        )
        self.optional_inputs = [name for name in self.features if name not in LABEL_INPUTS]
        if self.optional_inputs:
            _allow_optional_inputs_in_combine()

    def compute(
        self, *, predictions: LabelInput | None = None, references: LabelInput | None = None, **kwargs: Any
    ) -> Scores | None:
        """Score these inputs together with those added before."""
        # `evaluate.combine` hands every input to every module, so one that is not ours is no mistake.
        inputs = {name: kwargs.pop(name) for name in ALL_INPUTS if name in kwargs}
        if unknown := sorted(set(kwargs) - set(SETTINGS)):
            raise ValueError(f"Unknown input `{unknown[0]}`. The inputs are {', '.join(ALL_INPUTS + SETTINGS)}.")
        if any(value is not None for value in (predictions, references, *inputs.values())):
            self.add_batch(predictions=predictions, references=references, **inputs)
        settings = self._settings | {name: value for name, value in kwargs.items() if value is not None}
        undefined = settings.pop("undefined", None)
        try:
            scores = super().compute(**settings)  # type: ignore[misc]
        finally:
            self._column_labels = self._column_release = None
        if scores is None:  # in every process but the first
            return None
        return Scores({name: undefined if value is None else value for name, value in scores.items()})

    def _compute(self, **arguments: Any) -> dict[str, float | None]:
        packed = {name: arguments.pop(name) for name in self.features}
        settings: Settings = {"labels": self._column_labels, **arguments}  # type: ignore[typeddict-item]
        vocabulary = _vocabulary(settings, packed["references"], self._column_release)
        return self._score(_unpack_inputs(packed, vocabulary.labels), vocabulary)

    def _score(self, inputs: dict[str, Rows], vocabulary: Vocabulary) -> dict[str, float | None]:
        raise NotImplementedError

    def add_batch(self, *, predictions: object = None, references: object = None, **kwargs: object) -> None:
        """Add the inputs of several reports."""
        if unknown := sorted(set(kwargs) - set(ALL_INPUTS)):
            raise ValueError(f"`{unknown[0]}` is no input of a batch. {', '.join(SETTINGS)} go to `compute`.")
        if predictions is None or references is None:
            raise ValueError("Both `predictions` and `references` are needed.")
        if (source := _source_of(references))[0]:
            self._column_labels, self._column_release = source
        references = as_rows(references, "references")
        inputs = {"predictions": predictions, "references": references, **kwargs}
        packed = {name: [_pack(inputs.get(name), name, len(references))] for name in self.features}
        super().add_batch(**packed)  # type: ignore[misc]

    def add(self, *, prediction: object = None, reference: object = None, **kwargs: object) -> None:
        """Add the inputs of one report. As in `evaluate`, they may also be named `predictions` and `references`."""
        inputs = {"predictions": prediction, "references": reference}
        inputs |= {name: value for name, value in kwargs.items() if value is not None}
        self.add_batch(**{name: [value] for name, value in inputs.items()})
