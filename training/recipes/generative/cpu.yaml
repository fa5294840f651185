# For a few thousand reports on two cores. Estimates: 5 GiB of memory; 3 GB of disk while training.
model_name_or_path: distilbert/distilgpt2
max_length: 128
max_new_tokens: 40
num_train_epochs: 1
global_batch_size: 8
per_device_train_batch_size: 8
learning_rate: 3.0e-4
label_tokens: true
dropout: 0
