"""The trained CPU model: predicting, saving and loading."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from made_dataset.embedding import SentenceEmbedder
from made_dataset.files import read_arrays, read_versioned, write_arrays, write_json
from made_dataset.parallel import in_threads
from made_dataset.progress import progress
from made_dataset.stored import as_typed, damaged_file, naming_damage
from made_runs.model import BatchModel, Outputs
from made_runs.run import Run
from made_runs.task import Task

from ...text.label_match import LabelWords
from .deciding import Decider, Decisions
from .evidence import BATCH, FeatureExtractor
from .excerpts import Excerpts
from .features import Reader, Vectors
from .network import Network

FORMAT_VERSION = 1
INFO = "stack.json"
ARRAYS = "stack.npz"
EMBEDDER = "embedder"
NEAREST = 3


@dataclass
class RawScores:
    """What the network says about some reports, before calibration."""

    probabilities: np.ndarray  # reports by labels; 0 for a label that is no candidate
    nearest_rows: np.ndarray  # reports by `NEAREST`, among the training reports
    similarities: np.ndarray  # 0 where there is none


class _StoredInfo(msgspec.Struct):
    has_embedder: bool
    decider: Decider


def _packed(matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    return {"data": matrix.data, "indices": matrix.indices, "starts": matrix.indptr, "shape": np.array(matrix.shape)}


def _unpacked(arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["starts"]), tuple(arrays["shape"]))
    matrix.check_format()  # SciPy's kernels read past their arrays where an index is out of range
    return matrix


@dataclass
class StackModel:
    """The CPU model. `load_model` gives it behind the interface that all models share.

    Example:
        >>> decisions = StackModel.load(Path("runs/baseline/model")).predict(texts)
    """

    task: Task
    extractor: FeatureExtractor
    network: Network
    decider: Decider | None = None

    def raw_scores(self, texts: Sequence[str]) -> RawScores:
        """Returns the network's probabilities, and the nearest training reports."""
        if len(texts) > BATCH:  # then it pays to widen all the stored weights, once
            self.extractor.weights = self.extractor.weights.astype(np.float32, copy=False)
        probabilities = np.zeros((len(texts), len(self.task.labels)), np.float32)
        rows = np.zeros((len(texts), NEAREST), np.int64)
        similarities = np.zeros((len(texts), NEAREST), np.float32)

        def score_batch(start: int) -> int:
            batch = slice(start, start + BATCH)
            pairs = self.extractor(texts[batch])
            probabilities[start + pairs.reports, pairs.labels] = self.network(pairs.names, pairs.values)
            rows[batch] = pairs.found.rows[:, :NEAREST]
            similarities[batch] = pairs.found.text[:, :NEAREST]
            return len(pairs.found.rows)

        with progress(None, "Predicting", total=len(texts), unit="report") as bar:
            for done in in_threads(score_batch, range(0, len(texts), BATCH)):
                bar.update(done)
        return RawScores(probabilities, rows, similarities)

    def decide(self, raw: RawScores) -> Decisions:
        """Calibrates raw scores, and applies the thresholds."""
        assert self.decider, "A model is saved only once its decider is fitted."
        return self.decider(raw.probabilities, raw.similarities[:, 0], self.task)

    def predict(self, texts: Sequence[str]) -> Decisions:
        """Codes texts that are in the template."""
        return self.decide(self.raw_scores(texts))

    def save(self, folder: Path) -> None:
        assert self.decider
        extractor = self.extractor
        reader = extractor.reader
        groups = {"reader": reader.arrays, "terms": reader.terms.arrays, "network": self.network.arrays}
        matrices = {"vectors": extractor.known.vectors, "named": extractor.known.named, "gold": extractor.gold}
        groups |= {name: _packed(matrix) for name, matrix in matrices.items()}
        groups["dense"] = {"weights": extractor.weights.astype(np.float16), "embeddings": extractor.known.embeddings}
        flat = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        write_arrays(folder / ARRAYS, flat)
        if reader.embedder:
            reader.embedder.save(folder / EMBEDDER)
        info = {"format_version": FORMAT_VERSION, "has_embedder": bool(reader.embedder)}
        write_json(folder / INFO, info | {"decider": asdict(self.decider)})

    @classmethod
    def load(cls, folder: Path) -> "StackModel":
        info = as_typed(read_versioned(folder / INFO, FORMAT_VERSION), _StoredInfo, folder / INFO)
        task = Task.load(folder)
        if len(info.decider.thresholds) != len(task.labels):
            raise damaged_file(folder / INFO, "it has not one threshold for each label")
        flat = read_arrays(folder / ARRAYS)

        def group(name: str) -> dict[str, np.ndarray]:
            return {key.partition(".")[2]: array for key, array in flat.items() if key.startswith(f"{name}.")}

        # Without the cache, which would keep a trace of each text that is coded.
        embedder = SentenceEmbedder(str(folder / EMBEDDER), cached=False) if info.has_embedder else None
        with naming_damage(folder / ARRAYS):
            reader = Reader(group("reader"), LabelWords(task.labels, task.taxonomy, saved=group("terms")), embedder)
            known = Vectors(_unpacked(group("vectors")), _unpacked(group("named")), flat["dense.embeddings"])
            weights = flat.pop("dense.weights")
            extractor = FeatureExtractor(task, reader, known, _unpacked(group("gold")), weights)
        return cls(task, extractor, Network(group("network")), info.decider)


class _LoadedStack(BatchModel):
    description = "CPU model"
    gives_probabilities = True

    def __init__(self, folder: Path) -> None:
        self.model = StackModel.load(folder)
        self.excerpts = Excerpts(folder)
        super().__init__(self.model.task)

    def outputs(self, keys: Sequence[int], texts: Sequence[str]) -> Outputs:
        raw = self.model.raw_scores(texts)
        outputs = self.model.decide(raw).outputs(self.task.labels, keys)
        outputs.nearest = self.excerpts.neighbours(raw.nearest_rows, raw.similarities)
        return outputs


def load(run: Run, options: Any) -> BatchModel:
    """Returns the model of a finished run."""
    return _LoadedStack(run.model_folder)
