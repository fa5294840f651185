"""From scores to label sets and probabilities: thresholds, the hierarchy, fusion, and the steps on top of a model."""
