"""The result of an openFDA search, a page a file. Pages are gathered in a hidden draft folder until all are there."""

import math
import os
import re
from contextlib import suppress
from datetime import date
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec
import requests
from isal import igzip

from made_core.errors import InputError
from made_core.files import digest_of, replacing, sha256
from made_core.ownership import is_as_written, is_plain_file, not_ours
from made_core.progress import log, progress

from .client import KEY_VARIABLE, Client, Fetched
from .notes import Note, read_note, require_folder_or_nothing

PAGE = 999  # openFDA documents 1,000, but clients report that it then asks for a key
DAILY_REQUESTS = 1_000  # without a key
_NOTE = ".search.json"
_PAGE_NAME = re.compile(r"page-(\d{5,})\.json\.gz")
_ADVICE = "A malformed query can cause this too. "


_Version = tuple[str | None, int]  # the date of openFDA's last update, and the number of matches


class _Matches(msgspec.Struct):
    total: int


class _Meta(msgspec.Struct):
    results: _Matches
    last_updated: str | None = None


class _Page(msgspec.Struct):
    meta: _Meta
    results: list[msgspec.Raw]


class SearchNote(Note):
    search: str
    version: _Version
    next: str  # the parameters of the next request
    pages: int
    reports: int
    digests: list[str] | None = None  # of the pages

    def describes(self, number: int, path: Path) -> bool:
        """Whether `path` is a page that a fetch wrote. Version 0.1.0 kept only their number."""
        if self.digests is None:
            return is_plain_file(path) and 1 <= number <= self.pages
        return is_as_written(path, self.digests, sha256)


def search_parameter(query: str, first: date | None, last: date | None) -> str:
    """The `search=` parameter of an address, for reports that match `query` and were received in these dates."""
    if first or last:
        query = f"({query}) AND date_received:[{first or date(1900, 1, 1)} TO {last or date(2999, 12, 31)}]"
    # A plus sign stands for a space, and the server fails on one that is percent-encoded.
    return "search=" + quote("+".join(query.split()), safe="+:[]()*%")


def _page(client: Client, parameters: str) -> tuple[requests.Response, _Page | None]:
    """The response and its content, which is None where nothing (more) matches."""
    response, page = client.json(f"{client.base_url}/device/event.json?{parameters}", _Page, "The search", _ADVICE)
    if response.status_code == 404 and "NOT_FOUND" in response.text:
        return response, None
    if page is None:
        advice = f"Check the key in {KEY_VARIABLE}" if response.status_code in (401, 403) else "Check the query"
        raise InputError(f"{client.base_url} refused the search ({client.explain(response)}). {advice}.")
    return response, page


def _page_path(folder: Path, number: int) -> Path:
    return folder / f"page-{number:05}.json.gz"


def _pages_in(folder: Path) -> dict[int, Path]:
    """Everything in the folder that is named like a page, by its number."""
    matches = (_PAGE_NAME.fullmatch(path.name) for path in folder.glob("page-*"))
    return {int(match[1]): folder / match[0] for match in matches if match}


def _has_all_pages(folder: Path, note: SearchNote) -> bool:
    return all(_page_path(folder, number).is_file() for number in range(1, note.pages + 1))


def _require_replaceable(folder: Path, note: SearchNote | None) -> None:
    """Refuses a folder in which something named like a page is not as a fetch wrote it."""
    for number, path in _pages_in(folder).items():
        if not (note and note.describes(number, path)):
            raise not_ours(path)


def _discard(draft: Path) -> None:
    for path in _pages_in(draft).values():
        path.unlink()
    (draft / _NOTE).unlink(missing_ok=True)
    with suppress(OSError):  # it stays if it holds anything else
        draft.rmdir()


def _open_draft(draft: Path, search: str, version: _Version) -> SearchNote:
    """The note of a draft that can be continued, or else that of a new one."""
    if draft.is_symlink():
        raise not_ours(draft)
    require_folder_or_nothing(draft)
    note = read_note(draft / _NOTE, SearchNote)
    for number, path in _pages_in(draft).items():
        # A fetch that was killed may have written one page more than it noted.
        if not is_plain_file(path) or number > (note.pages if note else 0) + 1:
            raise not_ours(path)
    if note and note.version == version and _has_all_pages(draft, note):
        return note
    _discard(draft)
    # Paging by `skip` ends at 26,000 reports. With a sort and no skip, each page links to the next.
    start = f"{search}&sort=date_received:asc&limit={PAGE}"
    return SearchNote(search=search, version=version, next=start, pages=0, reports=0)


def _download_pages(client: Client, draft: Path, note: SearchNote, total: int) -> None:
    with progress(None, "Downloading", total=total, initial=note.reports, unit="report") as bar:
        while note.next and note.reports < total:
            response, page = _page(client, note.next)
            if not page or not page.results:
                break
            with replacing(_page_path(draft, note.pages + 1)) as temporary:
                temporary.write_bytes(igzip.compress(response.content, mtime=0))
            # Only the link's query is followed, so that the key goes to no other host.
            following = urlsplit(response.links.get("next", {}).get("url", "")).query
            note.next = "&".join(pair for pair in following.split("&") if not pair.startswith("api_key="))
            note.pages += 1
            note.reports += len(page.results)
            note.save(draft / _NOTE)
            bar.update(len(page.results))


def _move_pages(draft: Path, folder: Path, note: SearchNote) -> None:
    """Puts the draft's pages in place of the folder's, and leaves its other files alone."""
    new_pages = [_page_path(draft, number) for number in range(1, note.pages + 1)]
    note.digests = [sha256(path) for path in new_pages]
    if not os.path.lexists(folder):
        note.save(draft / _NOTE)
        draft.rename(folder)
        return
    # In this order, the folder's note covers its pages wherever the fetch is killed.
    for path in _pages_in(folder).values():
        path.unlink()
    note.save(folder / _NOTE)
    for path in new_pages:
        path.rename(folder / path.name)
    _discard(draft)


def fetch_search(
    client: Client, query: str, first: date | None, last: date | None, out: Path, dry_run: bool
) -> Fetched:
    """Downloads the reports that match `query` into a folder under `out`."""
    search = search_parameter(query, first, last)
    _, probe = _page(client, f"{search}&limit=1")
    if probe is None:
        dates = " in these dates" if first or last else ""
        raise InputError(f"No report matches {query!r}{dates}. Widen the search.")
    total = probe.meta.results.total
    version = probe.meta.last_updated, total
    pages = math.ceil(total / PAGE)
    log.info(f"{total:,} reports match: {pages:,} request(s), and about {total / 1000:,.1f} MiB on disk.")
    if pages >= DAILY_REQUESTS and not client.has_key:
        log.warning(f"That is over a day's limit without a key. Put one in {KEY_VARIABLE}, or fetch the bulk parts.")
    folder = out / f"search-{digest_of(search)[:8]}"
    fetched = Fetched(folder, files=pages, reports=total)
    if dry_run:
        return fetched

    require_folder_or_nothing(folder)
    previous = read_note(folder / _NOTE, SearchNote)
    if previous and previous.version == version and _has_all_pages(folder, previous):
        return fetched
    _require_replaceable(folder, previous)

    draft = folder.with_name(f".{folder.name}.part")
    note = _open_draft(draft, search, version)
    resumed_pages = note.pages
    _download_pages(client, draft, note, total)
    if note.reports != total:
        _discard(draft)
        raise InputError(
            f"The search gave {note.reports:,} of {total:,} reports. openFDA may be updating: run this again."
        )
    _require_replaceable(folder, previous)  # again, since the download may have taken hours
    _move_pages(draft, folder, note)
    return Fetched(folder, files=note.pages, reports=total, downloaded=note.pages - resumed_pages)
