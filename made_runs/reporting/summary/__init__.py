"""Many runs as the paper's tables, in Markdown, CSV and LaTeX."""

from .writing import write_summary

__all__ = ["write_summary"]
