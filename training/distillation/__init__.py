"""Distillation: a teacher's probabilities for the training reports, which a classifier learns beside the labels."""
