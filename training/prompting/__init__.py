"""Few-shot prompting: prompts, the models that answer them, and reading the answers."""
