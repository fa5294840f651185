# What runs with no arguments: a few minutes on two cores.
model_name_or_path: distilbert/distilgpt2
max_train_samples: 640
max_eval_samples: 200
max_validation_samples: 100
max_length: 96
max_new_tokens: 30
num_train_epochs: 1
learning_rate: 3.0e-4
label_tokens: true
dropout: 0
save_steps: 0.34
