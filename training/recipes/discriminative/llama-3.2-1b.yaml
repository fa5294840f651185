# The batch size, epochs and thresholds are the paper's, as reported; the rest is ours.
# docs/hardware.md has its launch file, memory and disk, and --dry_run gives them for your machine.
model_name_or_path: meta-llama/Llama-3.2-1B
num_train_epochs: 20
global_batch_size: 512
per_device_eval_batch_size: 32
learning_rate: 2.0e-5
save_steps: 0.025
max_length: 1024
thresholds: per_label
signal: entropy
head_init: random
