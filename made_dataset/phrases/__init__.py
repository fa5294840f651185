"""Everyday words for the codes, and the clauses of a report that are matched with them."""
