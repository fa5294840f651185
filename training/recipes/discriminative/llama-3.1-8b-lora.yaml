# The batch size, epochs and thresholds are the paper's, as reported; the rest is ours.
# Memory: 17 GB for weights and the adapter's AdamW, plus activations: one 80 GB GPU.
# Disk: 17 GB for the base model, and 2 GB for the run. Both are estimates from the parameter count.
model_name_or_path: meta-llama/Llama-3.1-8B
use_peft: true
lora_r: 16
lora_alpha: 32
dtype: bfloat16
num_train_epochs: 20
global_batch_size: 512
per_device_train_batch_size: 4
per_device_eval_batch_size: 16
learning_rate: 2.0e-4
activation_checkpointing: true
save_steps: 0.025
max_length: 1024
thresholds: per_label
head_init: random
