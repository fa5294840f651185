"""What scoring needs from the reports' texts: their clusters of near-copies, and their likeness to training.

Both follow from the data alone and take a while, so they are cached on disk.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from xxhash import xxh3_128

from made_core.errors import InputError
from made_core.files import cache_folder, write_array
from made_core.stored import read_array
from made_dataset.storage.release import Release
from made_dataset.text import likeness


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
