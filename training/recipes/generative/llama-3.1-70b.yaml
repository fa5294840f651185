# The epochs are the paper's, as reported; the rest is ours.
# Memory: 1,130 GB for weights, gradients and AdamW, plus activations: 32 GPUs of 80 GB, with fsdp.yaml or zero3.yaml.
# Disk: 2,683 GB while training, 283 GB after. Both are estimates from the parameter count.
model_name_or_path: meta-llama/Llama-3.1-70B
num_train_epochs: 4
global_batch_size: 64
per_device_train_batch_size: 1
per_device_eval_batch_size: 4
learning_rate: 1.0e-5
activation_checkpointing: true
save_steps: 0.025
