"""The models that need no PyTorch: the stacked CPU model, and the linear one."""
