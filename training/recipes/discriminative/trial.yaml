# What runs with no arguments: a few minutes on two cores.
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
max_train_samples: 1500
max_eval_samples: 500
max_length: 128
num_train_epochs: 1
learning_rate: 1.0e-4
head_learning_rate: 1.0e-2
head_init: terms
dropout: 0
