"""A release as a model for coding learns from it: every report is a training report, and none is left to test on."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from ..report import OWN_KEYS
from ..storage.layout import Listed
from ..storage.release import Release, label_columns
from ..text.multi_hot import multi_hot
from ..vocabulary import buckets_of

FOLDS = 5
HELD_OUT_SHARE = 0.3  # as a release's validation and test splits have together
MAX_NEWEST = 8_000
# So many of the user's own reports are held out even where FDA's are newer, since they show best what is to come.
MAX_OLDER_OWN = 1_000
# Where a report's codes come from, in the order in which reports are held out.
_DECIDED, _OWN, _FDA = range(3)
_DATED_SPLITS = ("train", "validation", "test_full")


class Resplit(Release):
    """A release's reports, divided anew into train and validation. Its test splits are empty.

    It has the release's name and digest, and the vocabulary and the buckets of its own training reports.

    Args:
        release: The stored release.
        train: A mask over all its reports, in order of date.
        validation: Likewise.
        label_sets: The labels of each of those reports, within any vocabulary or not.
    """

    def __init__(
        self, release: Release, train: np.ndarray, validation: np.ndarray, label_sets: Sequence[Sequence[str]]
    ) -> None:
        super().__init__(release.dataset, Listed(release.name, release.digest), release.address)
        self.release = release
        self.taxonomy = release.taxonomy
        self._label_sets = label_sets
        nothing = np.zeros(len(train), bool)
        self._masks = {"train": train, "validation": validation, "test": nothing, "test_full": nothing}

        codes = sorted({code for labels in label_sets for code in labels})
        of_train = multi_hot(label_sets, codes)[np.flatnonzero(train)].sum(axis=0).tolist()
        counts = {code: count for code, count in zip(codes, of_train, strict=True) if count}
        self.labels = list(counts)
        self.buckets = buckets_of(counts, self.size("train"))
        last = self.table("train", ["date_received"])["date_received"][-1].as_py()
        self.metadata.train_label_counts = counts
        self.metadata.splits["train"].last = last and str(last)

    @cached_property
    def _label_columns(self) -> dict[str, pa.Array]:
        return label_columns(multi_hot(self._label_sets, self.labels), self.labels)

    def size(self, split: str) -> int:
        return int(self._masks[split].sum())

    def table(self, split: str, columns: Sequence[str] | None = None) -> pa.Table:
        table = _all_reports(self.release, columns)
        for name in {"labels", "label_ids"} & set(table.column_names):
            table = table.set_column(table.column_names.index(name), name, self._label_columns[name])
        return table.filter(self._masks[split])


def _all_reports(release: Release, columns: Sequence[str] | None) -> pa.Table:
    return pa.concat_tables(release.table(split, columns) for split in _DATED_SPLITS)


def _held_out(origins: np.ndarray, most: int | None) -> np.ndarray:
    """Marks the newest decisions, then the newest of the user's other reports, and then the newest of all."""
    size = min(round(HELD_OUT_SHARE * len(origins)), MAX_NEWEST)
    newest = np.arange(len(origins))[::-1]
    decided = newest[origins[newest] == _DECIDED]
    own = newest[origins[newest] == _OWN][:MAX_OLDER_OWN]
    chosen = list(dict.fromkeys(np.concatenate([decided, own, newest[:size]]).tolist()))
    return np.isin(np.arange(len(origins)), chosen[:size][:most])


class CodingRelease(Resplit):
    """All of a release's reports as `train`, and the newest of them also as `validation`.

    So whatever is said about a validation report must come from a model that was fitted without its fold.

    Args:
        release: The stored release.
        max_held_out: A cap on the validation reports. Decisions go first, and then the user's other reports.

    Attributes:
        validation_rows: The validation reports' rows in `train`.
        folds: For each fold, a mask over the validation reports. It has a stretch of time of the decisions, one of
            the user's other reports and one of FDA's, so that every fold leaves most of each to learn from.

    Example:
        >>> whole = CodingRelease(made_dataset.load("made"))
        >>> for held in whole.folds:
        ...     part = whole.without(held)  # fit on part.table("train"), and predict part.table("validation")
    """

    def __init__(self, release: Release, max_held_out: int | None = None) -> None:
        reports = _all_reports(release, ["idx", "labels", "assigned"])
        # A release's `labels` lack the codes that only its newer reports have.
        pairs = zip(reports["labels"].to_pylist(), reports["assigned"].to_pylist(), strict=True)
        label_sets = [[*labels, *release.taxonomy.propagate(assigned or ())] for labels, assigned in pairs]
        keys = reports["idx"].to_numpy()
        origins = np.select([np.isin(keys, release.metadata.decided_keys), keys >= OWN_KEYS], [_DECIDED, _OWN], _FDA)
        held_out = _held_out(origins, max_held_out)
        super().__init__(release, np.ones(len(keys), bool), held_out, label_sets)

        self.validation_rows = np.flatnonzero(held_out)
        numbers = np.zeros(len(self.validation_rows), int)
        for origin in (_DECIDED, _OWN, _FDA):
            group = origins[held_out] == origin
            numbers[group] = np.arange(group.sum()) * FOLDS // max(group.sum(), 1)
        self.folds = [numbers == number for number in np.unique(numbers)]

    def without(self, held: np.ndarray | None = None) -> Resplit:
        """Returns the release whose `validation` has these validation reports, or all, and whose `train` the rest."""
        rows = self.validation_rows if held is None else self.validation_rows[held]
        validation = np.isin(np.arange(self.size("train")), rows)
        return Resplit(self.release, ~validation, validation, self._label_sets)
