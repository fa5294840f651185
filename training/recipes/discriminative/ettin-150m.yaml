# The batch size, epochs and thresholds are the paper's, as reported; the rest is ours.
# Memory: 3 GB for weights, gradients and AdamW, plus activations: one 24 GB GPU.
# Disk: 6 GB while training, 1 GB after. Both are estimates from the parameter count.
model_name_or_path: jhu-clsp/ettin-encoder-150m
num_train_epochs: 20
global_batch_size: 512
per_device_train_batch_size: 32
per_device_eval_batch_size: 32
learning_rate: 5.0e-5
activation_checkpointing: true
save_steps: 0.025
max_length: 1024
thresholds: per_label
head_init: random
