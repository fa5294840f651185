"""Where this machine last saw a release or a run.

A board is shared, so it names no local folder. These notes lie in the cache, and come from the user's commands.
"""

from contextlib import suppress
from pathlib import Path

from made_core.errors import InputError
from made_core.files import cache_folder, write_json
from made_core.hub import is_on_hub
from made_core.stored import read_versioned

FORMAT_VERSION = 1


def _note(fingerprint: str) -> Path:
    return cache_folder() / "places" / f"{fingerprint[:32]}.json"


def remember(fingerprint: str, address: str | Path) -> None:
    """Notes the local folder of what has this fingerprint. An address on the Hub is not noted."""
    if not is_on_hub(address):
        with suppress(OSError):  # a cache that cannot be written must not cost the entry
            write_json(_note(fingerprint), {"format_version": FORMAT_VERSION, "folder": str(Path(address).resolve())})


def recall(fingerprint: str) -> list[Path]:
    """Returns the folder that was noted, if there is one. What it holds may have changed since."""
    try:
        folder = Path(str(read_versioned(_note(fingerprint), FORMAT_VERSION).get("folder")))
    except InputError:
        return []
    return [folder] if folder.is_dir() else []
