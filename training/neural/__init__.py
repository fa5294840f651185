"""All that needs PyTorch: loading, fine-tuning and decoding."""

# Modules, so that importing the package does not import PyTorch.
__all__ = ["discriminative", "generative", "planning", "prediction", "pretrained", "tiny"]
