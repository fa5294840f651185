"""Scores for people: on the console, as the paper's tables, and as a page."""
