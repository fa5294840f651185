"""Stages 1 and 2: each input is read once, its terms are mapped to codes, and its rows are kept on disk.

A staged part is named after its input and the taxonomy, so a build that was killed goes on from the parts it has.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from made_core.errors import InputError
from made_core.files import digest_of, replacing, write_json
from made_core.parallel import run_all
from made_core.progress import log, progress

from ..readers.fda.pipe_join import require_families
from ..readers.formats import Inputs, ReportFile, Unit
from ..report import OWN_KEYS, Report
from ..reviews.decision import Decision
from ..reviews.identity import hashes_of
from ..storage.manifest import InputFile
from ..taxonomy import Taxonomy

# Raise this when a staged row changes, so that parts from before are read again.
VERSION = 5
BATCH_ROWS, BATCH_CHARACTERS = 10_000, 32 << 20
_NOT_LETTERS = bytes(byte for byte in range(128) if not chr(byte).isalpha())

STAGED = pa.schema(
    {
        "idx": pa.int64(),
        "date_received": pa.date32(),
        "date_changed": pa.date32(),
        "assigned": pa.string(),  # sorted codes, joined by spaces
        "n_unmapped": pa.int32(),
        "description_length": pa.int32(),
        "description_hash": pa.uint64(),
        "short_hash": pa.uint32(),  # of the description too. The two make up the digest that a decision knows it by.
        "copy_hash": pa.uint32(),  # equal for descriptions that differ only in digits and punctuation
        "row_hash": pa.uint64(),
        "product_code": pa.string(),
        "event_type": pa.string(),
        "unmapped_terms": pa.list_(pa.string()),
        "text": pa.string(),
    }
)


class Origin(msgspec.Struct):
    """Where a row of the user's own came from, and what was decided about it."""

    name: str = ""
    place: str = ""
    decision: Decision | None = None
    is_logged: bool = False


class PartSummary(msgspec.Struct):
    """What is known of a part beside its rows. It is written last, and so says that the part is whole."""

    records: int = 0
    unmapped_terms: dict[str, int] = {}
    inputs: list[InputFile] = []
    own_ids: dict[str, str] = {}  # by key, where a spreadsheet has ids
    origins: dict[int, Origin] = {}  # by position


@dataclass
class Part:
    """The staged rows of one input, or of one partition of the pipe-delimited files."""

    path: Path
    summary: PartSummary

    @classmethod
    def read(cls, path: Path) -> "Part":
        summary = path.with_suffix(".json")
        return cls(path, msgspec.json.decode(summary.read_bytes(), type=PartSummary))


@dataclass
class Staged:
    """All of a build's staged rows, with the folder and the processes that later stages may use on them."""

    parts: list[Part]
    scratch: Path
    workers: int

    def unmapped_terms(self) -> Counter[str]:
        """Returns how many records have each term that has no code."""
        return sum((Counter(part.summary.unmapped_terms) for part in self.parts), Counter[str]())


def _batches(reports: Iterable[Report], taxonomy: Taxonomy, unmapped_terms: dict[str, int]) -> Iterator[pa.RecordBatch]:
    def batch() -> pa.RecordBatch:
        columns = zip(zip(*rows, strict=True), STAGED.types, strict=True)
        return pa.record_batch([pa.array(column, type) for column, type in columns], STAGED)

    rows: list[tuple[object, ...]] = []
    characters = 0
    for report in reports:
        codes, unmapped = taxonomy.assign(report)
        for term in unmapped:
            unmapped_terms[term] = unmapped_terms.get(term, 0) + 1
        description = report.description()
        assigned = " ".join(codes)
        text = report.text(description) if description else ""
        encoded = description.encode()  # which has lost its case and spacing
        short_hash, description_hash = hashes_of(encoded)
        content = f"{report.key}|{report.date_received}|{assigned}|{unmapped}|{report.product_code}|{report.event_type}"
        rows.append(
            (
                report.key,
                report.date_received,
                report.date_changed,
                assigned,
                len(unmapped),
                len(description),
                description_hash,
                short_hash,
                xxh3_64_intdigest(encoded.translate(None, _NOT_LETTERS)) >> 32,
                xxh3_64_intdigest((content + text).encode()),
                report.product_code or None,
                report.event_type or None,
                unmapped,
                text,
            )
        )
        characters += len(text)
        if len(rows) >= BATCH_ROWS or characters >= BATCH_CHARACTERS:
            yield batch()
            rows = []
            characters = 0
    if rows:
        yield batch()


def _reports(unit: Unit, taxonomy: Taxonomy, summary: PartSummary) -> Iterator[Report]:
    """Yields a unit's reports, and notes in `summary` what only a table's rows have."""
    if not (isinstance(unit, ReportFile) and unit.is_table):
        yield from unit.reports()
        return
    for position, record in enumerate(unit.joined_records(taxonomy)):
        report = record.report
        if report.name:
            summary.own_ids[str(report.key)] = report.name
        if report.key >= OWN_KEYS or record.decision:
            summary.origins[position] = Origin(report.name, record.origin, record.decision, record.is_logged)
        yield report


def _stage(unit: Unit, taxonomy: Taxonomy, path: Path) -> InputError | None:
    summary = PartSummary()
    options = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
    try:
        with replacing(path) as temporary, pq.ParquetWriter(temporary, STAGED, **options) as writer:
            for batch in _batches(_reports(unit, taxonomy, summary), taxonomy, summary.unmapped_terms):
                writer.write_batch(batch)
                summary.records += len(batch)
    except InputError as error:
        return error
    if isinstance(unit, ReportFile):
        summary.inputs.append(unit.entry(summary.records))
    write_json(path.with_suffix(".json"), summary)
    return None


def _require_joinable(inputs: Inputs, taxonomy: Taxonomy) -> None:
    require_families(inputs.families())
    if not all(taxonomy.has_fda_numbers(annex) for annex in taxonomy.annexes):
        raise InputError(
            "The pipe-delimited files give problems by FDA's numbers, which this terminology lacks. Use FDA's annex "
            "workbook, or add its dictionaries (deviceproblemcodes and patientproblemcodes) to the input."
        )


def stage(inputs: Inputs, taxonomy: Taxonomy, work: Path, workers: int | None) -> Staged:
    """Reads the inputs into `work`, which `store.workspace` gave."""
    folder = work / "parts"
    workers = inputs.workers(workers)
    if inputs.families():
        _require_joinable(inputs, taxonomy)
    for leftover in folder.glob(".*.tmp"):
        leftover.unlink()
    version = digest_of([VERSION, taxonomy.to_json(), taxonomy.uncoded])
    units = inputs.units(folder / "pipe", workers)
    if inputs.families():
        require_families({file.family or "" for file in inputs.partitioned})  # one may have been skipped as damaged
    paths = {unit: folder / f"{digest_of([version, unit.stamp()])[:24]}.parquet" for unit in units}
    tasks = [(unit, taxonomy, path) for unit, path in paths.items() if not path.with_suffix(".json").exists()]
    if len(tasks) < len(units):
        log.info(f"Going on from {len(units) - len(tasks)} of {len(units)} parts, which were read before.")
    errors = run_all(_stage, tasks, workers)
    for (unit, _, _), error in zip(progress(tasks, "Reading", unit="part"), errors, strict=True):
        if error and isinstance(unit, ReportFile):
            inputs.fail(unit.source.path, error)
            del paths[unit]
        elif error:
            raise error
    if not paths:
        raise InputError("Every input file is damaged. Download or save them again.")
    return Staged([Part.read(path) for path in paths.values()], work / "scratch", workers)
