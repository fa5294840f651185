"""Joins the pipe-delimited families into reports.

Their rows are first partitioned by key on disk. A partition then has all rows of its reports, and fits in memory.
"""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path

import msgspec
from isal import igzip

from made_core.errors import InputError
from made_core.files import digest_of
from made_dataset.parsing.dates import fda_date
from made_dataset.parsing.sources import MIB, Source
from made_dataset.report import Report, event_type

from .openfda import parse_key
from .operators import OPERATORS
from .pipe import FAMILIES, PipeFile

PARTITION_BYTES = 16 * MIB  # of packed input
_BATCH_ROWS = 200_000
_Rows = list[tuple[int, list[str]]]


def partition_count(sources: Sequence[Source]) -> int:
    return sum(path.stat().st_size for path in {source.path for source in sources}) // PARTITION_BYTES + 1


def require_families(present: set[str]) -> None:
    if missing := [name for name in FAMILIES if name not in present and name != "patient"]:
        listed = ", ".join(f"{name.replace('-', ' ')} ({FAMILIES[name].files})" for name in missing)
        raise InputError(
            f"The pipe-delimited files are incomplete. A report is joined from five families, and these are missing: "
            f"{listed}. Get them from https://www.accessdata.fda.gov/MAUDE/ftparea/ and give them too."
        )


def partition(file: PipeFile, partitions: int, folder: Path) -> None:
    """Writes the file's rows into `folder`, which gets a file for each partition."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    encoder = msgspec.json.Encoder()
    rows = iter(file)
    while batch := list(islice(rows, _BATCH_ROWS)):
        by_partition = defaultdict(list)
        for key, fields in batch:
            is_used = file.family != "patient" and (file.family != "text" or fields[2].strip().upper() == "D")
            by_partition[key % partitions].append((key, fields if is_used else ()))
        for number, own in by_partition.items():
            with (folder / f"{number}.gz").open("ab") as out:
                out.write(igzip.compress(encoder.encode(own) + b"\n", 1))


@dataclass(frozen=True, order=True)
class PartitionedFile:
    """One file's rows on disk. In this order, a later row overrides an earlier one."""

    layer: int
    name: str
    family: str
    folder: Path


class _Pieces(msgspec.Struct, gc=False):
    master: tuple[tuple[int, date], list[str]] | None = None
    device: tuple[tuple[int, int], list[str]] | None = None
    texts: dict[tuple[int, str], str] = {}
    problems: dict[str, list[str]] = {}

    def add(self, family: str, layer: int, fields: list[str]) -> None:
        if family == "master":
            changed = layer, fda_date(fields[2]) or date.min
            if self.master is None or changed >= self.master[0]:
                self.master = changed, fields
        elif family == "device":
            # A change may renumber the devices, so its rows replace all earlier ones.
            place = layer, -(parse_key(fields[0]) or 0)
            if self.device is None or place >= self.device[0]:
                self.device = place, fields
        elif family == "text":
            if fields[0].strip():  # a change without a narrative keeps the old one
                number = parse_key(fields[1])
                self.texts[number or 0, "" if number else fields[0]] = fields[0]
        elif term := fields[0].strip():
            self.problems.setdefault(family, []).append(str(parse_key(term) or term))

    def report(self, key: int) -> Report:
        """Without a master row there is no date, and a build counts the report among those."""
        kind, received, changed = map(str.strip, self.master[1]) if self.master else ("",) * 3
        _, product, generic, brand, maker, operator = map(str.strip, self.device[1]) if self.device else ("",) * 6
        return Report(
            key=key,
            date_received=fda_date(received),
            date_changed=fda_date(changed),
            event_type=event_type(kind),
            product_code=product,
            generic_name=generic,
            brand_name=brand,
            manufacturer=maker,
            operator=OPERATORS.get(operator, operator),
            description_blocks=[text for _, text in sorted(self.texts.items(), key=lambda item: item[0][0])],
            device_problems=self.problems.get("device-problems", ()),
            patient_problems=self.problems.get("patient-problems", ()),
        )


@dataclass(frozen=True)
class Partition:
    """The reports whose keys leave one remainder."""

    number: int
    files: tuple[PartitionedFile, ...]

    def stamp(self) -> str:
        """Changes when what it holds does."""
        return digest_of([self.number, sorted(file.folder.name for file in self.files)])

    def reports(self) -> Iterator[Report]:
        pieces = defaultdict[int, _Pieces](_Pieces)
        decoder = msgspec.json.Decoder(_Rows)
        for file in sorted(self.files):
            if not (path := file.folder / f"{self.number}.gz").exists():
                continue
            with igzip.open(path) as batches:
                for key, fields in (row for batch in batches for row in decoder.decode(batch)):
                    report = pieces[key]
                    if fields:
                        report.add(file.family, file.layer, fields)
        return (pieces.pop(key).report(key) for key in sorted(pieces))
