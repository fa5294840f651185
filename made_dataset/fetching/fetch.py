"""Everything that a build needs, into one folder."""

from contextlib import nullcontext
from datetime import date
from pathlib import Path

from made_core.errors import InputError
from made_core.files import StrPath, one_writer

from .bulk import fetch_parts
from .client import OPENFDA_URL, Client, Fetched
from .search import fetch_search
from .workbook import fetch_workbook


def fetch(
    out: StrPath = "dumps",
    *,
    first: date | None = None,
    last: date | None = None,
    search: str | None = None,
    base_url: str = OPENFDA_URL,
    dry_run: bool = False,
) -> Fetched:
    """Downloads FDA's reports and the terminology, as `made fetch` does.

    The terminology comes first, so that a failure to get it shows at once. That is only a warning, since a build can
    be given it. Nothing in `out` that a fetch did not write is replaced or removed.

    Args:
        out: The folder to download into.
        first: The first day of receipt that is wanted.
        last: The last one.
        search: An openFDA query. With it the API is asked, in place of the bulk parts.
        base_url: openFDA, or a mirror of it.
        dry_run: Only find out the size.

    Returns:
        The `folder` of the reports, the numbers of `files` and `reports`, and the path of the `terminology`.
    """
    if first and last and first > last:
        raise InputError(f"The dates are out of order: --from {first} is after --until {last}. Change one of them.")
    client = Client(base_url)
    mirror = None if client.base_url == OPENFDA_URL else client.base_url
    out = Path(out)
    with client.session, nullcontext() if dry_run else one_writer(out / ".lock", out):
        terminology = None if dry_run else fetch_workbook(mirror, out)
        if search is None:
            fetched = fetch_parts(client, first, last, out, dry_run)
        else:
            fetched = fetch_search(client, search, first, last, out, dry_run)
    fetched.terminology = terminology
    return fetched
