"""From a model's answers to a coded sheet: codes that can be filed, the rules for review, and the output files."""
