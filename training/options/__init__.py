"""The scripts' settings: their arguments, recipes, the parser, and start-up."""

# Modules, so that importing the package does not import Transformers.
__all__ = ["arguments", "checks", "parser", "recipe_files"]
