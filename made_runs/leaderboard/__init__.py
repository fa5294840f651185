"""A leaderboard across releases, in a folder. Every entry can be scored again from the predictions that it holds."""

from ..evaluation.results import Scores
from .adding import add_entry
from .folder import read_board
from .records import Board, BoardRelease, Declaration, Entry, ReleaseFacts, Results
from .space import publish_page
from .verifying import Rescored, Verification, rescore_board, verify_board

__all__ = [
    "Board",
    "BoardRelease",
    "Declaration",
    "Entry",
    "ReleaseFacts",
    "Rescored",
    "Results",
    "Scores",
    "Verification",
    "add_entry",
    "publish_page",
    "read_board",
    "rescore_board",
    "verify_board",
]
