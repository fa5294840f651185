"""From scores to label sets and probabilities: thresholds, the hierarchy, and calibration."""
