"""Writes Excel workbooks that are pleasant to read, and in which text stays text. `book.Book` is the way in."""
