"""Features that models of the formats 1 and 3 were trained with. The clause features have taken their place."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from made_runs.decisions.hierarchy import Hierarchy
from made_runs.task import Task
from made_training.text.encoders import Encoder
from made_training.text.label_match import LabelWords, negative_terms
from made_training.text.names import Names, Phrases, indicator, normalized
from made_training.text.words import Words, column_index, long_stem, tokens

from .features import Features, Matcher


def _names_of(term: str) -> list[list[str]]:
    """Returns the stems of each way to write a term: whole, its alternatives, and without hyphens."""
    whole = term.lower().replace("(s)", "")
    names = [whole, *re.split(r"[/()]", whole)]
    names += [name.replace("-", "") for name in names]
    return [list(filter(None, map(long_stem, re.findall("[a-z]+", name)))) for name in dict.fromkeys(names)]


class TermDetails(Matcher):
    """How often a term occurs, whether it occurs as it is spelled, and the cosine with the definition.

    The labels that `ignores_negated` marks are matched only with the words that are not negated.
    """

    def __init__(self, task: Task, terms: LabelWords, ignores_negated: np.ndarray) -> None:
        self.arrays = {"word_idf": terms.arrays["word_idf"]}
        self._terms = terms
        self._ignores_negated = ignores_negated
        spellings = [tokens(task.taxonomy[label].term) for label in task.labels]
        self._words = column_index(sorted({word for spelling in spellings for word in spelling} | {"word"}))
        self._spellings = normalized(indicator(spellings, self._words) * self.arrays["word_idf"], 1)

    def _matches(self, words: Words) -> Features:
        present = words.present(words.columns(self._words, stemmed=False), len(self._words))
        return {
            "terms.repeats": self._terms.repeats(words),
            "terms.spelling": (present @ self._spellings.T).toarray(),
            "definitions.cosine": self._terms.definition_cosines(words),
        }

    def features(self, texts: Sequence[str], words: Words) -> Features:
        of_all = self._matches(words)
        of_affirmed = self._matches(words.without(words.negated()))
        return {name: np.where(self._ignores_negated, of_affirmed[name], of_all[name]) for name in of_all}


class StrictTerms(Matcher):
    """Matches texts with the labels' terms by long stems. Negated words count only for a term that is negative."""

    def __init__(self, task: Task, arrays: Mapping[str, np.ndarray]) -> None:
        terms = [task.taxonomy[label].term for label in task.labels]
        self.arrays = dict(arrays)
        self._hierarchy = Hierarchy(task.labels, task.taxonomy)
        self._is_negative = negative_terms(terms)
        self._names = Names(list(map(_names_of, terms)))
        self._stems = column_index(sorted({stem for name in self._names.stems for stem in name} | {"word"}))
        self._phrases = Phrases(self._names.stems, self._stems)
        self._weighted = sparse.csr_array(indicator(self._names.stems, self._stems) * arrays["idf"])
        self._weights = np.maximum(self._weighted.sum(axis=1), 1e-6)

    def _matches(self, words: Words) -> Features:
        share = words.present(words.columns(self._stems), len(self._stems)) @ self._weighted.T
        share.data /= self._weights[share.indices]
        phrase = self._phrases.parts_in(words).sign() @ self._phrases.shares.T
        return {
            "share": self._names.best(share),
            "phrase": self._names.best(phrase),
            "rarity": self._names.best((share * phrase).power(2) * self._weights),
        }

    def features(self, texts: Sequence[str], words: Words) -> Features:
        words = words.restemmed(long_stem)
        of_all = self._matches(words)
        of_affirmed = self._matches(words.without(words.negated()))
        features = {f"strict.{name}": np.where(self._is_negative, of_all[name], of_affirmed[name]) for name in of_all}
        return features | {"strict.below": self._hierarchy.of_descendants(features["strict.rarity"])}


class TextEmbeddings(Matcher):
    """Ridge on the embedding of the whole text, and its cosine with each term. `known` has the training reports'."""

    def __init__(self, task: Task, encoder: Encoder, known: np.ndarray, gold: sparse.csr_array) -> None:
        from scipy import linalg  # here, since few models need it and it is slow to import

        self.arrays = {"embeddings": known}
        self._encoder = encoder
        system = known.T @ known + np.eye(known.shape[1], dtype=np.float32)
        self._weights = linalg.solve(system, (gold.T @ known).T, assume_a="pos")
        self._terms = encoder([task.taxonomy[label].term for label in task.labels])
        cosines = known[:: len(known) // 10_000 + 1] @ self._terms.T
        self._mean = cosines.mean(axis=0)
        self._spread = cosines.std(axis=0) + 0.01

    def features(self, texts: Sequence[str], words: Words) -> Features:
        embeddings = self._encoder(texts)
        cosines = embeddings @ self._terms.T
        return {
            "embeddings.ridge": embeddings @ self._weights,
            "embeddings.cosine": cosines,
            "embeddings.behind_best": cosines.max(axis=1, keepdims=True) - cosines,
            "embeddings.unusual": (cosines - self._mean) / self._spread,
        }
