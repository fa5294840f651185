"""Keeps programs that were written against a release working. MADE itself uses nothing from here."""

__all__: list[str] = []
