"""From a file's bytes to lines, records and rows of cells. Nothing here knows what they mean."""
