# The cpu recipe with a head in which each label's term attends to the text.
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
head: terms
label_weighting: equal
max_length: 256
num_train_epochs: 3
global_batch_size: 16
per_device_train_batch_size: 16
learning_rate: 1.0e-4
head_learning_rate: 3.0e-3
term_learning_rate: 5.0e-4
dropout: 0
