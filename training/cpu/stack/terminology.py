"""The CPU model's labels: the release's vocabulary, and after it every other current code of the terminology."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from made_dataset.vocabulary import multi_hot
from made_runs.coding.rules.filing import UNLIKELY
from made_runs.model import UnseenCodes
from made_runs.task import Task


def unseen_codes(task: Task) -> list[str]:
    """Returns the codes that are not retired, and not in the vocabulary."""
    vocabulary = set(task.labels)
    return [code for code, term in task.taxonomy.items() if not term.retired and code not in vocabulary]


def with_codes(task: Task, unseen: Sequence[str]) -> Task:
    """Returns the task with these codes as further labels, which have no training reports."""
    return replace(task, labels=[*task.labels, *unseen], label_counts=task.label_counts + [0] * len(unseen))


def whole_gold(reports: pa.Table, task: Task) -> sparse.csr_array:
    """Returns reports by the task's labels. A release's `labels` lack the codes outside its vocabulary."""
    pairs = zip(reports["labels"].to_pylist(), reports["assigned"].to_pylist(), strict=True)
    return multi_hot(([*labels, *task.taxonomy.propagate(assigned or ())] for labels, assigned in pairs), task.labels)


def as_unseen_codes(codes: Sequence[str], scores: np.ndarray, chosen: np.ndarray) -> list[UnseenCodes]:
    """Turns matrices of reports by `codes` into a record for each report, without the unlikely codes."""
    names = np.array(codes, dtype=str)
    records = []
    for of_report, is_chosen in zip(scores, chosen, strict=True):
        kept = is_chosen | (of_report >= UNLIKELY)
        likely = dict(zip(names[kept].tolist(), of_report[kept].tolist(), strict=True))
        records.append(UnseenCodes(names[is_chosen].tolist(), likely))
    return records
