"""What the rules for review must know of a model's reports. Every model is saved with it. Words are hashed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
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


def _descriptions(release: Release) -> Iterator[list[str]]:
    for batch in release.table("train", ["text"]).to_batches(10_000):
        yield list(map(description_of, batch["text"].to_pylist()))


def _idf(columns: np.ndarray, counts: np.ndarray, reports: int) -> np.ndarray:
    """A word that training lacks counts as the rarest, and so makes a text less like all of it."""
    idf = np.full(features.COLUMNS, np.log(reports + 1) + 1, np.float32)
    idf[columns] = features.idf_of(counts, reports)
    return idf


@dataclass
class TrainingSample:
    """Some training reports, as hashed TF-IDF vectors.

    Attributes:
        columns: The hashed features that they have.
        counts: How many of them have each.
        vectors: A row for each report.
    """

    columns: np.ndarray
    counts: np.ndarray
    vectors: sparse.csr_array

    @classmethod
    def of_release(cls, release: Release) -> "TrainingSample":
        """Takes at most `MAX_REPORTS` of a release's training reports, evenly spaced."""
        step = release.size("train") // MAX_REPORTS + 1
        sample = [description for batch in _descriptions(release) for description in batch[::step]]
        columns, counts = np.unique(features.hashed_counts(sample).indices, return_counts=True)
        counts = counts.astype(np.int32)
        return cls(columns, counts, _vectors(sample, _idf(columns, counts, len(sample))))

    def similarities(self, descriptions: Sequence[str]) -> np.ndarray:
        """Returns each description's cosine with its nearest in the sample."""
        idf = _idf(self.columns, self.counts, self.vectors.shape[0])
        known = self.vectors.T.tocsr()

        def nearest(start: int) -> np.ndarray:
            return (_vectors(descriptions[start : start + _BATCH], idf) @ known).toarray().max(axis=1)

        return np.concatenate([np.empty(0, np.float32), *in_threads(nearest, range(0, len(descriptions), _BATCH))])


def _validation_similarities(release: Release, sample: TrainingSample, texts: Sequence[str]) -> np.ndarray:
    descriptions = list(map(description_of, texts))
    if not isinstance(release, CodingRelease):
        return sample.similarities(descriptions)
    # These are training reports too, so each is compared with the other folds only.
    similarities = np.zeros(len(descriptions), np.float32)
    for fold in release.folds:
        others = TrainingSample.of_release(release.without(fold))
        similarities[fold] = others.similarities(list(compress(descriptions, fold)))
    return similarities


@dataclass
class Familiarity:
    """A model's summary of its training and validation reports. A stored one may lack the last three fields.

    Attributes:
        sample: Training reports to compare new ones with.
        training_hashes: Of every training description.
        validation_keys: The validation reports, in the order of the arrays that follow.
        validation_event_types: Their event types.
        validation_similarities: How near each is to the sample.
        validation_accounted: Marks those whose text is known to be harmless.
        validation_profiles: Their lengths and hashed words.
        harmless_wording: The hashes of a `HarmlessWording`.
        training_keys: The keys of the training reports.
    """

    sample: TrainingSample
    training_hashes: np.ndarray
    validation_keys: np.ndarray
    validation_event_types: np.ndarray
    validation_similarities: np.ndarray
    validation_accounted: np.ndarray
    validation_profiles: Profiles | None
    harmless_wording: np.ndarray | None
    training_keys: np.ndarray | None

    @classmethod
    def of_release(cls, release: Release) -> "Familiarity":
        """Summarizes a release's training and validation splits."""
        hashes = np.concatenate(list(map(_hashes, _descriptions(release))))
        return cls._of(release, TrainingSample.of_release(release), hashes)

    @classmethod
    def _of(cls, release: Release, sample: TrainingSample, training_hashes: np.ndarray) -> "Familiarity":
        validation = release.table("validation", ["idx", "text", "event_type"]).to_pydict()
        wording, is_accounted = learn_wording(release)
        return cls(
            sample=sample,
            training_hashes=training_hashes,
            validation_keys=np.array(validation["idx"]),
            validation_event_types=np.array([kind or "" for kind in validation["event_type"]], dtype=str),
            validation_similarities=_validation_similarities(release, sample, validation["text"]),
            validation_accounted=is_accounted,
            validation_profiles=Profiles.of(validation["text"]),
            harmless_wording=wording.to_array(),
            training_keys=release.table("train", ["idx"])["idx"].to_numpy(),
        )

    def completed(self, release: Release) -> "Familiarity":
        """Returns the summary with a release's validation reports, and with what it lacks of the training reports."""
        fresh = self._of(release, self.sample, self.training_hashes)
        if self.harmless_wording is None:
            return fresh
        return replace(fresh, harmless_wording=self.harmless_wording, training_keys=self.training_keys)

    @property
    def has_event_types(self) -> bool:
        """Whether most of the validation reports have an event type, so that a blank one is unusual."""
        return 2 * int(np.count_nonzero(self.validation_event_types)) >= len(self.validation_event_types)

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
        """Writes it into a model's folder."""
        vectors = self.sample.vectors
        arrays = {"columns": self.sample.columns, "counts": self.sample.counts}
        arrays |= {"data": vectors.data, "indices": vectors.indices, "starts": vectors.indptr}
        arrays |= {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        if self.validation_profiles is not None:
            arrays |= {_PROFILE + name: array for name, array in self.validation_profiles.to_arrays().items()}
        write_arrays(model_folder / NAME, arrays | {"format_version": np.array(FORMAT_VERSION)})

    @classmethod
    def load(cls, model_folder: Path) -> "Familiarity":
        """Reads it from a model's folder. `migrations.familiarity_of` also fills in what an older file lacks."""
        arrays = read_arrays(model_folder / NAME)
        with naming_damage(model_folder / NAME):
            require_version(arrays["format_version"].item(), FORMAT_VERSION, model_folder / NAME)
            shape = (len(arrays["starts"]) - 1, features.COLUMNS)
            vectors = sparse.csr_array((arrays["data"], arrays["indices"], arrays["starts"]), shape)
            vectors.check_format()  # SciPy's kernels read past their arrays where an index is out of range
            profiles = {name.removeprefix(_PROFILE): array for name, array in arrays.items() if _PROFILE in name}
            shapes = {array.shape for name, array in arrays.items() if name.startswith("validation_")}
            if len(shapes | ({profiles["lengths"].shape} if profiles else set())) > 1:
                raise ValueError("its arrays for validation differ in length")
            wording = arrays.get("harmless_wording")
            if wording is not None and (wording.dtype != np.uint64 or wording.ndim != 1):
                raise ValueError("its harmless wording is no list of hashes")
            return cls(
                sample=TrainingSample(arrays["columns"], arrays["counts"], vectors),
                training_hashes=arrays["training_hashes"],
                validation_keys=arrays["validation_keys"],
                validation_event_types=arrays["validation_event_types"],
                validation_similarities=arrays["validation_similarities"],
                # Without the wording no new row is accepted, whatever these say.
                validation_accounted=arrays.get("validation_accounted", np.ones(len(arrays["validation_keys"]), bool)),
                validation_profiles=Profiles.from_arrays(profiles) if profiles else None,
                harmless_wording=wording,
                training_keys=arrays.get("training_keys"),
            )
