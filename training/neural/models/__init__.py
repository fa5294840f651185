"""Loads models and tokenizers, and gives them heads."""
