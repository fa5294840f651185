"""What a report's text says whatever the model: whether it describes harm, its language, and what it negates."""

__all__ = ["harm", "harm_phrases", "legibility", "passage", "spelling"]
