"""Writes a coded sheet: as a workbook to work in, as CSV or as JSON Lines."""
