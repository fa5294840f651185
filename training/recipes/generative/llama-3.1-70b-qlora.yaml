# The epochs are the paper's, as reported; the rest is ours.
# docs/hardware.md has its launch file, memory and disk, and --dry_run gives them for your machine.
model_name_or_path: meta-llama/Llama-3.1-70B
use_peft: true
lora_r: 16
lora_alpha: 32
dtype: bfloat16
load_in_4bit: true
use_bnb_nested_quant: true
num_train_epochs: 4
global_batch_size: 64
per_device_eval_batch_size: 4
learning_rate: 2.0e-4
save_steps: 0.025
