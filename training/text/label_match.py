"""How well a text matches each label's own words. This works for a label with one training report, or none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from made_dataset.building.vocabulary import multi_hot
from made_dataset.report import description_of
from made_dataset.taxonomy import Taxonomy

from .words import Words, numbered, spelled, stems


def _sets(sets: Iterable[Iterable[str]], vocabulary: Iterable[str]) -> sparse.csr_array:
    return multi_hot(sets, list(vocabulary)).astype(np.float32)


def _idf(present: sparse.csr_array) -> np.ndarray:
    return np.log((2 + present.shape[0]) / (1 + present.sum(axis=0))).astype(np.float32)


class _Names:
    """Several for a label, any of which is a full match."""

    def __init__(self, names: Sequence[Sequence[str]]) -> None:
        self.stems = [stems(name) for own in names for name in own]
        self._starts = np.cumsum([0, *map(len, names[:-1])])
        owners = np.repeat(np.arange(len(names)), list(map(len, names)))
        self.labels = sparse.eye_array(len(names), dtype=np.float32, format="csr")[owners]  # names by labels

    def best(self, by_name: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(by_name, self._starts, axis=1)


class LabelWords:
    def __init__(
        self,
        labels: Sequence[str],
        taxonomy: Taxonomy,
        training_texts: Sequence[str] = (),
        saved: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`saved` is an earlier one's `arrays`, in place of the training texts and the definitions."""
        terms = [taxonomy[label].term for label in labels]
        described = [" ".join(sorted(set(stems(f"{taxonomy[c].term} {taxonomy[c].definition}")))) for c in labels]
        self.arrays = dict(saved or {"described": np.array(described)})
        definitions = [own.split() for own in self.arrays["described"].tolist()]
        self._stems = numbered(sorted({stem for own in definitions for stem in own} | {"word"}))
        self._words = numbered(sorted({word for term in terms for word in spelled(term)} | {"word"}))
        if not saved:
            words = Words(list(map(description_of, training_texts)))
            self.arrays |= {"stem_idf": _idf(self._stems_in(words)), "word_idf": _idf(self._words_in(words))}
        self._idf = self.arrays["stem_idf"]
        self._definitions = normalize(_sets(definitions, self._stems) * self._idf)
        self._spellings = normalize(_sets(map(spelled, terms), self._words) * self.arrays["word_idf"], "l1")

        # "Heartburn/Indigestion" is two names, and so is "Chronic Obstructive Pulmonary Disease (COPD)".
        self._names = _Names([[term, *term.split("/")] if "/" in term else [term] for term in terms])
        self._short_names = _Names([[term, *re.split(r"[/()]", term)] for term in terms])
        self._weighted = sparse.csr_array(_sets(self._names.stems, self._stems) * self._idf)
        self._shares = normalize(_sets(self._short_names.stems, self._stems), "l1")
        phrases = [self._phrase_parts([self._stems[stem] for stem in own]) for own in self._short_names.stems]
        self._parts = np.array(sorted({part for own in phrases for part in own} | {0}))
        self._phrases = normalize(_sets(([str(p) for p in own] for own in phrases), map(str, self._parts)), "l1")

    def _pair(self, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
        """One number for two stems in either order, which no single stem has."""
        return (np.minimum(first, second) + 1) * len(self._stems) + np.maximum(first, second)

    def _phrase_parts(self, name: list[int]) -> list[int]:
        return [int(self._pair(*pair)) for pair in pairwise(name)] or name

    def _stems_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._stems), len(self._stems))

    def _words_in(self, words: Words) -> sparse.csr_array:
        return words.present(words.columns(self._words, stemmed=False), len(self._words))

    def _parts_in(self, words: Words) -> sparse.csr_array:
        kept = words.meaningful()
        single, rows = words.columns(self._stems)[kept], words.rows[kept]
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
        scattered = (self._stems_in(words) @ normalize(self._weighted, "l1").T > 0.99) @ self._names.labels
        together = (self._parts_in(words).sign() @ self._phrases.T > 0.99) @ self._short_names.labels
        return sparse.csr_array(scattered + together).sign().sorted_indices()

    def matches(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Texts by labels: the share of the term that occurs, that share's rarity, and the cosine to the definition."""
        return self._plain_matches(self._stems_in(Words(list(map(description_of, texts)))))

    def _plain_matches(self, present: sparse.csr_array) -> dict[str, np.ndarray]:
        found, share = self._term_matches(present)
        return {
            "term_share": self._names.best(share),
            "term_rarity": self._names.best(found * share),
            "definition": (normalize(present * self._idf) @ self._definitions.T).toarray(),
        }

    def close_matches(self, words: Words) -> dict[str, np.ndarray]:
        """`matches`, and whether the term stands together, how often, outside a denial, and in its own spelling."""
        parts, best = self._parts_in(words), self._short_names.best
        affirmed = words.present(np.where(words.doubted(), -1, words.columns(self._stems)), len(self._stems))
        return self._plain_matches(self._stems_in(words)) | {
            "phrase": best((parts.sign() @ self._phrases.T).toarray()),
            "repeats": best((parts.log1p() @ self._phrases.T).toarray()),
            "affirmed": best((affirmed @ self._shares.T).toarray()),
            "spelling": (self._words_in(words) @ self._spellings.T).toarray(),
        }
