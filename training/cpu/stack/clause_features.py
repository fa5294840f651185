"""Features from reading a report clause by clause, against what each code is called and how people say it.

`PhraseMatcher` compares their words, and `ClauseRetriever` their embeddings. Neither sees a report's labels.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from made_dataset.phrases.book import Phrases
from made_dataset.phrases.clauses import split_clauses
from made_dataset.report import description_of
from made_dataset.taxonomy import PATIENT
from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task
from made_training.text.encoders import Encoder
from made_training.text.names import normalized
from made_training.text.words import Words, long_stem

from .features import Features

MATCHED_CLAUSES = 24
EMBEDDED_CLAUSES = 10  # fewer, since each costs a pass through the encoder
DECAY = 0.98  # of a clause's weight, from one to the next: a report tells its problem first
TERM_WEIGHT = 2  # in a code's profile, beside 1 for each phrase
PAIR_WEIGHT = 0.7  # of two adjacent words, beside 1 for each form of a word
MAX_SAMPLE = 2_000  # training reports, which show what is usual

_NEGATION = re.compile(r"n['\u2019]t\b|\b(?:cannot|never|(?:unable|inability|fail(?:ed|s|ure|ing)?) to)\b")
_MAY_NEGATE = re.compile(r"n(?:['\u2019]t|not|ever|ab)|fail")  # far quicker, and finds whatever that could
_FILLERS = frozenset("that this has had have are his her its there which when during after upon".split())  # noqa: SIM905
_PARTICLES = ("up", "on")  # as in "would not turn on"
_FORMS = 3
_DENSE_REPORTS = 8


class Clauses:
    """The clauses of a batch of reports, in one flat list. A report without any has an empty one."""

    def __init__(self, texts: Sequence[str], most: int) -> None:
        by_report = [split_clauses(description_of(text), most) or [""] for text in texts]
        self.texts = [clause for clauses in by_report for clause in clauses]
        self._bounds = np.cumsum([0, *map(len, by_report)])
        positions = np.arange(len(self.texts)) - np.repeat(self._bounds[:-1], np.diff(self._bounds))
        self.weights = (DECAY**positions).astype(np.float32)

    def by_report(self, scores: np.ndarray | sparse.csr_array) -> Iterator[np.ndarray]:
        """Yields each report's rows of `scores`, which is clauses by labels."""
        # Dense for a few reports at a time, which then stay in the processor's cache.
        for first in range(0, len(self._bounds) - 1, _DENSE_REPORTS):
            bounds = self._bounds[first : first + _DENSE_REPORTS + 1]
            rows = scores[bounds[0] : bounds[-1]]
            yield from np.split(rows if isinstance(rows, np.ndarray) else rows.toarray(), bounds[1:-1] - bounds[0])

    def usual(self, scores: np.ndarray | sparse.csr_array) -> np.ndarray:
        """Returns each label's mean, over the reports, of its best clause's score."""
        return np.mean([of_report.max(axis=0) for of_report in self.by_report(scores)], axis=0)

    def summing(self) -> sparse.csr_array:
        """Returns reports by clauses, with each clause's weight."""
        return sparse.csr_array((self.weights, np.arange(len(self.texts)), self._bounds))


class _ClauseFeatures:
    """Turns the scores of clauses into a group of features."""

    def __init__(self, group: str, task: Task) -> None:
        self._group = group
        self._hierarchy = Hierarchy(task.labels, task.taxonomy)
        self._is_patient = np.array([label.startswith(PATIENT) for label in task.labels])

    def _share_of_best(self, scores: np.ndarray) -> np.ndarray:
        """Returns each score as a share of the highest in its row and its annex."""
        of_patient = (scores * self._is_patient).max(axis=1, keepdims=True)
        of_device = (scores * ~self._is_patient).max(axis=1, keepdims=True)
        return scores / np.where(self._is_patient, of_patient + 1e-3, of_device + 1e-3)

    def __call__(self, by_report: Iterator[np.ndarray], whole: np.ndarray, usual: np.ndarray) -> Features:
        """Takes each report's clauses by labels, the reports' scores as whole texts, and each label's usual score."""
        best = np.zeros_like(whole)
        unrivalled = np.zeros_like(whole)  # high only where no other code explains the clause better
        for report, scores in enumerate(by_report):
            best[report] = scores.max(axis=0)
            unrivalled[report] = (scores * self._share_of_best(scores) ** 2).max(axis=0)
        clause_share = self._share_of_best(best)
        whole_share = self._share_of_best(whole)
        share = clause_share * whole_share
        below = self._hierarchy.of_descendants(best)
        features = {
            "clause": best,
            "whole": whole,
            "usual": usual,
            "clause_share": clause_share,
            "whole_share": whole_share,
            "share": share,
            "unrivalled": unrivalled,
            "below": below,
            "beside": self._hierarchy.of_parents(below),
            "share_below": self._hierarchy.of_descendants(share),
        }
        return {f"{self._group}.{name}": values for name, values in features.items()}


def _sample(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: len(texts) // MAX_SAMPLE + 1]


def _profile_weights(texts_by_label: Sequence[Sequence[str]]) -> sparse.csr_array:
    """Returns labels by all their texts, with each text's weight. A label's first text is its term."""
    bounds = np.cumsum([0, *map(len, texts_by_label)])
    weights = np.ones(bounds[-1], np.float32)
    weights[bounds[:-1]] = TERM_WEIGHT
    return sparse.csr_array((weights, np.arange(bounds[-1]), bounds))


@lru_cache(maxsize=1 << 18)
def _hashed_forms(word: str) -> tuple[int, ...]:
    """Returns hashes of a word's first four letters, of its stem's first six and of its stem; zeros for a filler."""
    stem = word if word in _PARTICLES else long_stem("not" if word == "without" else word)
    if not stem or word in _FILLERS:
        return (0,) * _FORMS
    start = stem if stem == "not" else word[:4]
    return tuple(xxh3_64_intdigest(form.encode(), seed) for seed, form in enumerate((start, stem[:6], stem)))


class _HashedWords:
    """Some texts' words in all their forms, and their pairs of adjacent words in either order.

    A negated word has another hash, so "no leak" does not match "leak", and "won't start" matches "failed to start".
    """

    def __init__(self, texts: Sequence[str]) -> None:
        words = Words([_NEGATION.sub(" not", text) if _MAY_NEGATE.search(text) else text for text in texts])
        forms = words.mapped(_hashed_forms, np.uint64)
        kept = forms[:, 0] > 0
        forms = forms[kept]
        rows = words.rows[kept]
        negated = words.negated()[kept]
        is_pair = rows[1:] == rows[:-1]
        pairs = forms[1:, 1] + forms[:-1, 1] + (negated[1:] | negated[:-1])
        self.n_texts = len(texts)
        self.rows = np.concatenate([np.repeat(rows, _FORMS), rows[1:][is_pair]])
        self.hashes = np.concatenate([(forms + negated[:, None]).ravel(), pairs[is_pair]])
        self.is_pair = np.arange(len(self.hashes)) >= forms.size

    def present(self, hashes: np.ndarray) -> sparse.csr_array:
        """Returns texts by the sorted `hashes`, with 1 where a text has one."""
        columns = np.searchsorted(hashes, self.hashes).clip(max=len(hashes) - 1)
        known = hashes[columns] == self.hashes
        cells = self.rows[known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_array((np.ones(known.sum(), np.float32), cells), (self.n_texts, len(hashes))).sign()


class PhraseMatcher:
    """Scores a clause for a code by the words that it shares with the code's term, phrases and definition.

    Its `arrays` are the words' hashes and weights, the codes' profiles as a sparse matrix, and their usual scores.
    """

    def __init__(self, task: Task, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        self._features = _ClauseFeatures("phrases", task)
        parts = arrays["profiles"], arrays["labels"], arrays["starts"]
        self._profiles = sparse.csr_array(parts, (len(arrays["hashes"]), len(task.labels)))
        self._profiles.check_format()

    @classmethod
    def fit(cls, task: Task, phrases: Phrases, texts: Sequence[str]) -> "PhraseMatcher":
        """A word weighs more where few codes have it, and where few clauses of the training `texts` do."""
        terms = [task.taxonomy[label] for label in task.labels]
        described = [
            [term.term, *phrases[label], term.definition] for label, term in zip(task.labels, terms, strict=True)
        ]
        words = _HashedWords([text.lower() for of_label in described for text in of_label])
        # With 0, which no word has, so that there is always one.
        hashes, first = np.unique(np.append(words.hashes, np.uint64(0)), return_index=True)
        of_labels = _profile_weights(described)
        present = words.present(hashes)
        clauses = Clauses(_sample(texts), MATCHED_CLAUSES)
        in_clauses = _HashedWords(clauses.texts).present(hashes)

        code_idf = np.log((len(terms) + 1) / ((of_labels @ present).sign().sum(axis=0) + 1))
        clause_idf = np.log((len(clauses.texts) + 20) / (in_clauses.sum(axis=0) + 10))
        kinds = np.where(np.append(words.is_pair, False)[first], PAIR_WEIGHT, 1)
        weights = (code_idf**0.75 * clause_idf**0.5 * kinds / 8).astype(np.float32)  # so that a good clause scores 1
        # The root keeps a word that every phrase repeats from drowning the others.
        profiles = normalized((of_labels @ normalized(present * weights)).sqrt()).T.tocsr()
        usual = clauses.usual((in_clauses * weights).tocsr() @ profiles)
        stored = {"profiles": profiles.data, "labels": profiles.indices, "starts": profiles.indptr}
        return cls(task, {"hashes": hashes, "weights": weights, "usual": usual, **stored})

    def features(self, texts: Sequence[str], words: Words) -> Features:
        clauses = Clauses(texts, MATCHED_CLAUSES)
        vectors = _HashedWords(clauses.texts).present(self.arrays["hashes"])
        vectors.data *= self.arrays["weights"][vectors.indices] * np.repeat(clauses.weights, np.diff(vectors.indptr))
        whole = normalized((clauses.summing() @ vectors).sqrt()) @ self._profiles
        return self._features(clauses.by_report(vectors @ self._profiles), whole.toarray(), self.arrays["usual"])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


def _sharpened(cosines: np.ndarray) -> np.ndarray:
    """Even unrelated texts have some cosine. Its square sets the close ones apart."""
    return cosines.clip(0) ** 2


class ClauseRetriever:
    """Scores a clause for a code by the cosine of its embedding with the code's query.

    Its `arrays` are the queries, and the codes' usual scores.
    """

    def __init__(self, task: Task, arrays: Mapping[str, np.ndarray], encoder: Encoder) -> None:
        self.arrays = dict(arrays)
        self.encoder = encoder
        self._features = _ClauseFeatures("retriever", task)

    @classmethod
    def fit(cls, task: Task, phrases: Phrases, texts: Sequence[str], encoder: Encoder) -> "ClauseRetriever":
        """A code's query is the mean embedding of its term and its phrases."""
        described = [[task.taxonomy[label].term.lower(), *phrases[label]] for label in task.labels]
        queries = _unit(_profile_weights(described) @ encoder([text for of_label in described for text in of_label]))
        clauses = Clauses(_sample(texts), EMBEDDED_CLAUSES)
        usual = clauses.usual(_sharpened(encoder(clauses.texts) @ queries.T))
        return cls(task, {"queries": queries, "usual": usual}, encoder)

    def features(self, texts: Sequence[str], words: Words) -> Features:
        clauses = Clauses(texts, EMBEDDED_CLAUSES)
        embeddings = self.encoder(clauses.texts)
        queries = self.arrays["queries"].T
        by_clause = _sharpened(embeddings @ queries) * clauses.weights[:, None]
        whole = _sharpened(_unit(clauses.summing() @ embeddings) @ queries)
        return self._features(clauses.by_report(by_clause), whole, self.arrays["usual"])
