"""Near-copies: the clusters that count as one draw in an interval, and each report's likeness to the training texts.

Both follow from the texts alone and take a while, so they are cached on disk.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import stdtrit
from xxhash import xxh3_128

from made_core.errors import InputError
from made_core.files import cache_folder, write_array
from made_core.stored import read_array
from made_dataset.storage.release import Release
from made_dataset.text import likeness


@dataclass(frozen=True)
class Clusters:
    """Some reports, divided into clusters. Most clusters have one report.

    Attributes:
        numbers: For each report, the number of its cluster. They run from 0, without gaps.
        order: The reports' positions, cluster by cluster.
    """

    numbers: np.ndarray
    order: np.ndarray

    @classmethod
    def of_names(cls, names: Sequence[int] | np.ndarray, keys: Sequence[int] | np.ndarray) -> "Clusters":
        """Orders the clusters by their names and the reports by their keys, so that no order of rows matters."""
        return cls(np.unique(names, return_inverse=True)[1], np.lexsort((np.asarray(keys), np.asarray(names))))

    @classmethod
    def of_singles(cls, n_reports: int) -> "Clusters":
        """Makes each report a cluster of its own, in their order."""
        return cls(np.arange(n_reports), np.arange(n_reports))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of reports in each cluster."""
        return np.bincount(self.numbers)

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def critical_value(self) -> float:
        """How many standard deviations reach from an estimate to the end of its 95% interval.

        It is 1.96 for many single reports. A large cluster is one draw that weighs much, so the deviation itself is
        less sure: Student's t takes the reports for as many draws as that cluster would go into them.
        """
        return float(stdtrit(len(self.numbers) / self.sizes.max(), 0.975))

    def members(self, drawn: np.ndarray) -> np.ndarray:
        """Returns the positions of all the reports of these clusters, which may repeat."""
        sizes = self.sizes[drawn]
        shifts = self.sizes.cumsum()[drawn] - sizes.cumsum()
        return self.order[np.repeat(shifts, sizes) + np.arange(sizes.sum())]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Adds up a value of each report by cluster."""
        return np.bincount(self.numbers, values)

    def row_sums(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """Adds up the rows of a matrix, one for each report, by cluster."""
        reports = np.arange(len(self.numbers))
        return sparse.csr_array((np.ones(len(reports)), (self.numbers, reports))) @ matrix

    def take(self, positions: np.ndarray) -> "Clusters":
        """Returns the clusters of the reports at these positions."""
        return self.of_names(self.numbers[positions], positions)


def _cached(subject: str, texts: list[str], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """Returns a value for each text. An entry of the cache is known by all that it follows from."""
    digest = xxh3_128(f"{subject} {likeness.VERSION}".encode())
    for text in texts:
        digest.update(f"{len(text)} {text}".encode())
    path = cache_folder() / "likeness" / f"{digest.hexdigest()}.npy"
    with suppress(InputError, OSError):
        stored = np.array(read_array(path))
        if stored.shape == (len(texts),):
            return stored
    values = compute()
    with suppress(InputError, OSError):  # a cache that cannot be written costs only time
        write_array(path, values)
    return values


class Texts:
    """The texts of a whole split, which are read when they are first needed.

    All that is scored on a part of the split shares them, so a report's cluster does not depend on the selection.
    """

    def __init__(self, read: Callable[[], Mapping[int, str]]) -> None:
        self._read = read
        self._likeness: dict[str, dict[int, float]] = {}

    @cached_property
    def _by_key(self) -> dict[int, str]:
        return dict(sorted(self._read().items()))

    @cached_property
    def cluster_names(self) -> dict[int, int]:
        """For each report's key, the lowest key in its cluster of near-copies."""
        keys = list(self._by_key)
        texts = list(self._by_key.values())
        firsts = _cached("clusters", texts, lambda: likeness.near_copy_clusters(texts))
        return {key: keys[first] for key, first in zip(keys, firsts.tolist(), strict=True)}

    def likeness_to(self, release: Release) -> dict[int, float]:
        """Returns, for each report's key, the cosine of its text with the nearest in a release's training split."""
        if release.digest not in self._likeness:
            texts = list(self._by_key.values())
            training = partial(release.texts, "train")
            search = partial(likeness.likeness_to_training, texts, training, release.size("train"))
            values = _cached(f"likeness to {release.digest}", texts, search)
            self._likeness[release.digest] = dict(zip(self._by_key, values.tolist(), strict=True))
        return self._likeness[release.digest]
