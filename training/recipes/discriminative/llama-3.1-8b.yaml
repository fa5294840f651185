# The batch size, epochs and thresholds are the paper's, as reported; the rest is ours.
# Memory: 129 GB for weights, gradients and AdamW, plus activations: 4 GPUs of 80 GB, with fsdp.yaml or zero3.yaml.
# Disk: 306 GB while training, 33 GB after. Both are estimates from the parameter count.
model_name_or_path: meta-llama/Llama-3.1-8B
num_train_epochs: 20
global_batch_size: 512
per_device_train_batch_size: 4
per_device_eval_batch_size: 16
learning_rate: 1.0e-5
activation_checkpointing: true
save_steps: 0.025
max_length: 1024
thresholds: per_label
head_init: random
