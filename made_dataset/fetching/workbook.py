"""FDA's terminology workbook, copied beside the reports."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from made_core.errors import InputError
from made_core.files import cache_folder, replacing, sha256
from made_core.progress import log

from ..terminology import CACHED_NAME, FDA_ANNEXES_URL, download_terminology
from .client import OPENFDA_URL
from .notes import Note, has_digest, read_note


class WorkbookNote(Note):
    digests: list[str]  # of the file and, while it is being replaced, of its successor


def _workbook_url(base_url: str) -> str:
    """A mirror is asked for the workbook too, under FDA's path, so that nothing but the mirror is contacted."""
    if base_url == OPENFDA_URL:
        return FDA_ANNEXES_URL
    return base_url + urlsplit(FDA_ANNEXES_URL)._replace(scheme="", netloc="").geturl()


def fetch_workbook(base_url: str, out: Path) -> Path | None:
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
        downloaded = download_terminology(_workbook_url(base_url))
    except InputError as error:
        log.warning(str(error))
        return target if target.is_file() else None

    digest = sha256(downloaded)
    written = [*note.digests, digest] if was_linked else note.digests
    if os.path.lexists(target) and not has_digest(target, written):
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
