"""Where things lie in a dataset folder.

    README.md                 the card, whose `configs` list the releases
    data/HASH.parquet         rows, named by content so that releases share them
    releases/NAME-DIGEST/     manifest.json, labels.json, buckets.json, taxonomy.json, definitions.json

A release exists once the card lists it. Replacing the card is one step, so a release appears whole or not at all.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from .errors import InputError
from .files import digest_of, require_version

FORMAT_VERSION = 1
CARD = "README.md"
SPLITS = ("train", "validation", "test", "test_full")
DIGEST_PREFIX = "sha256:"
DETAILS = ("labels.json", "buckets.json", "taxonomy.json")
# IMDRF's wording lies apart and outside the digest, so that a release is the same release when published without it.
DEFINITIONS = "definitions.json"


@dataclass(frozen=True)
class Listed:
    name: str
    digest: str

    @property
    def folder(self) -> str:
        return f"releases/{self.name}-{self.digest[:12]}"


def release_digest(splits: Mapping[str, Any], detail_hashes: Mapping[str, Any]) -> str:
    """`splits` is the manifest's, in which files are named by their content."""
    return digest_of([splits, {name: detail_hashes[name] for name in DETAILS}])


def read_header(dataset: Path) -> dict[str, Any]:
    """The YAML at the top of the card."""
    card = dataset / CARD
    front = re.match(r"---\n(.*?)\n---", card.read_text(encoding="utf-8-sig", errors="replace"), re.DOTALL)
    return yaml.load(front[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if front else {}


def listed_releases(dataset: Path) -> list[Listed]:
    """The releases in the card, the default first. None where there is no card."""
    card = dataset / CARD
    if not card.is_file():
        return []
    try:
        header = read_header(dataset)
        require_version(header.get("made_format_version"), FORMAT_VERSION, card)
        configs = sorted(header["configs"], key=lambda config: not config.get("default"))
        return [Listed(str(c["config_name"]), c["description"].removeprefix(DIGEST_PREFIX)) for c in configs]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        raise InputError(f"{card}: the list of releases at its top is damaged. Restore the file.") from None
