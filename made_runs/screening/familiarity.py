"""What the rules for review must know of a model's reports. Every model is saved with it. Words are hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import sparse
from xxhash import xxh3_64_intdigest

from made_core.files import write_arrays
from made_core.parallel import in_threads
from made_core.stored import naming_damage, read_arrays, require_version
from made_dataset.building.coding_release import CodingRelease
from made_dataset.report import description_of
from made_dataset.storage.release import Release
from made_dataset.text import features

from .harmless import learn_wording
from .profiles import Profiles

FORMAT_VERSION = 3
NAME = "familiarity.npz"
MAX_REPORTS = 5_000  # training reports to compare with
FEATURES = 400  # of each text, those with the largest weights are kept
UNFAMILIAR_SHARE = 0.02  # of validation
_BATCH = 500
_PROFILE = "profile."  # before the names of its arrays


def _hashes(descriptions: Sequence[str]) -> np.ndarray:
    return np.array([xxh3_64_intdigest(text.encode()) for text in descriptions], dtype=np.uint64)


def _vectors(descriptions: Sequence[str], idf: np.ndarray) -> sparse.csr_array:
    return features.keep_largest(features.unit_vectors(features.hashed_counts(list(descriptions)), idf), FEATURES)


@dataclass
class Familiarity:
    """A sample of the training reports as hashed TF-IDF vectors, and how near the validation reports are to it."""

    columns: np.ndarray  # the hashed features that the sample has, and in how many of its reports
    counts: np.ndarray
    data: np.ndarray  # the sample's vectors
    indices: np.ndarray
    starts: np.ndarray
    training_hashes: np.ndarray  # of every training description
    # Which validation reports would need review whatever their uncertainty, follows from these.
    validation_keys: np.ndarray
    validation_event_types: np.ndarray
    validation_similarities: np.ndarray
    validation_profiles: Profiles | None = None  # since format 2
    # Since format 3.
    harmless_wording: np.ndarray | None = None  # the hashes of a `HarmlessWording`
    validation_accounted: np.ndarray | None = None  # marks the texts that are known to be harmless
    training_keys: np.ndarray | None = None

    @classmethod
    def of_release(cls, release: Release) -> "Familiarity":
        """Summarizes a release's training and validation splits."""
        familiarity = cls._of_training(release)
        familiarity.complete(release)
        return familiarity

    @classmethod
    def _of_training(cls, release: Release) -> "Familiarity":
        train = release.table("train", ["text"])
        sample = []
        hashes = []
        for batch in train.to_batches(10_000):
            descriptions = list(map(description_of, batch["text"].to_pylist()))
            hashes.append(_hashes(descriptions))
            sample += descriptions[:: len(train) // MAX_REPORTS + 1]
        columns, counts = np.unique(features.hashed_counts(sample).indices, return_counts=True)
        # The vectors and what is known of validation are filled in later, since they need this object's IDF.
        familiarity = cls(
            columns=columns,
            counts=counts.astype(np.int32),
            data=np.empty(0),
            indices=np.empty(0),
            starts=np.zeros(len(sample) + 1),
            training_hashes=np.concatenate(hashes),
            validation_keys=np.empty(0),
            validation_event_types=np.empty(0),
            validation_similarities=np.empty(0),
        )
        vectors = _vectors(sample, familiarity._idf)
        familiarity.data = vectors.data
        familiarity.indices = vectors.indices
        familiarity.starts = vectors.indptr
        return familiarity

    def complete(self, release: Release) -> None:
        """Fills in the harmless wording and all that is known of the validation reports, from a release."""
        validation = release.table("validation", ["idx", "text", "event_type"]).to_pydict()
        descriptions = np.array(list(map(description_of, validation["text"])), object)
        self.validation_keys = np.array(validation["idx"])
        self.validation_event_types = np.array([kind or "" for kind in validation["event_type"]], dtype=str)
        self.validation_profiles = Profiles.of(validation["text"])
        if isinstance(release, CodingRelease):
            # These are training reports too, so each is compared with the other folds only.
            self.validation_similarities = np.zeros(len(descriptions), np.float32)
            for fold in release.folds:
                others = self._of_training(release.without(fold))
                self.validation_similarities[fold] = others.similarities(descriptions[fold].tolist())
        else:
            self.validation_similarities = self.similarities(descriptions.tolist())
        wording, self.validation_accounted = learn_wording(release)
        if self.harmless_wording is None:
            self.harmless_wording = wording.to_array()
            self.training_keys = release.table("train", ["idx"])["idx"].to_numpy()

    @property
    def has_event_types(self) -> bool:
        """Whether most of the validation reports have an event type, so that a blank one is unusual."""
        return 2 * int(np.count_nonzero(self.validation_event_types)) >= len(self.validation_event_types)

    @cached_property
    def _idf(self) -> np.ndarray:
        """A word that training lacks counts as the rarest, and so makes a text less like all of it."""
        idf = np.full(features.COLUMNS, np.log(len(self.starts)) + 1, np.float32)
        idf[self.columns] = features.idf_of(self.counts, len(self.starts) - 1)
        return idf

    def similarities(self, descriptions: Sequence[str]) -> np.ndarray:
        """Returns each description's cosine with its nearest in the sample."""
        shape = (len(self.starts) - 1, features.COLUMNS)
        idf = self._idf
        known = sparse.csr_array((self.data, self.indices, self.starts), shape).T.tocsr()

        def nearest(start: int) -> np.ndarray:
            return (_vectors(descriptions[start : start + _BATCH], idf) @ known).toarray().max(axis=1)

        return np.concatenate([np.empty(0, np.float32), *in_threads(nearest, range(0, len(descriptions), _BATCH))])

    def is_unfamiliar(self, similarities: np.ndarray) -> np.ndarray:
        """Marks the similarities that are lower than nearly all of validation's."""
        usual = self.validation_similarities
        return (similarities < (np.quantile(usual, UNFAMILIAR_SHARE) if len(usual) else 0)) | (similarities == 0)

    def was_trained_on(self, descriptions: Sequence[str]) -> np.ndarray:
        """Marks the descriptions that are, word for word, in the training split."""
        return np.isin(_hashes(descriptions), self.training_hashes)

    def has_training_keys(self, keys: Sequence[int]) -> np.ndarray:
        """Marks the keys of training reports. Where those are not known, any key may be one."""
        return np.ones(len(keys), bool) if self.training_keys is None else np.isin(keys, self.training_keys)

    def validation_positions(self, keys: Sequence[int]) -> np.ndarray | None:
        """Returns where these validation reports are in the arrays, or None if they are another release's."""
        positions = {key: position for position, key in enumerate(self.validation_keys.tolist())}
        if not positions.keys() >= set(keys):
            return None
        return np.array([positions[key] for key in keys], int)

    def save(self, model_folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__}
        if (profiles := arrays.pop("validation_profiles")) is not None:
            arrays |= {_PROFILE + name: array for name, array in profiles.to_arrays().items()}
        arrays = {name: array for name, array in arrays.items() if array is not None}
        write_arrays(model_folder / NAME, arrays | {"format_version": np.array(FORMAT_VERSION)})

    @classmethod
    def load(cls, model_folder: Path) -> "Familiarity":
        arrays = read_arrays(model_folder / NAME)
        with naming_damage(model_folder / NAME):
            require_version(arrays.pop("format_version").item(), FORMAT_VERSION, model_folder / NAME)
            arrays.pop("validation_harm", None)  # of format 2; `validation_accounted` has taken its place
            of_profiles = {name.removeprefix(_PROFILE): arrays.pop(name) for name in list(arrays) if _PROFILE in name}
            familiarity = cls(**arrays, validation_profiles=Profiles.from_arrays(of_profiles) if of_profiles else None)
            shapes = {array.shape for name, array in arrays.items() if name.startswith("validation_")}
            if len(shapes | ({of_profiles["lengths"].shape} if of_profiles else set())) > 1:
                raise ValueError("its arrays for validation differ in length")
            wording = familiarity.harmless_wording
            if wording is not None and (wording.dtype != np.uint64 or wording.ndim != 1):
                raise ValueError("its harmless wording is no list of hashes")
            # SciPy's kernels read past their arrays where an index is out of range.
            shape = (len(familiarity.starts) - 1, features.COLUMNS)
            sparse.csr_array((familiarity.data, familiarity.indices, familiarity.starts), shape).check_format()
        return familiarity
