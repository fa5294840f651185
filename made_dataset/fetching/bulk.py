"""openFDA's bulk parts. Each is resumed, checked, and asked for again only if FDA has exported since."""

import re
import shutil
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from ..building.settings import quarter_of
from ..errors import InputError
from ..files import read_versioned, write_json
from ..progress import log, progress
from ..readers import openfda
from ..readers.sources import MIB, sources_of
from .client import Client, TryAgainError

FORMAT_VERSION = 1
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


def list_parts(client: Client, first: date | None, last: date | None) -> list[Part]:
    url = f"{client.base_url}/download.json"
    response, listing = client.json(url, url)
    try:
        event, parts = listing["results"]["device"]["event"], []
        for entry in event["partitions"]:
            name = _NAME.findall(urlsplit(entry["file"]).path)[0]
            size = round(float(entry["size_mb"]) * MIB)
            parts.append(Part(entry["file"], name, int(entry["records"]), size, event["export_date"]))
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{url} is not openFDA's list of downloads (HTTP {response.status_code}). Check --base-url."
        ) from None
    low, high = quarter_of(first or date(1900, 1, 1)), quarter_of(last or date.max)
    return sorted(
        (part for part in parts if part.quarter == OTHER or low <= part.quarter <= high), key=lambda p: p.name
    )


class _Download:
    """One part's file, and a hidden note beside it on which version it is."""

    def __init__(self, part: Part, out: Path) -> None:
        self.part, self.path = part, out / part.name
        self.partial, self.note_path = (self.path.with_name(f".{self.path.name}.{end}") for end in ("part", "json"))
        self.note: dict[str, Any] = read_versioned(self.note_path, FORMAT_VERSION) if self.note_path.exists() else {}

    def _save_note(self, **changes: Any) -> None:
        self.note |= {"format_version": FORMAT_VERSION, **changes}
        write_json(self.note_path, self.note)

    def _may_be_current(self) -> bool:
        as_listed = self.note.get("listed") == [self.part.records, self.part.size]
        return as_listed and self.path.exists() and self.path.stat().st_size == self.note["bytes"]

    def is_current(self) -> bool:
        return self._may_be_current() and self.note["exported"] == self.part.exported

    def resumed_bytes(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() and self.note.get("partial") else 0

    def _headers(self) -> dict[str, str]:
        headers = {"Accept-Encoding": "identity"}
        if start := self.resumed_bytes():
            # If-Range makes the server start over where the file was rewritten meanwhile.
            return headers | {"Range": f"bytes={start}-", "If-Range": self.note["partial"]}
        if self._may_be_current() and (version := self.note.get("version")):
            return headers | {"If-None-Match" if '"' in version else "If-Modified-Since": version}
        return headers

    def _receive(self, response: requests.Response, bar: Any) -> None:
        version, resumes = (
            response.headers.get("ETag") or response.headers.get("Last-Modified"),
            response.status_code == 206,
        )
        if not resumes:
            self.partial.unlink(missing_ok=True)
            self._save_note(partial=version)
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

    def attempt(self, client: Client, bar: Any) -> bool:
        """Whether the file was downloaded, and not found unchanged."""
        with client.get(self.part.url, self._headers(), stream=True) as response:
            if response.status_code == 304:
                self._save_note(exported=self.part.exported)
                return False
            if response.status_code in (200, 206):
                self._receive(response, bar)
            elif response.status_code != 416:  # which says that the partial file is whole already
                raise MissingPartError(f"{self.part.name} ({client.explain(response)})")
        self._check()
        self.partial.replace(self.path)
        listed, size = [self.part.records, self.part.size], self.path.stat().st_size
        self._save_note(
            listed=listed, bytes=size, exported=self.part.exported, version=self.note["partial"], partial=None
        )
        return True


class MissingPartError(Exception):
    pass


def _remove_withdrawn(parts: list[Part], out: Path) -> None:
    """A quarter that grows gets new file names. Only files that a fetch wrote, and so have a note, are removed."""
    listed = {part.name for part in parts}
    for quarter in {part.quarter for part in parts} | {OTHER}:
        for note in (out / quarter).glob(".*.zip.json"):
            if (name := f"{quarter}/{note.name[1:].removesuffix('.json')}") not in listed:
                log.info(f"Removing {name}, which FDA has replaced.")
                for path in (out / name, note.with_suffix(".part"), note):
                    path.unlink(missing_ok=True)


def fetch_parts(client: Client, first: date | None, last: date | None, out: Path, dry_run: bool) -> dict[str, Any]:
    parts = list_parts(client, first, last)
    if not parts:
        raise InputError("openFDA lists no part for these dates. Check --from and --until.")
    wanted = [download for part in parts if not (download := _Download(part, out)).is_current()]
    size = sum(max(download.part.size - download.resumed_bytes(), 0) for download in wanted)
    summary = {"files": len(parts), "reports": sum(part.records for part in parts), "downloaded": 0}
    log.info(
        f"openFDA's export of {parts[0].exported} has {summary['reports']:,} reports in {len(parts):,} part(s) "
        f"for these dates. To check or download: {len(wanted):,} part(s), {size / MIB:,.1f} MiB."
    )
    if dry_run:
        return summary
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
                summary["downloaded"] += client.patiently(download.part.name, partial(download.attempt, client, bar))
            except MissingPartError as error:
                missing.append(str(error))
    if missing:
        raise InputError(
            f"{len(missing)} listed part(s) could not be had: {', '.join(missing[:5])}. The others are in {out}. "
            "FDA may be exporting just now: run this again later."
        )
    _remove_withdrawn(parts, out)
    return summary
