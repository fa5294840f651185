"""The network's inputs: a few dozen features for each label that a report might have.

A feature's name starts with its group, so that a group can be left out to see what it adds.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from made_dataset.report import description_of
from made_dataset.taxonomy import NO_INFORMATION, level
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task
from made_training.text.strict_match import StrictTerms
from made_training.text.words import Words, stems

from .features import Reader, Vectors
from .network import Network
from .priors import Groups, Priors
from .search import NearestReports, Search

BATCH = 256  # reports whose features are computed at a time
Features = dict[str, np.ndarray]  # each broadcasts to reports by labels

# A label is a candidate where one of these is exceeded. The others are too unlikely to be worth weighing.
CANDIDATE = {
    "ridge.score": 0.015,
    "terms.term_share": 0.45,
    "terms.phrase": 0.4,
    "definitions.cosine": 0.15,
    "neighbours.wide": 0.02,
    "device.votes": 0.03,
    "keywords.f1": 0.15,
    "hierarchy.named_below": 0.05,
    "embeddings.unusual": 2.5,
    "priors.event_rate": 0.08,
    "strict.rarity": 2,
    "strict.below": 4,
}


@dataclass
class CandidateFeatures:
    """The features of a batch: a row for each (report, candidate label) pair."""

    names: list[str]
    values: np.ndarray  # candidates by names
    reports: np.ndarray  # of each candidate
    labels: np.ndarray
    found: NearestReports

    def probabilities(self, network: Network, n_labels: int) -> np.ndarray:
        """Returns the network's, as reports by labels, with 0 for a label that is no candidate."""
        probabilities = np.zeros((len(self.found.rows), n_labels), np.float32)
        probabilities[self.reports, self.labels] = network(self.names, self.values)
        return probabilities


def _neighbour_weights(
    found: NearestReports, similarity: np.ndarray, count: int, power: int, n_known: int
) -> sparse.csr_array:
    """Returns new reports by known ones, as a weighted mean over the `count` most similar."""
    nearest = np.argsort(-similarity, axis=1, kind="stable")[:, :count]
    weights = np.take_along_axis(np.maximum(similarity, 1e-3) ** power * found.filled, nearest, 1)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    rows = np.take_along_axis(found.rows, nearest, 1)
    starts = np.arange(len(weights) + 1) * count
    return sparse.csr_array((weights.ravel(), rows.ravel(), starts), (len(weights), n_known))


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


class FeatureExtractor:
    """Computes the features of new reports from labelled ones.

    Args:
        task: Has the labels.
        reader: Turns texts into vectors.
        known: The labelled reports' vectors.
        gold: Those reports by labels.
        weights: Of a ridge regression that was fitted on just those. The last labels may have no column.
        groups: Their families and event types. A model of the first format has none, and fewer features.
    """

    def __init__(
        self,
        task: Task,
        reader: Reader,
        known: Vectors,
        gold: sparse.csr_array,
        weights: np.ndarray,
        groups: Groups | None = None,
    ) -> None:
        self.task = task
        self.groups = groups
        self.reader = reader
        self.known = known
        self.gold = gold.astype(np.float32)
        self.weights = weights
        self.hierarchy = Hierarchy(task.labels, task.taxonomy)
        # SciPy builds the index without Python's lock, so it costs no time beside the rest.
        pool = ThreadPoolExecutor(1)
        search = pool.submit(Search, known.vectors, reader)
        pool.shutdown(wait=False)
        self.is_patient = np.array([label.startswith("E") for label in task.labels])
        self.says_nothing = np.isin(task.labels, list(NO_INFORMATION))

        counts = self.gold.sum(axis=0)
        self.priors = Priors(self.gold, groups) if groups else None
        # A label with training reports learns from them what a negated mention is worth. For the others it is nothing.
        self.ignores_negated = np.zeros(len(counts), bool)
        if reader.strict_terms:
            self.ignores_negated = (counts == 0) & ~reader.strict_terms.is_negative
        named_counts = known.named.sum(axis=0)
        leaves = self.hierarchy.leaves(self.gold).astype(np.float32)
        self.coded_when_named = known.named * self.gold
        self.precision = (self.coded_when_named.sum(axis=0) + 0.3) / (named_counts + 1)
        named_below = known.named.maximum(self.hierarchy.above(known.named))
        self.of_labels = {
            "label.count": np.log1p(counts),
            "label.is_patient": self.is_patient,
            "hierarchy.level": np.array([level(label) for label in task.labels]),
            "hierarchy.leaf_count": np.log1p(leaves.sum(axis=0)),
            "hierarchy.leaf_share": leaves.sum(axis=0) / np.maximum(counts, 1),
            "terms.recall": ((named_below * self.gold).sum(axis=0) + 0.5) / (counts + 1),
            "terms.named_count": np.log1p(named_counts),
            "terms.length": np.array([len(stems(task.taxonomy[label].term)) for label in task.labels]),
        }
        telling = (self.precision > 0.2).astype(np.float32)
        habits = [self.coded_when_named @ telling, known.named @ telling]
        self.habits = np.column_stack([*habits, leaves @ self.is_patient, leaves @ ~self.is_patient])

        self.keywords = _keyword_tables(known.vectors[:, reader.stem_columns].sign(), self.gold)
        if reader.embedder:
            self._learn_embeddings(task)
        self.search = search.result()

    def _learn_embeddings(self, task: Task) -> None:
        from scipy import linalg  # here, since few models need it and it is slow to import

        known = self.known.embeddings
        system = known.T @ known + np.eye(known.shape[1], dtype=np.float32)
        self.embedding_weights = linalg.solve(system, (self.gold.T @ known).T, assume_a="pos")
        self.term_embeddings = self.reader.embedder([task.taxonomy[label].term for label in task.labels])
        cosines = known[:: len(known) // 10_000 + 1] @ self.term_embeddings.T
        self.usual_cosines = cosines.mean(axis=0), cosines.std(axis=0) + 0.01

    def _by_annex(self, patient: np.ndarray, device: np.ndarray) -> np.ndarray:
        return np.where(self.is_patient, patient[:, None], device[:, None])

    def _ridge_scores(self, vectors: sparse.csr_array) -> np.ndarray:
        if self.weights.dtype != np.float16:
            return vectors @ self.weights
        # As loaded. Widening only the rows that are used is far quicker for a few reports, and gives the same bits.
        used, columns = np.unique(vectors.indices, return_inverse=True)
        compact = sparse.csr_array((vectors.data, columns, vectors.indptr), (vectors.shape[0], len(used)))
        return compact @ self.weights[used].astype(np.float32)

    def _ridge(self, new: Vectors) -> Features:
        score = np.zeros((len(new), len(self.task.labels)), np.float32)
        score[:, : self.weights.shape[1]] = self._ridge_scores(new.vectors)
        roots = score.clip(0) * self.hierarchy.is_root
        nothing = score * self.says_nothing
        annexes = self.is_patient, ~self.is_patient
        return {
            "ridge.score": score,
            "ridge.annex_sum": self._by_annex(*((roots * annex).sum(axis=1) for annex in annexes)),
            "ridge.annex_best": self._by_annex(*((score * annex).max(axis=1) for annex in annexes)),
            "ridge.says_nothing": self._by_annex(*((nothing * annex).sum(axis=1) for annex in annexes)),
        }

    def _terms(self, new: Vectors, matches: Features) -> Features:
        definition = matches.pop("definition")
        precision = new.named.toarray() * self.precision
        return {f"terms.{name}": values for name, values in matches.items()} | {
            "terms.precision": precision,
            "terms.all_named": np.log1p(precision.sum(axis=1, keepdims=True)),
            "definitions.cosine": definition,
        }

    def _without_negated(self, new: Vectors, words: Words, matches: Features) -> tuple[Vectors, Features]:
        """Returns `new` and `matches` as they are where labels without training reports ignore negated words."""
        terms = self.reader.terms
        affirmed = words.without(words.negated())
        of_affirmed = terms.close_matches(affirmed)
        matches = {name: np.where(self.ignores_negated, of_affirmed[name], values) for name, values in matches.items()}
        named = np.where(self.ignores_negated, terms.named(affirmed).toarray(), new.named.toarray())
        return replace(new, named=sparse.csr_array(named)), matches

    def _strict_terms(self, strict_terms: StrictTerms, words: Words) -> Features:
        features = {f"strict.{name}": values for name, values in strict_terms.matches(words).items()}
        return features | {"strict.below": self.hierarchy.of_descendants(features["strict.rarity"])}

    def _neighbours(self, found: NearestReports) -> Features:
        labelled = self.gold[found.rows.ravel()].tocoo()
        closest = np.zeros((len(found.rows), self.gold.shape[1]), np.float32)
        cells = labelled.row // found.rows.shape[1] * closest.shape[1] + labelled.col
        np.maximum.at(closest.ravel(), cells, found.text.ravel()[labelled.row])
        return {
            "neighbours.close": (_neighbour_weights(found, found.text, 5, 4, len(self.known)) @ self.gold).toarray(),
            "neighbours.wide": (_neighbour_weights(found, found.text, 40, 2, len(self.known)) @ self.gold).toarray(),
            "neighbours.with_label": closest,
            "neighbours.with_label_share": closest / np.maximum(found.text[:, :1], 1e-3),
            "neighbours.nearest": found.text[:, :1],
        }

    def _device(self, new: Vectors, found: NearestReports) -> Features:
        """Makers differ in what they code: some file every symptom that the text names, and some none."""
        alike = _neighbour_weights(found, found.device + 0.3 * found.text, 60, 3, len(self.known))
        named = (alike @ self.known.named).toarray()
        coded = (alike @ self.coded_when_named).toarray()
        habits = alike @ self.habits
        return {
            "device.votes": (alike @ self.gold).toarray(),
            "device.nearest": found.device.max(axis=1, keepdims=True),
            "device.named": named,
            "device.coded_when_named": coded,
            "device.precision": new.named.toarray() * (coded + 0.01 * self.precision) / (named + 0.01),
            "device.codes_what_is_named": (habits[:, :1] + 0.02) / (habits[:, 1:2] + 0.05),
            "device.patient_codes": habits[:, 2:3],
            "device.device_codes": habits[:, 3:],
        }

    def _keywords(self, new: Vectors) -> Features:
        """The one word that speaks most for a label. For a rare label, ridge spreads too little over too many."""
        has = new.vectors[:, self.reader.stem_columns]
        stems_by_report = np.split(has.indices, has.indptr[1:-1])
        features = {"report.length": np.log1p(np.diff(has.indptr))[:, None]}
        for name, table in self.keywords.items():
            best = np.array([table[columns].max(axis=0, initial=0) for columns in stems_by_report], np.float32)
            features[f"keywords.{name}"] = (best / 255) ** 2
        return features

    def _relatives(self, new: Vectors, features: Features) -> Features:
        below = self.hierarchy.of_descendants
        above = self.hierarchy.of_parents
        named = new.named.toarray()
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

    def _embeddings(self, new: Vectors) -> Features:
        cosines = new.embeddings @ self.term_embeddings.T
        mean, spread = self.usual_cosines
        return {
            "embeddings.ridge": new.embeddings @ self.embedding_weights,
            "embeddings.cosine": cosines,
            "embeddings.behind_best": cosines.max(axis=1, keepdims=True) - cosines,
            "embeddings.unusual": (cosines - mean) / spread,
        }

    def __call__(self, texts: Sequence[str]) -> CandidateFeatures:
        """Returns the features of a batch of texts that are in the template."""
        words = Words(list(map(description_of, texts)))
        new = self.reader.read(texts, words)
        found = self.search(new.vectors)
        matches = self.reader.terms.close_matches(words)
        if self.ignores_negated.any():
            new, matches = self._without_negated(new, words, matches)
        features = self.of_labels | self._ridge(new) | self._terms(new, matches) | self._neighbours(found)
        features |= self._device(new, found) | self._keywords(new)
        features |= self._relatives(new, features)
        if self.priors:
            features |= self.priors(texts)
        if self.reader.strict_terms:
            features |= self._strict_terms(self.reader.strict_terms, words)
        if self.reader.embedder:
            features |= self._embeddings(new)
        is_candidate = np.any([features[name] > least for name, least in CANDIDATE.items() if name in features], axis=0)
        cells = np.nonzero(is_candidate)
        columns = [np.broadcast_to(values, is_candidate.shape)[cells] for values in features.values()]
        return CandidateFeatures(list(features), np.stack(columns, axis=1, dtype=np.float32), cells[0], cells[1], found)
