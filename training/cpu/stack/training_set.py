"""The reports that the CPU model learns from. Its labels are the release's vocabulary, and then every other code."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from made_dataset.storage.release import Release
from made_dataset.text.multi_hot import multi_hot
from made_runs.task import Task

from .families import device_families


def with_unseen_codes(task: Task, unseen: Sequence[str] | None = None) -> Task:
    """Returns the task with further labels that have no training reports: by default, all other current codes."""
    if unseen is None:
        vocabulary = set(task.labels)
        unseen = [code for code, term in task.taxonomy.items() if not term.retired and code not in vocabulary]
    return replace(task, labels=[*task.labels, *unseen], label_counts=task.label_counts + [0] * len(unseen))


def whole_gold(reports: pa.Table, task: Task) -> sparse.csr_array:
    """Returns reports by the task's labels. A release's `labels` lack the codes outside its vocabulary."""
    pairs = zip(reports["labels"].to_pylist(), reports["assigned"].to_pylist(), strict=True)
    return multi_hot(([*labels, *task.taxonomy.propagate(assigned or ())] for labels, assigned in pairs), task.labels)


@dataclass
class TrainingSet:
    """A release's training split."""

    task: Task  # with the unseen codes
    texts: list[str]
    gold: sparse.csr_array  # reports by the task's labels
    families: np.ndarray

    @classmethod
    def of_release(cls, release: Release, task: Task | None = None) -> "TrainingSet":
        task = task or with_unseen_codes(Task.of_release(release))
        train = release.table("train", ["text", "labels", "assigned", "product_code"])
        texts = train["text"].to_pylist()
        return cls(task, texts, whole_gold(train, task), device_families(texts, train["product_code"].to_pylist()))
