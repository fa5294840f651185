"""Saves and loads the CPU model.

`stack.json` has the label selector and the settings, and `stack.npz` the arrays, each named `group.name`. The ridge
weights have a file of their own, which is mapped into memory: a few reports need only a few of its rows.
"""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np
from scipy import sparse

from made_core.files import write_array, write_arrays, write_json
from made_core.stored import as_typed, damaged_file, naming_damage, read_array, read_arrays, read_versioned
from made_runs.run import Run
from made_runs.task import Task
from made_training.text.encoders import saved_encoder
from made_training.text.label_match import LabelWords

from ..excerpts import read_excerpts
from .features import FeatureExtractor, FeatureSet, KnownReports, Matcher
from .label_sets import LabelSelector
from .migrations import Groups, retired_matcher, upgrade_arrays, upgraded_info
from .model import Scorer, StackModel
from .network import Network
from .phrase_matcher import PhraseMatcher
from .retriever import ClauseRetriever
from .training_set import with_unseen_codes
from .vectors import Vectorizer, Vocabulary

FORMAT_VERSION = 5
INFO = "stack.json"
ARRAYS = "stack.npz"
RIDGE = "ridge.npy"
EMBEDDER = "embedder"
_MATRICES = ("vectors", "named", "gold")

Arrays = Mapping[str, np.ndarray]


class _Info(msgspec.Struct):
    format_version: int
    selector: LabelSelector
    unseen_codes: list[str]
    matchers: list[str]
    candidate_bounds: dict[str, float]
    unseen_ignore_negated: bool


def _packed(matrix: sparse.csr_array) -> Arrays:
    return {"data": matrix.data, "indices": matrix.indices, "starts": matrix.indptr, "shape": np.array(matrix.shape)}


def _unpacked(arrays: Arrays) -> sparse.csr_array:
    matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["starts"]), tuple(arrays["shape"]))
    matrix.check_format()  # SciPy's kernels read past their arrays where an index is out of range
    return matrix


def save_stack(model: StackModel, folder: Path) -> None:
    """Writes a model that was just trained into a folder."""
    extractor = model.scorer.extractor
    feature_set = extractor.feature_set
    known = extractor.known
    groups: dict[str, Arrays] = {
        "reader": vars(feature_set.vectorizer.vocabulary),
        "terms": feature_set.vectorizer.terms.arrays,
        "network": model.scorer.network.arrays,
        "groups": {"families": known.families, "event_types": known.event_types},
    }
    groups |= {name: _packed(getattr(known, name)) for name in _MATRICES}
    groups |= {name: matcher.arrays for name, matcher in feature_set.matchers.items()}
    flat = {f"{group}.{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
    write_arrays(folder / ARRAYS, flat)
    write_array(folder / RIDGE, extractor.weights.astype(np.float16, order="C"))
    if isinstance(retriever := feature_set.matchers.get("retriever"), ClauseRetriever):
        retriever.encoder.save(folder / EMBEDDER)
    info = _Info(
        format_version=FORMAT_VERSION,
        selector=model.selector,
        unseen_codes=model.unseen_codes,
        matchers=list(feature_set.matchers),
        candidate_bounds=dict(feature_set.candidate_bounds),
        unseen_ignore_negated=feature_set.unseen_ignore_negated,
    )
    write_json(folder / INFO, info)


def _read_info(folder: Path, task: Task) -> _Info:
    path = folder / INFO
    with naming_damage(path):
        info = as_typed(upgraded_info(read_versioned(path, FORMAT_VERSION), path), _Info, path)
    if not set(info.unseen_codes) <= set(task.taxonomy):
        raise damaged_file(path, "it has a code that the terminology lacks")
    if len(info.selector.thresholds) != len(task.labels) + len(info.unseen_codes):
        raise damaged_file(path, "it has not one threshold for each label")
    return info


def _read_groups(path: Path) -> Groups:
    groups: Groups = defaultdict(dict)
    for key, array in read_arrays(path).items():
        group, _, name = key.partition(".")
        groups[group][name] = array
    return groups


def _matcher(name: str, groups: Groups, feature_set: FeatureSet, known: KnownReports, folder: Path) -> Matcher:
    if name == "phrases":
        return PhraseMatcher(feature_set.task, groups[name])
    if name == "retriever":
        return ClauseRetriever(feature_set.task, groups[name], saved_encoder(folder / EMBEDDER))
    return retired_matcher(name, groups, feature_set, known, folder / EMBEDDER)


def load_stack(folder: Path) -> StackModel:
    """Returns the model in a run's model folder, in whichever format it was stored."""
    task = Task.load(folder)
    info = _read_info(folder, task)
    whole = with_unseen_codes(task, info.unseen_codes)
    groups = _read_groups(folder / ARRAYS)
    with naming_damage(folder / ARRAYS):
        upgrade_arrays(groups, info.format_version)
        vectors, named, gold = (_unpacked(groups[name]) for name in _MATRICES)
        known = KnownReports(vectors, named, gold, **groups["groups"])
        terms = LabelWords(whole.labels, whole.taxonomy, saved=groups["terms"])
        vectorizer = Vectorizer(Vocabulary(**groups["reader"]), terms)
        feature_set = FeatureSet(whole, vectorizer, {}, info.candidate_bounds, info.unseen_ignore_negated)
        for name in info.matchers:
            feature_set.matchers[name] = _matcher(name, groups, feature_set, known, folder)
        weights = groups["dense"]["weights"] if "weights" in groups["dense"] else np.asarray(read_array(folder / RIDGE))
        scorer = Scorer(FeatureExtractor(feature_set, known, weights), Network(groups["network"]))
    return StackModel(task, scorer, info.selector, read_excerpts(folder))


def load(run: Run, options: object) -> StackModel:
    """Returns the model of a finished run."""
    return load_stack(run.model_folder)
