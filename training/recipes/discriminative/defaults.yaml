# Every discriminative recipe starts from these. A share below 1 is of all steps.
num_train_epochs: 3
learning_rate: 5.0e-5
per_device_eval_batch_size: 16
train_sampling_strategy: group_by_length
lr_scheduler_type: cosine
warmup_steps: 0.05
logging_steps: 0.02
save_steps: 0.1
save_total_limit: 2
prediction_loss_only: true
ddp_find_unused_parameters: false
lora_target_modules: all-linear
