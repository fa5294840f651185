from .console import comparison_table, score_table
from .derived_runs import validation_table
from .frequent import SUMMARY_SPLIT, run_summary, score_frequent_labels
from .page import write_leaderboard_page, write_report

__all__ = [
    "SUMMARY_SPLIT",
    "comparison_table",
    "run_summary",
    "score_frequent_labels",
    "score_table",
    "validation_table",
    "write_leaderboard_page",
    "write_report",
]
