"""A leaderboard across releases, in a folder. Every entry can be scored again from the predictions that it holds."""

from .adding import add_entry
from .folder import read_board
from .records import METRICS, Board, BoardRelease, Declaration, Entry, ReleaseFacts, Results, Scores

__all__ = [
    "METRICS",
    "Board",
    "BoardRelease",
    "Declaration",
    "Entry",
    "ReleaseFacts",
    "Results",
    "Scores",
    "add_entry",
    "read_board",
]
