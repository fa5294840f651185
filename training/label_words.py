"""How well a text matches each label's own words. This works for a label with one training report, or none."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize

from made_dataset.report import description_of
from made_dataset.taxonomy import Taxonomy

STEM = 6  # letters: enough to join "fracture" with "fractured", and "thrombosis" with "thrombus"


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    return "" if word in ENGLISH_STOP_WORDS else re.sub("(ing|ed|es|e|s)$", "", word)[:STEM]


def _stems(text: str) -> list[str]:
    return [stem for stem in map(_stem, re.findall(r"[a-z]{3,}", text.lower())) if stem]


class LabelWords:
    def __init__(self, labels: Sequence[str], taxonomy: Taxonomy, training_texts: Sequence[str]) -> None:
        terms = [taxonomy[label].term for label in labels]
        # "Heartburn/Indigestion" is two names, either of which is a full match.
        names = [[term, *term.split("/")] if "/" in term else [term] for term in terms]
        definitions = [f"{taxonomy[label].term} {taxonomy[label].definition}" for label in labels]
        self.counter = CountVectorizer(analyzer=_stems, binary=True, dtype=np.float32).fit([*definitions, "word"])
        reports_with = np.asarray(self._stems_of(training_texts).sum(axis=0)).ravel()
        self.idf = np.log((2 + len(training_texts)) / (1 + reports_with)).astype(np.float32)
        self.names = sparse.csr_array(self.counter.transform([name for own in names for name in own])) * self.idf
        self.name_starts = np.cumsum([0, *map(len, names[:-1])])
        self.definitions = normalize(sparse.csr_array(self.counter.transform(definitions)) * self.idf)

    def _stems_of(self, texts: Sequence[str]) -> sparse.csr_array:
        return sparse.csr_array(self.counter.transform(map(description_of, texts)))

    def matches(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Texts by labels: the share of the term that occurs, that share's rarity, and the cosine to the definition."""
        stems = self._stems_of(texts)
        found = (stems @ self.names.T).toarray()
        share = found / np.maximum(self.names.sum(axis=1), 1e-6)
        return {
            "term_share": np.maximum.reduceat(share, self.name_starts, axis=1),
            "term_rarity": np.maximum.reduceat(found * share, self.name_starts, axis=1),
            "definition": (normalize(stems * self.idf) @ self.definitions.T).toarray(),
        }
