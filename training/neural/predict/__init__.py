"""Predicts with a fine-tuned run."""
