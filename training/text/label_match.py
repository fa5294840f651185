"""How well a text matches each label's own words. This works for a label with one training report, or none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from made_dataset.building.vocabulary import multi_hot
from made_dataset.report import description_of
from made_dataset.taxonomy import Taxonomy

from .words import Words, column_index, stems, tokens


def _indicator(sets: Iterable[Iterable[str]], vocabulary: Iterable[str]) -> sparse.csr_array:
    return multi_hot(sets, list(vocabulary)).astype(np.float32)


def _idf(present: sparse.csr_array) -> np.ndarray:
    return np.log((2 + present.shape[0]) / (1 + present.sum(axis=0))).astype(np.float32)


def _normalized(matrix: sparse.sparray, order: int = 2) -> sparse.csr_array:
    """Scales each row to an L1 or L2 norm of 1, to the same bits as scikit-learn, which takes too long to import."""
    matrix = sparse.csr_array(matrix, copy=True)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    norms = np.bincount(rows, np.abs(matrix.data) ** order, matrix.shape[0]) ** (1 / order)
    matrix.data /= np.where(norms > 0, norms, 1)[rows]
    return matrix


class _Names:
    """The names of all labels. A label may have several, any of which is a full match."""

    def __init__(self, names: Sequence[Sequence[str]]) -> None:
        self.stems = [stems(name) for of_label in names for name in of_label]
        self._starts = np.cumsum([0, *map(len, names[:-1])])
        owners = np.repeat(np.arange(len(names)), list(map(len, names)))
        self.labels = sparse.eye_array(len(names), dtype=np.float32, format="csr")[owners]  # names by labels

    def best(self, by_name: np.ndarray) -> np.ndarray:
        """Turns texts by names into texts by labels, with each label's best name."""
        return np.maximum.reduceat(by_name, self._starts, axis=1)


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
        if saved:
            self.arrays = dict(saved)
        else:
            described = (stems(f"{taxonomy[label].term} {taxonomy[label].definition}") for label in labels)
            self.arrays = {"described": np.array([" ".join(sorted(set(text))) for text in described])}
        definitions = [text.split() for text in self.arrays["described"].tolist()]
        self._stems = column_index(sorted({stem for definition in definitions for stem in definition} | {"word"}))
        self._words = column_index(sorted({word for term in terms for word in tokens(term)} | {"word"}))
        if not saved:
            words = Words(list(map(description_of, training_texts)))
            self.arrays |= {"stem_idf": _idf(self._stems_in(words)), "word_idf": _idf(self._words_in(words))}
        self._idf = self.arrays["stem_idf"]
        self._definitions = _normalized(_indicator(definitions, self._stems) * self._idf)
        self._spellings = _normalized(_indicator(map(tokens, terms), self._words) * self.arrays["word_idf"], 1)

        # "Heartburn/Indigestion" is two names, and so is "Chronic Obstructive Pulmonary Disease (COPD)".
        self._names = _Names([[term, *term.split("/")] if "/" in term else [term] for term in terms])
        self._short_names = _Names([[term, *re.split(r"[/()]", term)] for term in terms])
        self._weighted = sparse.csr_array(_indicator(self._names.stems, self._stems) * self._idf)
        self._shares = _normalized(_indicator(self._short_names.stems, self._stems), 1)
        phrases = [self._phrase_parts([self._stems[stem] for stem in name]) for name in self._short_names.stems]
        self._parts = np.array(sorted({part for phrase in phrases for part in phrase} | {0}))
        self._phrases = _normalized(_indicator((map(str, phrase) for phrase in phrases), map(str, self._parts)), 1)

    def _pair(self, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
        """Returns one number for two stems in either order, which no single stem has."""
        return (np.minimum(first, second) + 1) * len(self._stems) + np.maximum(first, second)

    def _phrase_parts(self, name: list[int]) -> list[int]:
        return [int(self._pair(*pair)) for pair in pairwise(name)] or name

    def _stems_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._stems), len(self._stems))

    def _words_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._words, stemmed=False), len(self._words))

    def _parts_in(self, words: Words) -> sparse.csr_array:
        kept = words.meaningful()
        single = words.columns(self._stems)[kept]
        rows = words.rows[kept]
        is_pair = (rows[1:] == rows[:-1]) & (np.minimum(single[1:], single[:-1]) >= 0)
        parts = np.concatenate([single, self._pair(single[1:], single[:-1])[is_pair]])
        columns = np.searchsorted(self._parts, parts).clip(max=len(self._parts) - 1)
        columns[self._parts[columns] != parts] = -1
        return words.counts(columns, len(self._parts), np.concatenate([rows, rows[1:][is_pair]]))

    def _term_matches(self, present: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        found = (present @ self._weighted.T).toarray()
        return found, found / np.maximum(self._weighted.sum(axis=1), 1e-6)

    def named(self, words: Words) -> sparse.csr_array:
        """Marks the labels of which a text has a whole name."""
        scattered = (self._stems_in(words) @ _normalized(self._weighted, 1).T > 0.99) @ self._names.labels
        together = (self._parts_in(words).sign() @ self._phrases.T > 0.99) @ self._short_names.labels
        return sparse.csr_array(scattered + together).sign().sorted_indices()

    def matches(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Returns matrices of texts by labels.

        `term_share` is the IDF-weighted share of the term that occurs, `term_rarity` that share times its IDF, and
        `definition` the cosine with the definition.
        """
        return self._plain_matches(self._stems_in(Words(list(map(description_of, texts)))))

    def _plain_matches(self, present: sparse.csr_array) -> dict[str, np.ndarray]:
        found, share = self._term_matches(present)
        return {
            "term_share": self._names.best(share),
            "term_rarity": self._names.best(found * share),
            "definition": (_normalized(present * self._idf) @ self._definitions.T).toarray(),
        }

    def close_matches(self, words: Words) -> dict[str, np.ndarray]:
        """Returns `matches`, and how far the term occurs as a phrase, repeatedly, not negated, and unstemmed."""
        parts = self._parts_in(words)
        best = self._short_names.best
        affirmed = words.present(np.where(words.doubted(), -1, words.columns(self._stems)), len(self._stems))
        return self._plain_matches(self._stems_in(words)) | {
            "phrase": best((parts.sign() @ self._phrases.T).toarray()),
            "repeats": best((parts.log1p() @ self._phrases.T).toarray()),
            "affirmed": best((affirmed @ self._shares.T).toarray()),
            "spelling": (self._words_in(words) @ self._spellings.T).toarray(),
        }
