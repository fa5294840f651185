"""The network's inputs: a few dozen features for each label that a report might have.

A feature's name starts with its group, so that a group can be left out to see what it adds.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from made_dataset.report import description_of
from made_dataset.taxonomy import NO_INFORMATION, PATIENT, level
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task
from made_training.text.names import indicator
from made_training.text.neighbours import weighted_mean
from made_training.text.words import Words, stems

from .families import Priors
from .network import Network
from .search import NearestReports, Search
from .vectors import Vectorizer, Vectors

BATCH = 256  # reports whose features are computed at a time
Features = dict[str, np.ndarray]  # each is reports by labels, one column of reports, or a flat array of labels


class Matcher(ABC):
    """A group of features that compares texts with the labels."""

    arrays: dict[str, np.ndarray]  # what is stored of it

    @abstractmethod
    def features(self, texts: Sequence[str], words: Words) -> Features:
        """Returns the features of texts that are in the template. `words` are those of their descriptions."""

    def trained_on(self, texts: Sequence[str], gold: sparse.csr_array) -> "Matcher":
        """Returns the matcher that knows these reports and no others. Most learn nothing from reports."""
        return self


@dataclass
class FeatureSet:
    """All that goes into the features, but for the labelled reports."""

    task: Task  # with the unseen codes
    vectorizer: Vectorizer
    matchers: dict[str, Matcher]  # by the name that each is stored under
    # A label is a candidate where one of these features exceeds its bound. The others are too unlikely to weigh.
    candidate_bounds: Mapping[str, float]
    # A label with training reports learns from them what a negated mention is worth. For the others it is nothing.
    unseen_ignore_negated: bool = True

    def trained_on(self, texts: Sequence[str], gold: sparse.csr_array) -> "FeatureSet":
        """Returns the same, with matchers that know these reports and no others."""
        return replace(self, matchers={name: one.trained_on(texts, gold) for name, one in self.matchers.items()})

    def ignoring_negated(self, gold: sparse.csr_array) -> np.ndarray:
        """Marks the labels for which a negated mention is no evidence, given the known reports' labels."""
        return (gold.sum(axis=0) == 0) & ~self.vectorizer.terms.is_negative & self.unseen_ignore_negated


@dataclass
class KnownReports:
    """The labelled reports that features are computed from, a row each."""

    vectors: sparse.csr_array
    named: sparse.csr_array
    gold: sparse.csr_array
    families: np.ndarray
    event_types: np.ndarray

    def __len__(self) -> int:
        return len(self.families)

    def __getitem__(self, rows: np.ndarray) -> "KnownReports":
        return KnownReports(*(values[rows] for values in vars(self).values()))


@dataclass
class CandidateFeatures:
    """The features of a batch: a row for each (report, candidate label) pair."""

    names: list[str]
    values: np.ndarray  # candidates by names
    reports: np.ndarray  # of each candidate
    labels: np.ndarray
    found: NearestReports
    lineages: sparse.csr_array  # labels by labels: each one itself, and its ancestors

    def probabilities(self, network: Network, members: np.ndarray | None = None) -> np.ndarray:
        """Returns the network's, as reports by labels, with 0 for a label that is no candidate and has none below it.

        A label's own output is blended with the chance that it, or any label below it, is a leaf. The leaves are what
        a coder files, and a network that learns only labels with their ancestors ranks them far worse.

        Args:
            network: The ensemble, whose members' outputs are averaged.
            members: In place of that, the one member to ask about each report.
        """
        by_member = network(self.names, self.values)
        if members is None:
            outputs = by_member.mean(axis=0).astype(np.float32)
        else:
            outputs = by_member[members[self.reports], np.arange(len(self.reports))].astype(np.float32)
        cells = self.reports, self.labels
        shape = len(self.found.rows), self.lineages.shape[0]
        no_leaf = sparse.csr_array((np.log1p(-outputs[:, -1].clip(max=0.9999)), cells), shape) @ self.lineages
        probabilities = (-network.leaf_weight * no_leaf.expm1()).toarray()
        probabilities[cells] += (1 - network.leaf_weight) * outputs[:, 0]
        return probabilities


def _neighbour_weights(
    found: NearestReports, similarity: np.ndarray, count: int, power: int, n_known: int
) -> sparse.csr_array:
    """Returns new reports by known ones, as a weighted mean over the `count` most similar."""
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :count]
    weights = np.take_along_axis(np.maximum(similarity, 1e-3) ** power * found.filled, nearest, 1)
    return weighted_mean(np.take_along_axis(found.rows, nearest, 1), weights, n_known)


def _keyword_tables(has_stem: sparse.csr_array, gold: sparse.csr_array) -> dict[str, np.ndarray]:
    """Returns, stems by labels, how well a stem alone predicts a label. Most pairs never occur, and stay 0."""
    together = (has_stem.T @ gold).tocoo()
    stem_counts = has_stem.sum(axis=0)[together.row]
    label_counts = gold.sum(axis=0)[together.col]
    values = {
        "precision": together.data / (stem_counts + 2),
        "f1": 2 * together.data / (stem_counts + label_counts + 2),
    }
    tables = {}
    for name, entries in values.items():
        # As bytes, since each report reads a row for each of its words.
        tables[name] = np.zeros(together.shape, np.uint8)
        tables[name][together.row, together.col] = (255 * np.sqrt(entries)).round()
    return tables


def _at(values: np.ndarray, reports: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Returns a feature's value for each pair of a report and a label."""
    if values.ndim == 1:
        return values[labels]
    return values[reports, 0] if values.shape[1] == 1 else values[reports, labels]


class FeatureExtractor:
    """Computes the features of new reports from the `known` ones, and from the `weights` of a ridge fitted on those."""

    def __init__(self, feature_set: FeatureSet, known: KnownReports, weights: np.ndarray) -> None:
        self.feature_set = feature_set
        self.known = known
        self.weights = weights  # the last labels, which have no training reports, may have no column
        task = self.task = feature_set.task
        vectorizer = self.vectorizer = feature_set.vectorizer
        # SciPy builds the index without Python's lock, so it costs no time beside the rest.
        pool = ThreadPoolExecutor(1)
        search = pool.submit(Search, known.vectors, vectorizer)
        pool.shutdown(wait=False)

        gold = known.gold
        counts = gold.sum(axis=0)
        self.hierarchy = Hierarchy(task.labels, task.taxonomy)
        self.lineages = indicator((task.taxonomy.propagate([label]) for label in task.labels), task.labels)
        self.is_patient = np.array([label.startswith(PATIENT) for label in task.labels])
        self.says_nothing = np.isin(task.labels, list(NO_INFORMATION))
        self.ignores_negated = feature_set.ignoring_negated(gold)
        self.priors = Priors(gold, known.families, known.event_types)
        self.keywords = _keyword_tables(known.vectors[:, vectorizer.stem_columns].sign(), gold)

        named_counts = known.named.sum(axis=0)
        leaves = self.hierarchy.leaves(gold).astype(np.float32)
        self.coded_when_named = known.named * gold
        self.precision = (self.coded_when_named.sum(axis=0) + 0.3) / (named_counts + 1)
        named_below = known.named.maximum(self.hierarchy.above(known.named))
        self.of_labels = {
            "label.count": np.log1p(counts),
            "label.is_patient": self.is_patient,
            "hierarchy.level": np.array([level(label) for label in task.labels]),
            "hierarchy.leaf_count": np.log1p(leaves.sum(axis=0)),
            "hierarchy.leaf_share": leaves.sum(axis=0) / np.maximum(counts, 1),
            "terms.recall": ((named_below * gold).sum(axis=0) + 0.5) / (counts + 1),
            "terms.named_count": np.log1p(named_counts),
            "terms.length": np.array([len(stems(task.taxonomy[label].term)) for label in task.labels]),
        }
        telling = (self.precision > 0.2).astype(np.float32)
        habits = [self.coded_when_named @ telling, known.named @ telling]
        self.habits = np.column_stack([*habits, leaves @ self.is_patient, leaves @ ~self.is_patient])
        self.search = search.result()

    def _by_annex(self, patient: np.ndarray, device: np.ndarray) -> np.ndarray:
        return np.where(self.is_patient, patient[:, None], device[:, None])

    def _ridge_scores(self, vectors: sparse.csr_array) -> np.ndarray:
        if self.weights.dtype != np.float16:
            return vectors @ self.weights
        # As loaded. Widening only the rows that are used is far quicker for a few reports, and gives the same bits.
        used, columns = np.unique(vectors.indices, return_inverse=True)
        compact = sparse.csr_array((vectors.data, columns, vectors.indptr), (vectors.shape[0], len(used)))
        return compact @ self.weights[used].astype(np.float32)

    def _ridge(self, vectors: sparse.csr_array) -> Features:
        score = np.zeros((vectors.shape[0], len(self.task.labels)), np.float32)
        score[:, : self.weights.shape[1]] = self._ridge_scores(vectors)
        roots = score.clip(0) * self.hierarchy.is_root
        nothing = score * self.says_nothing
        annexes = self.is_patient, ~self.is_patient
        return {
            "ridge.score": score,
            "ridge.annex_sum": self._by_annex(*((roots * annex).sum(axis=1) for annex in annexes)),
            "ridge.annex_best": self._by_annex(*((score * annex).max(axis=1) for annex in annexes)),
            "ridge.says_nothing": self._by_annex(*((nothing * annex).sum(axis=1) for annex in annexes)),
        }

    def _term_matches(self, new: Vectors, words: Words) -> tuple[np.ndarray, Features]:
        """Returns which labels each text names, and how closely it matches each one's term."""
        terms = self.vectorizer.terms
        named = new.named.toarray()
        matches = terms.close_matches(words)
        if not self.ignores_negated.any():
            return named, matches
        affirmed = words.without(words.negated())
        of_affirmed = terms.close_matches(affirmed)
        matches = {name: np.where(self.ignores_negated, of_affirmed[name], values) for name, values in matches.items()}
        return np.where(self.ignores_negated, terms.named(affirmed).toarray(), named), matches

    def _terms(self, named: np.ndarray, matches: Features) -> Features:
        precision = named * self.precision
        return {f"terms.{name}": values for name, values in matches.items()} | {
            "terms.precision": precision,
            "terms.all_named": np.log1p(precision.sum(axis=1, keepdims=True)),
        }

    def _neighbours(self, found: NearestReports) -> Features:
        gold = self.known.gold
        labelled = gold[found.rows.ravel()].tocoo()
        closest = np.zeros((len(found.rows), gold.shape[1]), np.float32)
        cells = labelled.row // found.rows.shape[1] * closest.shape[1] + labelled.col
        np.maximum.at(closest.ravel(), cells, found.text.ravel()[labelled.row])
        return {
            "neighbours.close": (_neighbour_weights(found, found.text, 5, 4, len(self.known)) @ gold).toarray(),
            "neighbours.wide": (_neighbour_weights(found, found.text, 40, 2, len(self.known)) @ gold).toarray(),
            "neighbours.with_label": closest,
            "neighbours.with_label_share": closest / np.maximum(found.text[:, :1], 1e-3),
            "neighbours.nearest": found.text[:, :1],
        }

    def _device(self, named: np.ndarray, found: NearestReports) -> Features:
        """Makers differ in what they code: some file every symptom that the text names, and some none."""
        alike = _neighbour_weights(found, found.device + 0.3 * found.text, 60, 3, len(self.known))
        named_there = (alike @ self.known.named).toarray()
        coded = (alike @ self.coded_when_named).toarray()
        habits = alike @ self.habits
        return {
            "device.votes": (alike @ self.known.gold).toarray(),
            "device.nearest": found.device.max(axis=1, keepdims=True),
            "device.named": named_there,
            "device.coded_when_named": coded,
            "device.precision": named * (coded + 0.01 * self.precision) / (named_there + 0.01),
            "device.codes_what_is_named": (habits[:, :1] + 0.02) / (habits[:, 1:2] + 0.05),
            "device.patient_codes": habits[:, 2:3],
            "device.device_codes": habits[:, 3:],
        }

    def _keywords(self, vectors: sparse.csr_array) -> Features:
        """The one word that speaks most for a label. For a rare label, ridge spreads too little over too many."""
        has = vectors[:, self.vectorizer.stem_columns]
        stems_by_report = np.split(has.indices, has.indptr[1:-1])
        features = {"report.length": np.log1p(np.diff(has.indptr))[:, None]}
        for name, table in self.keywords.items():
            best = np.array([table[columns].max(axis=0, initial=0) for columns in stems_by_report], np.float32)
            features[f"keywords.{name}"] = (best / 255) ** 2
        return features

    def _relatives(self, named: np.ndarray, features: Features) -> Features:
        below = self.hierarchy.of_descendants
        above = self.hierarchy.of_parents
        named_below = below(features["terms.precision"])
        return {
            "hierarchy.ridge_above": np.where(self.hierarchy.is_root, 1, above(features["ridge.score"])),
            "hierarchy.ridge_below": below(features["ridge.score"]),
            "hierarchy.named_below": named_below,
            "hierarchy.named_beside": above(named_below) - features["terms.precision"],
            "hierarchy.any_named_below": below(named),
            "hierarchy.any_named_above": above(named),
            "hierarchy.share_below": below(features["terms.term_share"] ** 2 * (features["terms.term_rarity"] > 2)),
            "hierarchy.keyword_below": below(features["keywords.f1"]),
        }

    def __call__(self, texts: Sequence[str]) -> CandidateFeatures:
        """Returns the features of a batch of texts that are in the template."""
        words = Words(list(map(description_of, texts)))
        new = self.vectorizer(texts, words)
        found = self.search(new.vectors)
        named, matches = self._term_matches(new, words)
        features = self.of_labels | self._ridge(new.vectors) | self._terms(named, matches) | self._neighbours(found)
        features |= self._device(named, found) | self._keywords(new.vectors)
        features |= self._relatives(named, features) | self.priors(texts)
        for matcher in self.feature_set.matchers.values():
            features |= matcher.features(texts, words)

        bounds = self.feature_set.candidate_bounds
        reports, labels = np.nonzero(np.any([features[name] > bound for name, bound in bounds.items()], axis=0))
        inputs = np.stack([_at(values, reports, labels) for values in features.values()], dtype=np.float32).T
        return CandidateFeatures(list(features), inputs, reports, labels, found, self.lineages)
