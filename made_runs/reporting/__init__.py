"""Scores for people: on the console, as the paper's tables, and as pages.

`page.write_report` and `summary.write_summary` are not imported here, since Matplotlib and Jinja are slow to import.
For that reason `write_leaderboard_page` is imported only when it is asked for.
"""

from typing import TYPE_CHECKING

from .console import comparison_table, score_table

if TYPE_CHECKING:
    from .page import write_leaderboard_page

__all__ = ["comparison_table", "score_table", "write_leaderboard_page"]


def __getattr__(name: str) -> object:
    if name != "write_leaderboard_page":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .page import write_leaderboard_page

    return write_leaderboard_page
