# The epochs are the paper's, as reported; the rest is ours.
# Memory: 20 GB for weights, gradients and AdamW, plus activations: one 80 GB GPU.
# Disk: 48 GB while training, 5 GB after. Both are estimates from the parameter count.
model_name_or_path: meta-llama/Llama-3.2-1B
num_train_epochs: 4
global_batch_size: 64
per_device_train_batch_size: 16
per_device_eval_batch_size: 32
learning_rate: 2.0e-5
activation_checkpointing: true
save_steps: 0.025
