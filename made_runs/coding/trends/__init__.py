"""Counts, rates and rises by code, from reports that are already coded."""

from .comparison import Comparison
from .pipeline import trends
from .result import Trends
from .rises import Rise

__all__ = ["Comparison", "Rise", "Trends", "trends"]
