# llama-3.2-1b with a head in which each label's term attends to the text. It is not the paper's, and not tuned.
# docs/hardware.md has its launch file, memory and disk, and --dry_run gives them for your machine.
model_name_or_path: meta-llama/Llama-3.2-1B
num_train_epochs: 20
global_batch_size: 512
per_device_eval_batch_size: 32
learning_rate: 2.0e-5
save_steps: 0.025
max_length: 1024
head: terms
label_weighting: equal
head_learning_rate: 1.0e-4
term_learning_rate: 2.0e-4
