"""The models that need no PyTorch: the stacked CPU model, and the linear one."""

__all__ = ["baseline", "linear", "ridge", "stack", "tfidf"]
