"""Predictions beside their gold labels: scores, intervals and comparisons."""
