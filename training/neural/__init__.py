"""All that needs PyTorch: loading, fine-tuning and decoding."""
