"""Builds the manual as a site in `site/`: `python docs/site/build.py`.

The pages are first gathered in one folder, since some lie outside `docs/`, and their links are written for a checkout.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1]
ROOT = DOCS.parent
GATHERED = ROOT / "build" / "manual"  # `docs_dir` in mkdocs.yml
# Each file's name in the site.
OUTSIDE = {
    ROOT / "README.md": "index.md",
    ROOT / "made_metric" / "README.md": "made_metric.md",
    ROOT / "made_uq_metric" / "README.md": "made_uq_metric.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "LICENSE": "LICENSE.txt",
}
_RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#]+")
_CARD_HEADER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)  # a metric card's settings for the Hub


def name_in_site(path: Path) -> str:
    return OUTSIDE.get(path) or Path(os.path.relpath(path, DOCS)).as_posix()


def with_links_for_site(page: Path) -> str:
    text = _CARD_HEADER.sub("", page.read_text(encoding="utf-8"))
    return _RELATIVE_LINK.sub(lambda link: name_in_site((page.parent / link[0]).resolve()), text)


def gather() -> None:
    if GATHERED.exists():
        shutil.rmtree(GATHERED)
    shutil.copytree(DOCS, GATHERED, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    for page in (*DOCS.glob("*.md"), *OUTSIDE):
        (GATHERED / name_in_site(page)).write_text(with_links_for_site(page), encoding="utf-8")


if __name__ == "__main__":
    gather()
    sys.exit(subprocess.call([sys.executable, "-m", "zensical", "build", "--strict", "--clean"], cwd=ROOT))
