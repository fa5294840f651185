"""Puts a run's model, with its card, and the two metrics on the Hub."""
