"""Where things lie in a dataset folder.

    README.md                 the card, whose `configs` list the releases
    data/HASH.parquet         rows, named by content so that releases share them
    releases/NAME-DIGEST/     manifest.json, labels.json, buckets.json, taxonomy.json

A release exists once the card lists it. Replacing the card is one step, so a release appears whole or not at all.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from .errors import InputError
from .files import require_version

FORMAT_VERSION = 1
CARD = "README.md"
SPLITS = ("train", "validation", "test", "test_full")
DIGEST_PREFIX = "sha256:"


@dataclass(frozen=True)
class Listed:
    name: str
    digest: str

    @property
    def folder(self) -> str:
        return f"releases/{self.name}-{self.digest[:12]}"


def listed_releases(dataset: Path) -> list[Listed]:
    """The releases in the card, the default first. None where there is no card."""
    card = dataset / CARD
    if not card.is_file():
        return []
    front = re.match(r"---\n(.*?)\n---", card.read_text(encoding="utf-8-sig", errors="replace"), re.DOTALL)
    try:
        header = yaml.load(front[1], getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if front else {}
        require_version(header.get("made_format_version"), FORMAT_VERSION, card)
        configs = sorted(header["configs"], key=lambda config: not config.get("default"))
        return [Listed(str(c["config_name"]), c["description"].removeprefix(DIGEST_PREFIX)) for c in configs]
    except (yaml.YAMLError, KeyError, TypeError, AttributeError):
        raise InputError(f"{card}: the list of releases at its top is damaged. Restore the file.") from None
