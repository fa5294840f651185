"""Gets answers and their probabilities from a language model."""
