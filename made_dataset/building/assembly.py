"""The stages that a build and a refresh share once the reports are selected: thin, draw the test subset, write."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from scipy import sparse

from made_core.files import sha256

from ..parsing.sources import Source
from ..readers.formats import OWN_FORMATS, Inputs
from ..sampling import stratified_subset
from ..storage.manifest import Downsampling, InputFile, Provenance, most_common
from ..storage.release import label_columns
from ..storage.store import Split
from ..taxonomy import Taxonomy
from ..vocabulary import label_counts, propagated
from .downsampling import downsample
from .selection import Rows, Selection
from .settings import BuildSettings
from .shards import write_splits
from .staging import Staged


def _in_order(files: Collection[InputFile]) -> list[InputFile]:
    return sorted(files, key=lambda file: (file.name, file.sha256))


@dataclass
class Assembly:
    inputs: Inputs
    terminology: Collection[Source]
    taxonomy: Taxonomy
    staged: Staged
    selection: Selection
    settings: BuildSettings
    downsampling: dict[str, Downsampling] = field(default_factory=dict)

    @cached_property
    def set_codes(self) -> sparse.csr_array:
        return propagated(self.selection.label_sets, self.taxonomy)

    def code_counts(self, rows: Rows) -> dict[str, int]:
        return dict(zip(self.taxonomy, label_counts(self.set_codes, rows.label_set).tolist(), strict=True))

    def thin(self, splits: dict[str, Rows]) -> dict[str, Rows]:
        for name, rows in splits.items():
            if self.settings.downsample and len(rows) > self.settings.size(name):
                thinned = downsample(name, rows, self.staged, self.set_codes, list(self.taxonomy), self.settings)
                splits[name], self.downsampling[name] = thinned
        return splits

    def write(
        self, splits: dict[str, Rows], train_label_counts: dict[str, int], published: Sequence[Path] = ()
    ) -> tuple[dict[str, Split], Provenance]:
        """Writes the splits, with `test`, in the labels that are counted. Copies of `published` reports are marked."""
        labels = list(train_label_counts)
        settings = self.settings
        period = splits["test_full"]
        set_labels = self.set_codes[:, np.isin(list(self.taxonomy), labels)]
        chosen = stratified_subset(set_labels[period.label_set], period.idx, settings.test_size, settings.seed)
        splits = splits | {"test": period[chosen]}
        assigned = pa.array(self.selection.label_sets, pa.list_(pa.string()))
        by_set = label_columns(set_labels, labels) | {"assigned": assigned}
        written = write_splits(self.staged, splits, by_set, published if settings.near_duplicates else None)
        return written, self._provenance(splits, train_label_counts, np.diff(set_labels.indptr) == 0)

    def _provenance(
        self, splits: Mapping[str, Rows], train_label_counts: dict[str, int], has_no_label: np.ndarray
    ) -> Provenance:
        parts = [part.summary for part in self.staged.parts]
        thinned = sum(split.before - split.after for split in self.downsampling.values())
        return Provenance(
            source="fda",
            settings=msgspec.to_builtins(self.settings),
            inputs=_in_order([*self.inputs.partitioned.values(), *(file for part in parts for file in part.inputs)]),
            skipped=sorted(self.inputs.skipped),
            terminology=_in_order(
                [InputFile(name=own.short_name, sha256=sha256(own.path)) for own in self.terminology]
            ),
            records=sum(part.records for part in parts),
            dropped=self.selection.dropped | {"downsampled": thinned},
            train_label_counts=train_label_counts,
            unmapped_terms=most_common(self.staged.unmapped_terms()),
            partly_mapped_by_year=self.selection.partly_mapped_by_year,
            downsampling=self.downsampling,
            no_label_in_vocabulary={name: int(has_no_label[rows.label_set].sum()) for name, rows in splits.items()},
            has_own_reports=bool(self.inputs.formats() & set(OWN_FORMATS)),
            own_ids=dict(sorted(entry for part in parts for entry in part.own_ids.items())),
            decided_keys=sorted({key for rows in splits.values() for key in rows.idx[rows.is_decided].tolist()}),
            conflicts=self.selection.corrections.conflicts,
            open_conflicts=self.selection.corrections.open_conflicts,
        )
