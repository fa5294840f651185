"""From a model's answers to a coded sheet: codes that can be filed, the rules for review, and the output files."""

__all__ = [
    "about_sheet",
    "answers",
    "audit",
    "code_words",
    "coded_rows",
    "event_types",
    "fileable",
    "filing",
    "pipeline",
    "promise",
    "review",
    "review_threshold",
    "rules",
    "scope",
    "sheet",
    "workbook",
    "writing",
]
