"""The report page and the leaderboard's page, in one design. Each is one HTML file that works offline."""

from .leaderboard import write_leaderboard_page
from .report import write_report

__all__ = ["write_leaderboard_page", "write_report"]
