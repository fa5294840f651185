"""The order of training reports: grouped by length, and the same at any number of processes and after a resume."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from datasets import Dataset

from made_core.progress import progress

Batch = dict[str, torch.Tensor]  # what a model is called with

IGNORED = -100
# Reports are sorted by length within pools of this many steps: more wastes less padding, fewer keeps batches mixed.
POOL_STEPS = 32
_TOKENIZED_AT_ONCE = 1_000


class StepSampler(torch.utils.data.Sampler):
    """Yields `slots` indices for each step: `size` reports, and then the blank row, which has the last index.

    Blank rows have zero weight in the loss. They let any number of devices share a batch, and fill an epoch's last one.
    """

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        size: int,
        slots: int,
        seed: int,
        epoch: Callable[[], int],
        by_length: bool = True,
    ) -> None:
        self.lengths = np.array(lengths)
        self.size = size
        self.slots = slots
        self.seed = seed
        self.epoch = epoch
        self.by_length = by_length

    def __len__(self) -> int:
        return math.ceil(len(self.lengths) / self.size) * self.slots

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch()])
        count = len(self.lengths)
        order = rng.permutation(count)
        if self.by_length:
            pools = np.arange(count) // (self.size * POOL_STEPS)
            order = order[np.lexsort((-self.lengths[order], pools))]
        steps = [order[start : start + self.size].tolist() for start in range(0, count, self.size)]
        # The first step stays first: it is a pool's longest, so running out of memory shows at once.
        later_steps = 1 + rng.permutation(len(steps) - 1)
        blank_row = count
        for number in [0, *later_steps]:
            yield from steps[number]
            yield from [blank_row] * (self.slots - len(steps[number]))


class Example(NamedTuple):
    input_ids: list[int]
    labels: list[int]


def tokenized(reports: pa.Table, convert: Callable[[list[str], list[list[str]]], list[Example]]) -> Dataset:
    """Returns an example for each report. `convert` takes the texts and the codes of some reports at a time."""
    schema = pa.schema(dict.fromkeys(Example._fields, pa.list_(pa.int32())))
    batches = []
    for some in progress(reports.to_batches(_TOKENIZED_AT_ONCE), "Tokenizing", unit="batch"):
        examples = convert(some["text"].to_pylist(), some["labels"].to_pylist())
        batches.append(pa.RecordBatch.from_pylist([example._asdict() for example in examples], schema))
    # Named, since `datasets` would otherwise hash the whole table to name a result that it never caches.
    return Dataset(pa.Table.from_batches(batches, schema), fingerprint="tokens")


def with_blank_row(examples: Dataset, blank: Example) -> Dataset:
    """Returns a training set as `StepSampler` takes it."""
    return examples.add_item(blank._asdict(), new_fingerprint="training")


def lengths_of(dataset: Dataset) -> np.ndarray:
    """Returns each row's number of tokens."""
    return pc.list_value_length(dataset.with_format("arrow")["input_ids"]).to_numpy()


def padded(sequences: Sequence[Sequence[int]], pad_id: int, side: str = "right") -> Batch:
    """Returns `input_ids` and `attention_mask` for a batch, padded on the `side` given.

    The mask follows from the lengths and not from the pad id, which may double as the end of an answer.
    """
    ids = torch.full((len(sequences), max(map(len, sequences))), pad_id)
    mask = torch.zeros_like(ids)
    for row, sequence in enumerate(sequences):
        place = slice(len(sequence)) if side == "right" else slice(ids.shape[1] - len(sequence), None)
        ids[row, place] = torch.as_tensor(sequence)
        mask[row, place] = 1
    return {"input_ids": ids, "attention_mask": mask}


def on_device(batch: Batch, device: torch.device) -> Batch:
    return {name: tensor.to(device) for name, tensor in batch.items()}


def by_length(sequences: Sequence[Sequence[int]], size: int) -> Iterator[list[int]]:
    """Yields the positions of the sequences, in batches of like length, the longest first."""
    order = sorted(range(len(sequences)), key=lambda position: -len(sequences[position]))
    return (order[start : start + size] for start in range(0, len(order), size))
