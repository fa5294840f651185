"""The stages that a build and a refresh share once the reports are selected: thin, draw the test subset, write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from scipy import sparse

from made_core.files import sha256

from ..inspection import most_common
from ..parsing.sources import Source
from ..readers.formats import OWN_FORMATS, Inputs
from ..storage.store import Split
from ..taxonomy import Taxonomy
from ..vocabulary import label_counts, propagated
from .downsampling import downsample
from .selection import Rows, Selection
from .settings import BuildSettings
from .shards import label_columns, write_splits
from .staging import Part
from .subset import stratified_subset


@dataclass
class Assembly:
    inputs: Inputs
    terminology: Mapping[Source, Any]
    taxonomy: Taxonomy
    parts: list[Part]
    selection: Selection
    settings: BuildSettings
    workers: int
    scratch: Path
    downsampling: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def set_codes(self) -> sparse.csr_array:
        return propagated(self.selection.label_sets, self.taxonomy)

    def code_counts(self, rows: Rows) -> dict[str, int]:
        return dict(zip(self.taxonomy, label_counts(self.set_codes, rows.label_set).tolist(), strict=True))

    def thin(self, splits: dict[str, Rows]) -> dict[str, Rows]:
        for name, rows in splits.items():
            if self.settings.downsample and len(rows) > self.settings.size(name):
                splits[name], self.downsampling[name] = downsample(
                    name,
                    rows,
                    self.parts,
                    self.set_codes,
                    list(self.taxonomy),
                    self.settings,
                    self.workers,
                    self.scratch,
                    self.selection.is_decided(rows),
                )
        return splits

    def write(
        self, splits: dict[str, Rows], labels: list[str], published: Sequence[Path] = ()
    ) -> tuple[dict[str, Split], dict[str, Any]]:
        """The written splits, with `test`, and the manifest's account. Copies of `published` reports are marked."""
        settings, period = self.settings, splits["test_full"]
        set_labels = self.set_codes[:, np.isin(list(self.taxonomy), labels)]
        chosen = stratified_subset(set_labels[period.label_set], period.idx, settings.test_size, settings.seed)
        splits = splits | {"test": period[chosen]}
        assigned = pa.array(self.selection.label_sets, pa.list_(pa.string()))
        by_set = label_columns(set_labels, labels) | {"assigned": assigned}
        written = write_splits(
            self.parts, splits, by_set, self.scratch, settings.near_duplicates, published, self.workers
        )
        has_no_label = np.diff(set_labels.indptr) == 0
        unlabelled = {name: int(has_no_label[rows.label_set].sum()) for name, rows in splits.items()}
        account = self._account() | {"no_label_in_vocabulary": unlabelled}
        if own_ids := {key: name for part in self.parts for key, name in part.own_ids.items()}:
            account["own_ids"] = dict(sorted(own_ids.items()))
        if self.inputs.formats() & set(OWN_FORMATS):
            account["has_own_reports"] = True
        decided = {key for rows in splits.values() for key in rows.idx[self.selection.is_decided(rows)].tolist()}
        if decided:
            account["decided_keys"] = sorted(decided)
        if conflicts := self.selection.corrections.conflicts:
            account["conflicts"] = conflicts
        return written, account

    def _account(self) -> dict[str, Any]:
        entries = [*self.inputs.dealt.values(), *(entry for part in self.parts for entry in part.inputs)]
        thinned = sum(split["before"] - split["after"] for split in self.downsampling.values())
        return {
            "source": "fda",
            "settings": msgspec.to_builtins(self.settings),
            "inputs": sorted(entries, key=lambda entry: (entry["name"], entry["sha256"])),
            "skipped": sorted(self.inputs.skipped, key=str),
            "terminology": sorted(
                ({"name": s.short_name, "sha256": sha256(s.path)} for s in self.terminology), key=str
            ),
            "records": sum(part.records for part in self.parts),
            "dropped": self.selection.dropped | {"downsampled": thinned},
            "unmapped_terms": most_common(sum((Counter(part.unmapped_terms) for part in self.parts), Counter[str]())),
            "partly_mapped_by_year": self.selection.partly_mapped_by_year,
            "downsampling": self.downsampling,
        }
