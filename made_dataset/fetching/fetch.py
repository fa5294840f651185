"""Everything that a build needs, into one folder."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

from ..errors import InputError
from ..files import StrPath, one_writer
from ..progress import log
from ..terminology import CACHED_NAME, FDA_ANNEXES_URL, download_terminology
from .bulk import fetch_parts
from .client import OPENFDA_URL, Client
from .search import fetch_search


@dataclass
class Fetched:
    folder: Path  # where the reports are
    files: int
    reports: int
    downloaded: int  # files; the others were current
    terminology: Path | None = None


def _terminology(base_url: str, out: Path) -> Path | None:
    if os.environ.get("MADE_TERMINOLOGY"):
        return None
    # A mirror is asked for the workbook too, under FDA's path, so that nothing but the mirror is contacted.
    mirrored = base_url + urlsplit(FDA_ANNEXES_URL)._replace(scheme="", netloc="").geturl()
    try:
        return download_terminology(FDA_ANNEXES_URL if base_url == OPENFDA_URL else mirrored, out / CACHED_NAME)
    except InputError as error:
        log.warning(str(error))
        return out / CACHED_NAME if (out / CACHED_NAME).exists() else None


def fetch(
    out: StrPath = "dumps",
    *,
    first: date | None = None,
    last: date | None = None,
    search: str | None = None,
    base_url: str = OPENFDA_URL,
    dry_run: bool = False,
) -> Fetched:
    """The bulk parts for reports received from `first` to `last`, or those reports that match `search`.

    A failure to get the terminology is a warning, since a build can be given it.
    """
    if first and last and first > last:
        raise InputError(f"The dates are out of order: --from {first} is after --until {last}. Change one of them.")
    client, out = Client(base_url), Path(out)
    with client.session, nullcontext() if dry_run else one_writer(out / ".lock", out):
        if search is None:
            fetched = Fetched(out, **fetch_parts(client, first, last, out, dry_run))
        else:
            fetched = Fetched(**fetch_search(client, search, first, last, out, dry_run))
        if not dry_run:
            fetched.terminology = _terminology(client.base_url, out)
    return fetched
