"""Released classes that were replaced or renamed, as calls of the new ones. MADE itself uses nothing from here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from made_dataset.files import StrPath
from made_runs.coding.answers import answers_of
from made_runs.coding.filing import Answer
from made_runs.decisions.calibrator import Evidence
from made_runs.model import Neighbour
from made_runs.run import Run
from made_runs.task import Task

from .cpu.stack import model as stack
from .cpu.stack.deciding import Decider, Decisions
from .cpu.stack.evidence import FeatureExtractor
from .cpu.stack.families import device_families
from .cpu.stack.folds import out_of_fold_features, training_examples
from .cpu.stack.network import Examples, Network
from .models import LoadOptions, load_with


@dataclass
class Output:
    evidence: Evidence
    nearest: Sequence[list[Neighbour]] = ()
    failures: Mapping[int, str] = field(default_factory=dict)


Model = Callable[[Sequence[int], Sequence[str]], Output]


@dataclass
class Access:
    dataset: StrPath | None
    base_url: str | None
    answers: Path


class Coder:
    def __init__(self, run: Run, task: Task, access: Access) -> None:
        self.task = task
        self.model = load_with(run, LoadOptions(access.dataset, access.base_url, True, access.answers))
        self.batch_size = self.model.batch_size

    def __call__(self, keys: Sequence[int], texts: Sequence[str]) -> list[Answer]:
        return answers_of(self.model.outputs(keys, texts))


class StackModel(stack.StackModel):
    """With the released names of its extractor and its raw scores."""

    def __init__(self, task: Task, witness: FeatureExtractor, network: Network, decider: Decider | None = None) -> None:
        super().__init__(task, witness, network, decider)

    @property
    def witness(self) -> FeatureExtractor:
        return self.extractor

    def opinions(self, texts: Sequence[str]) -> stack.RawScores:
        raw = self.raw_scores(texts)
        return replace(raw, probabilities=raw.probabilities[:, : len(self.task.labels)])

    def decide(self, opinions: stack.RawScores) -> Decisions:
        if opinions.probabilities.shape[1] > len(self.task.labels):
            return super().decide(opinions)
        assert self.decider
        return self.decider(opinions.probabilities, opinions.similarities[:, 0], self.task)


def gather(
    task: Task,
    texts: Sequence[str],
    gold: sparse.csr_array,
    order: np.ndarray,
    seed: int = 0,
    embedder: Any = None,
    work: Path | None = None,
) -> tuple[FeatureExtractor, Examples]:
    families = device_families(texts, [None] * len(texts))
    features = out_of_fold_features(task, texts, gold, order, families, seed, embedder, work)
    return features.extractor, training_examples(features.in_time + features.of_families, seed)
