"""Tells the formats apart by their content, and reads any of them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..errors import InputError
from ..files import StrPath
from ..parallel import cores
from ..report import Report
from . import openfda, web_export
from .sources import MIB, Source, find_files, sources_of
from .tables import is_workbook, open_workbook

TERMINOLOGY = "terminology"
READERS = {"openfda": openfda.read, "web-export": web_export.read}

_TERMINOLOGY_TEXT = re.compile(rb'"codehierarchy"|imdrf[ _]code|\A\W*term\W+code\W*$|\A\d+[|,]"?[a-z]', re.I | re.M)
# Below this, starting workers takes longer than reading.
_WORTH_WORKERS = 8 * MIB


@dataclass(frozen=True, order=True)
class ReportFile:
    source: Source
    format: str

    def reports(self) -> Iterator[Report]:
        reports = READERS[self.format](self.source)
        if (first := next(reports, None)) is None:
            raise InputError(f"{self.source.name} holds no reports. Export it again, or leave it out.")
        yield first
        yield from reports


@dataclass
class Inputs:
    files: list[ReportFile] = field(default_factory=list)
    terminology: list[Source] = field(default_factory=list)

    def workers(self, asked: int | None) -> int:
        if asked is not None:
            return asked
        return cores() if sum(file.source.path.stat().st_size for file in self.files) > _WORTH_WORKERS else 1


def detect(source: Source) -> str:
    if is_workbook(next(source.chunks(), b"")):
        return TERMINOLOGY if {"A", "E"} <= set(open_workbook(source).sheet_names) else "web-export"
    head = next((chunk for chunk in source.utf8_chunks() if chunk.strip()), b"").lstrip()[:8192]
    if not head:
        raise InputError(f"{source.name} is empty. Download or save it again, or leave it out.")
    if head.startswith(b"<"):
        raise InputError(f"{source.name} is a web page or XML, perhaps an error page. Download the data again.")
    if re.match(rb'\{\s*["}]|\[\s*(?:[{\]]|$)', head):
        return TERMINOLOGY if b'"codehierarchy"' in head.lower() else "openfda"
    if b"mdrfoi__id" not in head.lower() and _TERMINOLOGY_TEXT.search(head):
        return TERMINOLOGY
    return "web-export"


def find_inputs(paths: Iterable[StrPath]) -> Inputs:
    """The report files under `paths`, and the terminology files that lie among them."""
    inputs = Inputs()
    for path in find_files(paths):
        for source in sources_of(path):
            if (kind := detect(source)) == TERMINOLOGY:
                inputs.terminology.append(source)
            else:
                inputs.files.append(ReportFile(source, kind))
    if not inputs.files:
        found = f"{inputs.terminology[0].name} is terminology, not reports" if inputs.terminology else "No input given"
        raise InputError(f"{found}. Give files of reports as the input, and terminology with --terminology.")
    return inputs
