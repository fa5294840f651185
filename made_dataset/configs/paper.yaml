# The paper's periods and sizes. Its rules for downsampling are unpublished, so the embedder and the floor are ours.
train_from: 2015-01-01
validation_from: 2024-01-01
test_from: 2024-07-01
test_until: 2025-06-30
train_size: 298825
validation_size: 71271
test_full_size: 118177
test_size: 10288
embedder: sentence-transformers/all-MiniLM-L6-v2
label_floor: 20
