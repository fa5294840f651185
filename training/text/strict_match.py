"""A stricter match of a text with each label's term, for labels that have nothing else to go by.

Stems of six letters take "oversensing" for Oversedation, and a stop list leaves only "sensing" of Under-Sensing. A
label with training reports learns to discount that. These stems are longer, and nearly every word counts.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from made_dataset.report import description_of
from made_dataset.taxonomy import Taxonomy

from .names import Names, Phrases, idf_of, indicator
from .words import Words, column_index

LONG_STEM = 9  # letters
_SUFFIX = re.compile(r"(?<=...)(at(ions?|ing|ed|es|e)|ions?|ure[sd]?|ing|ed|ies|y|es|e|s)$")
_FILLERS = {"the", "and", "for", "with", "from", "was", "were", "been", "being", "problem", "unspecified"}
# One stem for all of these, so that "would not deploy" matches Failure to Deploy.
_NEGATIONS = {"no", "not", "cannot", "unable", "inability", "fail", "fails", "failed", "failing", "failure"}
# A text says such a term with a negation, which is then no evidence against it.
_NEGATIVE_TERM = re.compile(r"\b(no|not|without|unable|failure to|difficult to)\b", re.IGNORECASE)


@lru_cache(maxsize=1 << 18)
def long_stem(word: str) -> str:
    """Returns a lower-case word's stem, which is empty for a filler."""
    if word in _NEGATIONS:
        return "not"
    if len(word) < 3 or word in _FILLERS:
        return ""
    return _SUFFIX.sub("", word)[:LONG_STEM]


def _names_of(term: str) -> list[list[str]]:
    """Returns the stems of each way to write a term: whole, its alternatives, and without hyphens."""
    whole = term.lower().replace("(s)", "")
    names = [whole, *re.split(r"[/()]", whole)]
    names += [name.replace("-", "") for name in names]
    return [list(filter(None, map(long_stem, re.findall("[a-z]+", name)))) for name in dict.fromkeys(names)]


class StrictTerms:
    """Matches texts with the labels' terms. Negated words count only for a term that is negative itself.

    Args:
        labels: The columns of every result.
        taxonomy: Has their terms.
        training_texts: Tell how rare each word is.
        saved: An earlier one's `arrays`, in place of the training texts.
    """

    def __init__(
        self,
        labels: Sequence[str],
        taxonomy: Taxonomy,
        training_texts: Sequence[str] = (),
        saved: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        terms = [taxonomy[label].term for label in labels]
        self.is_negative = np.array([bool(_NEGATIVE_TERM.search(term)) for term in terms])
        self._names = Names(list(map(_names_of, terms)))
        self._stems = column_index(sorted({stem for name in self._names.stems for stem in name} | {"word"}))
        self._phrases = Phrases(self._names.stems, self._stems)
        if saved:
            self.arrays = dict(saved)
        else:
            words = Words(list(map(description_of, training_texts))).restemmed(long_stem)
            self.arrays = {"idf": idf_of(self._stems_in(words))}
        self._weighted = sparse.csr_array(indicator(self._names.stems, self._stems) * self.arrays["idf"])
        self._weights = np.maximum(self._weighted.sum(axis=1), 1e-6)

    def _stems_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._stems), len(self._stems))

    def _matches(self, words: Words) -> dict[str, np.ndarray]:
        share = (self._stems_in(words) @ self._weighted.T).toarray() / self._weights
        phrase = (self._phrases.parts_in(words).sign() @ self._phrases.shares.T).toarray()
        return {
            "share": self._names.best(share),
            "phrase": self._names.best(phrase),
            "rarity": self._names.best((share * phrase) ** 2 * self._weights),
        }

    def matches(self, words: Words) -> dict[str, np.ndarray]:
        """Returns matrices of texts by labels.

        `share` is the IDF-weighted share of the term that occurs, `phrase` the share of its word pairs, and `rarity`
        the term's IDF, as far as both are whole.
        """
        words = words.restemmed(long_stem)
        of_all = self._matches(words)
        of_affirmed = self._matches(words.without(words.negated()))
        return {name: np.where(self.is_negative, of_all[name], of_affirmed[name]) for name in of_all}
