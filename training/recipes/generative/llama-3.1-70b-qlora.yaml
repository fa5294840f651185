# The epochs are the paper's, as reported; the rest is ours.
# Memory: 50 GB for weights and the adapter's AdamW, plus activations: one 80 GB GPU.
# Disk: 142 GB for the base model, and 16 GB for the run. Both are estimates from the parameter count.
model_name_or_path: meta-llama/Llama-3.1-70B
use_peft: true
lora_r: 16
lora_alpha: 32
dtype: bfloat16
load_in_4bit: true
use_bnb_nested_quant: true
num_train_epochs: 4
global_batch_size: 64
per_device_train_batch_size: 1
per_device_eval_batch_size: 4
learning_rate: 2.0e-4
activation_checkpointing: true
save_steps: 0.025
