"""Reads the examples of the manual's pages, and the output that a page shows for them."""

import re
import shlex
from typing import NamedTuple

from tests.helpers import ROOT

MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *sorted(ROOT.glob("made_*/README.md"))]
NO_GUIDES = {"api", "commands", "scripts", "formats", "limits", "glossary", "results", "paper", "development"}
NO_GUIDES |= {"cpu_model_method"}
GUIDES = [page for page in MANUAL if page.stem not in NO_GUIDES]
ANALYSTS = [page for page in MANUAL if page.stem in ("coding", "reviewing", "own_history", "trends", "evidence")]
# These install, or run the tests themselves. The wheel's test does what they do.
SETTING_UP = ("make ", ".venv/bin/", "source ", "pip ")
OUTPUT = 'text title="Output"'


class Example(NamedTuple):
    language: str
    code: str
    output: str | None = None
    file_name: str | None = None  # of a block that the reader is to save, as its title gives it


def examples(page):
    """Returns a page's blocks in order, each with the output that is shown after it."""
    found = []
    for language, code in re.findall(r"^```(.*?)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M):
        if language == OUTPUT:
            found[-1] = found[-1]._replace(output=code)
        else:
            title = re.search(r'title="(\S+\.\w+)"', language)
            found.append(Example(language.partition(" ")[0], code, file_name=title and title[1]))
    return found


def blocks(language, pages=PAGES):
    return [example.code for page in pages for example in examples(page) if example.language == language]


def commands(block):
    lines = block.splitlines()
    return [shlex.split(line, comments=True) for line in lines if not line.startswith(SETTING_UP)]


def _without_numbers(text):
    """Numbers vary with the processor, and a table's rules and spaces with their widths."""
    text = re.sub(r"[-+]?\d(?:[\d,.]*\d)?", "0", text)
    return " ".join(re.sub(r"--+", "--", text).split())


def assert_prints(example, printed):
    """Checks that an example printed the words that its page shows, in order. `...` stands for anything."""
    rest = _without_numbers(printed)
    for part in map(_without_numbers, (example.output or "").split("...")):
        assert part in rest, f"{example.code}\nshould print\n{example.output}\nand printed\n{printed}"
        rest = rest.partition(part)[2] if part else rest
