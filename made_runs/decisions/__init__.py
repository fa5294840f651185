"""From scores to label sets and probabilities: thresholds, the hierarchy, fusion, and the steps on top of a model."""

__all__ = [
    "calibrating",
    "calibrator",
    "deciding",
    "fusion",
    "hierarchy",
    "label_sets",
    "notes",
    "steps",
    "thresholds",
]
