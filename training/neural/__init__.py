"""All that needs PyTorch: loading, fine-tuning and decoding. Importing this package alone does not import it."""
