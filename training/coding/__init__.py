"""Codes new reports with a run of any paradigm, and marks those that need review."""

from .pipeline import code_reports

__all__ = ["code_reports"]
