"""Imports the layout in which the paper's authors publish their data, keeping their rows and order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from made_core.errors import InputError
from made_core.files import StrPath, sha256
from made_core.hub import HUB_PREFIX, download
from made_core.progress import log

from ..parsing.dates import quarter_of
from ..readers.authors_layout import (
    FILES,
    LABELS,
    ORIGIN,
    PATHS,
    SPLIT_FILES,
    TERMS,
    read_origin,
    read_paths,
    read_rows,
    read_typed,
)
from ..report import OWN_KEYS
from ..storage.manifest import InputFile, Provenance
from ..storage.release import SCHEMA
from ..storage.store import Draft, Split
from ..taxonomy import Taxonomy, Term
from ..vocabulary import buckets_of
from .settings import PAPER_DATES
from .shards import SHARD_ROWS, write_shard

# As a third party reports them; the gated files were not at hand.
PAPER_TRAIN_SHA256 = "88a5d08f601356019d28d37e6c7642c8d6c0e8151f260a7f284107ca6a54bbdf"
PAPER_VALIDATION_SHA256 = "4857b2a5411c80d0c5ff1fb031574171516b7ce03eee2849ed2098f1b95c5752"
PAPER_TEST_SHA256 = "7dea78fdfa43b4f7b0e01ae1e66823afcdcb1ad4237cd1b47176b287b8c4827c"


class _Row(msgspec.Struct, gc=False):
    idx: Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
    text: str
    labels: list[str]


def _layout_folder(folder: Path) -> Path | None:
    for candidate in (folder, folder / "data"):
        if sum((candidate / name).is_file() for name in FILES) >= 3:
            return candidate
    return None


def is_authors_layout(given: StrPath) -> bool:
    return str(given).startswith(HUB_PREFIX) or _layout_folder(Path(given)) is not None


def _term(entry: str | dict[str, object]) -> Term:
    """The names of the inner keys are not documented, so they are found by what they contain."""
    if isinstance(entry, str):
        return Term(entry)

    texts = {key.lower(): text for key, text in entry.items() if isinstance(text, str)}

    def take(*words: str) -> str:
        return texts.pop(next((key for word in words for key in texts if word in key), ""), "")

    definition = take("definition", "desc")
    return Term(take("term", "name", "label", "title"), definition)


def _taxonomy(folder: Path, labels: list[str]) -> Taxonomy:
    for name in (name for name in (TERMS, PATHS) if not (folder / name).exists()):
        log.warning(f"{folder / name} is missing, so the release will lack what it holds.")
    paths = read_paths(folder / PATHS) if (folder / PATHS).exists() else {}
    entries: dict[str, str | dict[str, object]] = {}
    if (folder / TERMS).exists():
        entries = read_typed(folder / TERMS, dict[str, str | dict[str, object]], "each code's term and definition")
    codes = {*labels, *entries, *paths}
    return Taxonomy({c: msgspec.structs.replace(_term(entries.get(c, "")), paths=paths.get(c, ())) for c in codes})


def _rows(path: Path, labels: set[str]) -> Iterator[_Row]:
    for number, row in read_rows(path, _Row):
        if unknown := set(row.labels) - labels:
            raise InputError(f"{path}, line {number:,}: {min(unknown)} is not in {LABELS}. Use files of one version.")
        yield row


def _import_split(path: Path, labels: list[str], scratch: Path) -> tuple[Split, Counter[str]]:
    index = {label: number for number, label in enumerate(labels)}
    rows = _rows(path, set(labels))
    files = list[Path]()
    counts = Counter[str]()
    size = 0
    while shard := list(islice(rows, SHARD_ROWS)):
        codes = [sorted(set(row.labels)) for row in shard]
        columns: dict[str, object] = {
            "idx": [row.idx for row in shard],
            "text": [row.text for row in shard],
            "labels": codes,
            "label_ids": [[index[code] for code in row] for row in codes],
        }
        arrays = {name: pa.array(column, SCHEMA.field(name).type) for name, column in columns.items()}
        files.append(write_shard(arrays, scratch / f"{path.stem}-{len(files)}.parquet"))
        counts.update(code for row in codes for code in row)
        size += len(shard)
    return Split(files, size), counts


def _paper_splits(hashes: dict[str, str]) -> list[str]:
    """Returns the splits whose files are the paper's own, byte for byte."""
    reported = {"train": PAPER_TRAIN_SHA256, "validation": PAPER_VALIDATION_SHA256, "test": PAPER_TEST_SHA256}
    same = [split for split, digest in reported.items() if hashes[SPLIT_FILES[split]] == digest]
    if others := [SPLIT_FILES[split] for split in reported if same and split not in same]:
        log.warning(f"Some of these files are the paper's, but not {' or '.join(others)}. Use files of one version.")
    return same


def _has_own_reports(folder: Path, splits: Iterable[Split]) -> bool:
    """The keys tell too, as in an export of version 0.1.0, which has no note."""
    if (origin := read_origin(folder)) and origin.has_own_reports:
        return True
    keys = (pq.read_table(file, columns=["idx"])["idx"].to_numpy() for split in splits for file in split.files)
    return any(((idx >= OWN_KEYS) & (idx < 2 * OWN_KEYS)).any() for idx in keys)


def import_layout(given: StrPath, scratch: Path) -> Draft:
    on_hub = str(given).startswith(HUB_PREFIX)
    root = download(str(given), "dataset", [f"*{name}" for name in (*FILES, ORIGIN)]) if on_hub else Path(given)
    folder = _layout_folder(root) or root
    for name in (*SPLIT_FILES.values(), LABELS):
        if not (folder / name).is_file():
            raise InputError(f"{given} lacks {name}. The authors' layout has: {', '.join(FILES)}.")
    labels = list(dict.fromkeys(read_typed(folder / LABELS, list[str], "a list of codes")))
    imported = {split: _import_split(folder / name, labels, scratch) for split, name in SPLIT_FILES.items()}
    splits = {name: split for name, (split, _) in imported.items()}
    counts = {label: imported["train"][1][label] for label in labels}
    hashes = {name: sha256(folder / name) for name in FILES if (folder / name).exists()}
    paper_splits = _paper_splits(hashes)
    provenance = Provenance(
        source="authors",
        settings={},
        inputs=[InputFile(name=name, sha256=digest) for name, digest in hashes.items()],
        records=sum(split.reports for split in splits.values()),
        dropped={},
        train_label_counts=counts,
        has_own_reports=_has_own_reports(folder, splits.values()),
        is_paper_test_set="test" in paper_splits,
        paper_splits=paper_splits,
    )
    buckets = buckets_of(counts, splits["train"].reports)
    splits["test_full"] = splits["test"]
    name = quarter_of(PAPER_DATES["test_until"])
    return Draft(name, splits, labels, buckets, _taxonomy(folder, labels), provenance)
