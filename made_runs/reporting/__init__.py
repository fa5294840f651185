"""Scores for people: on the console, as the paper's tables, and as a page.

`page.write_report` and `summary.write_summary` are not imported here, since Matplotlib and Jinja are slow to import.
"""

from .console import comparison_table, score_table

__all__ = ["comparison_table", "score_table"]
