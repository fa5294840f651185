"""Where things lie in a dataset folder.

    README.md                 the card, whose `configs` list the releases
    data/HASH.parquet         rows, named by content so that releases share them
    releases/NAME-DIGEST/     manifest.json, labels.json, buckets.json, taxonomy.json, definitions.json,
                              other_annexes.json

A release exists once the card lists it. Replacing the card is one step, so a release appears whole or not at all.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from made_core.errors import InputError
from made_core.files import digest_of
from made_core.ownership import Layout
from made_core.stored import MAX_YAML, parse_yaml, read_limited, require_version

FORMAT_VERSION = 1
CARD = "README.md"
SPLITS = ("train", "validation", "test", "test_full")
DIGEST_PREFIX = "sha256:"
DETAILS = ("labels.json", "buckets.json", "taxonomy.json")
DEFINITIONS = "definitions.json"
OTHER_ANNEXES = "other_annexes.json"
# These lie outside the digest, so that a release is the same release when it is published without them.
OPTIONAL_DETAILS = (DEFINITIONS, OTHER_ANNEXES)
LIST_CHECKSUM = "made_list_checksum"  # a key of the card
_RELEASE_NAME = r"[A-Za-z0-9][\w.-]*"
RELEASE_FILES = Layout(
    "dataset",
    [
        r"data/[0-9a-f]{24}\.parquet",
        rf"releases/{_RELEASE_NAME}-[0-9a-f]{{12}}/"
        r"(manifest|labels|buckets|taxonomy|definitions|other_annexes)\.json",
    ],
)


@dataclass(frozen=True)
class Listed:
    name: str
    digest: str

    @property
    def folder(self) -> str:
        return f"releases/{self.name}-{self.digest[:12]}"


def list_checksum(listed: Sequence[Listed]) -> str:
    """Covers which releases there are and which is the default, and not the rest of the card, which people edit."""
    return digest_of([[entry.name, entry.digest] for entry in listed])[:16]


def read_card(dataset: Path) -> str:
    return read_limited(dataset / CARD, MAX_YAML).decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def read_header(dataset: Path) -> dict[str, Any]:
    """Reads the YAML at the top of the card."""
    front = re.match(r"---\n(.*?)\n---", read_card(dataset), re.DOTALL)
    return parse_yaml(front[1], dataset / CARD) if front else {}


def listed_releases(dataset: Path) -> list[Listed]:
    """Lists the releases in the card, the default first. There are none where there is no card."""
    card = dataset / CARD
    if not card.is_file():
        return []
    damaged = InputError(f"{card}: the list of releases at its top is damaged. Restore the file.")
    try:
        header = read_header(dataset)
        require_version(header.get("made_format_version"), FORMAT_VERSION, card)
        configs = sorted(header["configs"], key=lambda config: not config.get("default"))
        listed = [Listed(str(c["config_name"]), c["description"].removeprefix(DIGEST_PREFIX)) for c in configs]
    except (KeyError, TypeError, AttributeError):
        raise damaged from None
    if not all(RELEASE_FILES.matches(f"{entry.folder}/manifest.json") for entry in listed):
        raise damaged
    if header.get(LIST_CHECKSUM, list_checksum(listed)) != list_checksum(listed):
        raise damaged
    return listed
