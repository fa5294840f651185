"""What a report's text says: whether it describes harm, what it negates, and whether harmless reports say the same."""
