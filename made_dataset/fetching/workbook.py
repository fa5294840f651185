"""FDA's terminology workbook: downloaded into the cache, and copied beside the reports."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from made_core.errors import InputError
from made_core.files import cache_folder, replacing, sha256
from made_core.ownership import is_as_written
from made_core.progress import log

from ..parsing.sources import Source
from ..readers.terminology_files import read_edition
from .notes import Note, read_note

FDA_ANNEXES_URL = "https://www.fda.gov/media/192166/download?attachment"
CACHED_NAME = "fda-annexes.xlsx"


class WorkbookNote(Note):
    digests: list[str]  # of the file and, while it is being replaced, of its successor


def _not_downloaded(cause: str) -> InputError:
    return InputError(
        f"The IMDRF terminology is needed, and could not be downloaded ({cause}). Open {FDA_ANNEXES_URL} in a "
        "browser, save the workbook, and give it with --terminology FILE, or set MADE_TERMINOLOGY to its path."
    )


def download_terminology(url: str = FDA_ANNEXES_URL) -> Path:
    """Puts FDA's current workbook into the cache. MADE_TERMINOLOGY_URL overrides the address."""
    # Most commands import this module for its names, and download nothing.
    import requests

    from .client import new_session

    url = os.environ.get("MADE_TERMINOLOGY_URL", url)
    cached = cache_folder() / CACHED_NAME
    log.info(f"Downloading the terminology from {url}")
    try:
        with new_session() as session:
            response = session.get(url, timeout=(10, 60))
    except requests.RequestException as error:
        raise _not_downloaded(type(error).__name__) from None
    if not response.ok:
        raise _not_downloaded(f"HTTP {response.status_code}")
    with replacing(cached) as temporary:
        temporary.write_bytes(response.content)
        try:
            read_edition(Source(temporary, name="The download"))
        except InputError:
            raise _not_downloaded(f"HTTP {response.status_code}, but it is not the workbook") from None
    return cached


def _workbook_url(mirror: str | None) -> str:
    """A mirror is asked for the workbook too, under FDA's path, so that nothing but the mirror is contacted."""
    return mirror + urlsplit(FDA_ANNEXES_URL)._replace(scheme="", netloc="").geturl() if mirror else FDA_ANNEXES_URL


def fetch_workbook(mirror: str | None, out: Path) -> Path | None:
    """Puts the current workbook into `out`, unless a file of the user's has its name.

    Returns the workbook that is there afterwards, if any. A failed download is only a warning.
    """
    if os.environ.get("MADE_TERMINOLOGY"):
        return None
    target = out / CACHED_NAME
    note_path = out / f".{CACHED_NAME}.json"
    note = read_note(note_path, WorkbookNote) or WorkbookNote(digests=[])
    # Version 0.1.0 kept no note, but made the file a hard link to the cache.
    cached = cache_folder() / CACHED_NAME
    was_linked = target.exists() and cached.exists() and target.samefile(cached)
    try:
        downloaded = download_terminology(_workbook_url(mirror))
    except InputError as error:
        log.warning(str(error))
        return target if target.is_file() else None

    digest = sha256(downloaded)
    written = [*note.digests, digest] if was_linked else note.digests
    if os.path.lexists(target) and not is_as_written(target, written, sha256):
        if not (target.is_file() and sha256(target) == digest):
            log.warning(
                f"{target} is kept, since `made fetch` has no note of writing it, and a build will use it. "
                "To get FDA's current workbook in its place, move it away and run this again."
            )
        return target if target.is_file() else downloaded
    WorkbookNote(digests=[*written, digest]).save(note_path)
    with replacing(target) as temporary:
        shutil.copyfile(downloaded, temporary)
    WorkbookNote(digests=[digest]).save(note_path)
    return target
