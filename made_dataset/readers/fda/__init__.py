"""FDA's own formats."""
