from .console import comparison_table, score_table
from .evidence import Evidence, evidence_of
from .files import write_summary
from .new_runs import SUMMARY_SPLIT, run_summary, score_frequent_labels, validation_table
from .page import write_evidence, write_leaderboard_page, write_report

__all__ = [
    "SUMMARY_SPLIT",
    "Evidence",
    "comparison_table",
    "evidence_of",
    "run_summary",
    "score_frequent_labels",
    "score_table",
    "validation_table",
    "write_evidence",
    "write_leaderboard_page",
    "write_report",
    "write_summary",
]
