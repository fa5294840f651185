"""How well a text matches each label's own words. This works for a label with one training report, or none."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from made_dataset.report import description_of
from made_dataset.taxonomy import Taxonomy

from .names import Names, Phrases, idf_of, indicator, normalized
from .words import Words, column_index, stems

_NEGATIVE_TERM = re.compile(r"\b(no|not|without|unable|failure to|difficult to)\b", re.IGNORECASE)


def negative_terms(terms: Sequence[str]) -> np.ndarray:
    """Marks terms such as No Flow. A text says those with a negation, which is then no evidence against them."""
    return np.array([bool(_NEGATIVE_TERM.search(term)) for term in terms])


class LabelWords:
    """Matches texts with the labels' terms and definitions.

    Args:
        labels: The columns of every result.
        taxonomy: Has their terms and definitions.
        training_texts: Tell how rare each word is.
        saved: An earlier one's `arrays`, in place of the training texts and the definitions.
    """

    def __init__(
        self,
        labels: Sequence[str],
        taxonomy: Taxonomy,
        training_texts: Sequence[str] = (),
        saved: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        terms = [taxonomy[label].term for label in labels]
        self.is_negative = negative_terms(terms)
        if saved:
            self.arrays = dict(saved)
        else:
            described = (stems(f"{taxonomy[label].term} {taxonomy[label].definition}") for label in labels)
            self.arrays = {"described": np.array([" ".join(sorted(set(text))) for text in described])}
        definitions = [text.split() for text in self.arrays["described"].tolist()]
        self._stems = column_index(sorted({stem for definition in definitions for stem in definition} | {"word"}))
        if not saved:
            self.arrays["stem_idf"] = idf_of(self._stems_in(Words(list(map(description_of, training_texts)))))
        self._idf = self.arrays["stem_idf"]
        self._definitions = normalized(indicator(definitions, self._stems) * self._idf)

        # "Heartburn/Indigestion" is two names, and so is "Chronic Obstructive Pulmonary Disease (COPD)".
        names = [[term, *term.split("/")] if "/" in term else [term] for term in terms]
        self._names = Names([list(map(stems, of_label)) for of_label in names])
        self._short_names = Names([list(map(stems, [term, *re.split(r"[/()]", term)])) for term in terms])
        self._weighted = sparse.csr_array(indicator(self._names.stems, self._stems) * self._idf)
        self._weight_shares = normalized(self._weighted, 1).T.tocsr()
        self._name_weights = np.maximum(self._weighted.sum(axis=1), 1e-6)
        self._shares = normalized(indicator(self._short_names.stems, self._stems), 1)
        self._phrases = Phrases(self._short_names.stems, self._stems)

    def _stems_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._stems), len(self._stems))

    def named(self, words: Words) -> sparse.csr_array:
        """Marks the labels of which a text has a whole name."""
        scattered = (self._stems_in(words) @ self._weight_shares > 0.99) @ self._names.labels
        together = (self._phrases.parts_in(words).sign() @ self._phrases.shares.T > 0.99) @ self._short_names.labels
        return sparse.csr_array(scattered + together).sign().sorted_indices()

    def _term_matches(self, present: sparse.csr_array) -> dict[str, np.ndarray]:
        found = present @ self._weighted.T
        share = found.copy()
        share.data /= self._name_weights[share.indices]
        return {"term_share": self._names.best(share), "term_rarity": self._names.best(found * share)}

    def definition_cosines(self, words: Words) -> np.ndarray:
        """Returns, as texts by labels, the cosine with each label's term and definition."""
        return (normalized(self._stems_in(words) * self._idf) @ self._definitions.T).toarray()

    def repeats(self, words: Words) -> np.ndarray:
        """Returns, as texts by labels, how often each term's word pairs occur, on a log scale."""
        return self._short_names.best(self._phrases.parts_in(words).log1p() @ self._phrases.shares.T)

    def matches(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Returns matrices of texts by labels.

        `term_share` is the IDF-weighted share of the term that occurs, `term_rarity` that share times its IDF, and
        `definition` the cosine with the definition.
        """
        words = Words(list(map(description_of, texts)))
        return self._term_matches(self._stems_in(words)) | {"definition": self.definition_cosines(words)}

    def close_matches(self, words: Words) -> dict[str, np.ndarray]:
        """Returns `term_share` and `term_rarity`, and how far the term occurs as a `phrase`, and `affirmed`."""
        affirmed = words.present(np.where(words.doubted(), -1, words.columns(self._stems)), len(self._stems))
        return self._term_matches(self._stems_in(words)) | {
            "phrase": self._short_names.best(self._phrases.parts_in(words).sign() @ self._phrases.shares.T),
            "affirmed": self._short_names.best(affirmed @ self._shares.T),
        }
