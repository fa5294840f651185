"""`made review`: logs the decisions in coded sheets, and writes the final table."""

from .command import review
from .result import Conflict, Review

__all__ = ["Conflict", "Review", "review"]
