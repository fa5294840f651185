"""Scores a report's clauses by the words that they share with what each code is called, and how people say it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from made_dataset.phrases.book import Entry
from made_runs.task import Task
from made_training.text.names import normalized
from made_training.text.words import Words, long_stem

from .clause_features import ClauseFeatures, Clauses
from .features import Features, Matcher

MATCHED_CLAUSES = 24
TERM_WEIGHT = 2  # in a code's profile, beside 1 for each phrase
PAIR_WEIGHT = 0.7  # of two adjacent words, beside 1 for each form of a word
MAX_SAMPLE = 2_000  # training reports, which show what is usual
# In a code's logit, beside 1 for its usage: the roots of its best clause's score, and of the whole text's.
CLAUSE_WEIGHT = 6
WHOLE_WEIGHT = 12

_NEGATION = re.compile(r"n['\u2019]t\b|\b(?:cannot|never|(?:unable|inability|fail(?:ed|s|ure|ing)?) to)\b")
_MAY_NEGATE = re.compile(r"n(?:['\u2019]t|not|ever|ab)|fail")  # far quicker, and finds whatever that could
_FILLERS = frozenset("that this has had have are his her its there which when during after upon".split())  # noqa: SIM905
_PARTICLES = ("up", "on")  # as in "would not turn on"
_FORMS = 3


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
        order = np.argsort(self.hashes)  # a search in order stays in the processor's cache
        columns = np.empty_like(order)
        columns[order] = np.searchsorted(hashes, self.hashes[order]).clip(max=len(hashes) - 1)
        known = hashes[columns] == self.hashes
        cells = self.rows[known].astype(np.int32), columns[known].astype(np.int32)
        return sparse.csr_array((np.ones(known.sum(), np.float32), cells), (self.n_texts, len(hashes))).sign()


class PhraseMatcher(Matcher):
    """Scores a clause for a code by the words that it shares with the code's term, phrases and definition.

    Its `arrays` are the words' hashes and weights, the codes' profiles as a sparse matrix, their usual scores and
    their usage.
    """

    def __init__(self, task: Task, arrays: Mapping[str, np.ndarray]) -> None:
        self.arrays = dict(arrays)
        self._features = ClauseFeatures("phrases", task)
        parts = arrays["profiles"], arrays["labels"], arrays["starts"]
        self._profiles = sparse.csr_array(parts, (len(arrays["hashes"]), len(task.labels)))
        self._profiles.check_format()

    @classmethod
    def fit(cls, task: Task, entries: Sequence[Entry], texts: Sequence[str]) -> "PhraseMatcher":
        """A word weighs more where few codes have it, and where few clauses of the training `texts` do."""
        terms = [task.taxonomy[label] for label in task.labels]
        described = [[term.term, *entry.phrases, term.definition] for term, entry in zip(terms, entries, strict=True)]
        words = _HashedWords([text.lower() for of_label in described for text in of_label])
        # With 0, which no word has, so that there is always one.
        hashes, first = np.unique(np.append(words.hashes, np.uint64(0)), return_index=True)
        of_labels = _profile_weights(described)
        present = words.present(hashes)
        clauses = Clauses(texts[:: len(texts) // MAX_SAMPLE + 1], MATCHED_CLAUSES)
        in_clauses = _HashedWords(clauses.texts).present(hashes)

        code_idf = np.log((len(terms) + 1) / ((of_labels @ present).sign().sum(axis=0) + 1))
        clause_idf = np.log((len(clauses.texts) + 20) / (in_clauses.sum(axis=0) + 10))
        kinds = np.where(np.append(words.is_pair, False)[first], PAIR_WEIGHT, 1)
        weights = (code_idf**0.75 * clause_idf**0.5 * kinds / 8).astype(np.float32)  # so that a good clause scores 1
        # The root keeps a word that every phrase repeats from drowning the others.
        profiles = normalized((of_labels @ normalized(present * weights)).sqrt()).T.tocsr()
        usual = clauses.usual((in_clauses * weights).tocsr() @ profiles)
        stored = {"profiles": profiles.data, "labels": profiles.indices, "starts": profiles.indptr}
        usage = np.array([entry.usage for entry in entries], np.float32)
        return cls(task, {"hashes": hashes, "weights": weights, "usual": usual, "usage": usage, **stored})

    def features(self, texts: Sequence[str], words: Words) -> Features:
        clauses = Clauses(texts, MATCHED_CLAUSES)
        vectors = _HashedWords(clauses.texts).present(self.arrays["hashes"])
        vectors.data *= self.arrays["weights"][vectors.indices] * np.repeat(clauses.weights, np.diff(vectors.indptr))
        whole = (normalized((clauses.summing() @ vectors).sqrt()) @ self._profiles).toarray()
        features = self._features(clauses.by_report(vectors @ self._profiles), whole, self.arrays["usual"])
        usage = self.arrays["usage"]
        logits = CLAUSE_WEIGHT * np.sqrt(features["phrases.clause"]) + WHOLE_WEIGHT * np.sqrt(whole) + usage
        # Squared, since the network takes each feature's root.
        return features | self._features.chances(logits) | {"priors.usage": usage**2}
