"""Publishes a board's page as a static Space on the Hub."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from made_core.files import StrPath, copy_file, write_text
from made_core.hub import Destination

PAGE = "index.html"
CARD = "README.md"

_TAG = "made-leaderboard"
_CARD_TEXT = f"""\
---
title: MADE leaderboard
sdk: static
app_file: {PAGE}
tags:
- leaderboard
- {_TAG}
---

The page that `made leaderboard page` writes. `made leaderboard publish` replaces it.
"""
# The Hub gives a new static Space a page of its own. A longer one has been written on.
_PLACEHOLDER = b"Welcome to your static Space!"
_PLACEHOLDER_BYTES = 600


def _published_before(to: Destination, names: list[str]) -> list[str]:
    """Picks the page from the names in the Space, if it is a leaderboard's or the Hub's placeholder."""

    def content(name: str) -> bytes:
        path = to.current_file("space", name) if name in names else None
        return path.read_bytes() if path else b""

    if _TAG.encode() in content(CARD):
        return [PAGE]
    page = content(PAGE)
    return [PAGE] if _PLACEHOLDER in page and len(page) <= _PLACEHOLDER_BYTES else []


def publish_page(board: StrPath, to: Destination, write_page: Callable[[StrPath, Path], object]) -> str:
    """Uploads a board's page, which is made anew, and nothing else of the board.

    Args:
        board: Its folder, or its dataset repository on the Hub.
        to: The Space, or for a dry run a folder.
        write_page: `made_runs.reporting.write_leaderboard_page`.

    Returns:
        Where it went.

    Examples:
        >>> publish_page("board", Destination("my-lab/leaderboard"), write_leaderboard_page)
    """
    to.require_ready()
    with TemporaryDirectory() as scratch:
        write_page(board, Path(scratch, PAGE))
        with to.staging() as out:
            copy_file(Path(scratch, PAGE), out / PAGE)
            write_text(out / CARD, _CARD_TEXT)
            return to.deliver(out, "space", "Update the leaderboard", ours=lambda names: _published_before(to, names))
