"""The reports are confidential: nothing is contacted unless the user allows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from made_core.errors import InputError
from made_runs.run import Run


def _not_allowed(run: Run, hosts: str) -> InputError:
    return InputError(f"{run.folder} would send the reports' text to {hosts}. If that is allowed, add --allow-remote.")


def server_of(run: Run, base_url: str | None, allow_remote: bool) -> tuple[str | None, str | None]:
    """Returns the address to ask and its host, or twice None for a local run. Refuses unless that is allowed."""
    if not run.metadata.settings.get("served"):
        if base_url:
            raise InputError(f"{run.folder} needs no server. Leave out --base-url.")
        return None, None
    address = base_url or run.metadata.server
    if not address or not urlsplit(address).hostname:
        raise InputError(
            f"{run.folder} needs a server. Give its address as --base-url https://HOST/v1, and add --allow-remote."
        )
    host = urlsplit(address).netloc.rpartition("@")[2]
    if not allow_remote:
        raise _not_allowed(run, host)
    return address, host


def hosts_of(run: Run, base_url: str | None, allow_remote: bool) -> list[str]:
    """Returns every host that the run or its members would send text to. Refuses unless that is allowed."""
    served = [one for one in run.with_members() if one.metadata.settings.get("served")]
    hosts = [server_of(one, base_url, True)[1] for one in served or [run]]
    distinct = list(dict.fromkeys(filter(None, hosts)))
    if distinct and not allow_remote:
        raise _not_allowed(run, " and ".join(distinct))
    return distinct


@contextmanager
def hub_offline(is_offline: bool) -> Iterator[None]:
    """The Hugging Face libraries otherwise ask the Hub about models that are already here."""
    from huggingface_hub import constants

    before, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, constants.HF_HUB_OFFLINE or is_offline
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = before
