"""Few-shot prompting: prompts, the models that answer them, and reading the answers."""

# Modules, so that importing the package does not import OpenAI's client.
__all__ = ["answer_store", "answers", "model", "prompts", "server"]
