"""The result of an openFDA search, a page a file. Its folder appears once it is whole."""

import math
import shutil
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from isal import igzip

from ..errors import InputError
from ..files import digest_of, read_versioned, replacing, write_json
from ..progress import log, progress
from .client import KEY_VARIABLE, Client

FORMAT_VERSION = 1
PAGE = 999  # openFDA documents 1,000, but clients report that it then asks for a key
DAILY_REQUESTS = 1_000  # without a key
_NOTE = ".search.json"
_ADVICE = "A malformed query can cause this too. "


def search_parameter(query: str, first: date | None, last: date | None) -> str:
    if first or last:
        query = f"({query}) AND date_received:[{first or date(1900, 1, 1)} TO {last or date(2999, 12, 31)}]"
    # A plus sign stands for a space, and the server fails on one that is percent-encoded.
    return "search=" + quote("+".join(query.split()), safe="+:[]()*%")


def _page(client: Client, parameters: str) -> tuple[Any, Any]:
    """The response and its content, which is None where nothing (more) matches."""
    response, page = client.json(f"{client.base_url}/device/event.json?{parameters}", "The search", _ADVICE)
    if response.status_code == 404 and "NOT_FOUND" in response.text:
        return response, None
    if not isinstance(page, dict) or not {"meta", "results"} <= set(page):
        way_out = f"Check the key in {KEY_VARIABLE}" if response.status_code in (401, 403) else "Check the query"
        raise InputError(f"{client.base_url} refused the search ({client.explain(response)}). {way_out}.")
    return response, page


def _note(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / _NOTE, FORMAT_VERSION) if (folder / _NOTE).exists() else {}


def fetch_search(
    client: Client, query: str, first: date | None, last: date | None, out: Path, dry_run: bool
) -> dict[str, Any]:
    search = search_parameter(query, first, last)
    if (probe := _page(client, f"{search}&limit=1")[1]) is None:
        raise InputError(f"No report matches {query!r}{' in these dates' * bool(first or last)}. Widen the search.")
    total = probe["meta"]["results"]["total"]
    version, pages = [probe["meta"].get("last_updated"), total], math.ceil(total / PAGE)
    log.info(f"{total:,} reports match: {pages:,} request(s), and about {total / 1000:,.1f} MiB on disk.")
    if pages >= DAILY_REQUESTS and not client.has_key:
        log.warning(f"That is over a day's limit without a key. Put one in {KEY_VARIABLE}, or fetch the bulk parts.")
    folder = out / f"search-{digest_of(search)[:8]}"
    summary = {"files": pages, "reports": total, "downloaded": 0, "folder": folder}
    if dry_run or (
        _note(folder).get("version") == version and len(list(folder.glob("page-*"))) == _note(folder)["pages"]
    ):
        return summary

    draft = folder.with_name(f".{folder.name}.part")
    if (note := _note(draft)).get("version") != version:
        shutil.rmtree(draft, ignore_errors=True)
        # Paging by `skip` ends at 26,000 reports. With a sort and no skip, each page links to the next.
        start = f"{search}&sort=date_received:asc&limit={PAGE}"
        note = {
            "format_version": FORMAT_VERSION,
            "search": search,
            "version": version,
            "next": start,
            "pages": 0,
            "reports": 0,
        }
    with progress(None, "Downloading", total=total, initial=note["reports"], unit="report") as bar:
        while note["next"] and note["reports"] < total:
            response, page = _page(client, note["next"])
            if not page or not page["results"]:
                break
            with replacing(draft / f"page-{note['pages'] + 1:05}.json.gz") as temporary:
                temporary.write_bytes(igzip.compress(response.content, mtime=0))
            # Only the link's query is followed, so that the key goes to no other host.
            following = urlsplit(response.links.get("next", {}).get("url", "")).query
            following = "&".join(pair for pair in following.split("&") if not pair.startswith("api_key="))
            note |= {"next": following, "pages": note["pages"] + 1, "reports": note["reports"] + len(page["results"])}
            write_json(draft / _NOTE, note)
            bar.update(len(page["results"]))
            summary["downloaded"] += 1
    if note["reports"] != total:
        shutil.rmtree(draft, ignore_errors=True)
        raise InputError(
            f"The search gave {note['reports']:,} of {total:,} reports. openFDA may be updating: run this again."
        )
    shutil.rmtree(folder, ignore_errors=True)
    draft.rename(folder)
    return summary | {"files": note["pages"]}
