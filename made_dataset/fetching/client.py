"""HTTP as openFDA wants it: one request at a time, within its rate limit, and with retries."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from importlib import metadata
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
import requests

from made_core.errors import InputError
from made_core.progress import log

OPENFDA_URL = "https://api.fda.gov"
KEY_VARIABLE = "OPENFDA_API_KEY"
INTERVAL = 60 / 240  # seconds between requests
ATTEMPTS, FIRST_WAIT, LONGEST_WAIT = 6, 1.0, 300
TIMEOUT = (10, 120)

Result = TypeVar("Result")


class TryAgainError(Exception):
    def __init__(self, cause: str, wait: float = 0, progressed: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        self.progressed = progressed


def new_session() -> requests.Session:
    """A session that names this program, since www.fda.gov turns away the default user agents of HTTP libraries."""
    try:
        version = metadata.version("made-benchmark")
    except metadata.PackageNotFoundError:  # run from a checkout that is not installed
        version = "unknown"
    session = requests.Session()
    session.headers["User-Agent"] = f"made-benchmark/{version}"
    return session


def retry_after(value: str | None) -> float:
    """The header's seconds, or the time until its date."""
    try:
        return float(value or 0)
    except ValueError:
        try:
            return parsedate_to_datetime(value or "").timestamp() - time.time()
        except ValueError:
            return 0


@dataclass
class Fetched:
    """What a fetch found.

    Attributes:
        folder: Where the reports are.
        files: How many files hold them.
        reports: How many reports there are.
        downloaded: How many of the files were downloaded. The others were current.
        terminology: FDA's workbook, if it is there.
    """

    folder: Path
    files: int
    reports: int
    downloaded: int = 0
    terminology: Path | None = None


def server_message(response: requests.Response) -> str:
    try:
        error = response.json()["error"]
        return f"HTTP {response.status_code}, {error['code']}: {error['message']}"
    except (ValueError, KeyError, TypeError):
        return f"HTTP {response.status_code}"


class Client:
    def __init__(self, base_url: str = OPENFDA_URL) -> None:
        if urlsplit(base_url).scheme not in ("http", "https"):
            raise InputError(f"--base-url {base_url} is no web address. Write it as {OPENFDA_URL}")
        self.base_url = base_url.rstrip("/")
        self.session = new_session()
        self._last = 0.0
        self._key = os.environ.get(KEY_VARIABLE, "").strip()

    @property
    def has_key(self) -> bool:
        return bool(self._key)

    def explain(self, response: requests.Response) -> str:
        message = server_message(response)
        return message.replace(self._key, "***") if self._key else message

    def get(self, url: str, headers: Mapping[str, str] | None = None, *, stream: bool = False) -> requests.Response:
        """One attempt. The key travels as a user name, so that it is in no address, and only to the API itself."""
        time.sleep(max(self._last + INTERVAL - time.monotonic(), 0))
        self._last = time.monotonic()
        auth = (self._key, "") if self._key and url.startswith(f"{self.base_url}/device/event.json") else None
        response = self.session.get(url, headers=headers, stream=stream, timeout=TIMEOUT, auth=auth)
        if response.status_code in (408, 429) or response.status_code >= 500:
            raise TryAgainError(self.explain(response), retry_after(response.headers.get("Retry-After")))
        return response

    def with_retries(self, what: str, attempt: Callable[[], Result], advice: str = "") -> Result:
        failures = 0
        while True:
            try:
                return attempt()
            except (requests.RequestException, TryAgainError) as error:
                again = error if isinstance(error, TryAgainError) else TryAgainError(type(error).__name__)
            failures = 1 if again.progressed else failures + 1
            wait = max(again.wait, FIRST_WAIT * 2 ** (failures - 1))
            if failures == ATTEMPTS or wait > LONGEST_WAIT:
                if "429" in str(again) and not self._key:
                    advice = f"Without a key, openFDA allows 1,000 requests a day; put one in {KEY_VARIABLE}. "
                raise InputError(
                    f"{what} could not be downloaded ({again}). {advice}Run this again later: it goes on from here."
                )
            log.info(f"{what}: {again}. Trying again in {wait:.0f} s.")
            time.sleep(wait)

    def json(
        self, url: str, form: type[Result], what: str, advice: str = ""
    ) -> tuple[requests.Response, Result | None]:
        """Returns the response and, if its status is 200 and it fits `form`, its content."""

        def attempt() -> tuple[requests.Response, Result | None]:
            response = self.get(url)
            if response.status_code != 200:
                return response, None
            try:
                return response, msgspec.json.decode(response.content, type=form, strict=False)
            except msgspec.ValidationError:
                return response, None
            except msgspec.DecodeError:
                raise TryAgainError("its reply is not whole JSON") from None

        return self.with_retries(what, attempt, advice)
