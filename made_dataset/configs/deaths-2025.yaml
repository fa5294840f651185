# For the death reports of January to June 2025, on which the docs' figures are measured.
train_from: 2025-01-01
validation_from: 2025-05-01
test_from: 2025-06-01
test_until: 2025-06-30
downsample: false
