"""The trained CPU model: predicting, saving and loading."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import sparse

from made_core.files import write_array, write_arrays, write_json
from made_core.parallel import in_threads
from made_core.progress import progress
from made_core.stored import as_typed, damaged_file, naming_damage, read_array, read_arrays, read_versioned
from made_dataset.text.embedding import SentenceEmbedder
from made_runs.model import BatchModel, Outputs
from made_runs.run import Run
from made_runs.task import Task
from made_training.text.label_match import LabelWords
from made_training.text.strict_match import StrictTerms

from .deciding import Decider, Decisions
from .evidence import BATCH, FeatureExtractor
from .excerpts import Excerpts
from .features import Reader, Vectors
from .network import Network
from .priors import Groups
from .terminology import as_unseen_codes, with_codes

# Version 2 adds the codes outside the vocabulary, the strict terms, the device families and the rule for new devices.
# Version 3 has the ridge weights in a file of their own, which is mapped: a few reports need only a few of its rows.
FORMAT_VERSION = 3
INFO = "stack.json"
ARRAYS = "stack.npz"
RIDGE = "ridge.npy"
EMBEDDER = "embedder"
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


class _StoredInfo(msgspec.Struct):
    format_version: int
    has_embedder: bool
    decider: Decider
    unseen_codes: list[str] = []


def _packed(matrix: sparse.csr_array) -> dict[str, np.ndarray]:
    return {"data": matrix.data, "indices": matrix.indices, "starts": matrix.indptr, "shape": np.array(matrix.shape)}


def _unpacked(arrays: Mapping[str, np.ndarray]) -> sparse.csr_array:
    matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["starts"]), tuple(arrays["shape"]))
    matrix.check_format()  # SciPy's kernels read past their arrays where an index is out of range
    return matrix


@dataclass
class StackModel:
    """The CPU model. `load_model` gives it behind the interface that all models share.

    `task` has the release's vocabulary. The extractor's own task has the rest of the terminology after it.

    Examples:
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
        n_labels = len(self.extractor.task.labels)
        raw = RawScores.empty(len(texts), n_labels)

        def score_batch(start: int) -> int:
            batch = slice(start, start + BATCH)
            pairs = self.extractor(texts[batch])
            raw.probabilities[batch] = pairs.probabilities(self.network, n_labels)
            raw.nearest_rows[batch] = pairs.found.rows[:, :NEAREST]
            raw.similarities[batch] = pairs.found.text[:, :NEAREST]
            return len(pairs.found.rows)

        with progress(None, "Predicting", total=len(texts), unit="report") as bar:
            for done in in_threads(score_batch, range(0, len(texts), BATCH)):
                bar.update(done)
        return raw

    @property
    def unseen_codes(self) -> list[str]:
        """The codes that it can give although they are outside the vocabulary."""
        return self.extractor.task.labels[len(self.task.labels) :]

    def decide(self, raw: RawScores) -> Decisions:
        """Calibrates raw scores, and applies the thresholds. The result has the unseen codes too."""
        assert self.decider, "A model is saved only once its decider is fitted."
        return self.decider(raw.probabilities, raw.similarities[:, 0], self.extractor.task)

    def predict(self, texts: Sequence[str]) -> Decisions:
        """Codes texts that are in the template, within the vocabulary."""
        return self.decide(self.raw_scores(texts)).first_labels(len(self.task.labels))

    def save(self, folder: Path) -> None:
        assert self.decider
        extractor = self.extractor
        reader = extractor.reader
        groups = {"reader": reader.arrays, "terms": reader.terms.arrays, "network": self.network.arrays}
        matrices = {"vectors": extractor.known.vectors, "named": extractor.known.named, "gold": extractor.gold}
        groups |= {name: _packed(matrix) for name, matrix in matrices.items()}
        groups["dense"] = {"embeddings": extractor.known.embeddings}
        if reader.strict_terms:
            groups["strict"] = reader.strict_terms.arrays
        if extractor.groups:
            groups["groups"] = vars(extractor.groups)
        flat = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
        write_arrays(folder / ARRAYS, flat)
        write_array(folder / RIDGE, extractor.weights.astype(np.float16, order="C"))
        if reader.embedder:
            reader.embedder.save(folder / EMBEDDER)
        info = {"format_version": FORMAT_VERSION, "has_embedder": bool(reader.embedder)}
        write_json(folder / INFO, info | {"decider": asdict(self.decider), "unseen_codes": self.unseen_codes})

    @classmethod
    def load(cls, folder: Path) -> "StackModel":
        info = as_typed(read_versioned(folder / INFO, FORMAT_VERSION), _StoredInfo, folder / INFO)
        task = Task.load(folder)
        whole = with_codes(task, info.unseen_codes)
        if not set(info.unseen_codes) <= set(task.taxonomy):
            raise damaged_file(folder / INFO, "it has a code that the terminology lacks")
        if len(info.decider.thresholds) != len(whole.labels):
            raise damaged_file(folder / INFO, "it has not one threshold for each label")
        flat = read_arrays(folder / ARRAYS)

        def group(name: str) -> dict[str, np.ndarray]:
            return {key.partition(".")[2]: array for key, array in flat.items() if key.startswith(f"{name}.")}

        # Without the cache, which would keep a trace of each text that is coded.
        embedder = SentenceEmbedder(str(folder / EMBEDDER), cached=False) if info.has_embedder else None
        with naming_damage(folder / ARRAYS):
            terms = LabelWords(whole.labels, task.taxonomy, saved=group("terms"))
            strict = StrictTerms(whole.labels, task.taxonomy, saved=group("strict")) if group("strict") else None
            reader = Reader(group("reader"), terms, embedder, strict)
            groups = Groups(**group("groups")) if group("groups") else None
            known = Vectors(_unpacked(group("vectors")), _unpacked(group("named")), flat["dense.embeddings"])
            weights = np.asarray(read_array(folder / RIDGE)) if info.format_version >= 3 else flat.pop("dense.weights")
            extractor = FeatureExtractor(whole, reader, known, _unpacked(group("gold")), weights, groups)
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
        decisions = self.model.decide(raw)
        size = len(self.task.labels)
        outputs = decisions.first_labels(size).outputs(self.task.labels, keys)
        outputs.unseen = as_unseen_codes(
            self.model.unseen_codes, decisions.scores[:, size:], decisions.chosen[:, size:]
        )
        outputs.nearest = self.excerpts.neighbours(raw.nearest_rows, raw.similarities)
        return outputs


def load(run: Run, options: Any) -> BatchModel:
    """Returns the model of a finished run."""
    return _LoadedStack(run.model_folder)
