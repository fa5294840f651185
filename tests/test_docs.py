"""Blocks marked `sh` or `python` are run, on the demo's data. Those marked `bash` need a model or a service."""

import re
import shlex

import pytest

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("made_*/README.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [block for page in PAGES for block in pattern.findall(page.read_text(encoding="utf-8"))]


def test_the_commands_and_the_code_that_the_docs_show(made):
    assert made("demo").status == made("link").status == 0
    commands = [line for block in blocks("sh") for line in block.splitlines() if line.startswith("made ")]
    assert len(commands) > 5 and len(blocks("python")) > 3
    for line in commands:
        outcome = made(
            *shlex.split(line, comments=True)[1:], *["--bootstrap", 20] * bool(re.match("made (compare|report)", line))
        )
        assert outcome.status == 0, line
    for block in blocks("python"):
        exec(block, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
