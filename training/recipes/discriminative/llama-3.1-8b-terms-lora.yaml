# llama-3.1-8b-lora with a head in which each label's term attends to the text. It is not the paper's, and not tuned.
# docs/hardware.md has its launch file, memory and disk, and --dry_run gives them for your machine.
model_name_or_path: meta-llama/Llama-3.1-8B
use_peft: true
lora_r: 16
lora_alpha: 32
dtype: bfloat16
num_train_epochs: 20
global_batch_size: 512
per_device_eval_batch_size: 16
learning_rate: 2.0e-4
save_steps: 0.025
max_length: 1024
head: terms
label_weighting: equal
