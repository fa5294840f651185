"""Models: the CPU baseline, which needs no PyTorch, and the fine-tuning scripts with their library."""
