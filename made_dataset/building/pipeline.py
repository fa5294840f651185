"""A build, as the list of its stages."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..embedding import load_embedder
from ..errors import InputError
from ..files import StrPath, sha256
from ..inspection import most_common
from ..readers.formats import Inputs, find_inputs
from ..release import Release
from ..store import Draft, commit, require_dataset_folder, workspace
from ..terminology import find_terminology, with_hierarchy
from . import authors
from .downsampling import downsample
from .selection import select, split, split_dates
from .settings import BuildSettings, quarter_of, require_release_name
from .shards import label_columns, write_splits
from .staging import stage
from .subset import stratified_subset
from .vocabulary import buckets_of, label_counts, propagated, vocabulary


def build(
    inputs: StrPath | Sequence[StrPath],
    out: StrPath = "made",
    *,
    terminology: StrPath | Sequence[StrPath] = (),
    settings: BuildSettings | None = None,
    release: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    skip_damaged: bool = False,
    synthetic: bool = False,
) -> Release:
    """Builds a release into the dataset folder `out`, from FDA's files or from the authors' layout."""
    inputs, terminology = as_list(inputs), as_list(terminology)
    settings, dataset = settings or BuildSettings(), Path(out)
    if release is not None:
        require_release_name(release)
    settings.dates()
    require_dataset_folder(dataset)
    with workspace(dataset) as work:
        if any(map(authors.is_authors_layout, inputs)):
            if len(inputs) > 1 or terminology or settings != BuildSettings():
                raise InputError(
                    "The authors' layout is imported as it is, with its own splits and terminology. "
                    "Give it as the only input, with no options but --out, --release and --overwrite."
                )
            draft = authors.import_layout(inputs[0], work / "scratch")
        else:
            draft = _from_reports(find_inputs(inputs, skip_damaged), terminology, settings, work, workers)
        draft.name, draft.synthetic = release or draft.name, synthetic
        return commit(draft, dataset, work / "scratch", overwrite=overwrite)


def as_list(paths: StrPath | Sequence[StrPath]) -> list[StrPath]:
    return list(paths) if isinstance(paths, list | tuple) else [paths]  # type: ignore[list-item]


def _from_reports(
    found: Inputs, terminology: list[StrPath], settings: BuildSettings, work: Path, workers: int | None
) -> Draft:
    workers = found.workers(workers)
    if settings.downsample:
        load_embedder(settings.embedder)  # so that a missing library is named before the long work
    editions = find_terminology(terminology, found.terminology)
    taxonomy = with_hierarchy(editions)

    parts = stage(found, taxonomy, work / "parts", workers)
    selection = select(parts, settings, work / "scratch")
    dates = split_dates(selection, settings)
    splits = split(selection, dates)

    set_codes = propagated(selection.label_sets, taxonomy)
    downsampling = {}
    for name, rows in splits.items():
        if settings.downsample and len(rows) > settings.size(name):
            splits[name], downsampling[name] = downsample(
                name, rows, parts, set_codes, list(taxonomy), settings, workers, work / "scratch"
            )

    counts = dict(zip(taxonomy, label_counts(set_codes, splits["train"].label_set).tolist(), strict=True))
    labels = vocabulary(counts, settings.min_label_count)
    counts = {label: counts[label] for label in labels}
    set_labels = set_codes[:, np.isin(list(taxonomy), labels)]

    period = splits["test_full"]
    splits["test"] = period[
        stratified_subset(set_labels[period.label_set], period.idx, settings.test_size, settings.seed)
    ]

    by_set = label_columns(set_labels, labels) | {"assigned": pa.array(selection.label_sets, pa.list_(pa.string()))}
    written = write_splits(parts, splits, by_set, work / "scratch", settings.near_duplicates, workers)

    has_no_label = np.diff(set_labels.indptr) == 0
    entries = [*found.dealt.values(), *(entry for part in parts for entry in part.inputs)]
    record: dict[str, Any] = {
        "source": "fda",
        "settings": msgspec.to_builtins(msgspec.structs.replace(settings, **dates)),
        "inputs": sorted(entries, key=lambda entry: (entry["name"], entry["sha256"])),
        "skipped": sorted(found.skipped, key=str),
        "terminology": sorted(({"name": s.short_name, "sha256": sha256(s.path)} for s in editions), key=str),
        "records": sum(part.records for part in parts),
        "dropped": selection.dropped | {"downsampled": sum(s["before"] - s["after"] for s in downsampling.values())},
        "unmapped_terms": most_common(sum((Counter(part.unmapped_terms) for part in parts), Counter[str]())),
        "partly_mapped_by_year": selection.partly_mapped_by_year,
        "no_label_in_vocabulary": {name: int(has_no_label[rows.label_set].sum()) for name, rows in splits.items()},
        "train_label_counts": counts,
        "downsampling": downsampling,
    }
    buckets = buckets_of(counts, len(splits["train"]))
    return Draft(quarter_of(dates["test_until"]), written, labels, buckets, taxonomy, record)
