"""The scripts' settings: their arguments, recipes, the parser, and start-up."""
