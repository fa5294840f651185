"""openFDA's bulk parts. Each is resumed, checked, and asked for again only if FDA has exported since."""

import os
import re
import shutil
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import requests
from tqdm import tqdm

from made_core.errors import InputError
from made_core.files import sha256
from made_core.ownership import is_as_written, is_plain_file, not_ours
from made_core.progress import log, progress

from ..parsing.dates import quarter_of
from ..parsing.sources import MIB, sources_of
from ..readers.fda import openfda
from .client import Client, Fetched, TryAgainError
from .notes import Note, read_note, require_folder_or_nothing

# Undated reports, and the newest ones whenever FDA is late in opening their quarter.
OTHER = "all_other"
_NAME = re.compile(rf"/((?:\d{{4}}q[1-4]|{OTHER})/\w[\w.-]*\.zip)$")


@dataclass(frozen=True)
class Part:
    url: str
    name: str  # with its folder, since file names repeat between quarters
    records: int
    size: int  # bytes, to about 5 kB
    exported: str

    @property
    def quarter(self) -> str:
        return self.name.partition("/")[0]


class _Partition(msgspec.Struct):
    file: str
    records: int
    size_mb: float


class _Export(msgspec.Struct):
    export_date: str
    partitions: list[_Partition]


class _DeviceEndpoints(msgspec.Struct):
    event: _Export


class _Endpoints(msgspec.Struct):
    device: _DeviceEndpoints


class _Listing(msgspec.Struct):
    results: _Endpoints


def list_parts(client: Client, first: date | None, last: date | None) -> list[Part]:
    url = f"{client.base_url}/download.json"
    response, listing = client.json(url, _Listing, url)
    refusal = InputError(f"{url} is not openFDA's list of downloads ({client.explain(response)}). Check --base-url.")
    if listing is None:
        raise refusal
    export = listing.results.device.event
    parts = []
    for entry in export.partitions:
        if not (name := _NAME.search(urlsplit(entry.file).path)):
            raise refusal
        parts.append(Part(entry.file, name[1], entry.records, round(entry.size_mb * MIB), export.export_date))
    low = quarter_of(first or date(1900, 1, 1))
    high = quarter_of(last or date.max)
    wanted = [part for part in parts if part.quarter == OTHER or low <= part.quarter <= high]
    return sorted(wanted, key=lambda part: part.name)


class PartNote(Note):
    listed: tuple[int, int] | None = None  # the records and size that openFDA listed
    bytes: int | None = None
    exported: str | None = None
    version: str | None = None  # the file's ETag or Last-Modified
    partial: str | None = None  # the same for the unfinished download
    digests: tuple[str, ...] = ()  # of the file and, while it is being replaced, of its successor

    def describes(self, path: Path) -> bool:
        """Whether `path` is the file that a fetch wrote."""
        if is_as_written(path, self.digests, sha256):
            return True
        # Version 0.1.0 kept only the size.
        return not self.digests and is_plain_file(path) and path.stat().st_size == self.bytes


def _hidden(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name}.{suffix}")


class _Download:
    """One part's file, and a hidden note beside it on which version it is."""

    def __init__(self, part: Part, out: Path) -> None:
        self.part = part
        self.path = out / part.name
        self.partial = _hidden(self.path, "part")
        self.note_path = _hidden(self.path, "json")
        require_folder_or_nothing(self.path.parent)
        self.note = read_note(self.note_path, PartNote) or PartNote()

    def require_replaceable(self) -> None:
        if os.path.lexists(self.path) and not self.note.describes(self.path):
            raise not_ours(self.path)
        if os.path.lexists(self.partial) and not (is_plain_file(self.partial) and self.note_path.exists()):
            raise not_ours(self.partial)

    def _may_be_current(self) -> bool:
        as_listed = self.note.listed == (self.part.records, self.part.size)
        return as_listed and self.path.exists() and self.path.stat().st_size == self.note.bytes

    def is_current(self) -> bool:
        return self._may_be_current() and self.note.exported == self.part.exported

    def resumed_bytes(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() and self.note.partial else 0

    def _headers(self) -> dict[str, str]:
        headers = {"Accept-Encoding": "identity"}
        if start := self.resumed_bytes():
            # If-Range makes the server start over where the file was rewritten meanwhile.
            return headers | {"Range": f"bytes={start}-", "If-Range": str(self.note.partial)}
        if self._may_be_current() and (version := self.note.version):
            return headers | {"If-None-Match" if '"' in version else "If-Modified-Since": version}
        return headers

    def _receive(self, response: requests.Response, bar: tqdm) -> None:
        resumes = response.status_code == 206
        if not resumes:
            self.partial.unlink(missing_ok=True)
            self.note.partial = response.headers.get("ETag") or response.headers.get("Last-Modified")
            self.note.save(self.note_path)
        before = self.resumed_bytes()
        with self.partial.open("ab") as file:
            try:
                for chunk in response.iter_content(1 << 14):
                    bar.update(file.write(chunk))
                    if file.tell() > 2 * self.part.size + MIB:
                        raise TryAgainError("it is far larger than listed")
            except requests.RequestException:
                raise TryAgainError("the connection was cut", progressed=resumes and file.tell() > before) from None

    def _check(self) -> None:
        """FDA publishes no checksum, so the zip's own is checked, and the records are counted."""
        try:
            records = sum(1 for source in sources_of(self.partial) for _ in openfda.read(source))
            fault = None if records == self.part.records else f"it has {records:,} records, not {self.part.records:,}"
        except InputError:
            fault = "it is damaged"
        if fault:
            self.partial.unlink()
            raise TryAgainError(fault)

    def attempt(self, client: Client, bar: tqdm) -> bool:
        """Whether the file was downloaded, and not found unchanged."""
        with client.get(self.part.url, self._headers(), stream=True) as response:
            if response.status_code == 304:
                self.note.exported = self.part.exported
                self.note.save(self.note_path)
                return False
            if response.status_code in (200, 206):
                self._receive(response, bar)
            elif response.status_code != 416:  # which says that the partial file is whole already
                raise MissingPartError(f"{self.part.name} ({client.explain(response)})")
        self._check()
        self._put_in_place()
        return True

    def _put_in_place(self) -> None:
        self.require_replaceable()  # again, since hours may have passed
        digest = sha256(self.partial)
        # Both files are noted first, so that a fetch that is killed here still knows the one that it finds.
        self.note.digests = (sha256(self.path), digest) if self.path.exists() else (digest,)
        self.note.save(self.note_path)
        self.partial.replace(self.path)
        self.note = PartNote(
            listed=(self.part.records, self.part.size),
            bytes=self.path.stat().st_size,
            exported=self.part.exported,
            version=self.note.partial,
            digests=(digest,),
        )
        self.note.save(self.note_path)


class MissingPartError(Exception):
    pass


def _remove_withdrawn(parts: list[Part], out: Path) -> None:
    """A quarter that grows gets new file names. The old files are removed, if they are as a fetch wrote them."""
    listed = {out / part.name for part in parts}
    for quarter in {part.quarter for part in parts} | {OTHER}:
        for note_path in (out / quarter).glob(".*.zip.json"):
            path = note_path.with_name(note_path.name[1:].removesuffix(".json"))
            if path in listed:
                continue
            note = read_note(note_path, PartNote) or PartNote()
            if os.path.lexists(path) and not note.describes(path):
                log.warning(
                    f"FDA has replaced {path}. It is kept, since it has been changed, and a build will read it."
                )
                continue
            log.info(f"Removing {path}, which FDA has replaced.")
            path.unlink(missing_ok=True)
            if is_plain_file(partial_file := _hidden(path, "part")):
                partial_file.unlink()
            note_path.unlink()


def fetch_parts(client: Client, first: date | None, last: date | None, out: Path, dry_run: bool) -> Fetched:
    """Downloads the parts for these dates that `out` lacks."""
    parts = list_parts(client, first, last)
    if not parts:
        raise InputError("openFDA lists no part for these dates. Check --from and --until.")
    wanted = [download for part in parts if not (download := _Download(part, out)).is_current()]
    size = sum(max(download.part.size - download.resumed_bytes(), 0) for download in wanted)
    fetched = Fetched(out, files=len(parts), reports=sum(part.records for part in parts))
    log.info(
        f"openFDA's export of {parts[0].exported} has {fetched.reports:,} reports in {len(parts):,} part(s) "
        f"for these dates. To check or download: {len(wanted):,} part(s), {size / MIB:,.1f} MiB."
    )
    if dry_run:
        return fetched
    for download in wanted:
        download.require_replaceable()
    out.mkdir(parents=True, exist_ok=True)
    needed = sum(download.part.size - download.resumed_bytes() for download in wanted if not download.path.exists())
    if needed > (free := shutil.disk_usage(out).free):
        raise InputError(
            f"{out} has {free // MIB:,} MiB free, and needs {needed // MIB:,}. Free some, or narrow the dates."
        )
    missing = []
    with progress(None, "Downloading", total=size, unit="B", unit_scale=True, unit_divisor=1024) as bar:
        for download in wanted:
            try:
                fetched.downloaded += client.with_retries(download.part.name, partial(download.attempt, client, bar))
            except MissingPartError as error:
                missing.append(str(error))
    if missing:
        raise InputError(
            f"{len(missing)} listed part(s) could not be had: {', '.join(missing[:5])}. The others are in {out}. "
            "FDA may be exporting just now: run this again later."
        )
    _remove_withdrawn(parts, out)
    return fetched
