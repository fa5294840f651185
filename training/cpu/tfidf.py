"""TF-IDF over words and word pairs, saved without pickle."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from made_core.errors import InputError
from made_core.files import write_json
from made_core.stored import naming_damage, read_json

MAX_FEATURES = 100_000
# Word pairs of every report would not fit in memory, and a sample finds the frequent ones as well.
MAX_FIT_REPORTS = 50_000


class Tfidf:
    """A fitted vectorizer, from its vocabulary and each term's inverse document frequency."""

    def __init__(self, terms: Sequence[str], idf: Sequence[float]) -> None:
        self.terms = list(terms)
        self.idf = list(idf)
        self._vectorizer = _vectorizer(vocabulary=self.terms)
        self._vectorizer.idf_ = np.array(self.idf, dtype=np.float32)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Tfidf":
        """Learns the vocabulary from an even sample of `texts`."""
        sample = texts[:: -(-len(texts) // MAX_FIT_REPORTS)]
        try:
            fitted = _vectorizer(min_df=2 if len(sample) > 100 else 1, max_features=MAX_FEATURES).fit(sample)
        except ValueError:
            raise InputError("The training reports have no words in common. Check the release's `text`.") from None
        return cls(fitted.get_feature_names_out().tolist(), fitted.idf_.tolist())

    def __call__(self, texts: Sequence[str]) -> sparse.csr_array:
        """Returns a row of unit length for each text."""
        return sparse.csr_array(self._vectorizer.transform(texts))

    def save(self, folder: Path) -> None:
        write_json(folder / "tfidf.json", {"terms": self.terms, "idf": self.idf})

    @classmethod
    def load(cls, folder: Path) -> "Tfidf":
        with naming_damage(folder / "tfidf.json"):
            return cls(**read_json(folder / "tfidf.json"))


def _vectorizer(**options: object) -> TfidfVectorizer:
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32, **options)
