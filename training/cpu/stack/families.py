"""Families of devices: finding them, holding them out, and how common each label is across them.

A report's family is a number, or -1 for none.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from made_dataset.report import description_of, device_of
from made_dataset.text import features

# Product codes are one family where the mean cosine between them is above this. It joins pacemakers with their leads.
MIN_SIMILARITY = 0.05
REPORTS_A_PROFILE = 10
FEATURES_A_PROFILE = 1_000
MAX_CLUSTERED = 4_000  # the largest product codes. Clustering takes their square in memory.
FOLDS = 4
# Only some of a held-out family's reports are scored, so that the few large families do not decide what is learned.
REPORTS_A_FAMILY = 150
MAX_SCORED = 3_000
MAX_FOLD_SHARE = 0.6  # of the reports. A larger fold would leave too few to learn from.
_EVENT_WORDS = ("death", "injur", "malfunction")  # parts of the event types. Any other is as good as none.
_EVENT_TYPE = re.compile(r"(?:Device Information: .*\n)?Event Type: (.*)")


@dataclass
class Fold:
    """Rows of the training reports."""

    held_out: np.ndarray  # nothing is fitted on these
    scored: np.ndarray  # those of them whose features are computed


def _first_word(text: str) -> str:
    found = re.search(r"\w{3,}", device_of(text).partition("operated by ")[0])
    return found[0] if found else ""


def _products(texts: Sequence[str], product_codes: Sequence[str | None]) -> np.ndarray:
    """Numbers the reports by their FDA product code.

    A report without one goes by the first word of its device's name: it joins the product code that most reports with
    that word have, or else the word stands for a product code.
    """
    words = [_first_word(text) for text in texts]
    codes_by_word: dict[str, Counter[str]] = defaultdict(Counter)
    for word, code in zip(words, product_codes, strict=True):
        if word and code:
            codes_by_word[word][code] += 1
    usual_code = {word: codes.most_common(1)[0][0] for word, codes in codes_by_word.items()}
    names = [code or usual_code.get(word, word) for word, code in zip(words, product_codes, strict=True)]
    numbers = {name: number for number, name in enumerate(sorted(set(names) - {""}))}
    return np.array([numbers.get(name, -1) for name in names], np.int32)


def _cosines(profiles: list[str]) -> np.ndarray:
    counts = features.hashed_counts(profiles)
    idf = features.idf_of(np.bincount(counts.indices, minlength=features.COLUMNS), len(profiles))
    vectors = features.keep_largest(features.unit_vectors(counts, idf), FEATURES_A_PROFILE)
    return (vectors @ vectors.T).toarray()


def device_families(texts: Sequence[str], product_codes: Sequence[str | None]) -> np.ndarray:
    """Returns each report's family: a cluster of product codes with like descriptions, names and makers.

    A product code alone is too narrow to hold out. Its maker's other products have the same wording and coding habits.
    """
    # Here, since coding a report does not need them, and they are slow to import.
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    products = _products(texts, product_codes)
    sizes = np.bincount(products[products >= 0])
    if len(sizes) < 2:
        return products
    clustered = np.argsort(-sizes, kind="stable")[:MAX_CLUSTERED]
    samples = [np.flatnonzero(products == product)[-REPORTS_A_PROFILE:].tolist() for product in clustered]
    similarity = sum(
        _cosines([" ".join(part(texts[row]) for row in sample) for sample in samples]) / 2
        for part in (description_of, device_of)
    )
    tree = linkage(squareform(np.maximum(1 - similarity, 0), checks=False), "average")
    family_of_product = np.arange(len(sizes)) + len(sizes) + 1
    family_of_product[clustered] = fcluster(tree, 1 - MIN_SIMILARITY, "distance")
    return np.where(products >= 0, family_of_product[products], -1).astype(np.int32)


def family_folds(families: np.ndarray, seed: int, count: int = FOLDS) -> list[Fold]:
    """Partitions the families into up to `count` folds of like size. With fewer than two families, there is none."""
    numbers, sizes = np.unique(families[families >= 0], return_counts=True)
    if len(numbers) < 2:
        return []
    members: list[list[int]] = [[] for _ in range(count)]
    fold_sizes = np.zeros(count, int)
    for position in np.argsort(-sizes, kind="stable"):
        smallest = fold_sizes.argmin()
        members[smallest].append(numbers[position])
        fold_sizes[smallest] += sizes[position]

    random = np.random.default_rng(seed)
    folds = []
    for of_fold, size in zip(members, fold_sizes, strict=True):
        if 0 < size <= MAX_FOLD_SHARE * len(families):
            samples = [random.permutation(np.flatnonzero(families == family))[:REPORTS_A_FAMILY] for family in of_fold]
            scored = random.permutation(np.concatenate(samples))[:MAX_SCORED]
            folds.append(Fold(np.flatnonzero(np.isin(families, of_fold)), np.sort(scored)))
    return folds


def event_types(texts: Sequence[str]) -> np.ndarray:
    """Numbers each text's event type: death, injury and malfunction from 0, and any other as -1."""
    numbers = np.full(len(texts), -1, np.int8)
    for row, text in enumerate(texts):
        if found := _EVENT_TYPE.match(text):
            numbers[row] = next((number for number, word in enumerate(_EVENT_WORDS) if word in found[1]), -1)
    return numbers


def _balanced_rates(gold: sparse.csr_array, families: np.ndarray, fallback: np.ndarray | float) -> np.ndarray:
    """Returns each label's share of the reports, where a family weighs the square root of its size."""
    _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
    weights = sizes[family] ** -0.5
    return (weights @ gold + fallback) / (weights.sum() + 1)


class Priors:
    """How common each label is across families, which says more about a new device than a plain count does."""

    def __init__(self, gold: sparse.csr_array, families: np.ndarray, types: np.ndarray) -> None:
        overall = _balanced_rates(gold, families, 0)
        rates = []
        for number in range(len(_EVENT_WORDS)):
            rows = np.flatnonzero(types == number)
            rates.append(_balanced_rates(gold[rows], families[rows], overall))
        self._rates = np.array([*rates, overall], np.float32)  # so -1 finds the overall rate

        reports, labels = gold.nonzero()
        pairs = np.unique((families[reports].astype(np.int64) + 1) * gold.shape[1] + labels)
        self._family_counts = np.log1p(np.bincount(pairs % gold.shape[1], minlength=gold.shape[1]))

    def __call__(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        return {
            "priors.families": self._family_counts,
            "priors.rate": self._rates[-1],
            "priors.event_rate": self._rates[event_types(texts)],
        }
