"""From scores to label sets and probabilities: calibration, other aims, and fusion."""
