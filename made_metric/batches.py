"""Carries batches through `evaluate`'s Arrow cache as bytes.

Typed features would allow one input form only, make every input mandatory, and take seconds on a large matrix.
"""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from .inputs import as_label_rows, as_rows

CITATION = "Agarwal et al., MADE, ACL 2026. https://aclanthology.org/2026.acl-long.2148/"
LABEL_INPUTS = ("predictions", "references")
ALL_INPUTS = (*LABEL_INPUTS, "scores", "uncertainties", "uncertainty")
SETTINGS = ("labels", "buckets", "paths")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _pack(value: Any, name: str, n_reports: int) -> bytes:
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


def _unpack(blob: bytes) -> Any:
    return np.load(io.BytesIO(blob), allow_pickle=False) if blob.startswith(b"\x93NUMPY") else json.loads(blob)


def _as_list(batch: Any, name: str, labels: Sequence[str] | None) -> list[Any]:
    if isinstance(batch, int):
        return [None] * batch
    if isinstance(batch, list) or name not in LABEL_INPUTS:
        return list(batch)
    if labels is None or len(labels) != batch.shape[1]:
        raise ValueError(f"`{name}` mixes matrices with lists of codes, so `labels` must name the matrices' columns.")
    return [[labels[column] for column in np.flatnonzero(row).tolist()] for row in batch]


def joined(blobs: Sequence[bytes], name: str, labels: Sequence[str] | None) -> Any:
    """All batches of one input as one value, or None where no batch had it."""
    batches = [_unpack(blob) for blob in blobs]
    if all(isinstance(batch, int) for batch in batches):
        return None
    if all(isinstance(batch, np.ndarray) for batch in batches):
        return batches[0] if len(batches) == 1 else np.concatenate(batches)
    return [row for batch in batches for row in _as_list(batch, name, labels)]


class PackedBatches:
    """Mixed into an `evaluate.Metric` whose features are all `large_binary`."""

    features: Any

    def compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> Any:
        """Score these inputs together with those added before."""
        # `evaluate.combine` hands every input to every module, so one that is not ours is no mistake.
        inputs = {name: kwargs.pop(name) for name in ALL_INPUTS if name in kwargs}
        if unknown := sorted(set(kwargs) - set(SETTINGS)):
            raise ValueError(f"Unknown input `{unknown[0]}`. The inputs are {', '.join(ALL_INPUTS + SETTINGS)}.")
        if any(value is not None for value in (predictions, references, *inputs.values())):
            self.add_batch(predictions=predictions, references=references, **inputs)
        return super().compute(**kwargs)  # type: ignore[misc]

    def add_batch(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> None:
        """Add the inputs of several reports."""
        if unknown := sorted(set(kwargs) - set(ALL_INPUTS)):
            raise ValueError(f"`{unknown[0]}` is no input of a batch. {', '.join(SETTINGS)} go to `compute`.")
        if predictions is None or references is None:
            raise ValueError("Both `predictions` and `references` are needed.")
        references = as_rows(references, "references")
        inputs = {"predictions": predictions, "references": references, **kwargs}
        packed = {name: [_pack(inputs.get(name), name, len(references))] for name in self.features}
        super().add_batch(**packed)  # type: ignore[misc]

    def add(self, *, prediction: Any = None, reference: Any = None, **kwargs: Any) -> None:
        """Add the inputs of one report."""
        optional = {name: [value] for name, value in kwargs.items() if value is not None}
        self.add_batch(predictions=[prediction], references=[reference], **optional)
