# For a few thousand reports on two cores. Estimates: 4 GiB of memory; 0.7 GB of disk while training.
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
max_length: 256
num_train_epochs: 3
global_batch_size: 16
per_device_train_batch_size: 16
learning_rate: 1.0e-4
head_learning_rate: 3.0e-3
head_init: terms
dropout: 0
