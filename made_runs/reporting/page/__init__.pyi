from .evidence import write_evidence
from .leaderboard import write_leaderboard_page
from .report import write_report

__all__ = ["write_evidence", "write_leaderboard_page", "write_report"]
