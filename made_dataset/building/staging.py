"""Stages 1 and 2: each input is read once, its terms are mapped to codes, and its rows are kept on disk.

A staged part is named after its input and the taxonomy, so a build that was killed goes on from the parts it has.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from ..files import digest_of, read_json, replacing, sha256, write_json
from ..parallel import run_all
from ..progress import log, progress
from ..readers.formats import ReportFile
from ..report import Report
from ..taxonomy import Taxonomy

# Raise this when a staged row changes, so that parts from before are read again.
VERSION = 1
BATCH_ROWS, BATCH_CHARACTERS = 10_000, 32 << 20

STAGED = pa.schema(
    {
        "idx": pa.int64(),
        "date_received": pa.date32(),
        "date_changed": pa.date32(),
        "assigned": pa.string(),  # sorted codes, joined by spaces
        "n_unmapped": pa.int32(),
        "description_length": pa.int32(),
        "description_hash": pa.uint64(),
        "row_hash": pa.uint64(),
        "product_code": pa.string(),
        "event_type": pa.string(),
        "unmapped_terms": pa.list_(pa.string()),
        "text": pa.string(),
    }
)


@dataclass
class Part:
    path: Path
    records: int
    unmapped_terms: dict[str, int]
    inputs: list[dict[str, Any]]  # for the manifest


def description_hash(description: str) -> int:
    """Of a description as `Report.description` gives it, which has lost its case and spacing."""
    return xxh3_64_intdigest(description.encode(errors="replace"))


def _batches(reports: Iterable[Report], taxonomy: Taxonomy, unmapped_terms: Counter[str]) -> Iterator[pa.RecordBatch]:
    def batch() -> pa.RecordBatch:
        columns = zip(zip(*rows, strict=True), STAGED.types, strict=True)
        return pa.record_batch([pa.array(column, type) for column, type in columns], STAGED)

    rows: list[tuple[Any, ...]] = []
    characters = 0
    for report in reports:
        codes, unmapped = taxonomy.assign(report)
        for term in unmapped:
            unmapped_terms[term] += 1
        description, assigned = report.description(), " ".join(codes)
        text = report.text(description) if description and codes else ""
        content = f"{report.key}|{report.date_received}|{assigned}|{unmapped}|{report.product_code}|{report.event_type}"
        rows.append(
            (
                report.key,
                report.date_received,
                report.date_changed,
                assigned,
                len(unmapped),
                len(description),
                description_hash(description),
                description_hash(content + text),
                report.product_code or None,
                report.event_type or None,
                unmapped,
                text,
            )
        )
        characters += len(text)
        if len(rows) >= BATCH_ROWS or characters >= BATCH_CHARACTERS:
            yield batch()
            rows, characters = [], 0
    if rows:
        yield batch()


def _stage(file: ReportFile, taxonomy: Taxonomy, path: Path) -> None:
    unmapped_terms, records = Counter[str](), 0
    with (
        replacing(path) as temporary,
        pq.ParquetWriter(temporary, STAGED, compression="lz4", use_dictionary=False, write_statistics=False) as writer,
    ):
        for batch in _batches(file.reports(), taxonomy, unmapped_terms):
            writer.write_batch(batch)
            records += len(batch)
    source = file.source
    entry = {"name": source.short_name, "format": file.format, "records": records, "sha256": sha256(source.path)}
    write_json(path.with_suffix(".json"), {"records": records, "unmapped_terms": unmapped_terms, "inputs": [entry]})


def stage(files: Sequence[ReportFile], taxonomy: Taxonomy, folder: Path, workers: int) -> list[Part]:
    taxonomy_digest = digest_of(taxonomy.to_json())
    paths = {
        file: folder / f"{digest_of([VERSION, taxonomy_digest, file.source.stamp()])[:24]}.parquet" for file in files
    }
    tasks = [(file, taxonomy, path) for file, path in paths.items() if not path.with_suffix(".json").exists()]
    if len(tasks) < len(files):
        log.info(f"Going on from {len(files) - len(tasks)} of {len(files)} parts, which were read before.")
    for _ in progress(run_all(_stage, tasks, workers), "Reading", total=len(tasks), unit="file"):
        pass
    return [Part(path, **read_json(path.with_suffix(".json"))) for path in paths.values()]
