"""Writes Excel workbooks in which text stays text."""
