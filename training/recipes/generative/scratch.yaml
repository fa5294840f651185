# The trial's settings for a tiny random model, where the Hub cannot be reached.
max_train_samples: 3000
max_eval_samples: 200
max_validation_samples: 100
max_length: 96
max_new_tokens: 30
num_train_epochs: 4
per_device_train_batch_size: 16
learning_rate: 2.0e-3
label_tokens: true
