"""The trained CPU model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from made_core.parallel import in_threads
from made_core.progress import progress
from made_runs.coding.rules.filing import UNLIKELY
from made_runs.model import BatchModel, Outputs, UnseenCodes
from made_runs.task import Task

from ..excerpts import as_neighbours
from .features import BATCH, FeatureExtractor
from .label_sets import LabelSelector, LabelSets
from .network import Network

NEAREST = 3


@dataclass
class RawScores:
    """What the network says about some reports, before calibration."""

    probabilities: np.ndarray  # reports by the vocabulary and then the unseen codes; 0 for one that is no candidate
    nearest_rows: np.ndarray  # reports by `NEAREST`, among the training reports
    similarities: np.ndarray  # 0 where there is none

    @classmethod
    def empty(cls, n_reports: int, n_labels: int) -> "RawScores":
        nearest = (n_reports, NEAREST)
        probabilities = np.zeros((n_reports, n_labels), np.float32)
        return cls(probabilities, np.zeros(nearest, np.int64), np.zeros(nearest, np.float32))

    def __setitem__(self, rows: np.ndarray | slice, part: "RawScores") -> None:
        self.probabilities[rows] = part.probabilities
        self.nearest_rows[rows] = part.nearest_rows
        self.similarities[rows] = part.similarities


@dataclass
class Scorer:
    """Gives texts their `RawScores`."""

    extractor: FeatureExtractor
    network: Network

    def __call__(self, texts: Sequence[str]) -> RawScores:
        if len(texts) > BATCH:  # then it pays to widen all the stored weights, once
            self.extractor.weights = self.extractor.weights.astype(np.float32, copy=False)
        raw = RawScores.empty(len(texts), len(self.extractor.task.labels))

        def score_batch(start: int) -> int:
            batch = slice(start, start + BATCH)
            candidates = self.extractor(texts[batch])
            found = candidates.found
            probabilities = candidates.probabilities(self.network)
            raw[batch] = RawScores(probabilities, found.rows[:, :NEAREST], found.text[:, :NEAREST])
            return len(probabilities)

        with progress(None, "Predicting", total=len(texts), unit="report") as bar:
            for done in in_threads(score_batch, range(0, len(texts), BATCH)):
                bar.update(done)
        return raw


def _as_unseen_codes(codes: np.ndarray, scores: np.ndarray, chosen: np.ndarray) -> UnseenCodes:
    """Returns one report's record of these codes, without the unlikely ones."""
    kept = chosen | (scores >= UNLIKELY)
    return UnseenCodes(codes[chosen].tolist(), dict(zip(codes[kept].tolist(), scores[kept].tolist(), strict=True)))


class StackModel(BatchModel):
    """The CPU model.

    Attributes:
        task: Has the release's vocabulary.
        whole_task: Has the rest of the terminology after it.
    """

    description = "CPU model"
    gives_probabilities = True

    def __init__(self, task: Task, scorer: Scorer, selector: LabelSelector, excerpts: pa.Table | None = None) -> None:
        super().__init__(task)
        self.whole_task = scorer.extractor.task
        self.scorer = scorer
        self.selector = selector
        self.excerpts = excerpts

    @property
    def unseen_codes(self) -> list[str]:
        """The codes that it can give although they are outside the vocabulary."""
        return self.whole_task.labels[len(self.task.labels) :]

    def label_sets(self, raw: RawScores) -> LabelSets:
        """Calibrates raw scores, and applies the thresholds. The result has the unseen codes too."""
        return self.selector(raw.probabilities, raw.similarities[:, 0], self.whole_task)

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        raw = self.scorer(texts)
        sets = self.label_sets(raw)
        outputs = sets.outputs(self.task.labels, keys)
        size = len(self.task.labels)
        codes = np.array(self.unseen_codes, dtype=str)
        of_unseen = zip(sets.scores[:, size:], sets.chosen[:, size:], strict=True)
        outputs.unseen = [_as_unseen_codes(codes, scores, chosen) for scores, chosen in of_unseen]
        if self.excerpts is not None:
            nearest = zip(raw.nearest_rows, raw.similarities, strict=True)
            outputs.nearest = [as_neighbours(self.excerpts, rows, similarities) for rows, similarities in nearest]
        return outputs
