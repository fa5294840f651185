# The paper's periods and the size of its scored test set.
train_from: 2015-01-01
validation_from: 2024-01-01
test_from: 2024-07-01
test_until: 2025-06-30
test_size: 10288
