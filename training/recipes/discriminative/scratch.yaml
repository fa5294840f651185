# The trial's settings for a tiny random model, where the Hub cannot be reached.
max_train_samples: 3000
max_eval_samples: 500
max_length: 128
num_train_epochs: 4
learning_rate: 2.0e-3
